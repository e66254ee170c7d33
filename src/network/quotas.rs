//! Limits connections, so that they can never use up the file descriptors that the logs need. Kafka's counterpart is
//! `ConnectionQuotas`.

use std::collections::HashMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};

use parking_lot::Mutex;

use crate::clock::Clock;
use crate::config::{BrokerConfig, Listener, ListenerRole};
use crate::platform;
use crate::rate_limited_log::RateLimitedLog;

/// The most connections, even if the settings and the descriptor limit allow more.
const MAX_CONNECTIONS: usize = 20_000;
const MAX_OPEN_FILES: usize = 16_384;
/// Descriptors kept for the runtime, checkpoints, directories being synced, and connections being refused.
const SPARE_DESCRIPTORS: usize = 96;
/// In a cluster, one connection in this many is kept from clients, for those to and from the peers.
const SHARE_FOR_PEERS: usize = 4;

/// How the process's descriptors are shared out.
#[derive(Clone, Copy)]
pub(crate) struct Descriptors {
    pub files: usize,
    pub connections: usize,
}

impl Descriptors {
    pub fn of_this_process() -> Self {
        let limit = platform::descriptor_limit().map_or(usize::MAX, |limit| limit as usize);
        let usable = limit - SPARE_DESCRIPTORS.min(limit / 3);
        let files = (usable / 4).clamp(2, MAX_OPEN_FILES);
        Self { files, connections: usable.saturating_sub(files).min(MAX_CONNECTIONS) }
    }
}

pub(super) struct ConnectionQuotas {
    capacity: usize,
    counts: Mutex<Counts>,
    warnings: RateLimitedLog,
}

#[derive(Default)]
struct Counts {
    total: usize,
    /// Those of `total` that came by a listener for peers. `max.connections` leaves them out.
    of_peers: usize,
    by_address: HashMap<IpAddr, usize>,
    by_listener: HashMap<String, usize>,
}

/// One connection's share of the limits. It is released on drop.
pub(super) struct ConnectionSlot<'a> {
    quotas: &'a ConnectionQuotas,
    /// `None` on a listener that no client uses, where the limits for an address do not apply.
    ip: Option<IpAddr>,
    is_for_peers: bool,
    listener: Option<&'a str>,
}

impl ConnectionQuotas {
    pub fn new(capacity: usize, clock: Clock) -> Self {
        Self { capacity, counts: Mutex::default(), warnings: RateLimitedLog::new(clock) }
    }

    /// Takes a slot for a new connection, or logs which limit refuses it. `listener` is `None` for the HTTP port.
    ///
    /// As in Kafka, clients that have used up their limits do not keep the nodes of a cluster from each other.
    pub fn admit<'a>(
        &'a self,
        address: SocketAddr,
        listener: Option<&'a Listener>,
        config: &BrokerConfig,
    ) -> Option<ConnectionSlot<'a>> {
        let is_for_peers = listener.is_some_and(|listener| config.is_for_peers(listener));
        let has_clients = listener.is_none_or(|listener| listener.role == ListenerRole::Clients);
        let listener = listener.map(|listener| listener.name.as_str());
        let (ip, allowed) = (address.ip().to_canonical(), &config.max_connections);
        let (ip_limit, ip_setting) = if has_clients { allowed.of_address(ip) } else { (usize::MAX, "") };
        let listener_limit = listener.map_or(usize::MAX, |name| allowed.of_listener(name));
        let total_limit = if is_for_peers { usize::MAX } else { allowed.total };
        let has_remote_peers = config.cluster.is_some() && !config.is_in_process();
        let reserved = if has_remote_peers && !is_for_peers { self.capacity / SHARE_FOR_PEERS } else { 0 };
        let mut counts = self.counts.lock();
        let listener_count = listener.and_then(|name| counts.by_listener.get(name)).copied().unwrap_or(0);
        let limits = [
            (counts.by_address.get(&ip).copied().unwrap_or(0), ip_limit, ip_setting),
            (listener_count, listener_limit, "its listener's max.connections"),
            (counts.total - counts.of_peers, total_limit, "max.connections"),
            (counts.total, self.capacity - reserved, "the limit on open files (ulimit -n)"),
        ];
        if let Some((_, limit, name)) = limits.into_iter().find(|(count, limit, _)| count >= limit) {
            drop(counts);
            self.warn(format_args!("refused a connection from {address}: {name} allows {limit}"));
            return None;
        }
        counts.total += 1;
        counts.of_peers += usize::from(is_for_peers);
        if has_clients {
            *counts.by_address.entry(ip).or_default() += 1;
        }
        if let Some(name) = listener {
            counts.by_listener.insert(name.into(), listener_count + 1);
        }
        Some(ConnectionSlot { quotas: self, ip: has_clients.then_some(ip), is_for_peers, listener })
    }

    /// Logs a warning, at a limited rate.
    pub fn warn(&self, message: fmt::Arguments<'_>) {
        self.warnings.warn(message);
    }
}

impl Drop for ConnectionSlot<'_> {
    fn drop(&mut self) {
        let mut counts = self.quotas.counts.lock();
        counts.total -= 1;
        counts.of_peers -= usize::from(self.is_for_peers);
        if let Some(count) = self.listener.and_then(|name| counts.by_listener.get_mut(name)) {
            *count -= 1;
        }
        let Some(ip) = self.ip else { return };
        match counts.by_address.get_mut(&ip) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.by_address.remove(&ip)),
        }
    }
}

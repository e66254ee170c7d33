//! Limits connections, so that they can never use up the descriptors that the logs need.

use std::collections::HashMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

use crate::complaints::Complaints;
use crate::config::BrokerConfig;

/// Whatever the settings and the descriptor limit allow.
const MAX_CONNECTIONS: usize = 20_000;
const MAX_OPEN_FILES: usize = 16_384;
/// For the runtime, checkpoints, folders being synced, and connections being refused.
const SPARE_DESCRIPTORS: usize = 96;

/// How the process's descriptors are shared out.
#[derive(Clone, Copy)]
pub(crate) struct Descriptors {
    pub files: usize,
    pub connections: usize,
}

impl Descriptors {
    pub fn of_this_process() -> Self {
        let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
        let usable = limit - SPARE_DESCRIPTORS.min(limit / 3);
        let files = (usable / 4).clamp(2, MAX_OPEN_FILES);
        Self { files, connections: usable.saturating_sub(files).min(MAX_CONNECTIONS) }
    }
}

pub(super) struct Admission {
    capacity: usize,
    counts: Mutex<Counts>,
    complaints: Complaints,
}

#[derive(Default)]
struct Counts {
    total: usize,
    by_address: HashMap<IpAddr, usize>,
}

/// A connection's place, given back on drop.
pub(super) struct Place<'a>(&'a Admission, IpAddr);

impl Admission {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, counts: Mutex::default(), complaints: Complaints::default() }
    }

    pub fn admit(&self, address: SocketAddr, config: &BrokerConfig) -> Option<Place<'_>> {
        let (ip, mut counts) = (address.ip().to_canonical(), self.counts.lock());
        let limits = [
            (
                counts.by_address.get(&ip).copied().unwrap_or(0),
                config.max_connections_per_ip,
                "max.connections.per.ip",
            ),
            (counts.total, config.max_connections, "max.connections"),
            (counts.total, self.capacity, "the limit on open files (ulimit -n)"),
        ];
        if let Some((_, limit, name)) = limits.into_iter().find(|(count, limit, _)| count >= limit) {
            self.complain(format_args!("refused a connection from {address}: {name} allows {limit}"));
            return None;
        }
        counts.total += 1;
        *counts.by_address.entry(ip).or_default() += 1;
        Some(Place(self, ip))
    }

    pub fn complain(&self, message: fmt::Arguments<'_>) {
        self.complaints.warn(message);
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut counts = self.0.counts.lock();
        counts.total -= 1;
        match counts.by_address.get_mut(&self.1) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(counts.by_address.remove(&self.1)),
        }
    }
}

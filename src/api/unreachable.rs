//! Notices a client that is told an address which it cannot reach.
//!
//! Such a client asks about its topics again and again, and never gets as far as to use them. The broker cannot see
//! its attempts, so this is all that it has to go by. Healthy clients that have nothing to do ask too, and after a restart
//! of the broker they all ask at once. So what tells is how long a host keeps asking, not how often it asks.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::warn;

use super::Peer;
use crate::protocol::StrBytes;
use crate::protocol::messages::ApiKey;

const TELLING_COUNT: usize = 5;
/// Requests that are closer than this count as one. The telling count then takes longer than the ten seconds within
/// which clients reconnect to a restarted broker.
const MIN_GAP: Duration = Duration::from_secs(4);
/// A healthy client that has nothing to do asks every five minutes.
const TELLING_TIME: Duration = Duration::from_secs(60);
const MAX_HOSTS: usize = 4096;
/// What a client sends only to the address that it was told. Admin requests may go to its bootstrap address.
const FOLLOW_UPS: [ApiKey; 13] = [
    ApiKey::Produce,
    ApiKey::Fetch,
    ApiKey::ListOffsets,
    ApiKey::OffsetCommit,
    ApiKey::JoinGroup,
    ApiKey::SyncGroup,
    ApiKey::Heartbeat,
    ApiKey::ConsumerGroupHeartbeat,
    ApiKey::ShareGroupHeartbeat,
    ApiKey::ShareFetch,
    ApiKey::ShareAcknowledge,
    ApiKey::AddPartitionsToTxn,
    ApiKey::EndTxn,
];

/// By the client's host, and the host and port that it is told.
#[derive(Default)]
pub(super) struct UnreachableClients(Mutex<HashMap<(StrBytes, StrBytes, u16), Record>>);

enum Record {
    /// When the host has asked lately, the oldest first.
    Asking(Vec<Instant>),
    /// It has come back, or the log has named it.
    Closed,
}

impl Record {
    /// Returns true for the one request that shows the host to be lost.
    fn note_asking(&mut self, now: Instant) -> bool {
        let Self::Asking(times) = self else { return false };
        if times.last().is_some_and(|last| now.duration_since(*last) < MIN_GAP) {
            return false;
        }
        times.retain(|time| now.duration_since(*time) <= TELLING_TIME);
        times.push(now);
        let is_lost = times.len() == TELLING_COUNT;
        if is_lost {
            *self = Self::Closed;
        }
        is_lost
    }
}

impl UnreachableClients {
    /// Only a connection's first such request takes the lock.
    pub fn note_request(&self, peer: &Peer, api_key: i16) {
        if !peer.has_come_back.load(Relaxed) && FOLLOW_UPS.iter().any(|key| *key as i16 == api_key) {
            peer.has_come_back.store(true, Relaxed);
            self.update(peer, |record| *record = Record::Closed);
        }
    }

    /// For an answer that names a leader.
    pub fn note_metadata(&self, peer: &Peer, now: Instant) {
        self.update(peer, |record| {
            if record.note_asking(now) {
                warn!(
                    "a client at {} keeps asking for metadata, and never reads or writes. It is told to connect to {}:{}. \
                     If it cannot reach that, give the address that it can: with --advertise HOST:PORT or \
                     OTTLA_ADVERTISE, or for named listeners in advertised.listeners",
                    peer.client_host.trim_start_matches('/'),
                    peer.advertised_host.as_str(),
                    peer.advertised_ports[0],
                );
            }
        });
    }

    fn update(&self, peer: &Peer, change: impl FnOnce(&mut Record)) {
        let (mut hosts, key) = (
            self.0.lock(),
            (peer.client_host.clone(), peer.advertised_host.clone(), peer.advertised_ports[0]),
        );
        if hosts.len() < MAX_HOSTS || hosts.contains_key(&key) {
            change(hosts.entry(key).or_insert_with(|| Record::Asking(Vec::new())));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of requests at these seconds, those that draw the warning.
    fn warnings_at(seconds: impl IntoIterator<Item = u64>) -> Vec<u64> {
        let (start, mut record) = (Instant::now(), Record::Asking(Vec::new()));
        seconds
            .into_iter()
            .filter(|second| record.note_asking(start + Duration::from_secs(*second)))
            .collect()
    }

    #[test]
    fn idle_clients_that_reconnect_after_a_restart_and_then_refresh_are_not_lost() {
        let fifty_within_twelve_seconds = |start: u64| (0..50).map(move |client| start + client / 4);
        assert!(warnings_at([0, 300, 600].into_iter().flat_map(fifty_within_twelve_seconds)).is_empty());
    }

    #[test]
    fn a_client_that_keeps_asking_is_named_once() {
        assert_eq!(warnings_at(0..600), [16]);
        assert_eq!(warnings_at((0..600).step_by(10)), [40]);
    }
}

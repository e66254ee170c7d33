//! Notices a client that is told an address which it cannot reach.
//!
//! Such a client asks about its topics again and again, and never gets as far as to use them. The broker cannot see
//! its attempts, so this is all that it has to go by.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::StrBytes;
use parking_lot::Mutex;
use tracing::warn;

use super::Peer;

const TELLING_COUNT: u32 = 5;
/// A healthy client that has nothing to do asks every five minutes.
const TELLING_TIME: Duration = Duration::from_secs(60);
const MAX_HOSTS: usize = 4096;
/// What a client sends only to the address that it was told. Admin requests may go to its bootstrap address.
const FOLLOW_UPS: [ApiKey; 8] = [
    ApiKey::Produce,
    ApiKey::Fetch,
    ApiKey::ListOffsets,
    ApiKey::OffsetCommit,
    ApiKey::JoinGroup,
    ApiKey::ConsumerGroupHeartbeat,
    ApiKey::ShareGroupHeartbeat,
    ApiKey::ShareFetch,
];

/// By the client's host, and the host and port that it is told.
#[derive(Default)]
pub(super) struct Strays(Mutex<HashMap<(StrBytes, StrBytes, u16), Record>>);

enum Record {
    Asking {
        since: Instant,
        count: u32,
    },
    /// It has come back, or the log has named it.
    Closed,
}

impl Strays {
    /// Only a connection's first such request takes the lock.
    pub fn note_request(&self, peer: &Peer, api_key: i16) {
        if !peer.has_come_back.load(Relaxed) && FOLLOW_UPS.iter().any(|key| *key as i16 == api_key) {
            peer.has_come_back.store(true, Relaxed);
            self.update(peer, |record| *record = Record::Closed);
        }
    }

    /// For an answer that names a leader.
    pub fn note_metadata(&self, peer: &Peer) {
        self.update(peer, |record| {
            let Record::Asking { since, count } = record else { return };
            if since.elapsed() > TELLING_TIME {
                (*since, *count) = (Instant::now(), 0);
            }
            *count += 1;
            if *count == TELLING_COUNT {
                warn!(
                    "a client at {} keeps asking for metadata, and never reads or writes. It is told to connect to {}:{}. \
                     If it cannot reach that, give the address that it can: with --advertise HOST:PORT or \
                     OTTLA_ADVERTISE, or for named listeners in advertised.listeners",
                    peer.client_host.trim_start_matches('/'),
                    peer.advertised_host.as_str(),
                    peer.advertised_ports[0],
                );
                *record = Record::Closed;
            }
        });
    }

    fn update(&self, peer: &Peer, change: impl FnOnce(&mut Record)) {
        let (mut hosts, key) = (
            self.0.lock(),
            (peer.client_host.clone(), peer.advertised_host.clone(), peer.advertised_ports[0]),
        );
        if hosts.len() < MAX_HOSTS || hosts.contains_key(&key) {
            change(hosts.entry(key).or_insert_with(|| Record::Asking { since: Instant::now(), count: 0 }));
        }
    }
}

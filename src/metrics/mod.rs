//! The broker's counts of requests, latencies, errors and throttles, and its list of connected clients. A request
//! without errors costs two atomic additions here. The locks are never held together.

#![cfg_attr(not(feature = "http"), allow(dead_code, reason = "the HTTP port shows what is recorded here"))]

mod activity;

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use activity::ClientActivity;
#[cfg(feature = "http")]
pub(crate) use activity::{ASKS_AGAIN_WITHIN, Observed};
use parking_lot::Mutex;

use crate::clock::Timestamp;
use crate::security::Principal;

/// The upper bounds of the latency buckets. One more bucket, with no bound, follows them.
pub(crate) const BUCKET_MICROS: [u64; 11] =
    [100, 250, 1_000, 2_500, 10_000, 25_000, 100_000, 250_000, 1_000_000, 10_000_000, 60_000_000];
const API_KEYS: usize = 128;
/// A longer client id is known by its start.
pub(crate) const MAX_CLIENT_ID_CHARS: usize = 200;
const MAX_AUTO_CREATED: usize = 1000;
/// Throttles of further clients are counted together, without their names.
const MAX_THROTTLED_CLIENTS: usize = 1000;
/// With this many bytes, a name still fits in a label of `/metrics`.
const MAX_LABEL_BYTES: usize = 200;

#[derive(Default)]
struct Latencies {
    buckets: [AtomicU64; BUCKET_MICROS.len() + 1],
    sum_micros: AtomicU64,
}

pub(crate) struct ApiLatencySnapshot {
    pub key: i16,
    /// The requests in each bucket. Unlike Prometheus's buckets, these are not cumulative.
    pub buckets: Vec<u64>,
    pub sum: Duration,
}

/// What is known about the client on one connection.
#[derive(Clone)]
pub(crate) struct Client {
    pub address: IpAddr,
    pub since: Timestamp,
    pub id: String,
    pub software: String,
    pub principal: Option<Principal>,
    /// Set by the connection's first request.
    pub activity: Option<Arc<ClientActivity>>,
}

/// Who was throttled, and by which quota.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Throttled {
    pub cause: &'static str,
    pub user: String,
    pub client_id: String,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct ThrottleTotals {
    pub count: u64,
    pub millis: u64,
}

/// The start of a name that a client chose, short enough to be a label in `/metrics`.
pub(crate) fn label(name: &str) -> String {
    let end = (0..=name.len().min(MAX_LABEL_BYTES)).rfind(|end| name.is_char_boundary(*end));
    name[..end.unwrap_or(0)].into()
}

pub(crate) struct Metrics {
    latencies: Box<[Latencies]>,
    /// The number of responses with each error, keyed by API key and error code.
    errors: Mutex<BTreeMap<(i16, i16), u64>>,
    throttles: Mutex<BTreeMap<Throttled, ThrottleTotals>>,
    /// The open connections, keyed by connection id.
    clients: Mutex<BTreeMap<u64, Client>>,
    /// The latest topics that were created because a client asked for them.
    auto_created: Mutex<VecDeque<String>>,
    /// How many log lines were dropped because stderr did not take them. An embedded broker has no such count, as it
    /// does not write the log itself.
    pub dropped_lines: OnceLock<Arc<AtomicU64>>,
}

/// Keeps a connection in the list of clients until it is dropped.
pub(crate) struct ConnectionGuard<'a> {
    metrics: &'a Metrics,
    connection_id: u64,
}

impl Default for Metrics {
    fn default() -> Self {
        let latencies = (0..API_KEYS).map(|_| Latencies::default()).collect();
        Self {
            latencies,
            errors: Mutex::default(),
            throttles: Mutex::default(),
            clients: Mutex::default(),
            auto_created: Mutex::default(),
            dropped_lines: OnceLock::new(),
        }
    }
}

impl Metrics {
    pub fn count_request(&self, key: i16, took: Duration, error_codes: &[i16]) {
        let Some(latencies) = self.latencies.get(key as usize) else { return };
        let micros = took.as_micros() as u64;
        latencies.buckets[BUCKET_MICROS.partition_point(|bound| *bound < micros)].fetch_add(1, Relaxed);
        latencies.sum_micros.fetch_add(micros, Relaxed);
        for code in error_codes {
            *self.errors.lock().entry((key, *code)).or_default() += 1;
        }
    }

    /// Returns the latencies of each API that has been used.
    pub fn requests(&self) -> impl Iterator<Item = ApiLatencySnapshot> {
        let is_used = |latencies: &Latencies| latencies.buckets.iter().any(|count| count.load(Relaxed) > 0);
        let used = (0..).zip(&self.latencies).filter(move |(_, latencies)| is_used(latencies));
        used.map(|(key, latencies)| ApiLatencySnapshot {
            key,
            buckets: latencies.buckets.iter().map(|count| count.load(Relaxed)).collect(),
            sum: Duration::from_micros(latencies.sum_micros.load(Relaxed)),
        })
    }

    pub fn errors(&self) -> BTreeMap<(i16, i16), u64> {
        self.errors.lock().clone()
    }

    pub fn count_throttle(&self, cause: &'static str, user: &str, client_id: &str, millis: i32) {
        let mut throttled = Throttled { cause, user: label(user), client_id: label(client_id) };
        let mut throttles = self.throttles.lock();
        if throttles.len() >= MAX_THROTTLED_CLIENTS && !throttles.contains_key(&throttled) {
            throttled = Throttled { cause, user: String::new(), client_id: String::new() };
        }
        let totals = throttles.entry(throttled).or_default();
        totals.count += 1;
        totals.millis += millis as u64;
    }

    pub fn throttles(&self) -> BTreeMap<Throttled, ThrottleTotals> {
        self.throttles.lock().clone()
    }

    pub fn connect(&self, connection_id: u64, address: IpAddr, since: Timestamp) -> ConnectionGuard<'_> {
        let (id, software) = (String::new(), String::new());
        let client = Client { address, since, id, software, principal: None, activity: None };
        self.clients.lock().insert(connection_id, client);
        ConnectionGuard { metrics: self, connection_id }
    }

    /// Takes the client id of a connection's first request, and returns where to note what the client does.
    pub fn identify(
        &self,
        connection_id: u64,
        address: IpAddr,
        id: &str,
        principal: Option<&Principal>,
    ) -> Arc<ClientActivity> {
        let id = String::from_iter(id.chars().take(MAX_CLIENT_ID_CHARS));
        let activity = Arc::new(ClientActivity::new(id.clone(), address));
        if let Some(client) = self.clients.lock().get_mut(&connection_id) {
            (client.id, client.principal, client.activity) = (id, principal.cloned(), Some(activity.clone()));
        }
        activity
    }

    pub fn note_auto_creation(&self, topic: &str) {
        let mut names = self.auto_created.lock();
        if names.len() == MAX_AUTO_CREATED {
            names.pop_front();
        }
        names.push_back(topic.into());
    }

    pub fn was_auto_created(&self, topic: &str) -> bool {
        self.auto_created.lock().iter().any(|name| name == topic)
    }

    pub fn set_client_software(&self, connection_id: u64, name: &str, version: &str) {
        if let Some(client) = self.clients.lock().get_mut(&connection_id) {
            client.software = format!("{name:.100} {version:.100}");
        }
    }

    /// Returns the name and version of a connection's client software, or an empty string if the client has not sent
    /// them.
    pub fn software_of(&self, connection_id: u64) -> String {
        self.clients.lock().get(&connection_id).map(|client| client.software.clone()).unwrap_or_default()
    }

    pub fn connection_count(&self) -> usize {
        self.clients.lock().len()
    }

    /// Returns the open connections, the oldest first.
    pub fn clients(&self) -> Vec<Client> {
        self.clients.lock().values().cloned().collect()
    }

    /// Returns the activity of each open connection that has sent a request, the oldest first.
    pub fn activities(&self) -> Vec<Arc<ClientActivity>> {
        self.clients.lock().values().filter_map(|client| client.activity.clone()).collect()
    }
}

impl Drop for ConnectionGuard<'_> {
    fn drop(&mut self) {
        let client = self.metrics.clients.lock().remove(&self.connection_id);
        if let Some(activity) = client.and_then(|client| client.activity) {
            activity.note_close();
        }
    }
}

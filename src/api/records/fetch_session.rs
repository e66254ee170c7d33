//! One incremental fetch session (KIP-227), in which requests and responses name only the partitions that have changed.
//! Kafka's counterpart is `FetchSession`.
//!
//! A partition that the client has caught up with is idle: no fetch reads it until it changes or is named again. The
//! others are due. So the cost of a fetch depends on the busy partitions, however many the session has.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::fetch_partition::{FetchPartition, PartitionKey, ResolvedPartition, resolve};
use super::fetch_response::FetchedPartition;
use crate::api::Context;
use crate::protocol::Offset;
use crate::replica::{Reader, Subscription};
use crate::storage::Isolation;

/// The parameters that apply to all of a request's partitions. If they change, every partition is read again.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct FetchParams {
    pub isolation: Isolation,
    /// The broker id and broker epoch of a follower. A lone node has none, and refuses such a fetch.
    pub replica: Option<(i32, i64)>,
    /// Changes with the ACLs, so that a revoked right also fails the idle partitions.
    pub acls_version: u64,
}

pub(super) struct Session {
    entries: HashMap<PartitionKey, CachedPartition>,
    /// The partitions that are not idle, keyed by their `read_order`.
    due: BTreeMap<u64, PartitionKey>,
    next_read_order: u64,
    params: FetchParams,
    pub changes: Arc<ChangedPartitions>,
}

struct CachedPartition {
    requested: FetchPartition,
    /// The high watermark and log start offset that were last sent to the client.
    last_sent: Option<(Offset, Offset)>,
    /// Partitions are read in this order. One that returned records moves to the back, so that none starves.
    read_order: u64,
    /// Held from before the partition is read until its next change has been applied to the session.
    subscription: Option<Subscription>,
}

/// The partitions that have changed since the session last looked, and the signal that wakes a waiting fetch.
#[derive(Default)]
pub(super) struct ChangedPartitions {
    partitions: Mutex<Vec<PartitionKey>>,
    pub arrived: Notify,
}

/// Reports a partition's next change to its session. It fires only once, so an abandoned session adds nothing to the
/// cost of later appends.
struct ChangeListener {
    key: PartitionKey,
    changes: Arc<ChangedPartitions>,
}

impl Reader for ChangeListener {
    fn wake(&self) -> bool {
        self.changes.partitions.lock().push(self.key.clone());
        self.changes.arrived.notify_waiters();
        false
    }
}

impl Session {
    pub fn new(fetched: &[FetchedPartition], params: FetchParams) -> Self {
        let mut session = Self {
            entries: HashMap::new(),
            due: BTreeMap::new(),
            next_read_order: 0,
            params,
            changes: Arc::default(),
        };
        for one in fetched {
            session.upsert(one.requested.clone()).last_sent = sent_offsets(one);
        }
        session
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn keys(&self) -> impl Iterator<Item = &PartitionKey> {
        self.entries.keys()
    }

    /// Applies an incremental request: its added or changed partitions, its forgotten ones, and its parameters.
    pub fn update(
        &mut self,
        named: &[FetchPartition],
        forgotten: impl Iterator<Item = PartitionKey>,
        params: FetchParams,
    ) {
        // This comes first, so that the changes of forgotten partitions cannot pile up.
        self.apply_changes();
        for requested in named {
            self.upsert(requested.clone());
        }
        for key in forgotten {
            if let Some(entry) = self.entries.remove(&key) {
                self.due.remove(&entry.read_order);
            }
        }
        if self.params != params {
            self.params = params;
            self.mark_all_due();
        }
    }

    fn mark_all_due(&mut self) {
        self.due.extend(self.entries.iter().map(|(key, entry)| (entry.read_order, key.clone())));
    }

    /// Adds a partition or replaces its parameters, and makes it due.
    fn upsert(&mut self, requested: FetchPartition) -> &mut CachedPartition {
        let (key, read_order) = (requested.key(), self.next_read_order);
        self.next_read_order += 1;
        let new_entry = || CachedPartition {
            requested: requested.clone(),
            last_sent: None,
            read_order,
            subscription: None,
        };
        let entry = self.entries.entry(key.clone()).or_insert_with(new_entry);
        entry.requested = FetchPartition { resolved_name: entry.requested.resolved_name.take(), ..requested };
        self.due.insert(entry.read_order, key);
        entry
    }

    /// Makes the partitions that have changed due.
    fn apply_changes(&mut self) {
        let keys = std::mem::take(&mut *self.changes.partitions.lock());
        for key in keys {
            if let Some(entry) = self.entries.get_mut(&key) {
                entry.subscription = None;
                self.due.insert(entry.read_order, key);
            }
        }
    }

    /// Returns the partitions to read now, and subscribes to each so that no later change is missed.
    pub fn due(&mut self, cx: &Context<'_>) -> Vec<ResolvedPartition> {
        self.apply_changes();
        if cx.faulted.is_some() {
            // A fault rule must also fail the idle partitions.
            self.mark_all_due();
        }
        let requested = self.due.values().map(|key| self.entries[key].requested.clone()).collect();
        let targets = resolve(cx, requested, self.params.replica.is_some());
        for (requested, partition) in &targets {
            let key = requested.key();
            if let (Some(entry), Ok(partition)) = (self.entries.get_mut(&key), partition)
                && !entry.subscription.as_ref().is_some_and(|subscription| subscription.is_to(partition))
            {
                entry.subscription = Some(
                    partition.subscribe(Arc::new(ChangeListener { key, changes: self.changes.clone() })),
                );
            }
        }
        targets
    }

    /// Records what the client is about to be sent, and removes from `fetched` the partitions with nothing new.
    pub fn update_and_filter(&mut self, fetched: &mut Vec<FetchedPartition>) {
        fetched.retain(|one| {
            let Some(entry) = self.entries.get_mut(&one.requested.key()) else { return false };
            if entry.requested.resolved_name.is_none() {
                entry.requested.resolved_name = one.requested.resolved_name.clone();
            }
            let is_served = one.records.size() > 0;
            // Like an error, these have to reach the client for as long as it keeps asking.
            let has_error =
                one.error.is_some() || one.diverging_epoch.is_some() || one.preferred_read_replica.is_some();
            let end = one.bounds.map(|bounds| bounds.readable_end(self.params.isolation));
            if is_served {
                if let Some(key) = self.due.remove(&entry.read_order) {
                    self.due.insert(self.next_read_order, key);
                }
                entry.read_order = self.next_read_order;
                self.next_read_order += 1;
            } else if !has_error && !one.is_out_of_sync && end.is_some_and(|end| end <= one.requested.offset)
            {
                self.due.remove(&entry.read_order);
            }
            let offsets = sent_offsets(one);
            let have_offsets_moved = entry.last_sent != offsets;
            entry.last_sent = offsets;
            have_offsets_moved || is_served || has_error
        });
    }
}

fn sent_offsets(fetched: &FetchedPartition) -> Option<(Offset, Offset)> {
    fetched.bounds.map(|bounds| (bounds.high_watermark, bounds.log_start_offset))
}

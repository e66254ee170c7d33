//! A partition: a log, its leader and replicas, and those who wait for it to grow or to be synced.
//!
//! The log's locks are held across I/O, and waiting for them holds a thread. So requests first wait here, without
//! one, for a turn to write, read or delete, and only a few threads are ever inside one log.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use uuid::Uuid;

use super::clients::PartitionClients;
use super::flush::FlushScheduler;
use super::in_sync::Proposals;
use super::marker_guard::MarkerGuards;
use super::retries::Retries;
use super::role::ReplicaRole;
use super::sync::SharedSync;
use super::throttle::Throttle;
use super::{AppendObserver, LocalBroker, Reader, SchemaValidator, Traffic};
use crate::clock::Clock;
use crate::config::TopicConfig;
use crate::metadata::{MetadataCache, Placement};
use crate::protocol::{LeaderEpoch, Offset, StrBytes};
use crate::storage::{DiskGate, Durability, Log, LogError};

/// More than one, so that a reader of old records, which may wait for the device, does not hold up the others.
const CONCURRENT_READS: usize = 4;

/// What all the partitions of a broker share.
pub(super) struct PartitionContext {
    pub metadata: Arc<MetadataCache>,
    pub schemas: SchemaValidator,
    pub flushes: FlushScheduler,
    pub clock: Clock,
    pub observer: OnceLock<Arc<dyn AppendObserver>>,
    pub durability: Durability,
    /// Whether this is a node of a cluster.
    pub is_replicated: bool,
    /// Set once a node of a cluster has recovered its logs and registered. Until then no partition has a role.
    pub broker: OnceLock<LocalBroker>,
    pub proposals: Proposals,
    pub leader_throttle: Throttle,
    pub follower_throttle: Throttle,
}

pub(crate) struct Partition {
    pub traffic: Traffic,
    pub clients: PartitionClients,
    pub retries: Retries,
    #[cfg(feature = "http")]
    pub(super) marker_count: Mutex<super::markers::MarkerCount>,
    pub(super) topic_id: Uuid,
    pub(super) topic_name: StrBytes,
    pub(super) index: i32,
    pub(super) log: Log,
    pub(super) context: Arc<PartitionContext>,
    /// The log has the epoch and the settings too, but Metadata and a batch's checks must not wait for the log's lock.
    pub(super) placement: Mutex<Placement>,
    config: Mutex<Arc<TopicConfig>>,
    pub(super) role: Mutex<ReplicaRole>,
    /// Wakes those who wait for the followers.
    pub(super) progress: Notify,
    pub(super) marker_guards: MarkerGuards,
    pub(super) write_turn: Semaphore,
    pub(super) read_turns: Semaphore,
    delete_turn: Semaphore,
    pub(super) readers: Mutex<Vec<Arc<dyn Reader>>>,
    pub(super) syncs: Mutex<SharedSync>,
    pub(super) sync_ended: Notify,
    pub(super) is_flush_scheduled: AtomicBool,
}

impl Partition {
    pub(super) fn new(
        (topic_id, topic_name): (Uuid, StrBytes),
        index: i32,
        log: Log,
        config: Arc<TopicConfig>,
        context: Arc<PartitionContext>,
    ) -> Arc<Self> {
        Arc::new(Self {
            traffic: Traffic::default(),
            clients: PartitionClients::default(),
            retries: Retries::default(),
            #[cfg(feature = "http")]
            marker_count: Mutex::default(),
            topic_id,
            topic_name,
            index,
            log,
            context,
            placement: Mutex::default(),
            config: Mutex::new(config),
            role: Mutex::new(ReplicaRole::None),
            progress: Notify::new(),
            marker_guards: MarkerGuards::default(),
            write_turn: Semaphore::new(1),
            read_turns: Semaphore::new(CONCURRENT_READS),
            delete_turn: Semaphore::new(1),
            readers: Mutex::default(),
            syncs: Mutex::default(),
            sync_ended: Notify::new(),
            is_flush_scheduled: AtomicBool::new(false),
        })
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        self.placement.lock().epoch
    }

    /// The leader's id, if there is a leader, and its epoch.
    pub fn leader(&self) -> (Option<i32>, LeaderEpoch) {
        let placement = self.placement.lock();
        (placement.leader, placement.epoch)
    }

    pub fn placement(&self) -> Placement {
        self.placement.lock().clone()
    }

    /// Whether `min.insync.replicas` are in sync. As in Kafka, it asks for no more replicas than there are.
    pub fn has_enough_replicas(&self) -> bool {
        let wanted = self.config.lock().min_in_sync;
        if wanted <= 1 {
            return true;
        }
        let factor = self.placement.lock().factor();
        self.in_sync_replicas().len() >= wanted.min(factor)
    }

    /// Whether a disk fault has taken the partition out of service until the next start.
    pub fn is_offline(&self) -> bool {
        self.log.is_offline()
    }

    pub fn take_offline(&self, cause: &LogError) {
        self.log.take_offline(cause);
    }

    /// Tells the operator of a disk fault, since a client hears only an error code.
    pub fn log_fault(&self, error: &LogError) {
        self.log.report(error);
    }

    /// DeleteRecords. `None` means up to the high watermark. Returns the new log start offset.
    pub async fn delete_records(&self, before: Option<Offset>) -> Result<Offset, LogError> {
        let delete = || {
            let start = self.log.delete_records(before);
            // Also after a failure, which may have come when the start had moved.
            self.wake_readers();
            start
        };
        let _turn = self.delete_turn.acquire().await;
        self.gate().sync(delete).await
    }

    pub fn gate(&self) -> &DiskGate {
        self.log.gate()
    }

    pub(super) fn config(&self) -> Arc<TopicConfig> {
        self.config.lock().clone()
    }

    /// In a cluster, `broker` is `None` unless this process is registered, and so may have a role.
    pub(super) fn place(&self, placement: Placement, broker: Option<LocalBroker>) {
        if self.context.is_replicated {
            let in_sync = placement.sets.as_ref().map_or(0, |sets| sets.in_sync.len());
            self.log.set_under_replicated(in_sync < placement.replicas.len());
            *self.placement.lock() = placement;
            self.take_role(broker);
        } else {
            self.log.begin_epoch(placement.epoch);
            *self.placement.lock() = placement;
        }
        self.wake_readers();
    }

    pub(super) fn reconfigure(&self, config: &Arc<TopicConfig>) {
        self.log.reconfigure(config.clone());
        *self.config.lock() = config.clone();
    }

    /// A fault may have taken the log offline, or moved its start, which is news to its readers.
    pub(super) fn report(&self, error: &LogError) {
        self.log_fault(error);
        self.wake_readers();
    }
}

/// What simulations need to see of the log.
#[cfg(test)]
impl Partition {
    pub fn log(&self) -> &Log {
        &self.log
    }
}

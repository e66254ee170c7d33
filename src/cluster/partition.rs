//! A partition: a log, and those who wait for it to grow or to be synced.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Chores, Placement, Reader, Traffic};
use crate::config::TopicConfig;
use crate::log::{Appended, DiskGate, Log, LogError};
use crate::record::Batch;
use crate::wire::{LeaderEpoch, Offset, Timestamp};

pub(crate) struct Partition {
    pub log: Log,
    pub traffic: Traffic,
    /// The log has the epoch too, but Metadata must not wait for the log's lock.
    placement: Mutex<Placement>,
    min_in_sync: AtomicUsize,
    pub(super) readers: Mutex<Vec<Arc<dyn Reader>>>,
    commit: Mutex<GroupCommit>,
    committed: Notify,
    chores: Arc<Chores>,
    flush_ms: AtomicI64,
    compacts: AtomicBool,
    pub(super) is_flush_scheduled: AtomicBool,
}

/// One sync runs at a time, and serves everyone who appended before it began.
#[derive(Default)]
struct GroupCommit {
    is_running: bool,
    wanted: Offset,
    reached: Offset,
    failures: u64,
}

impl Partition {
    pub(super) fn new(log: Log, config: &TopicConfig, chores: Arc<Chores>) -> Arc<Self> {
        Arc::new(Self {
            log,
            traffic: Traffic::default(),
            placement: Mutex::default(),
            min_in_sync: AtomicUsize::new(config.min_in_sync),
            readers: Mutex::default(),
            commit: Mutex::default(),
            committed: Notify::new(),
            chores,
            flush_ms: AtomicI64::new(config.flush_ms),
            compacts: AtomicBool::new(config.compacts),
            is_flush_scheduled: AtomicBool::new(false),
        })
    }

    pub fn leader_epoch(&self) -> LeaderEpoch {
        self.placement.lock().epoch
    }

    pub fn leader(&self) -> (Option<i32>, LeaderEpoch) {
        let placement = self.placement.lock();
        (placement.leader, placement.epoch)
    }

    pub fn placement(&self) -> Placement {
        self.placement.lock().clone()
    }

    pub(super) fn min_in_sync(&self) -> usize {
        self.min_in_sync.load(Relaxed)
    }

    pub(super) fn place(&self, placement: Placement) {
        self.log.begin_epoch(placement.epoch);
        *self.placement.lock() = placement;
        self.wake_readers();
    }

    pub(super) fn reconfigure(&self, config: &Arc<TopicConfig>) {
        self.log.reconfigure(config.clone());
        self.flush_ms.store(config.flush_ms, Relaxed);
        self.min_in_sync.store(config.min_in_sync, Relaxed);
        self.compacts.store(config.compacts, Relaxed);
    }

    pub fn compacts(&self) -> bool {
        self.compacts.load(Relaxed)
    }

    /// Appends a client's checked batch.
    pub fn append(
        self: &Arc<Self>,
        batch: Batch,
        starts_at_zero: bool,
        now: Timestamp,
    ) -> Result<Appended, LogError> {
        let (records, bytes) = (batch.header.record_count as u64, batch.header.size);
        self.announce(self.log.append(batch, starts_at_zero, now))
            .inspect(|_| self.traffic.count_in(records, bytes))
    }

    /// Appends a batch that the broker made.
    pub fn append_own(self: &Arc<Self>, batch: Batch, now: Timestamp) -> Result<Appended, LogError> {
        self.announce(self.log.append_own(batch, now))
    }

    fn announce(self: &Arc<Self>, appended: Result<Appended, LogError>) -> Result<Appended, LogError> {
        match &appended {
            Ok(appended) => {
                self.wake_readers();
                self.schedule_flush();
                if appended.wants_compaction {
                    self.chores.compaction.notify_one();
                }
            }
            Err(error) => self.report(error),
        }
        appended
    }

    /// A fault may have taken the log offline, or moved its start, which is news to its readers.
    pub fn report(&self, error: &LogError) {
        self.log.complain(error);
        self.wake_readers();
    }

    pub(crate) fn schedule_flush(self: &Arc<Self>) {
        if !self.is_flush_scheduled.load(Relaxed) && !self.is_flush_scheduled.swap(true, Relaxed) {
            self.chores.schedule_flush(self, self.flush_ms.load(Relaxed));
        }
    }

    /// Blocks until all that has been appended is synced.
    pub fn sync(&self) -> Result<(), LogError> {
        self.log.sync().inspect_err(|error| self.report(error))?;
        // With --fsync, this is what moves the high watermark.
        self.wake_readers();
        Ok(())
    }

    /// Starts syncing up to `offset` at once. The future tells when that is done.
    pub fn sync_to(
        self: &Arc<Self>,
        offset: Offset,
        gate: &Arc<DiskGate>,
    ) -> impl Future<Output = Result<(), LogError>> + Send + use<> {
        let mut commit = self.commit.lock();
        let failures = commit.failures;
        commit.wanted = commit.wanted.max(offset);
        if commit.reached < offset && !std::mem::replace(&mut commit.is_running, true) {
            let (partition, gate) = (self.clone(), gate.clone());
            // A turn for each sync, so that busy partitions cannot keep the threads from the others.
            tokio::spawn(async move { while gate.slow(|| partition.sync_once()).await {} });
        }
        let partition = self.clone();
        async move {
            loop {
                let next_sync = partition.committed.notified();
                match &*partition.commit.lock() {
                    commit if commit.reached >= offset => return Ok(()),
                    commit if commit.failures > failures => return Err(LogError::NotSynced),
                    _ => {}
                }
                next_sync.await;
            }
        }
    }

    /// Returns whether another sync is wanted.
    fn sync_once(&self) -> bool {
        let synced = self.sync().and_then(|()| self.log.synced_offset());
        let mut commit = self.commit.lock();
        match &synced {
            Ok(offset) => commit.reached = *offset,
            Err(_) => commit.failures += 1,
        }
        commit.is_running = synced.is_ok() && commit.reached < commit.wanted;
        let is_running = commit.is_running;
        drop(commit);
        self.committed.notify_waiters();
        is_running
    }
}

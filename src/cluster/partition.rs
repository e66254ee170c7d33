//! A partition: a log, and those who wait for it to grow or to be synced.
//!
//! The log's locks are held across I/O, and waiting for them holds a thread. So requests first wait here, without
//! one, for a turn to write, read or delete, and only a few threads are ever inside one log.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use super::{Chores, Placement, Reader, Traffic};
use crate::config::TopicConfig;
use crate::log::{Appended, Found, Log, LogError, Read, ReadLimit, TimeQuery};
use crate::record::Batch;
use crate::wire::{LeaderEpoch, Offset, Timestamp};

/// More than one, so that a reader of old records, which may wait for the device, does not hold up the others.
const CONCURRENT_READS: usize = 4;
/// A lookup by time in a batch of up to this size is as quick as any other read.
const QUICK_LOOKUP_BYTES: usize = 256 << 10;

pub(crate) struct Partition {
    pub log: Log,
    pub traffic: Traffic,
    write_turn: Semaphore,
    read_turns: Semaphore,
    delete_turn: Semaphore,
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
            write_turn: Semaphore::new(1),
            read_turns: Semaphore::new(CONCURRENT_READS),
            delete_turn: Semaphore::new(1),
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
    pub async fn append(
        self: &Arc<Self>,
        batch: Batch,
        starts_at_zero: bool,
        now: Timestamp,
    ) -> Result<Appended, LogError> {
        let (records, bytes) = (batch.header.record_count as u64, batch.header.size);
        let append = || {
            let appended = self.announce(self.log.append(batch, starts_at_zero, now))?;
            self.traffic.count_in(records, bytes);
            Ok(appended)
        };
        let _turn = self.write_turn.acquire().await;
        self.log.gate().write(append).await
    }

    /// Appends a batch that the broker made.
    pub async fn append_own(self: &Arc<Self>, batch: Batch, now: Timestamp) -> Result<Appended, LogError> {
        let _turn = self.write_turn.acquire().await;
        self.log.gate().write(|| self.append_as_sole_writer(batch, now)).await
    }

    /// For a shard or a journal, which is the only writer of its partition and is already inside the gate.
    pub(super) fn append_as_sole_writer(
        self: &Arc<Self>,
        batch: Batch,
        now: Timestamp,
    ) -> Result<Appended, LogError> {
        self.announce(self.log.append_own(batch, now))
    }

    /// A reader that has caught up is answered without a turn, and so without waiting for a write.
    pub async fn read(&self, offset: Offset, limit: ReadLimit) -> Result<Read, LogError> {
        match self.log.read_at_end(offset, limit.isolation) {
            Some(read) => Ok(read),
            None => self.look(|log| log.read(offset, limit)).await,
        }
    }

    /// Runs any short read of the log.
    pub async fn look<T>(&self, read: impl FnOnce(&Log) -> T) -> T {
        let _turn = self.read_turns.acquire().await;
        self.log.gate().read(|| read(&self.log)).await
    }

    pub async fn find_by_time(&self, query: TimeQuery) -> Result<Option<Found>, LogError> {
        let is_too_large = |found: &Result<_, _>| matches!(found, Err(LogError::InflatesTooFar));
        let found = self.look(|log| log.find_within(query, QUICK_LOOKUP_BYTES)).await;
        if !is_too_large(&found) {
            return found;
        }
        let find = |max_bytes| self.log.find_within(query, max_bytes);
        self.log.gate().inflate(QUICK_LOOKUP_BYTES + 1, find, is_too_large).await
    }

    /// DeleteRecords. `None` means up to the high watermark. Returns the new start.
    pub async fn delete_records(&self, before: Option<Offset>) -> Result<Offset, LogError> {
        let delete = || {
            let start = self.log.delete_records(before);
            // Also after a failure, which may have come when the start had moved.
            self.wake_readers();
            start
        };
        let _turn = self.delete_turn.acquire().await;
        self.log.gate().sync(delete).await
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

    pub(super) fn schedule_flush(self: &Arc<Self>) {
        self.schedule_flush_within(self.flush_ms.load(Relaxed));
    }

    pub(super) fn schedule_flush_within(self: &Arc<Self>, millis: i64) {
        if !self.is_flush_scheduled.load(Relaxed) && !self.is_flush_scheduled.swap(true, Relaxed) {
            self.chores.schedule_flush(self, millis);
        }
    }

    /// Ends when all that has been appended is synced.
    pub async fn sync(self: &Arc<Self>) -> Result<(), LogError> {
        self.sync_to(self.log.end_offset()?).await
    }

    /// Starts syncing up to `offset` at once. The future tells when that is done.
    pub fn sync_to(
        self: &Arc<Self>,
        offset: Offset,
    ) -> impl Future<Output = Result<(), LogError>> + Send + use<> {
        let mut commit = self.commit.lock();
        let failures = commit.failures;
        commit.wanted = commit.wanted.max(offset);
        let must_start = commit.reached < offset && !commit.is_running;
        commit.is_running |= must_start;
        drop(commit);
        if must_start {
            let partition = self.clone();
            // A turn for each sync, so that busy partitions cannot keep the threads from the others.
            self.log
                .gate()
                .spawn(async move { while partition.log.gate().sync(|| partition.sync_once()).await {} });
        }
        let partition = self.clone();
        async move {
            loop {
                let next_sync = partition.committed.notified();
                match &*partition.commit.lock() {
                    commit if commit.reached >= offset => return Ok(()),
                    commit if commit.failures > failures => {
                        return match partition.log.require_in_service() {
                            Err(LogError::Deleted) => Err(LogError::Deleted),
                            _ => Err(LogError::NotSynced),
                        };
                    }
                    _ => {}
                }
                next_sync.await;
            }
        }
    }

    /// Returns whether another sync is wanted.
    fn sync_once(&self) -> bool {
        let synced = self.log.sync().and_then(|()| self.log.synced_offset());
        match &synced {
            // With --fsync, this is what moves the high watermark.
            Ok(_) => self.wake_readers(),
            Err(error) => self.report(error),
        }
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

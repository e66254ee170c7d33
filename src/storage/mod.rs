//! A partition's log: segment files of record batches, and all the state that is derived from them. [`Log`] is the
//! counterpart of Kafka's `UnifiedLog`, and each file here adds one group of its methods or one of its parts.
//!
//! Invariants:
//!
//! - Bytes below a segment's size are published, and never change while a reader has the file open.
//! - A checkpoint never describes data that is not yet synced. It is also the commit point of retention
//!   and compaction: files are removed or renamed only after a checkpoint no longer lists them.
//! - A method may block on the disk unless it says otherwise, so callers go through the [`DiskGate`].
//!
//! Lock order: `maintenance`, `syncing`, `state`, `offsets`. Appends and reads take neither of the first two. After a
//! log's first roll, `state` is held across a sync only by a truncation.

mod aging;
mod append;
mod checkpoint;
mod compaction;
pub(crate) mod disk;
mod epochs;
mod files;
mod folder;
mod follower;
mod gate;
mod high_watermarks;
mod index;
#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only `ottla check` repairs"))]
pub(crate) mod inspect;
mod journal;
mod outline;
mod partition_folder;
mod producer_history;
mod producers;
mod read;
mod recovery;
mod replica;
mod retention;
mod scan;
mod search;
mod segment;
mod shared_journal;
mod state_log;
mod store;
mod sync;
#[cfg(test)]
mod tests;
mod truncation;

use std::collections::VecDeque;
use std::io;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

pub(crate) use append::Appended;
pub(crate) use files::FileSlice;
pub(crate) use folder::{FolderError, FolderLock, Format, IDENTITY_FILE, KAFKAS_IDENTITY_FILE, LastStop};
pub(crate) use gate::{BatchSource, DiskGate, Watchdog, complete_now};
pub(crate) use journal::{Journal, JournalError};
pub(crate) use outline::BatchSlice;
#[cfg(feature = "http")]
pub(crate) use outline::Visibility;
use parking_lot::{Mutex, MutexGuard};
pub(crate) use partition_folder::partition_folder_name;
pub(crate) use producers::{ProducerError, ProducerState};
pub(crate) use read::{Bounds, Isolation, Read, ReadLimit};
pub(crate) use search::{TimeQuery, TimestampAndOffset};
#[cfg(feature = "http")]
pub(crate) use shared_journal::SCHEMAS_JOURNAL;
pub(crate) use shared_journal::{
    ACLS_JOURNAL, BoxFuture, JOURNALS, METADATA_JOURNAL, QuorumError, RawRecord, SharedJournals, Turn,
    USERS_JOURNAL,
};
pub(crate) use state_log::{Entry, Origin, StoredRecord, batch_of, replay};
pub(crate) use store::{Durability, Store};
pub(crate) use sync::flush_together;
use tracing::{error, warn};

use self::epochs::LeaderEpochCache;
use self::producers::ProducerStateManager;
use self::replica::{ReplicaState, Watermark};
use self::segment::Segment;
use crate::clock::Timestamp;
use crate::config::TopicConfig;
use crate::protocol::{LeaderEpoch, Offset, Producer};
use crate::record::Marker;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LogError {
    #[error("the topic has been deleted")]
    Deleted,
    #[error("the partition is offline after a disk fault; see the broker's log")]
    Offline,
    #[error("this broker does not lead the partition, or its leader has changed")]
    NotLeader,
    #[error("the leader has sent a corrupt batch")]
    CorruptFetch,
    #[error("the records could not be synced to disk; see the broker's log")]
    NotSynced,
    #[error("cannot use {}: {source}", .path.display())]
    Storage { path: PathBuf, source: io::Error },
    #[error("{} is damaged at position {position}: stop ottla and run `ottla check --repair`", .path.display())]
    Damaged { path: PathBuf, position: u64 },
    #[error("{} has been removed or moved while ottla was using it", .0.display())]
    Removed(PathBuf),
    #[error("a batch inflates to more than the memory that its reader has")]
    InflatesTooFar,
    #[error("offset {offset} is outside the log, which runs from {start} to {end}")]
    OutOfRange { offset: Offset, start: Offset, end: Offset },
    #[error("the batch of {size} bytes exceeds segment.bytes ({limit})")]
    LargerThanSegment { size: u64, limit: u64 },
    #[error(transparent)]
    Producer(#[from] ProducerError),
}

/// Turns an I/O error into a [`LogError`] that names the file.
trait At<T> {
    fn at(self, path: &Path) -> Result<T, LogError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, LogError> {
        self.map_err(|source| LogError::Storage { path: path.into(), source })
    }
}

/// What a log is used for, which decides when it rolls and whether it may use the reserved disk space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The log holds clients' records.
    Data,
    /// The log holds a coordinator's records. Start-up replays them, so segments roll early to get compacted.
    State,
    /// Like `State`, but the log is written even on a full disk, because deleting a topic takes a record.
    Metadata,
}

/// The log of one partition or journal, stored in a folder of its own.
pub(crate) struct Log {
    folder: PathBuf,
    store: Arc<Store>,
    role: Role,
    /// Held by whoever writes a checkpoint or changes any segment but the last.
    maintenance: Mutex<()>,
    /// How many threads are waiting for `maintenance`. Compaction aborts while this is above zero.
    maintenance_waiters: AtomicUsize,
    /// Held across a sync, so that a failure is known before another sync can claim success.
    syncing: Mutex<()>,
    state: Mutex<State>,
    /// A copy of the state's offsets, for callers that must not wait behind a write.
    offsets: Mutex<Offsets>,
    is_offline: AtomicBool,
    is_deleted: AtomicBool,
    /// Whether some replica of the partition is out of sync.
    is_under_replicated: AtomicBool,
    /// When a disk fault was last logged. This keeps a fault that every retry meets from filling the broker's log.
    last_report: Mutex<Option<std::time::Instant>>,
}

/// The mutable state of a log.
struct State {
    config: Arc<TopicConfig>,
    /// The segments in offset order, of which there are none until the first write. Only the last, active one grows.
    segments: Vec<Segment>,
    start_offset: Offset,
    end_offset: Offset,
    /// Every record below this offset has been synced. Kafka calls it the recovery point.
    synced_offset: Offset,
    /// Below this offset, compaction has left one record for each key.
    first_dirty_offset: Offset,
    epochs: LeaderEpochCache,
    producers: ProducerStateManager,
    /// The base offsets and positions of the active segment's last few batches, so that a consumer at the end of the
    /// log needs no index lookup.
    recent_batches: VecDeque<(Offset, u64)>,
    /// How many files have been created in the folder. The folder needs a sync while `file_names_synced` is lower.
    files_created: u64,
    file_names_synced: u64,
    /// How many bytes start-up would have to read, or `None` if the checkpoint is up to date.
    bytes_since_checkpoint: Option<u64>,
    /// Whether the folder has files that the next checkpoint makes obsolete.
    has_obsolete_files: bool,
    /// Segments that fell below the log start offset before they were synced. Recovery needs them whole until a
    /// checkpoint records the new start, so they are still synced.
    unsynced_dropped_segments: Vec<Segment>,
    /// When an append last made sure that its file still exists.
    file_seen_at: Timestamp,
    /// How often the log has been truncated. A sync that began before a truncation says nothing of later records.
    truncations: u64,
    /// It is `None` on a lone node.
    replica: Option<ReplicaState>,
}

/// The offsets that can be read without locking the state.
#[derive(Default)]
struct Offsets {
    bounds: Bounds,
    watermark: Watermark,
}

/// The locked state. Dropping the guard publishes the offsets, so that no change to them can be missed.
struct StateGuard<'a> {
    log: &'a Log,
    state: MutexGuard<'a, State>,
}

impl Deref for StateGuard<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for StateGuard<'_> {
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}

impl Drop for StateGuard<'_> {
    fn drop(&mut self) {
        if self.replica.is_some() {
            let limit = self.log.readable_limit(self);
            self.log.offsets.lock().update_from_replica(&mut self.state, limit);
        } else {
            let bounds = self.log.bounds_of(self);
            self.log.offsets.lock().bounds = bounds;
        }
    }
}

impl State {
    fn new(config: Arc<TopicConfig>, is_replica: bool) -> Self {
        Self {
            config,
            segments: Vec::new(),
            start_offset: Offset(0),
            end_offset: Offset(0),
            synced_offset: Offset(0),
            first_dirty_offset: Offset(0),
            epochs: LeaderEpochCache::default(),
            producers: ProducerStateManager::default(),
            recent_batches: VecDeque::new(),
            files_created: 0,
            file_names_synced: 0,
            bytes_since_checkpoint: None,
            has_obsolete_files: false,
            unsynced_dropped_segments: Vec::new(),
            file_seen_at: Timestamp::NONE,
            truncations: 0,
            replica: is_replica.then(ReplicaState::default),
        }
    }

    /// Forgets all that came from the log's files.
    fn reset(&mut self) {
        *self = Self {
            truncations: self.truncations + 1,
            ..Self::new(self.config.clone(), self.replica.is_some())
        };
    }

    fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.summary.size).sum()
    }

    /// Notes that the state has changed since the checkpoint, and that start-up has `bytes` more to read.
    fn mark_checkpoint_stale(&mut self, bytes: u64) {
        *self.bytes_since_checkpoint.get_or_insert(0) += bytes;
    }
}

impl Log {
    /// Creates an empty log without touching the disk. [`Self::recover`] loads any files that it has.
    pub fn new(store: Arc<Store>, folder: PathBuf, role: Role, config: Arc<TopicConfig>) -> Self {
        let state = State::new(config, store.is_replicated());
        Self {
            folder,
            store,
            role,
            maintenance: Mutex::default(),
            maintenance_waiters: AtomicUsize::new(0),
            syncing: Mutex::default(),
            state: Mutex::new(state),
            offsets: Mutex::default(),
            is_offline: AtomicBool::new(false),
            is_deleted: AtomicBool::new(false),
            is_under_replicated: AtomicBool::new(false),
            last_report: Mutex::default(),
        }
    }

    pub fn reconfigure(&self, config: Arc<TopicConfig>) {
        self.state.lock().config = config;
    }

    /// Starts a leader epoch, which every batch that is appended from now on carries. A replica in a cluster has
    /// [`Self::become_leader`] instead.
    pub fn begin_epoch(&self, epoch: LeaderEpoch) {
        let state = &mut *self.state.lock();
        if state.replica.is_none() {
            state.epochs.begin(epoch, state.end_offset);
        }
    }

    pub fn is_offline(&self) -> bool {
        self.is_offline.load(Relaxed)
    }

    /// Refuses all further use of the log. It does not block.
    pub fn mark_deleted(&self) {
        self.is_deleted.store(true, Relaxed);
    }

    /// Marks the log deleted and waits for the work that is under way. Nothing touches its files once this returns.
    pub fn close_for_deletion(&self) {
        self.mark_deleted();
        let (_maintenance, _syncing) = (self.lock_maintenance(), self.syncing.lock());
        self.lock_unchecked().reset();
    }

    pub fn size(&self) -> u64 {
        self.state.lock().size()
    }

    pub fn producers(&self) -> Result<Vec<(i64, ProducerState)>, LogError> {
        Ok(self.lock()?.producers.describe())
    }

    pub fn open_transactions(&self) -> Vec<Producer> {
        self.lock().map(|state| state.producers.open_transactions().collect()).unwrap_or_default()
    }

    /// Whether the log has seen a later epoch of this producer.
    pub fn has_fenced(&self, producer: Producer) -> bool {
        self.lock().is_ok_and(|state| state.producers.check_epoch(producer).is_err())
    }

    pub fn check_marker(&self, marker: Marker) -> Result<(), LogError> {
        Ok(self.lock()?.producers.check_marker(marker)?)
    }

    pub fn gate(&self) -> &DiskGate {
        &self.store.gate
    }

    /// Fails if the log is deleted or offline. It does not block.
    pub fn require_in_service(&self) -> Result<(), LogError> {
        if self.is_deleted.load(Relaxed) {
            Err(LogError::Deleted)
        } else if self.is_offline() {
            Err(LogError::Offline)
        } else {
            Ok(())
        }
    }

    /// Locks the state, and fails if the log is deleted or offline.
    fn lock(&self) -> Result<StateGuard<'_>, LogError> {
        let state = self.lock_unchecked();
        self.require_in_service()?;
        Ok(state)
    }

    /// Locks the state even if the log is deleted or offline.
    fn lock_unchecked(&self) -> StateGuard<'_> {
        StateGuard { log: self, state: self.state.lock() }
    }

    /// Passes on the result of a check that a file still exists, and takes the log offline if it does not. A write to a
    /// removed file would succeed and then be lost.
    fn take_offline_if_removed(&self, present: Result<(), LogError>) -> Result<(), LogError> {
        if let Err(error @ LogError::Removed(_)) = &present {
            self.take_offline(error);
        }
        present
    }

    /// Takes the `maintenance` lock, and makes a running compaction abort to release it.
    fn lock_maintenance(&self) -> MutexGuard<'_, ()> {
        self.maintenance_waiters.fetch_add(1, Relaxed);
        let maintenance = self.maintenance.lock();
        self.maintenance_waiters.fetch_sub(1, Relaxed);
        maintenance
    }

    /// Refuses all use of the log, because we no longer know what its files hold. Only a restart brings it back.
    pub fn take_offline(&self, cause: &LogError) {
        if !self.is_offline.swap(true, Relaxed) {
            error!("{} is offline until the next start: {cause}", self.folder.display());
        }
    }

    /// Logs a disk fault for the operator, at most once in ten seconds.
    pub fn report(&self, error: &LogError) {
        if matches!(error, LogError::Storage { .. } | LogError::Damaged { .. }) {
            let (now, mut last) = (self.store.clock.real_instant(), self.last_report.lock());
            if last.is_none_or(|last| (now - last).as_secs() >= 10) {
                *last = Some(now);
                warn!("{error}");
            }
        }
    }
}

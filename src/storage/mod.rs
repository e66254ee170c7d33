//! A partition's log: segment files of record batches, and all that is derived from them.
//!
//! - Bytes below a segment's size are published and never change, so readers need only an open file.
//! - A checkpoint never describes data that is not yet synced. It is also the commit point of retention
//!   and compaction: files are removed or renamed only after a checkpoint no longer lists them.
//! - A method may block on the disk unless it says otherwise, so callers go through the [`DiskGate`].
//!
//! Lock order: `upkeep`, `syncing`, `state`, `offsets`. Only `state` is taken by appends and reads, and after
//! a log's first roll it is never held across a sync.

mod append;
mod checkpoint;
mod compaction;
pub(crate) mod disk;
mod epochs;
mod files;
mod folder;
mod gate;
mod index;
#[cfg(any(feature = "cli", test, fuzzing))]
pub(crate) mod inspect;
mod journal;
mod outline;
mod producers;
mod read;
mod recovery;
mod retention;
mod scan;
mod search;
mod segment;
mod state_log;
mod store;
mod sync;

use std::collections::VecDeque;
use std::io;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

pub(crate) use append::Appended;
pub(crate) use files::FileSlice;
pub(crate) use folder::{FolderError, FolderLock, IDENTITY_FILE, KAFKAS_IDENTITY_FILE, LastStop};
pub(crate) use gate::{BatchSource, DiskGate, Watchdog, complete_now};
pub(crate) use journal::{Journal, JournalError};
#[cfg(feature = "http")]
pub(crate) use outline::Fate;
pub(crate) use outline::Outlined;
use parking_lot::{Mutex, MutexGuard};
pub(crate) use producers::{ProducerError, ProducerState};
pub(crate) use read::{Bounds, Isolation, Read, ReadLimit};
pub(crate) use search::{Found, TimeQuery};
pub(crate) use state_log::{Entry, Origin, StoredRecord, batch_of, replay};
pub(crate) use store::{Durability, Store};
pub(crate) use sync::flush_together;
use tracing::{error, warn};

use self::epochs::Epochs;
use self::producers::Producers;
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

/// Names the file in an I/O error.
trait At<T> {
    fn at(self, path: &Path) -> Result<T, LogError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, LogError> {
        self.map_err(|source| LogError::Storage { path: path.into(), source })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Clients' records.
    Data,
    /// A coordinator's records. Start-up replays them, so segments roll early to get compacted.
    State,
    /// As `State`, and written even on a full disk, since deleting a topic is a record.
    Metadata,
}

pub(crate) struct Log {
    folder: PathBuf,
    store: Arc<Store>,
    role: Role,
    /// Held by whoever writes a checkpoint or changes any segment but the last.
    upkeep: Mutex<()>,
    /// Compaction gives way while this is above zero.
    upkeep_waiters: AtomicUsize,
    /// Held across a sync, so that a failure is known before another sync can claim success.
    syncing: Mutex<()>,
    state: Mutex<State>,
    /// A copy of the state's offsets, for those who must not wait behind a write.
    offsets: Mutex<Offsets>,
    is_offline: AtomicBool,
    is_deleted: AtomicBool,
    /// Keeps a fault that every retry meets again from filling the broker's log.
    last_report: Mutex<Option<std::time::Instant>>,
}

struct State {
    config: Arc<TopicConfig>,
    /// Empty until the first write. Only the last one grows.
    segments: Vec<Segment>,
    start_offset: Offset,
    end_offset: Offset,
    synced_offset: Offset,
    /// Below this, compaction has left one record for each key.
    first_dirty_offset: Offset,
    epochs: Epochs,
    producers: Producers,
    /// Where the last few batches of the last segment start, for the readers that follow the writer.
    recent: VecDeque<(Offset, u64)>,
    /// How many files have been made in the folder, and how many of those names are synced.
    names_made: u64,
    names_synced: u64,
    /// What start-up would have to read. `None` if the checkpoint is up to date.
    unchecked_bytes: Option<u64>,
    /// Whether the folder has files that the next checkpoint makes obsolete.
    has_leftovers: bool,
    /// Segments that were given up before they were synced. Until a checkpoint says so, recovery needs them whole.
    unsynced_leftovers: Vec<Segment>,
    /// When an append last made sure that its file still exists.
    file_seen_at: Timestamp,
}

#[derive(Clone, Copy, Default)]
struct Offsets {
    bounds: Bounds,
    end_offset: Offset,
}

/// The locked state. Letting go of it publishes the offsets, so that no change to them can be missed.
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
        *self.log.offsets.lock() = Offsets { bounds: self.log.bounds_of(self), end_offset: self.end_offset };
    }
}

impl State {
    fn new(config: Arc<TopicConfig>) -> Self {
        Self {
            config,
            segments: Vec::new(),
            start_offset: Offset(0),
            end_offset: Offset(0),
            synced_offset: Offset(0),
            first_dirty_offset: Offset(0),
            epochs: Epochs::default(),
            producers: Producers::default(),
            recent: VecDeque::new(),
            names_made: 0,
            names_synced: 0,
            unchecked_bytes: None,
            has_leftovers: false,
            unsynced_leftovers: Vec::new(),
            file_seen_at: Timestamp::NONE,
        }
    }

    fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.summary.size).sum()
    }

    fn outdate_checkpoint(&mut self, bytes: u64) {
        *self.unchecked_bytes.get_or_insert(0) += bytes;
    }
}

impl Log {
    /// A log that has no files yet.
    pub fn new(store: Arc<Store>, folder: PathBuf, role: Role, config: Arc<TopicConfig>) -> Self {
        Self {
            folder,
            store,
            role,
            upkeep: Mutex::default(),
            upkeep_waiters: AtomicUsize::new(0),
            syncing: Mutex::default(),
            state: Mutex::new(State::new(config)),
            offsets: Mutex::default(),
            is_offline: AtomicBool::new(false),
            is_deleted: AtomicBool::new(false),
            last_report: Mutex::default(),
        }
    }

    pub fn reconfigure(&self, config: Arc<TopicConfig>) {
        self.state.lock().config = config;
    }

    /// Batches appended from now on carry this epoch.
    pub fn begin_epoch(&self, epoch: LeaderEpoch) {
        let state = &mut *self.state.lock();
        state.epochs.begin(epoch, state.end_offset);
    }

    pub fn is_offline(&self) -> bool {
        self.is_offline.load(Relaxed)
    }

    /// Refuses all further use of the log. It does not block.
    pub fn mark_deleted(&self) {
        self.is_deleted.store(true, Relaxed);
    }

    /// Waits for the work that is under way. Nothing touches the log's files once this returns.
    pub fn close_for_deletion(&self) {
        self.mark_deleted();
        let (_upkeep, _syncing) = (self.claim_upkeep(), self.syncing.lock());
        let mut state = self.lock_in_any_case();
        *state = State::new(state.config.clone());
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

    /// It does not block.
    pub fn require_in_service(&self) -> Result<(), LogError> {
        if self.is_deleted.load(Relaxed) {
            Err(LogError::Deleted)
        } else if self.is_offline() {
            Err(LogError::Offline)
        } else {
            Ok(())
        }
    }

    /// The state of a log that is in service.
    fn lock(&self) -> Result<StateGuard<'_>, LogError> {
        let state = self.lock_in_any_case();
        self.require_in_service()?;
        Ok(state)
    }

    fn lock_in_any_case(&self) -> StateGuard<'_> {
        StateGuard { log: self, state: self.state.lock() }
    }

    /// A write to a file that has lost its name succeeds, and is lost. So the log goes offline instead.
    fn require_present(&self, present: Result<(), LogError>) -> Result<(), LogError> {
        if let Err(error @ LogError::Removed(_)) = &present {
            self.take_offline(error);
        }
        present
    }

    fn claim_upkeep(&self) -> MutexGuard<'_, ()> {
        self.upkeep_waiters.fetch_add(1, Relaxed);
        let upkeep = self.upkeep.lock();
        self.upkeep_waiters.fetch_sub(1, Relaxed);
        upkeep
    }

    /// For when we no longer know what the files hold. Only a restart brings the log back.
    pub fn take_offline(&self, cause: &LogError) {
        if !self.is_offline.swap(true, Relaxed) {
            error!("{} is offline until the next start: {cause}", self.folder.display());
        }
    }

    /// Tells the operator of a disk fault, at most every few seconds.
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

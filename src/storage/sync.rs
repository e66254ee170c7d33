//! Making a log durable: syncing its segments and their names, and writing its checkpoint.

use std::io;
use std::path::Path;

use parking_lot::MutexGuard;

use super::checkpoint::{self, Checkpoint, FILE, STAGING_FILE};
use super::disk::DiskFile;
use super::segment::Summary;
use super::{At, Log, LogError, State, Store};
use crate::protocol::Offset;

/// A checkpoint costs two more syncs, so it waits until start-up would have this much to read.
const CHECKPOINT_BYTES: u64 = 1 << 20;
/// Beyond this many logs, one sync of the file system is quicker than a sync of each file.
const MANY_LOGS: usize = 32;

/// How far a log had come when a sync began.
#[derive(Clone, Copy)]
struct Mark {
    end_offset: Offset,
    names_made: u64,
}

/// A checkpoint that is written, but neither synced nor in force.
struct Staged<'a> {
    _upkeep: Option<MutexGuard<'a, ()>>,
    segments: Vec<Summary>,
    covered_bytes: u64,
    end_offset: Offset,
}

impl State {
    fn mark(&self) -> Mark {
        Mark { end_offset: self.end_offset, names_made: self.names_made }
    }

    fn reach(&mut self, mark: Mark) {
        self.synced_offset = self.synced_offset.max(mark.end_offset);
        self.names_synced = self.names_synced.max(mark.names_made);
        self.unsynced_leftovers.retain(|segment| segment.summary.end_offset > self.synced_offset);
    }

    fn wants_checkpoint(&self, is_final: bool) -> bool {
        let has_unsaved_index = || self.segments.iter().any(|segment| !segment.index.is_saved());
        self.has_leftovers
            || self.unchecked_bytes.is_some_and(|bytes| is_final || bytes >= CHECKPOINT_BYTES)
            || is_final && has_unsaved_index()
    }
}

impl Log {
    pub fn synced_offset(&self) -> Result<Offset, LogError> {
        Ok(self.lock()?.synced_offset)
    }

    #[cfg(test)]
    pub fn has_leftovers(&self) -> bool {
        self.lock().is_ok_and(|state| state.has_leftovers)
    }

    pub fn is_synced(&self) -> bool {
        let state = self.state.lock();
        state.synced_offset == state.end_offset
    }

    /// Whether [`flush_together`] would have anything to do.
    pub fn needs_flush(&self, is_final: bool) -> bool {
        self.lock()
            .is_ok_and(|state| state.end_offset > state.synced_offset || state.wants_checkpoint(is_final))
    }

    /// Makes everything that has been appended survive a power cut.
    pub fn sync(&self) -> Result<(), LogError> {
        let _syncing = self.syncing.lock();
        self.require_present(self.store.require_folder())?;
        let state = self.lock()?;
        let mark = state.mark();
        let unsynced = state
            .segments
            .iter()
            .rev()
            .take_while(|segment| segment.summary.end_offset > state.synced_offset);
        let files: Vec<_> =
            unsynced.chain(&state.unsynced_leftovers).map(|segment| segment.file.clone()).collect();
        // The log's folder, its topic's and the data folder, of which a new log changes all three.
        let folders = match (state.names_synced, state.names_made) {
            (synced, made) if synced == made => 0,
            (0, _) => 3,
            _ => 1,
        };
        drop(state);

        for cached in files {
            let file = self.store.files.open(&cached).at(&cached.path)?;
            self.must_hold(file.sync(), &cached.path)?;
        }
        for folder in
            self.folder.ancestors().take(folders).filter(|folder| folder.starts_with(&self.store.root))
        {
            self.must_hold(self.store.disk.sync_folder(folder), folder)?;
        }
        self.lock()?.reach(mark);
        Ok(())
    }

    /// After a failed sync the kernel may have dropped the data, and a second try would not say so.
    pub(super) fn must_hold(&self, synced: io::Result<()>, path: &Path) -> Result<(), LogError> {
        let lacks_descriptors = |error: &io::Error| {
            matches!(
                rustix::io::Errno::from_io_error(error),
                Some(rustix::io::Errno::MFILE | rustix::io::Errno::NFILE)
            )
        };
        let was_tried = !synced.as_ref().is_err_and(lacks_descriptors);
        synced.at(path).inspect_err(|error| {
            if was_tried {
                self.take_offline(error);
                let _ = self.store.mark_suspect();
            }
        })
    }

    /// Syncs the log, records its present state, and removes the files that this makes obsolete.
    pub(super) fn checkpoint(&self, upkeep: &MutexGuard<'_, ()>) -> Result<(), LogError> {
        self.checkpoint_change(upkeep, |_| {}, |_| {})
    }

    /// Makes one change `on_disk` and then `in_memory`, so that a kill cannot undo what a reader has seen.
    pub(super) fn checkpoint_change(
        &self,
        _upkeep: &MutexGuard<'_, ()>,
        on_disk: impl FnOnce(&mut Checkpoint),
        in_memory: impl FnOnce(&mut State),
    ) -> Result<(), LogError> {
        let published = self.stage(on_disk).and_then(|(staged, file)| {
            self.sync()?;
            file.sync().at(&self.folder.join(STAGING_FILE))?;
            self.publish().map(|()| staged)
        });
        // A rename that reports failure may have happened, so the change stands and the next checkpoint settles it.
        in_memory(&mut *self.lock()?);
        let staged = published?;
        self.catch_up_with(&staged)?;
        self.must_hold(self.store.disk.sync_folder(&self.folder), &self.folder)?;
        if self.lock()?.has_leftovers {
            let names = self.store.disk.list(&self.folder).at(&self.folder)?;
            checkpoint::tidy(&self.store, &self.folder, &names, &staged.segments)?;
            self.lock()?.has_leftovers = false;
        }
        Ok(())
    }

    fn stage(
        &self,
        amend: impl FnOnce(&mut Checkpoint),
    ) -> Result<(Staged<'_>, Box<dyn DiskFile>), LogError> {
        self.require_present(self.store.require_folder())?;
        let state = self.lock()?;
        let mut checkpoint = Checkpoint::of(&state);
        let (covered_bytes, end_offset) = (state.unchecked_bytes.unwrap_or(0), state.end_offset);
        drop(state);
        amend(&mut checkpoint);
        let bytes = checkpoint.encode();
        let staged = Staged { _upkeep: None, segments: checkpoint.segments, covered_bytes, end_offset };
        let path = self.folder.join(STAGING_FILE);
        self.store.reserve_room_for(bytes.len());
        let written = self.store.with_reserve(|| self.store.disk.write(&path, &bytes));
        // Part of one would keep the space that the reserve gave up.
        let file = written.inspect_err(|_| drop(self.store.disk.remove(&path))).at(&path)?;
        Ok((staged, file))
    }

    /// The staged checkpoint, and all that it describes, must have been synced.
    fn publish(&self) -> Result<(), LogError> {
        let path = self.folder.join(FILE);
        self.store.disk.rename(&self.folder.join(STAGING_FILE), &path).at(&path)
    }

    /// Notes how much a published checkpoint covers, and saves the indexes that go with it.
    fn catch_up_with(&self, staged: &Staged<'_>) -> Result<(), LogError> {
        let mut state = self.lock()?;
        let is_current =
            state.end_offset == staged.end_offset && state.segments.len() == staged.segments.len();
        let rest = state.unchecked_bytes.unwrap_or(0) - staged.covered_bytes;
        state.unchecked_bytes = (!is_current).then_some(rest);
        for (segment, synced) in state.segments.iter_mut().zip(&staged.segments) {
            if !segment.index.is_saved() {
                // The sidecar is a cache: one that cannot be written stays in memory, or is rebuilt.
                let _ = segment.index.save(&*self.store.disk, &segment.index_path(), synced);
                segment.index.unload_if_idle();
            }
        }
        Ok(())
    }

    fn flush(&self, is_final: bool) -> Result<(), LogError> {
        // A running compaction ends in a checkpoint of its own.
        let upkeep = if is_final { Some(self.claim_upkeep()) } else { self.upkeep.try_lock() };
        let wants_checkpoint = self.lock()?.wants_checkpoint(is_final);
        // Sync first, as a full disk can refuse the checkpoint.
        self.sync()?;
        upkeep.filter(|_| wants_checkpoint).map_or(Ok(()), |upkeep| self.checkpoint(&upkeep))
    }
}

/// Syncs these logs, and checkpoints those that are due, or all of them if this `is_final`. Returns whether all
/// went well.
pub(crate) fn flush_together(store: &Store, logs: &[&Log], is_final: bool) -> bool {
    if logs.len() > MANY_LOGS {
        flush_at_once(store, logs, is_final);
    }
    let mut is_complete = true;
    for log in logs.iter().filter(|log| log.needs_flush(is_final)) {
        if let Err(error) = log.flush(is_final) {
            log.report(&error);
            is_complete = false;
        }
    }
    is_complete
}

/// Whatever fails here is left for each log's own flush, which knows what a failure means.
fn flush_at_once(store: &Store, logs: &[&Log], is_final: bool) {
    let mut pending = Vec::new();
    for log in logs {
        let Ok(wants_checkpoint) = log.lock().map(|state| state.wants_checkpoint(is_final)) else { continue };
        let upkeep = log.upkeep.try_lock().filter(|_| wants_checkpoint);
        let staged =
            upkeep.and_then(|upkeep| Some(Staged { _upkeep: Some(upkeep), ..log.stage(|_| {}).ok()?.0 }));
        pending.extend(log.lock().map(|state| (log, state.mark(), staged)));
    }
    if store.require_folder().is_ok() && store.disk.sync_everything(&store.root).is_ok() {
        for (log, mark, staged) in pending {
            let _syncing = log.syncing.lock();
            let _ = log.lock().map(|mut state| state.reach(mark));
            let _ = staged.map(|staged| log.publish().and_then(|()| log.catch_up_with(&staged)));
        }
    }
}

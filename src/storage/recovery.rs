//! Opens a log at start-up. The checkpoint is trusted for what it covers, and only the batches after it are read.
//! Kafka's counterpart is `LogLoader`.

use std::path::Path;

use tracing::warn;

use super::checkpoint::{self, Checkpoint};
use super::disk::if_found;
use super::files::OpenFile;
use super::scan::{Batches, first_base_offset};
use super::segment::{Segment, SegmentSummary, base_offset_of};
use super::{At, Durability, LastStop, Log, LogError, State};
use crate::clock::Timestamp;
use crate::protocol::Offset;
use crate::record::{BatchHeader, HEADER_SIZE};

/// One log's recovery in progress.
struct Recovery<'a> {
    log: &'a Log,
    state: &'a mut State,
    last_stop: LastStop,
    now: Timestamp,
    /// Whether offsets may be skipped. Compaction leaves such gaps, but only in what a checkpoint has covered, so they
    /// are allowed only when every segment is being read again.
    allows_gaps: bool,
    /// Whether a batch that was read came after a gap.
    has_read_gap: bool,
    has_lost_records: bool,
}

impl Log {
    /// Loads a new `Log` from its folder. Returns whether records that clients may have seen are gone.
    pub fn recover(&self, last_stop: LastStop, now: Timestamp) -> Result<bool, LogError> {
        self.escape_folder_name()?;
        let mut guard = self.lock_unchecked();
        let state = &mut *guard;
        state.reset();
        let mut recovery = Recovery {
            log: self,
            state,
            last_stop,
            now,
            allows_gaps: false,
            has_read_gap: false,
            has_lost_records: false,
        };
        if let Err(error) = recovery.run() {
            // Half a recovery would look like unsynced records, and the next start would then act as after a power cut.
            state.reset();
            return Err(error);
        }
        let Recovery { has_read_gap, has_lost_records, .. } = recovery;
        drop(guard);
        if has_read_gap && self.store.is_replicated() {
            // A follower was killed before its first checkpoint. A later start might take the gap for a torn write.
            self.checkpoint(&self.lock_maintenance())?;
        }
        Ok(has_lost_records)
    }
}

impl Recovery<'_> {
    fn run(&mut self) -> Result<(), LogError> {
        let (folder, store) = (&self.log.folder, &self.log.store);
        let Some(mut names) = if_found(store.disk.list(folder)).at(folder)? else { return Ok(()) };
        let path = folder.join(checkpoint::FILE);
        let stored = store.disk.read(&path).at(&path)?;
        if let Some(bytes) = &stored {
            store.reserve_room_for(bytes.len());
        }
        let mut stored = stored.map(|bytes| Checkpoint::decode(&bytes));
        if let Some(Ok(stored)) = &mut stored {
            if stored.is_truncating {
                checkpoint::finish_truncation(store, folder, stored)?;
                names = store.disk.list(folder).at(folder)?;
            } else if store.is_replicated() && store.durability == Durability::Fsync {
                // The leader will hear that all of this is synced, which after a kill the checkpoint's name may not be.
                store.disk.sync_folder(folder).at(folder)?;
            }
        }
        let mut base_offsets: Vec<Offset> =
            names.iter().filter_map(|name| base_offset_of(name, ".log")).collect();
        base_offsets.sort();

        let mut start_offset = None;
        match stored {
            Some(Ok(stored)) => {
                checkpoint::reconcile_files(store, folder, &names, &stored.segments)?;
                let last = stored.segments[stored.segments.len() - 1].base_offset;
                base_offsets.retain(|base_offset| *base_offset > last);
                start_offset = Some(stored.start_offset);
                self.resume(stored, &mut base_offsets)?;
            }
            Some(Err(_)) => {
                warn!("{} is damaged, so it is rebuilt from the segments", path.display());
                self.prepare_full_scan()?;
            }
            // A new log has no checkpoint yet. It has never been compacted, so only a power cut can have left a gap.
            None if self.last_stop.is_power_loss() && base_offsets.first() == Some(&Offset(0)) => {}
            None => self.prepare_full_scan()?,
        }
        self.read_segments(&base_offsets)?;

        let state = &mut *self.state;
        let first_offset = state.segments.first().map_or(Offset(0), |segment| segment.summary.base_offset);
        state.start_offset = start_offset.unwrap_or(first_offset).max(first_offset).min(state.end_offset);
        state.synced_offset = state.synced_offset.max(first_offset);
        state.epochs.truncate_before(state.start_offset);
        if state.bytes_since_checkpoint.is_some() || state.replica.is_some() {
            // A killed process may not have synced the folder, so the next sync must do that.
            state.files_created = 1;
        }
        Ok(())
    }

    /// Prepares to read every segment. The index files cannot be trusted then, so they are removed.
    fn prepare_full_scan(&mut self) -> Result<(), LogError> {
        self.allows_gaps = true;
        let (folder, disk) = (&self.log.folder, &self.log.store.disk);
        for name in disk.list(folder).at(folder)?.iter().filter(|name| name.ends_with(".idx")) {
            disk.remove(&folder.join(name)).at(folder)?;
        }
        Ok(())
    }

    /// Adopts the checkpoint's state if the segment files are as long as it says. If only the log's last file is short,
    /// this lists all the checkpoint's segments in `unread` instead. Any other short or missing file is damage.
    fn resume(&mut self, stored: Checkpoint, unread: &mut Vec<Offset>) -> Result<(), LogError> {
        let segments: Vec<Segment> = stored
            .segments
            .iter()
            .map(|summary| Segment::new(&self.log.folder, *summary, self.now))
            .collect();
        for (index, segment) in segments.iter().enumerate() {
            let size = if_found(self.log.store.disk.size(segment.path())).at(segment.path())?;
            if size >= Some(segment.summary.size) {
                continue;
            }
            if index + 1 < segments.len() || !unread.is_empty() || size.is_none() {
                return Err(LogError::Damaged { path: segment.path().into(), position: size.unwrap_or(0) });
            }
            warn!("{} has lost the end of what was synced", segment.path().display());
            self.has_lost_records = true;
            // Once new records make the file long enough, this checkpoint would seem to fit it again.
            checkpoint::invalidate(&self.log.store, &self.log.folder)?;
            self.state.has_obsolete_files = true;
            *unread = stored.segments.iter().map(|summary| summary.base_offset).collect();
            return self.prepare_full_scan();
        }
        let state = &mut *self.state;
        state.end_offset = segments[segments.len() - 1].summary.end_offset;
        state.synced_offset = state.end_offset;
        state.first_dirty_offset = stored.first_dirty_offset;
        if let Some(replica) = &mut state.replica {
            match stored.history {
                Some(history) => replica.history = history,
                None => replica.history.start_at(state.end_offset),
            }
        }
        (state.segments, state.epochs, state.producers) = (segments, stored.epochs, stored.producers);
        Ok(())
    }

    /// Reads the rest of the last known segment, and then those with these base offsets.
    fn read_segments(&mut self, mut later: &[Offset]) -> Result<(), LogError> {
        loop {
            if !self.state.segments.is_empty() {
                self.read_last_segment(later.first().copied())?;
            }
            let Some(base_offset) = later.split_off_first().copied() else { return Ok(()) };
            let segment =
                Segment::new(&self.log.folder, SegmentSummary::empty(base_offset, 0, self.now), self.now);
            if base_offset == self.state.end_offset || self.allows_gaps && base_offset > self.state.end_offset
            {
                let end_offset = self.state.end_offset;
                if base_offset > end_offset && !self.state.segments.is_empty() && !self.state.config.compacts
                {
                    warn!(
                        "offsets {end_offset} up to {base_offset} are missing before {}",
                        segment.path().display()
                    );
                }
                self.state.segments.push(segment);
                self.state.recent_batches.clear();
                self.state.end_offset = base_offset;
                self.state.mark_checkpoint_stale(0);
            } else if self.allows_gaps || self.last_stop.is_power_loss() {
                // Either compaction had merged this segment into the previous one, or the previous one lost its end.
                let kept = segment.path().with_extension("log.cut");
                warn!(
                    "{} does not follow on from the log, and is now {}",
                    segment.path().display(),
                    kept.display()
                );
                let disk = &self.log.store.disk;
                disk.rename(segment.path(), &kept).at(&kept)?;
                disk.sync_folder(&self.log.folder).at(&kept)?;
            } else {
                return Err(LogError::Damaged { path: segment.path().into(), position: 0 });
            }
        }
    }

    /// Replays the batches of the last segment that the state does not cover yet, and truncates a torn tail.
    fn read_last_segment(&mut self, next_base_offset: Option<Offset>) -> Result<(), LogError> {
        let segment = &self.state.segments[self.state.segments.len() - 1];
        let (path, mut position) = (segment.path().to_owned(), segment.summary.size);
        let size = self.log.store.disk.size(&path).at(&path)?;
        if size == position {
            return Ok(());
        }
        let file = segment.open(&self.log.store)?;
        let (unchecked_from, mut is_cut_at_gap) = (position, false);
        for batch in Batches::new(&file, &path, position..size) {
            let batch = match batch {
                Ok((_, batch)) => batch,
                Err(LogError::Damaged { .. }) => break,
                Err(error) => return Err(error),
            };
            // The checksum does not cover the base offset, so a batch after a gap must fit before the next batch.
            let gap = batch.header.base_offset - self.state.end_offset;
            let fits = || {
                let following = first_base_offset(&file, &path, position + batch.header.size..size);
                following.or(next_base_offset).is_none_or(|next| {
                    // A next batch whose offset is not past the start of the gap is only a torn tail, and sets no
                    // limit.
                    batch.header.next_offset() <= next || next <= self.state.end_offset
                })
            };
            if gap > 0 && !self.allows_gaps && self.state.replica.is_some() {
                // A follower stopped before the checkpoint that would have vouched for the gap. What comes after it is
                // cut off as after a power cut, and fetched again.
                self.has_lost_records = true;
                is_cut_at_gap = true;
            }
            if gap < 0 || gap > 0 && !(self.allows_gaps && fits()) {
                break;
            }
            self.has_read_gap |= gap > 0;
            self.state.publish(&batch);
            position += batch.header.size;
        }
        if self.last_stop.is_power_loss() && !self.allows_gaps {
            // After a failed sync, the page cache may hold bytes that never reach the disk unless they are written
            // again.
            copy(&file, unchecked_from..position, &**file, unchecked_from).at(&path)?;
        }
        if is_cut_at_gap {
            // A start that follows a crash in the middle of the cutting must go on with it.
            self.log.store.mark_suspect().at(&self.log.store.root)?;
            self.last_stop = LastStop::PowerLost { had_acknowledged_them: false };
        }
        if position < size {
            self.truncate_tail(&file, &path, position..size, next_base_offset)
        } else {
            Ok(())
        }
    }

    /// Truncates a file at the start of its bad bytes. If later records would be lost, and a power cut cannot explain
    /// that, it reports damage instead.
    fn truncate_tail(
        &mut self,
        file: &OpenFile,
        path: &Path,
        bad: std::ops::Range<u64>,
        next_base_offset: Option<Offset>,
    ) -> Result<(), LogError> {
        let end_offset = self.state.end_offset;
        let has_good_batches = next_good_batch(file, path, bad.clone(), end_offset)?.is_some();
        let hides_records = has_good_batches || next_base_offset.is_some_and(|next| next > end_offset);
        if hides_records && (self.last_stop == LastStop::WritesKept || self.allows_gaps) {
            return Err(LogError::Damaged { path: path.into(), position: bad.start });
        }
        if has_good_batches {
            // Unsynced pages reach the disk in any order, so this is what a power cut can look like.
            let kept = path.with_extension(format!("{}.cut", bad.start));
            copy(file, bad.clone(), &*self.log.store.disk.create(&kept).at(&kept)?, 0).at(&kept)?;
            warn!(
                "whole batches lay beyond a hole in {}; they are kept in {}",
                path.display(),
                kept.display()
            );
        }
        file.truncate(bad.start).at(path)?;
        file.sync().at(path)?;
        warn!(
            "cut a torn tail of {} bytes off {} at position {}",
            bad.end - bad.start,
            path.display(),
            bad.start
        );
        Ok(())
    }
}

/// Finds the position of the first good batch after the bad bytes at the start of `range`. Those bytes should have held
/// the batch at `end_offset`.
pub(super) fn next_good_batch(
    file: &OpenFile,
    path: &Path,
    range: std::ops::Range<u64>,
    end_offset: Offset,
) -> Result<Option<u64>, LogError> {
    // The values of a torn batch's records may themselves look like batches. So if its header is readable, only a batch
    // with the very next offset counts.
    let mut bytes = [0; HEADER_SIZE];
    let torn = file.read_at(&mut bytes, range.start).ok().and_then(|()| BatchHeader::parse(&bytes).ok());
    let torn = torn.filter(|torn| torn.base_offset == end_offset && torn.size > range.end - range.start);
    Batches::new(file, path, range.start + 1..range.end).find_next(|header| match torn {
        Some(torn) => header.base_offset == torn.next_offset(),
        None => header.base_offset > end_offset,
    })
}

/// Copies a range of one file to `position` in another file, or in the same one.
pub(super) fn copy(
    from: &OpenFile,
    range: std::ops::Range<u64>,
    to: &dyn super::disk::DiskFile,
    position: u64,
) -> std::io::Result<()> {
    let mut buffer = vec![0; (range.end - range.start).clamp(1, 256 * 1024) as usize];
    for start in range.clone().step_by(buffer.len()) {
        let size = buffer.len().min((range.end - start) as usize);
        from.read_at(&mut buffer[..size], start)?;
        to.write_at([&buffer[..size], &[]], position + (start - range.start))?;
    }
    Ok(())
}

//! Opening a log: take the checkpoint's word for what it covers, and read whatever came after it.

use std::path::Path;

use tracing::warn;

use super::checkpoint::{self, Checkpoint};
use super::disk::if_found;
use super::files::OpenFile;
use super::scan::{Batches, first_base_offset};
use super::segment::{Segment, Summary, base_offset_of};
use super::{At, LastStop, Log, LogError, State};
use crate::clock::Timestamp;
use crate::protocol::Offset;
use crate::record::{BatchHeader, HEADER_SIZE};

struct Recovery<'a> {
    log: &'a Log,
    state: &'a mut State,
    last_stop: LastStop,
    now: Timestamp,
    /// Compaction leaves gaps between offsets, but only in what a checkpoint has covered.
    allows_gaps: bool,
    has_lost_records: bool,
}

impl Log {
    /// Loads a new `Log` from its folder. Returns whether records that clients may have seen are gone.
    pub fn recover(&self, last_stop: LastStop, now: Timestamp) -> Result<bool, LogError> {
        let state = &mut *self.lock_in_any_case();
        *state = State::new(state.config.clone());
        let mut recovery =
            Recovery { log: self, state, last_stop, now, allows_gaps: false, has_lost_records: false };
        let recovered = recovery.run().map(|()| recovery.has_lost_records);
        // Half a recovery would look like unsynced records, and the next start would then act as after a power cut.
        recovered.inspect_err(|_| *state = State::new(state.config.clone()))
    }
}

impl Recovery<'_> {
    fn run(&mut self) -> Result<(), LogError> {
        let (folder, store) = (&self.log.folder, &self.log.store);
        let Some(names) = if_found(store.disk.list(folder)).at(folder)? else { return Ok(()) };
        let path = folder.join(checkpoint::FILE);
        let stored = store.disk.read(&path).at(&path)?.inspect(|bytes| store.reserve_room_for(bytes.len()));
        let stored = stored.map(|bytes| Checkpoint::decode(&bytes));
        let mut base_offsets: Vec<Offset> =
            names.iter().filter_map(|name| base_offset_of(name, ".log")).collect();
        base_offsets.sort();

        let mut start_offset = None;
        match stored {
            Some(Ok(stored)) => {
                checkpoint::tidy(store, folder, &names, &stored.segments)?;
                let last = stored.segments[stored.segments.len() - 1].base_offset;
                base_offsets.retain(|base_offset| *base_offset > last);
                start_offset = Some(stored.start_offset);
                self.resume(stored, &mut base_offsets)?;
            }
            Some(Err(_)) => {
                warn!("{} is damaged, so it is rebuilt from the segments", path.display());
                self.start_afresh()?;
            }
            // A young log has no checkpoint yet, and then only a power cut can have left a gap.
            None if self.last_stop.is_power_loss() && base_offsets.first() == Some(&Offset(0)) => {}
            None => self.start_afresh()?,
        }
        self.read_segments(&base_offsets)?;

        let state = &mut *self.state;
        let first_offset = state.segments.first().map_or(Offset(0), |segment| segment.summary.base_offset);
        state.start_offset = start_offset.unwrap_or(first_offset).max(first_offset).min(state.end_offset);
        state.synced_offset = state.synced_offset.max(first_offset);
        state.epochs.forget_before(state.start_offset);
        if state.unchecked_bytes.is_some() {
            // A killed process may not have synced the names, and so we do.
            state.names_made = 1;
        }
        Ok(())
    }

    /// Prepares to read every segment, trusting no sidecar.
    fn start_afresh(&mut self) -> Result<(), LogError> {
        self.allows_gaps = true;
        let (folder, disk) = (&self.log.folder, &self.log.store.disk);
        for name in disk.list(folder).at(folder)?.iter().filter(|name| name.ends_with(".idx")) {
            disk.remove(&folder.join(name)).at(folder)?;
        }
        Ok(())
    }

    /// Takes over the checkpoint's state, if the files bear it out. Otherwise puts its segments in `unread`.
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
            checkpoint::void(&self.log.store, &self.log.folder)?;
            self.state.has_leftovers = true;
            *unread = stored.segments.iter().map(|summary| summary.base_offset).collect();
            return self.start_afresh();
        }
        let state = &mut *self.state;
        state.end_offset = segments[segments.len() - 1].summary.end_offset;
        state.synced_offset = state.end_offset;
        state.first_dirty_offset = stored.first_dirty_offset;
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
            let segment = Segment::new(&self.log.folder, Summary::empty(base_offset, 0, self.now), self.now);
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
                self.state.recent.clear();
                self.state.end_offset = base_offset;
                self.state.outdate_checkpoint(0);
            } else if self.allows_gaps || self.last_stop.is_power_loss() {
                // Either compaction had merged it into the one before, or that one lost its end.
                let kept = segment.path().with_extension("log.cut");
                warn!(
                    "{} does not follow on from the log, and is now {}",
                    segment.path().display(),
                    kept.display()
                );
                let disk = &self.log.store.disk;
                disk.rename(segment.path(), &kept)
                    .and_then(|()| disk.sync_folder(&self.log.folder))
                    .at(&kept)?;
            } else {
                return Err(LogError::Damaged { path: segment.path().into(), position: 0 });
            }
        }
    }

    fn read_last_segment(&mut self, next_base_offset: Option<Offset>) -> Result<(), LogError> {
        let segment = &self.state.segments[self.state.segments.len() - 1];
        let (path, mut position) = (segment.path().to_owned(), segment.summary.size);
        let size = self.log.store.disk.size(&path).at(&path)?;
        if size == position {
            return Ok(());
        }
        let file = segment.open(&self.log.store)?;
        let unchecked_from = position;
        for batch in Batches::new(&file, &path, position..size) {
            let batch = match batch {
                Ok((_, batch)) => batch,
                Err(LogError::Damaged { .. }) => break,
                Err(error) => return Err(error),
            };
            // The checksum does not cover the base offset.
            let gap = batch.header.base_offset - self.state.end_offset;
            let fits = || {
                let follower = first_base_offset(&file, &path, position + batch.header.size..size);
                follower.or(next_base_offset).is_none_or(|next| {
                    // What lies before the gap as well is no follower, but a torn tail.
                    batch.header.next_offset() <= next || next <= self.state.end_offset
                })
            };
            if gap < 0 || gap > 0 && !(self.allows_gaps && fits()) {
                break;
            }
            self.state.publish(&batch);
            position += batch.header.size;
        }
        if self.last_stop.is_power_loss() && !self.allows_gaps {
            // After a failed sync, the kernel may show us bytes that it will never write unless told again.
            copy(&file, unchecked_from..position, &**file, unchecked_from).at(&path)?;
        }
        if position < size { self.cut(&file, &path, position..size, next_base_offset) } else { Ok(()) }
    }

    /// Removes bad bytes from the end of a file, unless that would cost good records.
    fn cut(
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
        file.truncate(bad.start).and_then(|()| file.sync()).at(path)?;
        warn!(
            "cut a torn tail of {} bytes off {} at position {}",
            bad.end - bad.start,
            path.display(),
            bad.start
        );
        Ok(())
    }
}

/// Where the log goes on after the bad bytes at the start of `range`, which should have held `end_offset`.
pub(super) fn next_good_batch(
    file: &OpenFile,
    path: &Path,
    range: std::ops::Range<u64>,
    end_offset: Offset,
) -> Result<Option<u64>, LogError> {
    // A torn batch may carry batches as its records' values. Only its true successor counts then.
    let mut bytes = [0; HEADER_SIZE];
    let torn = file.read_at(&mut bytes, range.start).ok().and_then(|()| BatchHeader::parse(&bytes).ok());
    let torn = torn.filter(|torn| torn.base_offset == end_offset && torn.size > range.end - range.start);
    Batches::new(file, path, range.start + 1..range.end).find_next(|header| match torn {
        Some(torn) => header.base_offset == torn.next_offset(),
        None => header.base_offset > end_offset,
    })
}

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

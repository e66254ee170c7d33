//! Reading: by offset, as a range of a file; by time; and from start to end, for replay.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::files::{FileSlice, OpenFile};
use super::scan::{Batches, Headers, first_base_offset};
use super::segment::Summary;
use super::{Durability, Log, LogError, State};
use crate::record::{Batch, BatchHeader};
use crate::wire::{LeaderEpoch, Offset, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub log_start_offset: Offset,
    pub last_stable_offset: Offset,
    pub high_watermark: Offset,
}

impl Bounds {
    pub fn readable_end(&self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::ReadUncommitted => self.high_watermark,
            Isolation::ReadCommitted => self.last_stable_offset,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadLimit {
    pub max_bytes: u64,
    /// Whether the first batch is returned whole even if it is larger.
    pub at_least_one_batch: bool,
    pub isolation: Isolation,
}

pub(crate) struct Read {
    pub bounds: Bounds,
    /// Starts at a batch. As in Kafka, it may end in the middle of one.
    pub records: Option<FileSlice>,
    /// Whether a later segment has more, so that waiting for this read to grow would be in vain.
    pub is_behind: bool,
    /// The producer ids and first offsets of the aborted transactions that `records` is part of.
    pub aborted: Vec<(i64, Offset)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Found {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub leader_epoch: LeaderEpoch,
}

/// The start of a batch.
struct Place {
    segment: usize,
    position: u64,
    /// Of the batch, if its header was read to find it.
    size: Option<u64>,
    file: Arc<OpenFile>,
}

impl Log {
    pub fn bounds(&self) -> Result<Bounds, LogError> {
        Ok(self.bounds_of(&*self.lock()?))
    }

    /// With `--fsync` it may be above the high watermark.
    pub fn end_offset(&self) -> Result<Offset, LogError> {
        Ok(self.lock()?.end_offset)
    }

    pub(super) fn bounds_of(&self, state: &State) -> Bounds {
        let waits_for_sync = self.store.durability == Durability::Fsync;
        let high_watermark = if waits_for_sync { state.synced_offset } else { state.end_offset };
        let first_open = state.producers.first_open_offset().map(|offset| offset.max(state.start_offset));
        Bounds {
            log_start_offset: state.start_offset,
            last_stable_offset: first_open.map_or(high_watermark, |offset| offset.min(high_watermark)),
            high_watermark,
        }
    }

    pub fn earliest_epoch(&self) -> Result<LeaderEpoch, LogError> {
        Ok(self.lock()?.epochs.earliest())
    }

    /// The greatest leader epoch that is not above `epoch`, and the offset after its last record.
    pub fn end_of_epoch(&self, epoch: LeaderEpoch) -> Result<Option<(LeaderEpoch, Offset)>, LogError> {
        let state = self.lock()?;
        Ok(state.epochs.end_of(epoch, state.end_offset))
    }

    /// Reads from the batch that holds `offset`, or from the next one if compaction has removed it.
    pub fn read(&self, offset: Offset, limit: ReadLimit) -> Result<Read, LogError> {
        let mut state = self.lock()?;
        if offset < state.start_offset || offset > state.end_offset {
            return Err(LogError::OutOfRange { offset, start: state.start_offset, end: state.end_offset });
        }
        let bounds = self.bounds_of(&state);
        let mut read = Read { bounds, records: None, is_behind: false, aborted: Vec::new() };
        let readable_end = bounds.readable_end(limit.isolation);
        if offset >= readable_end || limit.max_bytes == 0 && !limit.at_least_one_batch {
            return Ok(read);
        }
        let Some(Place { segment, position, size: first_size, file }) = self.locate(&mut state, offset)?
        else {
            return Ok(read);
        };
        let summary = state.segments[segment].summary;
        let end = if readable_end < summary.end_offset {
            self.locate(&mut state, readable_end)?.map_or(summary.size, |place| place.position)
        } else {
            summary.size
        };

        let mut size = end.saturating_sub(position);
        if size > limit.max_bytes {
            let first_size = match first_size {
                Some(size) => size,
                None => Headers::new(&file, state.segments[segment].path(), position..end)
                    .next()
                    .transpose()?
                    .map_or(0, |(_, header)| header.size),
            };
            let fits = first_size <= limit.max_bytes || limit.at_least_one_batch;
            size = if fits { limit.max_bytes.max(first_size) } else { 0 };
        }
        read.is_behind = summary.end_offset < readable_end;
        if size == 0 {
            return Ok(read);
        }
        if limit.isolation == Isolation::ReadCommitted && !state.producers.aborted.is_empty() {
            let after = self.offset_after(&state, segment, &file, position..position + size)?;
            read.aborted = state.producers.aborted_between(offset, after);
        }
        let unverified = state.segments[segment].unverified.clone();
        if position < unverified.end && position + size > unverified.start {
            let cached = state.segments[segment].file.clone();
            drop(state);
            size = self.verify(&file, &cached, position..position + size, end, &summary)? - position;
        }
        read.records = Some(FileSlice { file, position, size });
        Ok(read)
    }

    /// The first batch that ends after `offset`.
    fn locate(&self, state: &mut State, offset: Offset) -> Result<Option<Place>, LogError> {
        let first = state.segments.partition_point(|segment| segment.summary.end_offset <= offset);
        let Some(index) = (first..state.segments.len()).find(|index| state.segments[*index].summary.size > 0)
        else {
            return Ok(None);
        };
        let is_active = index + 1 == state.segments.len();
        let segment = &mut state.segments[index];
        let file = segment.open(&self.store)?;
        if let Some((_, position)) =
            state.recent.iter().find(|(base_offset, _)| is_active && *base_offset == offset)
        {
            return Ok(Some(Place { segment: index, position: *position, size: None, file }));
        }
        let from = segment.seek(&self.store, |entry| entry.offset <= offset)?;
        for header in Headers::new(&file, segment.path(), from..segment.summary.size) {
            let (position, header) = header?;
            if header.next_offset() > offset {
                return Ok(Some(Place { segment: index, position, size: Some(header.size), file }));
            }
        }
        Err(LogError::Damaged { path: segment.path().into(), position: from })
    }

    /// The offset after the last batch that starts in `range`.
    fn offset_after(
        &self,
        state: &State,
        segment: usize,
        file: &OpenFile,
        range: Range<u64>,
    ) -> Result<Offset, LogError> {
        let segment = &state.segments[segment];
        if range.end < segment.summary.size {
            let from = segment.index.last_before(range.end).max(range.start);
            for header in Headers::new(file, segment.path(), from..segment.summary.size) {
                let (position, header) = header?;
                if position >= range.end {
                    return Ok(header.base_offset);
                }
            }
        }
        Ok(segment.summary.end_offset)
    }

    /// Checks the batches that start in `range`, and returns how far it may be served.
    fn verify(
        &self,
        file: &OpenFile,
        cached: &Arc<super::files::CachedFile>,
        range: Range<u64>,
        limit: u64,
        summary: &Summary,
    ) -> Result<u64, LogError> {
        let (mut verified, mut expected) = (range.start, None);
        for batch in Batches::new(file, &cached.path, range.start..limit) {
            // No checksum covers the base offset, so after a gap it has to fit what follows.
            let fitting = batch.and_then(|(position, Batch { header, .. })| {
                let rest = position + header.size..summary.size;
                let fits = || {
                    let follower = first_base_offset(file, &cached.path, rest.clone());
                    let follower = follower.filter(|next| *next > expected.unwrap_or(summary.base_offset));
                    header.base_offset >= expected.unwrap_or(summary.base_offset)
                        && header.next_offset() <= follower.unwrap_or(summary.end_offset)
                };
                if expected == Some(header.base_offset) || fits() {
                    Ok((rest.start, Some(header.next_offset())))
                } else {
                    Err(LogError::Damaged { path: cached.path.clone(), position })
                }
            });
            match fitting {
                Ok(next) => (verified, expected) = next,
                Err(error) if verified == range.start => return Err(error),
                Err(_) => break,
            }
            if verified >= range.end {
                break;
            }
        }
        let mut state = self.lock()?;
        if let Some(segment) = state.segments.iter_mut().find(|segment| Arc::ptr_eq(&segment.file, cached))
            && (range.start..verified).contains(&segment.unverified.start)
        {
            segment.unverified.start = verified.min(segment.unverified.end);
        }
        Ok(verified.min(range.end))
    }

    /// The first record whose timestamp is at least `time`.
    pub fn find_by_time(&self, time: Timestamp) -> Result<Option<Found>, LogError> {
        let start = self.lock()?.start_offset;
        self.search(time, start)
    }

    /// The first record with the greatest timestamp. As in Kafka, it may lie below the log's start.
    pub fn find_latest_time(&self) -> Result<Option<Found>, LogError> {
        let latest = self.lock()?.segments.iter().map(|segment| segment.summary.max_timestamp).max();
        latest.map_or(Ok(None), |time| self.search(time, Offset(0)))
    }

    fn search(&self, time: Timestamp, mut from: Offset) -> Result<Option<Found>, LogError> {
        loop {
            let mut state = self.lock()?;
            let Some(segment) = state.segments.iter_mut().find(|segment| {
                segment.summary.size > 0
                    && segment.summary.max_timestamp >= time
                    && segment.summary.end_offset > from
            }) else {
                return Ok(None);
            };
            let start = segment
                .seek(&self.store, |entry| entry.max_timestamp_before < time || entry.offset <= from)?;
            let (file, path, summary) =
                (segment.open(&self.store)?, segment.path().to_owned(), segment.summary);
            drop(state);

            for header in Headers::new(&file, &path, start..summary.size) {
                let (position, header) = header?;
                if header.max_timestamp < time || header.next_offset() <= from {
                    continue;
                }
                for batch in Batches::new(&file, &path, position..position + header.size) {
                    let damage = |_| LogError::Damaged { path: path.clone(), position };
                    for record in batch?.1.records().map_err(damage)?.iter() {
                        let record = record.map_err(damage)?;
                        if record.timestamp >= time && record.offset >= from {
                            let BatchHeader { leader_epoch, .. } = header;
                            return Ok(Some(Found {
                                offset: record.offset,
                                timestamp: record.timestamp,
                                leader_epoch,
                            }));
                        }
                    }
                }
            }
            from = summary.end_offset;
        }
    }

    /// Visits the batches that end after `from`, in order, while appends and other reads carry on. A batch
    /// that `visit` cannot make sense of is reported as damage.
    pub fn scan<E>(
        &self,
        mut from: Offset,
        mut visit: impl FnMut(Batch) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), LogError> {
        loop {
            let mut state = self.lock()?;
            let Some(place) = self.locate(&mut state, from)? else { return Ok(()) };
            let segment = &state.segments[place.segment];
            let (path, summary) = (segment.path().to_owned(), segment.summary);
            drop(state);

            for batch in Batches::new(&place.file, &path, place.position..summary.size) {
                let (position, batch) = batch?;
                if visit(batch).map_err(|_| LogError::Damaged { path: path.clone(), position })?.is_break() {
                    return Ok(());
                }
            }
            from = summary.end_offset;
        }
    }
}

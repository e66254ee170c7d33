//! Reads a log. A fetch gets a range of a segment file, found by offset. Replay and compaction scan batch by batch.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::files::{FileSlice, OpenFile};
use super::index::Entry;
use super::scan::{Batches, Headers, first_base_offset};
use super::segment::SegmentSummary;
use super::{Durability, Log, LogError, State, StateGuard};
use crate::protocol::{LeaderEpoch, Offset};
use crate::record::Batch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isolation {
    ReadUncommitted,
    ReadCommitted,
    /// A follower's read, which goes up to the log's end.
    LogEnd,
}

/// The offsets that limit what consumers and followers may read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "http", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Bounds {
    pub log_start_offset: Offset,
    pub last_stable_offset: Offset,
    pub high_watermark: Offset,
    pub log_end_offset: Offset,
}

impl Bounds {
    /// The first offset that a consumer with this isolation level may not read yet.
    pub fn readable_end(&self, isolation: Isolation) -> Offset {
        match isolation {
            Isolation::ReadUncommitted => self.high_watermark,
            Isolation::ReadCommitted => self.last_stable_offset,
            Isolation::LogEnd => self.log_end_offset,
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

/// The result of a read. Kafka's counterpart is `FetchDataInfo`.
pub(crate) struct Read {
    pub bounds: Bounds,
    /// The slice starts at the start of a batch. As in Kafka, it may end in the middle of one.
    pub records: Option<FileSlice>,
    /// Whether a later segment has more records, in which case waiting would not make this read any larger.
    pub is_behind: bool,
    /// The producer ids and first offsets of the aborted transactions that `records` is part of.
    pub aborted: Vec<(i64, Offset)>,
}

/// Where a batch starts.
pub(super) struct BatchLocation {
    pub segment: usize,
    pub position: u64,
    /// The size of the batch, if its header was read to find it.
    size: Option<u64>,
    file: Arc<OpenFile>,
}

impl State {
    /// The index of the first segment that has a batch which ends after `offset`.
    fn segment_for(&self, offset: Offset) -> Option<usize> {
        let first = self.segments.partition_point(|segment| segment.summary.end_offset <= offset);
        (first..self.segments.len()).find(|index| self.segments[*index].summary.size > 0)
    }
}

impl Log {
    /// Returns the log's start and end, the last stable offset and the high watermark. It does not block.
    pub fn bounds(&self) -> Result<Bounds, LogError> {
        let bounds = self.offsets.lock().bounds;
        self.require_in_service()?;
        Ok(bounds)
    }

    /// Returns the log end offset, which with `--fsync` or in a cluster may be above the high watermark. It does not block.
    pub fn end_offset(&self) -> Result<Offset, LogError> {
        Ok(self.bounds()?.log_end_offset)
    }

    /// The most that the high watermark may be. On a lone node it is always that.
    pub(super) fn readable_limit(&self, state: &State) -> Offset {
        if self.store.durability == Durability::Fsync { state.synced_offset } else { state.end_offset }
    }

    /// A replica's bounds are those that were published, so the caller must not have changed an offset since it locked.
    pub(super) fn bounds_of(&self, state: &State) -> Bounds {
        if state.replica.is_some() {
            return self.offsets.lock().bounds;
        }
        let high_watermark = self.readable_limit(state);
        let first_open = state.producers.first_open_offset().map(|offset| offset.max(state.start_offset));
        Bounds {
            log_start_offset: state.start_offset,
            last_stable_offset: first_open.map_or(high_watermark, |offset| offset.min(high_watermark)),
            high_watermark,
            log_end_offset: state.end_offset,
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

    /// Returns the empty result of [`Self::read`] if the reader has caught up, and otherwise `None`. It does not block.
    pub fn read_at_end(&self, offset: Offset, isolation: Isolation) -> Option<Read> {
        let bounds = self.bounds().ok()?;
        let has_caught_up = (bounds.readable_end(isolation).max(bounds.log_start_offset)
            ..=bounds.log_end_offset)
            .contains(&offset);
        has_caught_up.then(|| Read { bounds, records: None, is_behind: false, aborted: Vec::new() })
    }

    /// Reads from the batch that holds `offset`, or from the next one if compaction has removed it.
    pub fn read(&self, offset: Offset, limit: ReadLimit) -> Result<Read, LogError> {
        let mut state = self.lock_for_offset(offset)?;
        if offset < state.start_offset || offset > state.end_offset {
            return Err(LogError::OutOfRange { offset, start: state.start_offset, end: state.end_offset });
        }
        let bounds = self.bounds_of(&state);
        let mut read = Read { bounds, records: None, is_behind: false, aborted: Vec::new() };
        let readable_end = bounds.readable_end(limit.isolation);
        if offset >= readable_end || limit.max_bytes == 0 && !limit.at_least_one_batch {
            return Ok(read);
        }
        let Some(BatchLocation { segment, position, size: first_size, file }) =
            self.locate(&mut state, offset)?
        else {
            return Ok(read);
        };
        let summary = state.segments[segment].summary;
        let end = if readable_end < summary.end_offset {
            self.locate(&mut state, readable_end)?.map_or(summary.size, |location| location.position)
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
        read.records = Some(FileSlice::new(file, position, size));
        Ok(read)
    }

    fn lock_for_offset(&self, offset: Offset) -> Result<StateGuard<'_>, LogError> {
        self.lock_with_index(|state| state.segment_for(offset), |entry| entry.offset <= offset)
    }

    /// Locks the state, once the index entries that a seek in the chosen segment needs are in memory. They are
    /// read without the lock, because rebuilding them reads the whole segment, and appends must not wait for that.
    pub(super) fn lock_with_index(
        &self,
        choose_segment: impl Fn(&State) -> Option<usize>,
        is_before: impl Fn(&Entry) -> bool,
    ) -> Result<StateGuard<'_>, LogError> {
        let mut state = self.lock()?;
        let Some(index) = choose_segment(&state) else { return Ok(state) };
        if state.segments[index].index.seek(is_before).is_some() {
            return Ok(state);
        }
        let unloaded = state.segments[index].unloaded_index();
        drop(state);
        let entries = unloaded.read(&self.store);
        let mut state = self.lock()?;
        // Retention or compaction may have removed the segment meanwhile, and then a failure to read it does not
        // matter.
        if let Some(segment) =
            state.segments.iter_mut().find(|segment| Arc::ptr_eq(&segment.file, &unloaded.file))
        {
            segment.load_index(entries?);
        }
        Ok(state)
    }

    /// Finds the first batch that ends after `offset`.
    pub(super) fn locate(
        &self,
        state: &mut State,
        offset: Offset,
    ) -> Result<Option<BatchLocation>, LogError> {
        let Some(index) = state.segment_for(offset) else { return Ok(None) };
        let is_active = index + 1 == state.segments.len();
        let segment = &mut state.segments[index];
        let file = segment.open(&self.store)?;
        if let Some((_, position)) =
            state.recent_batches.iter().find(|(base_offset, _)| is_active && *base_offset == offset)
        {
            return Ok(Some(BatchLocation { segment: index, position: *position, size: None, file }));
        }
        let from = segment.seek(&self.store, |entry| entry.offset <= offset)?;
        for header in Headers::new(&file, segment.path(), from..segment.summary.size) {
            let (position, header) = header?;
            if header.next_offset() > offset {
                return Ok(Some(BatchLocation { segment: index, position, size: Some(header.size), file }));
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

    /// Verifies the checksums and offsets of the batches that start in `range`. Returns the position up to which the
    /// range may be served.
    fn verify(
        &self,
        file: &OpenFile,
        cached: &Arc<super::files::CachedFile>,
        range: Range<u64>,
        limit: u64,
        summary: &SegmentSummary,
    ) -> Result<u64, LogError> {
        let (mut verified, mut expected) = (range.start, None);
        for batch in Batches::new(file, &cached.path, range.start..limit) {
            // No checksum covers the base offset, so a batch after a gap must fit before the next batch.
            let fitting = batch.and_then(|(position, Batch { header, .. })| {
                let rest = position + header.size..summary.size;
                let fits = || {
                    let following = first_base_offset(file, &cached.path, rest.clone());
                    let following = following.filter(|next| *next > expected.unwrap_or(summary.base_offset));
                    header.base_offset >= expected.unwrap_or(summary.base_offset)
                        && header.next_offset() <= following.unwrap_or(summary.end_offset)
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

    /// Visits the batches that end after `from`, in order, while appends and other reads carry on. A batch
    /// that `visit` cannot make sense of is reported as damage.
    pub fn scan<E>(
        &self,
        mut from: Offset,
        mut visit: impl FnMut(Batch) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), LogError> {
        loop {
            let mut state = self.lock_for_offset(from)?;
            let Some(location) = self.locate(&mut state, from)? else { return Ok(()) };
            let segment = &state.segments[location.segment];
            let (path, summary) = (segment.path().to_owned(), segment.summary);
            drop(state);

            for batch in Batches::new(&location.file, &path, location.position..summary.size) {
                let (position, batch) = batch?;
                if visit(batch).map_err(|_| LogError::Damaged { path: path.clone(), position })?.is_break() {
                    return Ok(());
                }
            }
            from = summary.end_offset;
        }
    }
}

//! Finds a record by its timestamp, for ListOffsets.

use super::index::Entry;
use super::scan::{Batches, Headers};
use super::{Log, LogError, State};
use crate::clock::Timestamp;
use crate::protocol::{LeaderEpoch, Offset};
use crate::record::{MAX_INFLATED_BYTES, RecordError};

#[derive(Clone, Copy, Debug)]
pub(crate) enum TimeQuery {
    /// The first record whose timestamp is at least this.
    AtOrAfter(Timestamp),
    /// The first record with the greatest timestamp. As in Kafka, it may lie below the log's start.
    MaxTimestamp,
}

/// The record that a search found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct TimestampAndOffset {
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub leader_epoch: LeaderEpoch,
}

impl Log {
    /// Finds the record that `query` asks for. It fails with [`LogError::InflatesTooFar`] if it would have to hold a
    /// batch of more than `max_bytes`, unless `max_bytes` is already the most that any batch may decompress to.
    pub fn find_within(
        &self,
        query: TimeQuery,
        max_bytes: usize,
    ) -> Result<Option<TimestampAndOffset>, LogError> {
        let state = self.lock()?;
        let (time, from) = match query {
            TimeQuery::AtOrAfter(time) => (Some(time), state.start_offset),
            TimeQuery::MaxTimestamp => {
                (state.segments.iter().map(|segment| segment.summary.max_timestamp).max(), Offset(0))
            }
        };
        drop(state);
        time.map_or(Ok(None), |time| self.search(time, from, max_bytes))
    }

    fn search(
        &self,
        time: Timestamp,
        mut from: Offset,
        max_bytes: usize,
    ) -> Result<Option<TimestampAndOffset>, LogError> {
        let is_limited = max_bytes < MAX_INFLATED_BYTES;
        loop {
            let choose_segment = |state: &State| {
                let mut summaries = state.segments.iter().map(|segment| &segment.summary);
                summaries.position(|it| it.size > 0 && it.max_timestamp >= time && it.end_offset > from)
            };
            let is_before = |entry: &Entry| entry.max_timestamp_before < time || entry.offset <= from;
            let mut state = self.lock_with_index(choose_segment, is_before)?;
            let Some(index) = choose_segment(&state) else { return Ok(None) };
            let segment = &mut state.segments[index];
            let start = segment.seek(&self.store, is_before)?;
            let (file, path, summary) =
                (segment.open(&self.store)?, segment.path().to_owned(), segment.summary);
            drop(state);

            for header in Headers::new(&file, &path, start..summary.size) {
                let (position, header) = header?;
                if header.max_timestamp < time || header.next_offset() <= from {
                    continue;
                }
                if is_limited && header.size > max_bytes as u64 {
                    return Err(LogError::InflatesTooFar);
                }
                let unreadable = |error| match error {
                    RecordError::InflatesTooFar if is_limited => LogError::InflatesTooFar,
                    _ => LogError::Damaged { path: path.clone(), position },
                };
                for batch in Batches::new(&file, &path, position..position + header.size) {
                    for record in batch?.1.records_within(max_bytes).map_err(unreadable)?.iter() {
                        let record = record.map_err(unreadable)?;
                        if record.timestamp >= time && record.offset >= from {
                            let (offset, timestamp) = (record.offset, record.timestamp);
                            return Ok(Some(TimestampAndOffset {
                                offset,
                                timestamp,
                                leader_epoch: header.leader_epoch,
                            }));
                        }
                    }
                }
            }
            from = summary.end_offset;
        }
    }
}

//! Reads one partition a record at a time, in either direction. A batch is opened only when its turn comes.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use crate::clock::Timestamp;
use crate::protocol::Offset;
use crate::record::{Batch, RecordError};
use crate::replica::Partition;
use crate::storage::{Bounds, Fate, Isolation, LogError, Outlined, ReadLimit};

/// Stored or decompressed. The records of a larger one are not shown.
pub(super) const MAX_BATCH_BYTES: usize = 16 << 20;
const MAX_HELD_RECORDS: usize = 10_000;
/// How many offsets' batches are looked up at once, at most.
const MAX_REACH: i64 = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Older,
    Newer,
}

pub(super) struct Found {
    pub partition: i32,
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// In the record's own encoding, as there may be very many.
    pub headers: Bytes,
    pub fate: Fate,
    /// It stands for a whole batch that cannot be shown.
    pub is_unreadable: bool,
}

pub(super) struct PartitionCursor {
    pub index: i32,
    partition: Arc<Partition>,
    direction: Direction,
    pub bounds: Bounds,
    /// What lies before this offset is older, and the rest newer.
    pub position: Offset,
    reach: i64,
    /// Both in the order of reading.
    batches: VecDeque<Outlined>,
    records: VecDeque<Found>,
}

impl PartitionCursor {
    pub fn new(
        index: i32,
        partition: Arc<Partition>,
        direction: Direction,
        position: Offset,
    ) -> Result<Self, LogError> {
        let bounds = partition.bounds()?;
        let position = position.min(bounds.high_watermark).max(bounds.log_start_offset);
        Ok(Self {
            index,
            partition,
            direction,
            bounds,
            position,
            reach: 1,
            batches: VecDeque::new(),
            records: VecDeque::new(),
        })
    }

    /// How many offsets are still to come.
    pub fn remaining(&self) -> i64 {
        match self.direction {
            Direction::Older => self.position - self.bounds.log_start_offset,
            Direction::Newer => self.bounds.high_watermark - self.position,
        }
    }

    /// The time of what comes next. `None` at the end.
    pub fn peek(&mut self) -> Result<Option<Timestamp>, LogError> {
        if self.records.is_empty() && self.batches.is_empty() && self.remaining() > 0 {
            self.look_ahead()?;
        }
        let of_batch = |batch: &Outlined| match self.direction {
            Direction::Newer if !batch.header.is_log_append_time() => batch.header.base_timestamp,
            _ => batch.header.max_timestamp,
        };
        Ok(self.records.front().map(|record| record.timestamp).or(self.batches.front().map(of_batch)))
    }

    /// Gives the next record, or else opens the next batch and adds its size to `opened_bytes`.
    pub fn step(&mut self, opened_bytes: &mut usize) -> Result<Option<Found>, LogError> {
        if let Some(record) = self.records.pop_front() {
            self.position =
                if self.direction == Direction::Older { record.offset } else { record.offset + 1 };
            return Ok(Some(record));
        }
        let Some(batch) = self.batches.pop_front() else { return Ok(None) };
        let (header, fate) = (batch.header, self.partition.blocking().fate_of(&batch.header)?);
        if !header.is_control() && self.open(&batch, fate, opened_bytes).is_err() {
            let offset =
                if self.direction == Direction::Older { header.base_offset } else { header.last_offset() };
            let (key, value, headers, timestamp) = (None, None, Bytes::new(), header.max_timestamp);
            self.records = [Found {
                partition: self.index,
                offset,
                timestamp,
                key,
                value,
                headers,
                fate,
                is_unreadable: true,
            }]
            .into();
        }
        if self.records.is_empty() {
            self.position =
                if self.direction == Direction::Older { header.base_offset } else { header.next_offset() };
        } else if self.records.len() == MAX_HELD_RECORDS {
            // The rest of this batch comes first.
            self.batches.clear();
        }
        Ok(None)
    }

    fn open(&mut self, batch: &Outlined, fate: Fate, opened_bytes: &mut usize) -> Result<(), RecordError> {
        let bytes = (batch.slice.size <= MAX_BATCH_BYTES as u64).then(|| batch.slice.read().ok()).flatten();
        let batch = bytes.and_then(|bytes| Batch::parse(&bytes.into()).ok()).filter(Batch::is_intact);
        let records = batch.ok_or(RecordError::Undecodable)?.records_within(MAX_BATCH_BYTES)?;
        *opened_bytes += records.plain().len();
        let keep = |part: &[u8]| records.plain().slice_ref(part);
        for record in records.iter() {
            let record = record?;
            let is_ahead = (record.offset < self.position) == (self.direction == Direction::Older);
            if !is_ahead || record.offset < self.bounds.log_start_offset {
                continue;
            }
            let found = Found {
                partition: self.index,
                offset: record.offset,
                timestamp: record.timestamp,
                key: record.key.map(keep),
                value: record.value.map(keep),
                headers: keep(record.headers().encoded()),
                fate,
                is_unreadable: false,
            };
            match self.direction {
                Direction::Older => self.records.push_front(found),
                Direction::Newer => self.records.push_back(found),
            }
            self.records.truncate(MAX_HELD_RECORDS);
        }
        Ok(())
    }

    fn look_ahead(&mut self) -> Result<(), LogError> {
        let (start, end) = (self.bounds.log_start_offset, self.bounds.high_watermark);
        match self.direction {
            Direction::Newer => {
                self.batches = self.outline(self.position, self.reach)?.into();
                self.batches.retain(|batch| batch.header.base_offset < end);
            }
            Direction::Older => {
                self.batches = self.batches_from((self.position + -self.reach).max(start))?;
                if self.batches.is_empty() {
                    self.batches = self.batches_from(self.last_before_gap()?)?;
                }
            }
        }
        self.reach = (self.reach * 16).min(MAX_REACH);
        if self.batches.is_empty() {
            self.position = if self.direction == Direction::Older { start } else { end };
        }
        Ok(())
    }

    /// Those up to the position, the last first. A read ends with its segment, so it may take several.
    fn batches_from(&self, mut from: Offset) -> Result<VecDeque<Outlined>, LogError> {
        let mut batches = VecDeque::new();
        while from < self.position {
            let more = self.outline(from, (self.position - from).min(MAX_REACH))?;
            from = more.last().map_or(self.position, |last| last.header.next_offset());
            more.into_iter()
                .filter(|batch| batch.header.base_offset < self.position)
                .for_each(|batch| batches.push_front(batch));
        }
        Ok(batches)
    }

    /// Compaction can leave a gap of any length. Finds an offset in the batch before it, by halving.
    fn last_before_gap(&self) -> Result<Offset, LogError> {
        let (mut low, mut high) = (self.bounds.log_start_offset, self.position);
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            match self.outline(middle, 1)?.first() {
                Some(batch) if batch.header.base_offset < self.position => low = middle,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    fn outline(&self, from: Offset, reach: i64) -> Result<Vec<Outlined>, LogError> {
        let limit =
            ReadLimit { max_bytes: 1 << 20, at_least_one_batch: true, isolation: Isolation::ReadUncommitted };
        match self.partition.blocking().read_batches(from, reach, limit) {
            // Retention has got there first.
            Err(LogError::OutOfRange { .. }) => Ok(Vec::new()),
            outlined => outlined,
        }
    }
}

//! Reads one partition a record at a time, in either direction. A batch is read and decompressed only when its records
//! are next.

use std::collections::VecDeque;

use bytes::Bytes;

use super::log::{Contents, OutlinedBatch, PartitionLog};
use crate::clock::Timestamp;
use crate::http::cluster::logs::ReadError;
use crate::protocol::Offset;
use crate::record::{Batch, Headers, RecordError};
use crate::record_json::{Header, Part, Record};
use crate::storage::{Bounds, Visibility};

/// The limit on a batch's size, both as stored and decompressed. The records of a larger batch are not shown.
pub(in crate::http) const MAX_BATCH_BYTES: usize = 16 << 20;
/// A record with more headers than this is not converted, since each takes far more memory than it does on the wire.
const MAX_HEADERS: usize = 100_000;
const MAX_HELD_RECORDS: usize = 10_000;
/// The most offsets whose batch headers are read at once.
const MAX_LOOK_AHEAD_OFFSETS: i64 = 256;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::http) enum Direction {
    Older,
    Newer,
}

impl Direction {
    pub fn reversed(self) -> Self {
        if self == Self::Older { Self::Newer } else { Self::Older }
    }
}

pub(in crate::http) struct StoredRecord {
    pub partition: i32,
    pub offset: Offset,
    pub timestamp: Timestamp,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// The headers stay in their wire encoding, because a record may have very many.
    pub headers: Bytes,
    pub visibility: Visibility,
    /// Whether this is a placeholder for a whole batch that is damaged or too large to show.
    pub is_unreadable: bool,
}

impl StoredRecord {
    pub fn part(&self, part: Part) -> Option<&Bytes> {
        match part {
            Part::Key => self.key.as_ref(),
            Part::Value => self.value.as_ref(),
        }
    }

    /// Returns the headers that name the schemas of the key and the value.
    pub fn schema_headers(&self) -> Vec<Header> {
        let last_of = |part: Part| {
            Headers::new(&self.headers).filter(|(name, _)| *name == part.header_name().as_bytes()).last()
        };
        Part::BOTH.into_iter().filter_map(last_of).map(|header| self.share(header)).collect()
    }

    /// Returns `None` if the record is unreadable, or has too many headers.
    pub fn to_record(&self) -> Option<Record> {
        let headers = Headers::new(&self.headers).take(MAX_HEADERS + 1).map(|header| self.share(header));
        let record = Record {
            key: self.key.clone(),
            value: self.value.clone(),
            headers: headers.collect(),
            partition: Some(self.partition),
            offset: Some(self.offset.0),
            timestamp: Some(self.timestamp.0),
        };
        (!self.is_unreadable && record.headers.len() <= MAX_HEADERS).then_some(record)
    }

    fn share(&self, (name, value): (&[u8], Option<&[u8]>)) -> Header {
        (self.headers.slice_ref(name), value.map(|value| self.headers.slice_ref(value)))
    }
}

pub(in crate::http) struct PartitionCursor {
    pub index: i32,
    pub(super) log: PartitionLog,
    direction: Direction,
    pub bounds: Bounds,
    /// The boundary between what has been read and what has not. Offsets below it are older, and the rest are newer.
    pub position: Offset,
    look_ahead_offsets: i64,
    /// The unopened batches, and the records of the open one. Both queues are in the order of reading.
    batches: VecDeque<OutlinedBatch>,
    records: VecDeque<StoredRecord>,
}

impl PartitionCursor {
    pub fn new(log: PartitionLog, direction: Direction, position: Offset) -> Self {
        let bounds = log.bounds;
        Self {
            index: log.index,
            log,
            direction,
            bounds,
            position: position.min(bounds.high_watermark).max(bounds.log_start_offset),
            look_ahead_offsets: 1,
            batches: VecDeque::new(),
            records: VecDeque::new(),
        }
    }

    /// Returns a cursor that reads newer records, and ends before the first open transaction.
    pub fn over_committed(log: PartitionLog, position: Offset) -> Self {
        let mut cursor = Self::new(log, Direction::Newer, position);
        cursor.bounds.high_watermark = cursor.bounds.last_stable_offset;
        cursor
    }

    /// Returns how many offsets are left to read in the cursor's direction.
    pub fn remaining(&self) -> i64 {
        match self.direction {
            Direction::Older => self.position - self.bounds.log_start_offset,
            Direction::Newer => self.bounds.high_watermark - self.position,
        }
    }

    /// Returns the timestamp of the next record or batch, or `None` at the end.
    pub fn peek(&mut self) -> Result<Option<Timestamp>, ReadError> {
        if self.records.is_empty() && self.batches.is_empty() && self.remaining() > 0 {
            self.look_ahead()?;
        }
        let of_batch = |batch: &OutlinedBatch| match self.direction {
            Direction::Newer if !batch.header.is_log_append_time() => batch.header.base_timestamp,
            _ => batch.header.max_timestamp,
        };
        Ok(self.records.front().map(|record| record.timestamp).or(self.batches.front().map(of_batch)))
    }

    /// Returns the next record of the open batch. If there is none, it opens the next batch, adds its size to
    /// `opened_bytes` and returns `None`.
    pub fn step(&mut self, opened_bytes: &mut usize) -> Result<Option<StoredRecord>, ReadError> {
        if let Some(record) = self.records.pop_front() {
            self.position =
                if self.direction == Direction::Older { record.offset } else { record.offset + 1 };
            return Ok(Some(record));
        }
        let Some(batch) = self.batches.pop_front() else { return Ok(None) };
        let header = batch.header;
        if let Some(Contents { visibility, bytes }) = self.log.read(batch)?
            && !header.is_control()
            && self.open(bytes, visibility, opened_bytes).is_err()
        {
            let offset =
                if self.direction == Direction::Older { header.base_offset } else { header.last_offset() };
            let (key, value, headers, timestamp) = (None, None, Bytes::new(), header.max_timestamp);
            self.records = [StoredRecord {
                partition: self.index,
                offset,
                timestamp,
                key,
                value,
                headers,
                visibility,
                is_unreadable: true,
            }]
            .into();
        }
        if self.records.is_empty() {
            self.position =
                if self.direction == Direction::Older { header.base_offset } else { header.next_offset() };
        } else if self.records.len() == MAX_HELD_RECORDS {
            // The batch may have more records than are held. Dropping the later batches makes the cursor read it again.
            self.batches.clear();
        }
        Ok(None)
    }

    fn open(
        &mut self,
        bytes: Option<Bytes>,
        visibility: Visibility,
        opened_bytes: &mut usize,
    ) -> Result<(), RecordError> {
        let batch = bytes.and_then(|bytes| Batch::parse(&bytes).ok()).filter(Batch::is_intact);
        let records = batch.ok_or(RecordError::Undecodable)?.records_within(MAX_BATCH_BYTES)?;
        *opened_bytes += records.plain().len();
        let keep = |part: &[u8]| records.plain().slice_ref(part);
        for record in records.iter() {
            let record = record?;
            let is_ahead = (record.offset < self.position) == (self.direction == Direction::Older);
            if !is_ahead || record.offset < self.bounds.log_start_offset {
                continue;
            }
            let found = StoredRecord {
                partition: self.index,
                offset: record.offset,
                timestamp: record.timestamp,
                key: record.key.map(keep),
                value: record.value.map(keep),
                headers: keep(record.headers().encoded()),
                visibility,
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

    /// Reads the headers of the next batches, and widens the range that the next call reads.
    fn look_ahead(&mut self) -> Result<(), ReadError> {
        let (start, end) = (self.bounds.log_start_offset, self.bounds.high_watermark);
        match self.direction {
            Direction::Newer => {
                self.batches = self.log.outline(self.position, self.look_ahead_offsets)?.into();
                self.batches.retain(|batch| batch.header.base_offset < end);
            }
            Direction::Older => {
                self.batches = self.batches_from((self.position + -self.look_ahead_offsets).max(start))?;
                if self.batches.is_empty() {
                    self.batches = self.batches_from(self.last_before_gap()?)?;
                }
            }
        }
        self.look_ahead_offsets = (self.look_ahead_offsets * 16).min(MAX_LOOK_AHEAD_OFFSETS);
        if self.batches.is_empty() {
            self.position = if self.direction == Direction::Older { start } else { end };
        }
        Ok(())
    }

    /// Returns the batches from `from` up to the position, the last one first. A read stops at the end of a segment, so
    /// this may take several.
    fn batches_from(&self, mut from: Offset) -> Result<VecDeque<OutlinedBatch>, ReadError> {
        let mut batches = VecDeque::new();
        while from < self.position {
            let more = self.log.outline(from, (self.position - from).min(MAX_LOOK_AHEAD_OFFSETS))?;
            from = more.last().map_or(self.position, |last| last.header.next_offset());
            for batch in more {
                if batch.header.base_offset < self.position {
                    batches.push_front(batch);
                }
            }
        }
        Ok(batches)
    }

    /// Finds an offset in the last batch before the position, by binary search. Compaction can leave a gap of any
    /// length between the two.
    fn last_before_gap(&self) -> Result<Offset, ReadError> {
        let (mut low, mut high) = (self.bounds.log_start_offset, self.position);
        while high - low > 1 {
            let middle = low + (high - low) / 2;
            match self.log.outline(middle, 1)?.first() {
                Some(batch) if batch.header.base_offset < self.position => low = middle,
                _ => high = middle,
            }
        }
        Ok(low)
    }
}

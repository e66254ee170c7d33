//! Validates a producer's batch, with Kafka's checks in Kafka's order, and makes it ready for the log. Kafka's
//! counterpart is `LogValidator`.

use bytes::Bytes;

use super::batch::{DELETE_HORIZON, LENGTH_END, MAGIC, MAGIC_POSITION};
use super::inflate::Inflater;
use super::parse::{Input, Layout, Plain, Stream};
use super::{Batch, BatchBuilder, BatchHeader, Codec, Levels, Record, RecordError};
use crate::clock::Timestamp;
use crate::protocol::{Offset, Reader};

/// An error lists at most this many invalid records.
const MAX_FAULTS: usize = 10_000;
/// The size of the smallest message in any of Kafka's formats.
const MIN_LENGTH: i32 = 14;

/// What a topic demands of a batch.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BatchRules {
    pub max_batch_bytes: u64,
    /// The size limit for one record of a compressed batch, once it is decompressed.
    pub max_inflated_record_bytes: usize,
    pub needs_keys: bool,
    pub log_append_time: bool,
    pub max_past_ms: i64,
    pub max_future_ms: i64,
    /// The codec to store batches with, or `None` to keep the producer's.
    pub codec: Option<Codec>,
    pub levels: Levels,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum BatchError {
    #[error("a partition must carry exactly one record batch")]
    NotOneBatch,
    #[error("only record batches with magic 2 are allowed")]
    OldFormat,
    #[error("the batch's size or magic number is corrupt")]
    BadFraming,
    #[error("the batch's checksum does not match its contents")]
    BadChecksum,
    #[error("the batch names an unknown compression codec")]
    UnknownCodec,
    #[error("the batch's base offset should be 0, but it is {0}")]
    BaseOffset(Offset),
    #[error("the batch of {size} bytes exceeds max.message.bytes ({limit})")]
    TooLarge { size: u64, limit: u64 },
    #[error("the batch declares {count} records, but its last offset delta is {last_offset_delta}")]
    BadCount { count: i32, last_offset_delta: i32 },
    #[error("clients are not allowed to write control records")]
    Control,
    #[error("the batch has a producer id and the invalid sequence number {0}")]
    NegativeSequence(i32),
    #[error("a record of {size} bytes exceeds max.decompressed.message.bytes ({limit})")]
    RecordTooLarge { size: usize, limit: usize },
    #[error(transparent)]
    Records(#[from] RecordError),
    #[error("{} of the batch's records were rejected, the first because {}", .0.len(), .0[0].1)]
    Faults(Vec<(i32, RecordFault)>),
}

/// Why one record of a batch is invalid (KIP-467).
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum RecordFault {
    #[error("a compacted topic cannot accept a record without a key")]
    NoKey,
    #[error("timestamp {timestamp} is outside the topic's bounds, [{earliest}, {latest}]")]
    TimestampOutOfRange { timestamp: i64, earliest: i64, latest: i64 },
    #[error("a producer should not set the timestamp type to LogAppendTime")]
    ClaimsLogAppendTime,
    #[error("{0}")]
    Schema(String),
}

/// Parses the one batch that a produce request carries for a partition. As in Kafka, an incomplete second batch is
/// ignored.
pub(crate) fn single_batch(records: &Bytes) -> Result<Batch, BatchError> {
    let size = whole_batch_size(records)?.ok_or(BatchError::NotOneBatch)?;
    if records[MAGIC_POSITION] as i8 != MAGIC {
        return Err(BatchError::OldFormat);
    }
    if whole_batch_size(&records[size..])?.is_some() {
        return Err(BatchError::NotOneBatch);
    }
    let batch = Batch::parse(records).map_err(|_| BatchError::BadFraming)?;
    if batch.header.codec().is_none() {
        return Err(BatchError::UnknownCodec);
    }
    Ok(batch)
}

/// The size of the batch at the start of `bytes`, or `None` if the batch is incomplete.
fn whole_batch_size(bytes: &[u8]) -> Result<Option<usize>, BatchError> {
    let mut reader = Reader::new(bytes);
    let (Ok(_base_offset), Ok(length)) = (reader.i64(), reader.i32()) else { return Ok(None) };
    if length < MIN_LENGTH || bytes.get(MAGIC_POSITION).is_some_and(|magic| *magic > MAGIC as u8) {
        return Err(BatchError::BadFraming);
    }
    Ok(Some(LENGTH_END + length as usize).filter(|size| *size <= bytes.len()))
}

/// Validates a batch and returns it as it is to be stored, lacking only its base offset and leader epoch. The payload
/// is not copied unless it has to be recompressed.
pub(crate) fn check(
    batch: &Batch,
    rules: &BatchRules,
    now: Timestamp,
    inflate_limit: usize,
) -> Result<Batch, BatchError> {
    check_header(batch, rules)?;
    let codec = batch.header.codec().ok_or(BatchError::UnknownCodec)?;
    let summary = match Inflater::new(codec, &batch.payload, inflate_limit)? {
        None => check_records(Plain::new(&batch.payload), &batch.header, rules, now, usize::MAX),
        Some(inflater) => {
            check_records(Stream::new(inflater), &batch.header, rules, now, rules.max_inflated_record_bytes)
        }
    }?;

    let target = rules.codec.unwrap_or(codec);
    // Some old clients give every record of a compressed batch the offset delta 0, and Kafka renumbers them.
    let must_rebuild = target != codec || codec != Codec::None && !summary.is_numbered_in_order;
    let batch = if must_rebuild { rebuild(batch, target, rules)? } else { batch.clone() };
    check_size(&batch.header, rules)?;

    let mut header = batch.header;
    let max_timestamp = if rules.log_append_time { now } else { summary.max_timestamp };
    header.set_max_timestamp(max_timestamp, rules.log_append_time);
    Ok(if header == batch.header { batch } else { Batch::seal(header, batch.payload) })
}

fn check_header(batch: &Batch, rules: &BatchRules) -> Result<(), BatchError> {
    let header = &batch.header;
    if header.base_offset != Offset(0) {
        return Err(BatchError::BaseOffset(header.base_offset));
    }
    check_size(header, rules)?;
    if !batch.is_intact() {
        return Err(BatchError::BadChecksum);
    }
    let BatchHeader { record_count: count, last_offset_delta, .. } = *header;
    if count <= 0 || last_offset_delta != count - 1 {
        return Err(BatchError::BadCount { count, last_offset_delta });
    }
    if header.is_control() {
        return Err(BatchError::Control);
    }
    if header.has_producer() && header.base_sequence < 0 {
        return Err(BatchError::NegativeSequence(header.base_sequence));
    }
    Ok(())
}

fn check_size(header: &BatchHeader, rules: &BatchRules) -> Result<(), BatchError> {
    if header.size > rules.max_batch_bytes {
        return Err(BatchError::TooLarge { size: header.size, limit: rules.max_batch_bytes });
    }
    Ok(())
}

struct RecordsSummary {
    max_timestamp: Timestamp,
    is_numbered_in_order: bool,
}

fn check_records(
    mut input: impl Input,
    header: &BatchHeader,
    rules: &BatchRules,
    now: Timestamp,
    max_record_bytes: usize,
) -> Result<RecordsSummary, BatchError> {
    let (earliest, latest) = ((now + -rules.max_past_ms).0, (now + rules.max_future_ms).0);
    let mut summary = RecordsSummary { max_timestamp: Timestamp::NONE, is_numbered_in_order: true };
    let mut faults = Vec::new();
    for index in 0..header.record_count {
        let record = Layout::parse(&mut input)?;
        if record.size > max_record_bytes {
            return Err(BatchError::RecordTooLarge { size: record.size, limit: max_record_bytes });
        }
        let timestamp = record.timestamp(header);
        summary.max_timestamp = summary.max_timestamp.max(timestamp);
        summary.is_numbered_in_order &= record.offset_delta == index;

        let fault = if rules.needs_keys && record.key.is_none() {
            Some(RecordFault::NoKey)
        } else if rules.log_append_time || timestamp == Timestamp::NONE {
            header.is_log_append_time().then_some(RecordFault::ClaimsLogAppendTime)
        } else if !(earliest..=latest).contains(&timestamp.0) {
            Some(RecordFault::TimestampOutOfRange { timestamp: timestamp.0, earliest, latest })
        } else {
            None
        };
        if let Some(fault) = fault
            && faults.len() < MAX_FAULTS
        {
            faults.push((index, fault));
        }
    }
    input.expect_end()?;
    if faults.is_empty() { Ok(summary) } else { Err(BatchError::Faults(faults)) }
}

/// Encodes the batch again with this codec, and numbers its records from 0.
fn rebuild(batch: &Batch, codec: Codec, rules: &BatchRules) -> Result<Batch, RecordError> {
    let attributes = batch.header.attributes & !DELETE_HORIZON;
    let mut builder = BatchBuilder::replacing(BatchHeader { attributes, ..batch.header });
    for (index, record) in (0..).zip(batch.records()?.iter()) {
        builder.copy(&Record { offset: Offset(index), ..record? });
    }
    builder.compress(codec, rules.levels)
}

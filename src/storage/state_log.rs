//! Stores durable state as keyed records in a compacted log, and replays it. Journals and coordinators both use this.

use std::ops::ControlFlow;

use super::{Log, LogError};
use crate::clock::Timestamp;
use crate::protocol::{Malformed, Offset, Producer, StringTooLong};
use crate::record::{Batch, BatchBuilder, Marker};

/// A change of state that can be stored as one record.
pub(crate) trait StoredRecord: Sized {
    /// Returns the record's key and its value, which is `None` for a tombstone.
    fn encode(&self) -> Result<(Vec<u8>, Option<Vec<u8>>), StringTooLong>;
    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, Malformed>;
}

/// Where a record lies in its log.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Origin {
    pub offset: Offset,
    /// The producer id of the record's transaction, if it has one. The record counts only if that transaction commits.
    pub transaction: Option<i64>,
}

/// What [`replay`] finds in a log.
pub(crate) enum Entry<R> {
    Record(R, Origin),
    Marker(Marker),
}

/// Encodes the records as one batch, so that a crash keeps all of them or none.
pub(crate) fn batch_of(
    records: &[impl StoredRecord],
    transaction: Option<Producer>,
    now: Timestamp,
) -> Result<Batch, StringTooLong> {
    let mut builder = BatchBuilder::new(now);
    if let Some(producer) = transaction {
        builder.join_transaction(producer);
    }
    for record in records {
        let (key, value) = record.encode()?;
        builder.push(&key, value.as_deref());
    }
    Ok(builder.finish())
}

/// Gives `apply` every record and transaction marker in the log, in order.
pub(crate) fn replay<R: StoredRecord>(log: &Log, mut apply: impl FnMut(Entry<R>)) -> Result<(), LogError> {
    log.scan(Offset(0), |batch| {
        if batch.header.is_control() {
            if let Some(marker) = batch.marker() {
                apply(Entry::Marker(marker));
            }
            return Ok(ControlFlow::Continue(()));
        }
        let transaction = batch.header.is_transactional().then_some(batch.header.producer.id);
        for record in batch.records().map_err(|_| Malformed)?.iter() {
            let record = record.map_err(|_| Malformed)?;
            let decoded = R::decode(record.key.ok_or(Malformed)?, record.value)?;
            apply(Entry::Record(decoded, Origin { offset: record.offset, transaction }));
        }
        Ok::<_, Malformed>(ControlFlow::Continue(()))
    })
}

//! Durable state as keyed records in a compacted log.

use std::ops::ControlFlow;

use super::{Log, LogError};
use crate::clock::Timestamp;
use crate::protocol::{Malformed, Offset, Producer, StringTooLong};
use crate::record::{Batch, BatchBuilder, Marker};

pub(crate) trait StoredRecord: Sized {
    /// The key, and the value or a tombstone.
    fn encode(&self) -> Result<(Vec<u8>, Option<Vec<u8>>), StringTooLong>;
    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, Malformed>;
}

/// Where a record lies in its log.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Origin {
    pub offset: Offset,
    /// The producer id of the transaction that it belongs to. It counts only if that commits.
    pub transaction: Option<i64>,
}

pub(crate) enum Entry<R> {
    Record(R, Origin),
    Marker(Marker),
}

/// One batch, so that a crash keeps all of the records or none.
pub(crate) fn batch_of(
    records: &[impl StoredRecord],
    transaction: Option<Producer>,
    now: Timestamp,
) -> Result<Batch, StringTooLong> {
    let mut builder = BatchBuilder::new(now);
    transaction.into_iter().for_each(|producer| builder.join_transaction(producer));
    for record in records {
        let (key, value) = record.encode()?;
        builder.push(&key, value.as_deref());
    }
    Ok(builder.finish())
}

pub(crate) fn replay<R: StoredRecord>(log: &Log, mut apply: impl FnMut(Entry<R>)) -> Result<(), LogError> {
    log.scan(Offset(0), |batch| {
        if batch.header.is_control() {
            batch.marker().into_iter().for_each(|marker| apply(Entry::Marker(marker)));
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

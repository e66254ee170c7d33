//! Durable state as keyed records in a compacted log.

use std::ops::ControlFlow;

use crate::log::{Log, LogError};
use crate::record::{Batch, BatchBuilder};
use crate::wire::{Malformed, Offset, StringTooLong, Timestamp};

pub(crate) trait StoredRecord: Sized {
    /// The key, and the value or a tombstone.
    fn encode(&self) -> Result<(Vec<u8>, Option<Vec<u8>>), StringTooLong>;
    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, Malformed>;
}

/// One batch, so that a crash keeps all of the records or none.
pub(super) fn batch_of(records: &[impl StoredRecord], now: Timestamp) -> Result<Batch, StringTooLong> {
    let mut builder = BatchBuilder::new(now);
    for record in records {
        let (key, value) = record.encode()?;
        builder.push(&key, value.as_deref());
    }
    Ok(builder.finish())
}

pub(super) fn replay<R: StoredRecord>(log: &Log, mut apply: impl FnMut(R)) -> Result<(), LogError> {
    log.scan(Offset(0), |batch| {
        for record in batch.records().map_err(|_| Malformed)?.iter() {
            let record = record.map_err(|_| Malformed)?;
            apply(R::decode(record.key.ok_or(Malformed)?, record.value)?);
        }
        Ok::<_, Malformed>(ControlFlow::Continue(()))
    })
}

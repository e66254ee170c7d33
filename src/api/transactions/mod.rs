//! The APIs of the transaction coordinator.

pub(super) mod add_offsets_to_txn;
pub(super) mod add_partitions_to_txn;
pub(super) mod describe_transactions;
pub(super) mod end_txn;
pub(super) mod init_producer_id;
pub(super) mod list_transactions;
pub(super) mod txn_offset_commit;
pub(super) mod write_txn_markers;

use super::Context;
use crate::coordinator::Shard;
use crate::coordinator::group::GroupCoordinator;
use crate::coordinator::txn::{LockedTransaction, TransactionCoordinator, Transactions};
use crate::metadata::OFFSETS_TOPIC;
use crate::protocol::{ResponseError, StrBytes};

/// The shard that holds this id, if this broker is its coordinator.
async fn shard<'a>(
    cx: &Context<'_>,
    txn_coordinator: &'a TransactionCoordinator,
    id: &str,
) -> Result<&'a Shard<Transactions>, ResponseError> {
    cx.coordinated(txn_coordinator.runtime.shard_for(id).await?)
}

/// Locks the transactional id, if this broker is its coordinator.
async fn lock<'a>(
    cx: &Context<'_>,
    txn_coordinator: &'a TransactionCoordinator,
    id: &StrBytes,
) -> Result<LockedTransaction<'a>, ResponseError> {
    shard(cx, txn_coordinator, id).await?;
    lock_for_writer(cx, txn_coordinator, id).await
}

/// Locks the transactional id on any broker. In Kafka, the partition's leader would ask the coordinator.
pub(super) async fn lock_for_writer<'a>(
    cx: &Context<'_>,
    txn_coordinator: &'a TransactionCoordinator,
    id: &StrBytes,
) -> Result<LockedTransaction<'a>, ResponseError> {
    cx.require_replicas(txn_coordinator.runtime.shard_for(id).await?)?;
    txn_coordinator.transaction(id, cx.clock().now()).await
}

/// The partition of `__consumer_offsets` that holds this group.
async fn offsets_partition(
    group_coordinator: &GroupCoordinator,
    group_id: &str,
) -> Result<(StrBytes, i32), ResponseError> {
    group_coordinator.runtime.shard_for(group_id).await?;
    let index = group_coordinator.runtime.index_of(group_id).ok_or(ResponseError::CoordinatorNotAvailable)?;
    Ok((OFFSETS_TOPIC.into(), index as i32))
}

/// Older versions have no PRODUCER_FENCED (KIP-588).
fn fenced_unless(knows_fenced: bool) -> impl Fn(ResponseError) -> ResponseError {
    move |error| {
        if error == ResponseError::ProducerFenced && !knows_fenced {
            ResponseError::InvalidProducerEpoch
        } else {
            error
        }
    }
}

/// The coordinator's refusal, as the writer of records or offsets is told it (KIP-890).
pub(super) fn for_writer(error: ResponseError, knows_abortable: bool) -> ResponseError {
    match fenced_unless(false)(error) {
        ResponseError::TransactionAbortable if !knows_abortable => ResponseError::InvalidTxnState,
        error => error,
    }
}

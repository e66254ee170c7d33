//! The APIs of the transaction coordinator.

pub(super) mod add_offsets_to_txn;
pub(super) mod add_partitions_to_txn;
pub(super) mod describe_transactions;
pub(super) mod end_txn;
pub(super) mod init_producer_id;
pub(super) mod list_transactions;
pub(super) mod txn_offset_commit;
pub(super) mod write_txn_markers;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::{Context, groups};
use crate::cluster::{OFFSETS_TOPIC, Shard};
use crate::node::Locked;
use crate::txn::Transactions;
use crate::wire::Now;

/// The shard that holds this id, if this broker is its coordinator.
async fn shard<'a>(cx: &Context<'a>, id: &str) -> Result<&'a Shard<Transactions>, ResponseError> {
    cx.coordinated(any_shard(cx, id).await?)
}

/// The same on any broker. The first use of any id creates the internal topic.
pub(super) async fn any_shard<'a>(
    cx: &Context<'a>,
    id: &str,
) -> Result<&'a Shard<Transactions>, ResponseError> {
    let node = cx.node();
    if node.transactions.shards().is_empty() {
        node.start_transactions(Now::read()).await.or(Err(ResponseError::CoordinatorNotAvailable))?;
    }
    node.transactions.shard(id).ok_or(ResponseError::CoordinatorNotAvailable)
}

/// Locks the transactional id, if this broker is its coordinator.
async fn lock<'a>(cx: &Context<'a>, id: &StrBytes) -> Result<Locked<'a>, ResponseError> {
    shard(cx, id).await?;
    lock_for_writer(cx, id).await
}

/// The same on any broker, which in Kafka would ask the coordinator.
pub(super) async fn lock_for_writer<'a>(
    cx: &Context<'a>,
    id: &StrBytes,
) -> Result<Locked<'a>, ResponseError> {
    cx.require_replicas(any_shard(cx, id).await?)?;
    cx.node().transaction(id, Now::read()).await
}

/// The partition of `__consumer_offsets` that holds this group.
async fn offsets_partition(cx: &Context<'_>, group_id: &str) -> Result<(StrBytes, i32), ResponseError> {
    groups::any_shard(cx, group_id).await?;
    let index = cx.node().groups.index_of(group_id).ok_or(ResponseError::CoordinatorNotAvailable)?;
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

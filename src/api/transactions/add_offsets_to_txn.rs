//! AddOffsetsToTxn (key 25). It adds the partition of `__consumer_offsets` that holds the group.

use super::{downgrade_fenced_unless, lock, offsets_partition};
use crate::api::Context;
use crate::api::errors::error_code;
use crate::coordinator::group::GroupCoordinator;
use crate::coordinator::txn::{TransactionCoordinator, TransactionVersion};
use crate::protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
use crate::protocol::{Producer, ResponseError};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    txn_coordinator: &TransactionCoordinator,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let added = add(cx, group_coordinator, txn_coordinator, &request)
        .await
        .map_err(downgrade_fenced_unless(cx.version >= 2));
    AddOffsetsToTxnResponse::default().with_error_code(error_code(&added))
}

async fn add(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    txn_coordinator: &TransactionCoordinator,
    request: &AddOffsetsToTxnRequest,
) -> Result<(), ResponseError> {
    let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
    let partition = offsets_partition(group_coordinator, &request.group_id).await?;
    lock(cx, txn_coordinator, &request.transactional_id)
        .await?
        .add(producer, &[partition], TransactionVersion::V1)
        .await
}

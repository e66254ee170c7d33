//! AddOffsetsToTxn (key 25). It adds the partition of `__consumer_offsets` that holds the group.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};

use super::{fenced_unless, lock, offsets_partition};
use crate::api::Context;
use crate::api::errors::error_code;
use crate::txn::Flow;
use crate::wire::Producer;

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let added = add(cx, &request).await.map_err(fenced_unless(cx.version >= 2));
    AddOffsetsToTxnResponse::default().with_error_code(error_code(&added))
}

async fn add(cx: &Context<'_>, request: &AddOffsetsToTxnRequest) -> Result<(), ResponseError> {
    let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
    let partition = offsets_partition(cx, &request.group_id).await?;
    lock(cx, &request.transactional_id).await?.add(producer, &[partition], Flow::Classic).await
}

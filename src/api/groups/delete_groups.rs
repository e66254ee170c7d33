//! DeleteGroups (key 42). Each group succeeds or fails on its own.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse, GroupId};

use super::shard;
use crate::api::errors::error_code;
use crate::api::{Context, distinct};
use crate::auth::{Operation, Resource};
use crate::wire::Now;

pub(in crate::api) async fn handle(cx: &Context<'_>, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let mut results = Vec::new();
    for id in distinct(request.groups_names) {
        let code = error_code(&delete(cx, &id).await);
        results.push(DeletableGroupResult::default().with_group_id(id).with_error_code(code));
    }

    DeleteGroupsResponse::default().with_results(results)
}

async fn delete(cx: &Context<'_>, id: &GroupId) -> Result<(), ResponseError> {
    cx.authorize(Operation::Delete, Resource::Group(id))?;
    let shard = shard(cx, id).await?;
    cx.node().delete_group(id, Now::read()).await?;
    shard.synced().await
}

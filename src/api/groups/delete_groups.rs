//! DeleteGroups (key 42). Each group succeeds or fails on its own.

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use super::write;
use crate::api::errors::error_code;
use crate::api::{Context, distinct};

pub(in crate::api) async fn handle(cx: &Context<'_>, request: DeleteGroupsRequest) -> DeleteGroupsResponse {
    let mut results = Vec::new();
    for id in distinct(request.groups_names) {
        let code = error_code(&write(cx, &id, |groups, _| groups.delete(&id)).await);
        results.push(DeletableGroupResult::default().with_group_id(id).with_error_code(code));
    }
    DeleteGroupsResponse::default().with_results(results)
}

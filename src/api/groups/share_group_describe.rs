//! ShareGroupDescribe (key 77, KIP-932). Describes share groups and their members' assignments.

use super::describe_group;
use crate::api::Context;
use crate::api::errors::ApiError;
use crate::coordinator::group::{GroupCoordinator, Groups};
use crate::protocol::messages::share_group_describe_response::DescribedGroup;
use crate::protocol::messages::{GroupId, ShareGroupDescribeRequest, ShareGroupDescribeResponse};
use crate::security::Resource;

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: ShareGroupDescribeRequest,
) -> ShareGroupDescribeResponse {
    let mut groups = Vec::new();
    for id in request.group_ids {
        let described = match describe(cx, group_coordinator, &id).await {
            Ok(described) => described.with_authorized_operations(
                cx.operations(Resource::Group(&id), request.include_authorized_operations),
            ),
            Err(ApiError { error, message }) => {
                DescribedGroup::default().with_error_code(error.code()).with_error_message(message)
            }
        };
        groups.push(described.with_group_id(id));
    }

    ShareGroupDescribeResponse::default().with_groups(groups)
}

async fn describe(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    id: &GroupId,
) -> Result<DescribedGroup, ApiError> {
    let describe = |groups: &Groups| groups.describe_share_group(id, cx.metadata());
    describe_group(cx, group_coordinator, id, describe, assigned_topics).await
}

fn assigned_topics(group: &DescribedGroup) -> Vec<&str> {
    let assigned = group.members.iter().flat_map(|member| &member.assignment.topic_partitions);
    assigned.map(|topic| topic.topic_name.as_str()).collect()
}

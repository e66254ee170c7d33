//! ShareGroupDescribe (key 77).

use super::read_named;
use crate::api::Context;
use crate::api::errors::Refusal;
use crate::coordinator::group::GroupCoordinator;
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
            Err(Refusal { error, message }) => {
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
) -> Result<DescribedGroup, Refusal> {
    let described =
        read_named(cx, group_coordinator, id, |groups| groups.describe_share_group(id, cx.metadata()))
            .await?;
    let assigned = described.members.iter().flat_map(|member| &member.assignment.topic_partitions);
    cx.authorize_describing(assigned.map(|topic| topic.topic_name.as_str()))
        .map_err(|error| Refusal::new(error, "The group has a topic that the client may not describe."))?;
    Ok(described)
}

//! ConsumerGroupDescribe (key 69). GROUP_ID_NOT_FOUND makes an admin client ask DescribeGroups instead.

use super::read_named;
use crate::api::Context;
use crate::api::errors::Refusal;
use crate::coordinator::group::GroupCoordinator;
use crate::protocol::ResponseError;
use crate::protocol::messages::consumer_group_describe_response::DescribedGroup;
use crate::protocol::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse, GroupId};
use crate::security::Resource;

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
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

    ConsumerGroupDescribeResponse::default().with_groups(groups)
}

async fn describe(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    id: &GroupId,
) -> Result<DescribedGroup, Refusal> {
    if !cx.config().has_consumer_protocol {
        return Err(ResponseError::UnsupportedVersion.into());
    }
    let described =
        read_named(cx, group_coordinator, id, |groups| groups.describe_consumer_group(id, cx.metadata()))
            .await?;
    let assigned = described.members.iter().flat_map(|member| {
        member.assignment.topic_partitions.iter().chain(&member.target_assignment.topic_partitions)
    });
    cx.authorize_describing(assigned.map(|topic| topic.topic_name.as_str()))
        .map_err(|error| Refusal::new(error, "The group has a topic that the client may not describe."))?;
    Ok(described)
}

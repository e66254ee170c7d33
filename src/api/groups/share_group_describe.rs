//! ShareGroupDescribe (key 77).

use kafka_protocol::messages::share_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{GroupId, ShareGroupDescribeRequest, ShareGroupDescribeResponse};

use super::read_named;
use crate::api::Context;
use crate::api::errors::Refusal;
use crate::auth::Resource;

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: ShareGroupDescribeRequest,
) -> ShareGroupDescribeResponse {
    let mut groups = Vec::new();
    for id in request.group_ids {
        let described = match describe(cx, &id).await {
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

async fn describe(cx: &Context<'_>, id: &GroupId) -> Result<DescribedGroup, Refusal> {
    let described = read_named(cx, id, |groups| groups.describe_share_group(id, cx.cluster())).await?;
    let assigned = described.members.iter().flat_map(|member| &member.assignment.topic_partitions);
    cx.authorize_describing(assigned.map(|topic| topic.topic_name.as_str()))
        .map_err(|error| Refusal::new(error, "The group has a topic that the client may not describe."))?;
    Ok(described)
}

//! ShareGroupDescribe (key 77).

use kafka_protocol::messages::share_group_describe_response::DescribedGroup;
use kafka_protocol::messages::{ShareGroupDescribeRequest, ShareGroupDescribeResponse};

use super::read_named;
use crate::api::Context;
use crate::api::context::Operations;
use crate::api::errors::Refusal;

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: ShareGroupDescribeRequest,
) -> ShareGroupDescribeResponse {
    let operations = Operations::Group.if_asked(request.include_authorized_operations);
    let mut groups = Vec::new();
    for id in request.group_ids {
        let described =
            match read_named(cx, &id, |groups| groups.describe_share_group(&id, cx.cluster())).await {
                Ok(described) => described.with_authorized_operations(operations),
                Err(Refusal { error, message }) => {
                    DescribedGroup::default().with_error_code(error.code()).with_error_message(message)
                }
            };
        groups.push(described.with_group_id(id));
    }
    ShareGroupDescribeResponse::default().with_groups(groups)
}

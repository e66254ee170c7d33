//! JoinGroup (key 11). The answer waits until all members have joined.

use tokio::sync::oneshot;
use uuid::Uuid;

use super::{match_patterns_ahead, parked, require_name, write};
use crate::api::Context;
use crate::coordinator::group::{GroupCoordinator, Join, join_refusal};
use crate::protocol::ResponseError;
use crate::protocol::messages::{JoinGroupRequest, JoinGroupResponse};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: JoinGroupRequest,
) -> JoinGroupResponse {
    let member_id = request.member_id.clone();
    let mut response =
        join(cx, group_coordinator, request).await.unwrap_or_else(|error| join_refusal(error, member_id));
    if cx.version < 7 {
        // It cannot be null yet.
        response.protocol_name.get_or_insert_default();
    }
    response
}

async fn join(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: JoinGroupRequest,
) -> Result<JoinGroupResponse, ResponseError> {
    let group_id = &request.group_id;
    require_name(group_id)?;
    let join = Join {
        member_id: request.member_id,
        instance_id: request.group_instance_id,
        client_id: cx.client_id.clone().unwrap_or_default(),
        client_host: cx.peer.client_host.clone(),
        session_timeout_ms: request.session_timeout_ms,
        rebalance_timeout_ms: if cx.version == 0 {
            request.session_timeout_ms
        } else {
            request.rebalance_timeout_ms
        },
        protocol_type: request.protocol_type,
        protocols: request.protocols.into_iter().map(|protocol| (protocol.name, protocol.metadata)).collect(),
        can_learn_id: cx.version >= 4,
        can_skip_assignment: cx.version >= 9,
        is_hasty: is_kafka_python(cx),
        nonce: Uuid::new_v4(),
    };
    write(cx, group_coordinator, group_id, |groups, _| groups.admit_join(group_id, &join)).await?;
    match_patterns_ahead(cx, group_coordinator, group_id, None).await?;
    let (reply, answer) = oneshot::channel();
    write(cx, group_coordinator, group_id, |groups, now| groups.join(group_id, join, reply, cx, now)).await?;
    parked(cx, group_coordinator, group_id, answer).await
}

/// With `api_version` set, that client may not name its software. Its default client id names it too.
fn is_kafka_python(cx: &Context<'_>) -> bool {
    const NAME: &str = "kafka-python";
    cx.shared.metrics.software_of(cx.peer.connection_id).starts_with(NAME)
        || cx.client_id.as_ref().is_some_and(|id| id.starts_with(NAME))
}

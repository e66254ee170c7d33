//! Heartbeat (key 12). Keeps a classic member's session alive, and tells it of a rebalance. It never waits for the
//! disk or for replication.

use super::{require_group_id, shard};
use crate::api::Context;
use crate::api::errors::error_code;
use crate::coordinator::group::{Caller, GroupCoordinator};
use crate::protocol::ResponseError;
use crate::protocol::messages::{HeartbeatRequest, HeartbeatResponse};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: HeartbeatRequest,
) -> HeartbeatResponse {
    HeartbeatResponse::default()
        .with_error_code(error_code(&apply_heartbeat(cx, group_coordinator, &request).await))
}

async fn apply_heartbeat(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: &HeartbeatRequest,
) -> Result<(), ResponseError> {
    require_group_id(&request.group_id)?;
    cx.note_member(&request.group_id, &request.member_id, false);
    if cx.is_member_from_before_reset(&request.group_id, &request.member_id) {
        // Every client recovers from a rebalance by itself, while some pass an unknown member on to the application.
        return Err(ResponseError::RebalanceInProgress);
    }
    let caller = Caller {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_ref(),
        generation: request.generation_id,
    };
    let shard = shard(cx, group_coordinator, &request.group_id).await?;
    let mut groups = shard.machine()?;
    let result = groups.heartbeat(&request.group_id, caller, cx.clock().now());
    if result.is_err() {
        // A classic member of a consumer group may now have a deadline by which to rejoin.
        shard.set_alarm(&groups);
    }
    result
}

//! Heartbeat (key 12). It never waits for the disk.

use super::{require_name, shard};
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
    HeartbeatResponse::default().with_error_code(error_code(&beat(cx, group_coordinator, &request).await))
}

async fn beat(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: &HeartbeatRequest,
) -> Result<(), ResponseError> {
    require_name(&request.group_id)?;
    let caller = Caller {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_ref(),
        generation: request.generation_id,
    };
    let shard = shard(cx, group_coordinator, &request.group_id).await?;
    let mut groups = shard.machine()?;
    // A classic member of a consumer group now has a deadline by which to rejoin.
    groups.heartbeat(&request.group_id, caller, cx.clock().now()).inspect_err(|_| shard.set_alarm(&groups))
}

//! SyncGroup (key 14). A follower's answer waits for the leader's request.

use tokio::sync::oneshot;

use super::{parked, require_name, write};
use crate::api::Context;
use crate::coordinator::group::{GroupCoordinator, sync_refusal};
use crate::protocol::ResponseError;
use crate::protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use crate::security::{Operation, Resource};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: SyncGroupRequest,
) -> SyncGroupResponse {
    sync(cx, group_coordinator, &request).await.unwrap_or_else(sync_refusal)
}

async fn sync(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: &SyncGroupRequest,
) -> Result<SyncGroupResponse, ResponseError> {
    if cx.version >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return Err(ResponseError::InconsistentGroupProtocol);
    }
    cx.authorize(Operation::Read, Resource::Group(&request.group_id))?;
    require_name(&request.group_id)?;
    let (reply, answer) = oneshot::channel();
    write(cx, group_coordinator, &request.group_id, |groups, now| groups.sync(request, reply, cx, now))
        .await?;
    parked(cx, group_coordinator, &request.group_id, answer).await
}

//! What ConsumerGroupHeartbeat and ShareGroupHeartbeat share: building a heartbeat, and passing it to the group.
//! StreamsGroupHeartbeat uses some of it too.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{match_patterns_ahead, tenure, write};
use crate::api::Context;
use crate::api::errors::ApiError;
use crate::coordinator::group::{
    GroupCoordinator, GroupError, Heartbeat, HeartbeatResult, Kind, MAX_SUBSCRIPTION_BYTES,
};
use crate::protocol::messages::TopicName;
use crate::protocol::{StrBytes, own};

/// Refuses a field that is present but blank.
pub(super) fn require_text(field: &str, text: Option<&StrBytes>) -> Result<(), ApiError> {
    if text.is_some_and(|text| text.trim().is_empty()) {
        return Err(ApiError::invalid_request(format!("{field} must not be empty.")));
    }
    Ok(())
}

/// Builds a heartbeat from the fields that consumer groups and share groups both have.
pub(super) fn new_heartbeat(
    cx: &Context<'_>,
    kind: Kind,
    (member_id, epoch): (&str, i32),
    rack_id: Option<&str>,
    topics: Option<&[TopicName]>,
) -> Result<Heartbeat, ApiError> {
    if topics.unwrap_or_default().iter().map(|name| name.len() + 1).sum::<usize>() > MAX_SUBSCRIPTION_BYTES {
        return Err(ApiError::invalid_request("The subscribed topics' names take more than 1 MiB."));
    }
    Ok(Heartbeat {
        kind,
        member_id: own(member_id),
        epoch,
        instance_id: None,
        rack_id: rack_id.map(own),
        client_id: own(cx.client_id.as_deref().unwrap_or_default()),
        client_host: cx.peer.client_host.clone(),
        rebalance_timeout_ms: None,
        topics: topics.map(|names| Arc::new(names.iter().map(|name| own(name)).collect::<BTreeSet<_>>())),
        pattern: None,
        assignor: None,
        owned: None,
    })
}

/// Passes a heartbeat to the group. One that only renews the member's session never waits for the disk.
pub(super) async fn apply_heartbeat(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    group_id: &StrBytes,
    heartbeat: &Heartbeat,
) -> Result<HeartbeatResult, ApiError> {
    cx.note_member(group_id, &heartbeat.member_id, heartbeat.epoch == 0);
    let shard = tenure(cx, group_coordinator, group_id).await?;
    let renewed = shard.machine()?.renew(group_id, heartbeat, cx, cx.clock().now());
    if let Some(result) = renewed {
        // A member that asks for its assignment again may get one that an earlier heartbeat has only just stored.
        if result.partitions.is_some() {
            shard.replicated().await?;
        }
        return Ok(result);
    }
    match_patterns_ahead(cx, group_coordinator, group_id, heartbeat.pattern.as_ref()).await?;
    let answer = write(cx, group_coordinator, group_id, |groups, now| {
        groups.modern_heartbeat(group_id, heartbeat, cx, now)
    });
    let result = answer.await?.map_err(|error| fence_after_reset(cx, error))?;
    if result.partitions.is_some() || heartbeat.epoch < 0 {
        cx.note_handover();
    }
    Ok(result)
}

/// A client gives up when its group is not found, and joins again when only its member is unknown. So that is what it
/// hears once a reset has removed the groups.
pub(super) fn fence_after_reset(cx: &Context<'_>, error: GroupError) -> ApiError {
    match error {
        GroupError::NotFound(_) if cx.shared.faults.has_been_reset() => GroupError::UnknownMember.into(),
        error => error.into(),
    }
}

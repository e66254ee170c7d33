//! ShareGroupHeartbeat (key 76, KIP-932).

use kafka_protocol::messages::share_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};

use super::beat::{beat, heartbeat, require_text};
use crate::api::errors::Refusal;
use crate::api::{Context, share};
use crate::group::{Kind, LEAVING, by_topic};
use crate::wire::Now;

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: ShareGroupHeartbeatRequest,
) -> ShareGroupHeartbeatResponse {
    answer(cx, request).await.unwrap_or_else(|Refusal { error, message }| {
        ShareGroupHeartbeatResponse::default().with_error_code(error.code()).with_error_message(message)
    })
}

async fn answer(
    cx: &Context<'_>,
    request: ShareGroupHeartbeatRequest,
) -> Result<ShareGroupHeartbeatResponse, Refusal> {
    check(cx, &request)?;
    let (member, topics) =
        ((&*request.member_id, request.member_epoch), request.subscribed_topic_names.as_deref());
    let mut heartbeat = heartbeat(cx, Kind::Share, member, request.rack_id.as_deref(), topics)?;
    let named = Vec::from_iter(topics.unwrap_or_default().iter().filter_map(|name| cx.cluster().topic(name)));
    let mut standing = beat(cx, &request.group_id, &heartbeat).await?;
    if heartbeat.epoch == 0 {
        share::subscribe(cx, &request.group_id, named.clone()).await?;
        let wait = cx.node().time_to_gather(&request.group_id, &named, Now::read());
        if let Some(wait) = wait {
            tokio::time::sleep(wait).await;
            // The answer is that of the member's next heartbeat, which takes account of those who joined meanwhile.
            heartbeat.epoch = standing.epoch;
            standing = beat(cx, &request.group_id, &heartbeat).await?;
        }
    }
    let assigned = standing.partitions.map(by_topic);
    if standing.epoch != LEAVING {
        let given = assigned.iter().flatten().filter_map(|(id, _)| cx.cluster().topic_by_id(*id));
        share::subscribe(cx, &request.group_id, named.into_iter().chain(given).collect()).await?;
    }
    let assignment = assigned.map(|assigned| {
        let topic =
            |(id, partitions)| TopicPartitions::default().with_topic_id(id).with_partitions(partitions);
        Assignment::default().with_topic_partitions(assigned.into_iter().map(topic).collect())
    });
    Ok(ShareGroupHeartbeatResponse::default()
        .with_member_id(Some(request.member_id))
        .with_member_epoch(standing.epoch)
        .with_heartbeat_interval_ms(standing.heartbeat_interval_ms)
        .with_assignment(assignment))
}

fn check(cx: &Context<'_>, request: &ShareGroupHeartbeatRequest) -> Result<(), Refusal> {
    if share::is_too_long(&request.member_id) {
        return Err(Refusal::invalid_request("MemberId must have at most 36 characters."));
    }
    require_text("MemberId", Some(&request.member_id))?;
    cx.authorize_describing(request.subscribed_topic_names.iter().flatten().map(|name| name.as_str()))?;
    require_text("GroupId", Some(&request.group_id))?;
    require_text("RackId", request.rack_id.as_ref())?;
    Err(Refusal::invalid_request(match request.member_epoch {
        0 if request.subscribed_topic_names.as_ref().is_none_or(Vec::is_empty) => {
            "A member that joins must give SubscribedTopicNames."
        }
        epoch if epoch < LEAVING => "MemberEpoch must be at least -1.",
        _ => return Ok(()),
    }))
}

//! DeleteShareGroupOffsets (key 92). It drops a group's state for whole topics.

use std::collections::HashSet;

use super::change_idle_group;
use crate::api::Context;
use crate::api::errors::ApiError;
use crate::coordinator::group::GroupCoordinator;
use crate::coordinator::share::{IfMissing, ShareCoordinator, ShareRecord, Shares};
use crate::protocol::ResponseError;
use crate::protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic;
use crate::protocol::messages::{DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse};
use crate::security::{Operation, Resource};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    share_coordinator: &ShareCoordinator,
    request: DeleteShareGroupOffsetsRequest,
) -> DeleteShareGroupOffsetsResponse {
    let group = &request.group_id.0;
    let mut topics = Vec::new();
    let tombstones = |shares: &Shares| {
        let mut dropped = HashSet::new();
        for named in &request.topics {
            let unknown = |message| Err(ApiError::new(ResponseError::UnknownTopicOrPartition, message));
            let allowed = cx.authorize(Operation::Read, Resource::Topic(&named.topic_name));
            let outcome = match allowed.map(|()| cx.replicas().topic(&named.topic_name)) {
                Ok(Some(topic))
                    if shares.partition_count(group, topic.id) > 0 && dropped.insert(topic.id) =>
                {
                    Ok(topic.id)
                }
                Ok(Some(_)) => unknown("The group has no offsets in this topic."),
                Ok(None) => unknown("The topic does not exist."),
                Err(error) => Err(ApiError::denied(error)),
            };
            let (code, message) = ApiError::fields(&outcome);
            let topic =
                DeleteShareGroupOffsetsResponseTopic::default().with_topic_name(named.topic_name.clone());
            let topic = topic.with_topic_id(outcome.unwrap_or_default());
            topics.push(topic.with_error_code(code).with_error_message(message));
        }
        shares.keys_of(group).filter(|key| dropped.contains(&key.topic)).map(ShareRecord::tombstone).collect()
    };
    let outcome =
        change_idle_group(cx, group_coordinator, share_coordinator, group, IfMissing::Refuse, tombstones)
            .await;
    // As in Kafka, failures go to the back.
    topics.sort_by_key(|topic| topic.error_code != 0);
    let (code, message) = ApiError::fields(&outcome);
    DeleteShareGroupOffsetsResponse::default()
        .with_error_code(code)
        .with_error_message(message)
        .with_responses(outcome.map(|()| topics).unwrap_or_default())
}

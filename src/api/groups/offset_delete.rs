//! OffsetDelete (key 47, KIP-496). Deletes a group's committed offsets, except in the topics that it subscribes to.

use super::{require_group_id, unknown_first, write};
use crate::api::Context;
use crate::api::errors::error_code;
use crate::coordinator::group::GroupCoordinator;
use crate::protocol::ResponseError;
use crate::protocol::messages::offset_delete_request::OffsetDeleteRequestTopic;
use crate::protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use crate::protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};
use crate::security::{Operation, Resource};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: OffsetDeleteRequest,
) -> OffsetDeleteResponse {
    match delete(cx, group_coordinator, &request).await {
        Ok(topics) => OffsetDeleteResponse::default().with_topics(topics),
        Err(error) => OffsetDeleteResponse::default().with_error_code(error.code()),
    }
}

fn find(cx: &Context<'_>, topic: &str, index: i32) -> Result<(), ResponseError> {
    cx.authorize(Operation::Read, Resource::Topic(topic))?;
    cx.partition(topic, index).map(drop)
}

async fn delete(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: &OffsetDeleteRequest,
) -> Result<Vec<OffsetDeleteResponseTopic>, ResponseError> {
    require_group_id(&request.group_id)?;
    let named = request.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|requested| (topic.name.0.clone(), requested.partition_index))
    });
    let known: Vec<_> = named.filter(|(topic, index)| find(cx, topic, *index).is_ok()).collect();
    let in_use = write(cx, group_coordinator, &request.group_id, |groups, _| {
        groups.delete_offsets(&request.group_id, &known)
    })
    .await?;
    let answer_topic = |topic: &OffsetDeleteRequestTopic| {
        let verdict =
            if in_use.contains(&topic.name.0) { Err(ResponseError::GroupSubscribedToTopic) } else { Ok(()) };
        let partitions = topic.partitions.iter().map(|requested| {
            let code = error_code(&find(cx, &topic.name, requested.partition_index).and(verdict));
            OffsetDeleteResponsePartition::default()
                .with_partition_index(requested.partition_index)
                .with_error_code(code)
        });
        (topic.name.clone(), partitions.collect::<Vec<_>>())
    };
    let topics = unknown_first(request.topics.iter().map(answer_topic).collect(), |answer| answer.error_code);
    let topic =
        |(name, answers)| OffsetDeleteResponseTopic::default().with_name(name).with_partitions(answers);
    Ok(topics.into_iter().map(topic).collect())
}

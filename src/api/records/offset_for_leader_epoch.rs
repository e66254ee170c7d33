//! OffsetForLeaderEpoch (key 23). Finds the offset at which a leader epoch ends. An offset that is too low would make a
//! consumer conclude that the log was truncated.

use super::log_and_convert;
use crate::api::Context;
use crate::api::errors::error_code;
use crate::api::rights::is_denial;
use crate::protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use crate::protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use crate::protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};
use crate::protocol::{LeaderEpoch, Offset, ResponseError};
use crate::security::{Operation, Resource};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let mut topics = Vec::new();
    for topic in request.topics {
        let allowed = if cx.allows(Operation::ClusterAction, Resource::Cluster) {
            Ok(())
        } else {
            cx.authorize(Operation::Describe, Resource::Topic(&topic.topic))
        };
        let mut partitions = Vec::new();
        for requested in &topic.partitions {
            let found = match allowed {
                Ok(()) => find(cx, &topic.topic, requested).await,
                Err(error) => Err(error),
            };
            let (epoch, end) = found.ok().flatten().map_or((-1, -1), |(epoch, end)| (epoch.0, end.0));
            let answer = EpochEndOffset::default()
                .with_partition(requested.partition)
                .with_error_code(error_code(&found));
            partitions.push(answer.with_leader_epoch(epoch).with_end_offset(end));
        }
        topics
            .push(OffsetForLeaderTopicResult::default().with_partitions(partitions).with_topic(topic.topic));
    }
    topics.sort_by_key(|topic| topic.partitions.first().is_some_and(|it| is_denial(it.error_code)));
    OffsetForLeaderEpochResponse::default().with_topics(topics)
}

async fn find(
    cx: &Context<'_>,
    topic: &str,
    requested: &OffsetForLeaderPartition,
) -> Result<Option<(LeaderEpoch, Offset)>, ResponseError> {
    let partition = cx.partition(topic, requested.partition)?;
    cx.require_leader_epoch(&partition, requested.current_leader_epoch)?;
    partition.end_of_epoch(LeaderEpoch(requested.leader_epoch)).await.map_err(log_and_convert(&partition))
}

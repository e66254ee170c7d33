//! DescribeProducers (key 61, KIP-664). Lists the producers that each partition has state for.

use super::log_and_convert;
use crate::api::Context;
use crate::api::errors::ApiError;
use crate::metadata::{AdminError, check_topic_name};
use crate::protocol::ResponseError;
use crate::protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use crate::protocol::messages::{DescribeProducersRequest, DescribeProducersResponse, ProducerId};
use crate::security::{Operation, Resource};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let mut topics = Vec::new();
    for topic in request.topics {
        let mut partitions = Vec::new();
        for index in topic.partition_indexes {
            let producers = describe(cx, &topic.name, index).await;
            let (code, message) = ApiError::fields(&producers);
            let answer = PartitionResponse::default().with_partition_index(index).with_error_code(code);
            partitions.push(
                answer.with_error_message(message).with_active_producers(producers.unwrap_or_default()),
            );
        }
        topics.push(TopicResponse::default().with_partitions(partitions).with_name(topic.name));
    }
    DescribeProducersResponse::default().with_topics(topics)
}

async fn describe(cx: &Context<'_>, topic: &str, index: i32) -> Result<Vec<ProducerState>, ApiError> {
    check_topic_name(topic).map_err(AdminError::InvalidName)?;
    cx.authorize(Operation::Read, Resource::Topic(topic)).map_err(ApiError::denied)?;
    let topic = cx.replicas().topic(topic).ok_or(AdminError::UnknownTopic)?;
    let partition = topic.partition(index).ok_or(ResponseError::UnknownTopicOrPartition)?;
    if !partition.is_hosted() {
        return Err(ResponseError::NotLeaderOrFollower.into());
    }
    let producers =
        partition.producers().await.map_err(log_and_convert(partition))?.into_iter().map(|(id, state)| {
            ProducerState::default()
                .with_producer_id(ProducerId(id))
                .with_producer_epoch(state.epoch.into())
                .with_last_sequence(state.last_sequence())
                .with_last_timestamp(state.last_timestamp.0)
                .with_coordinator_epoch(state.coordinator_epoch)
                .with_current_txn_start_offset(state.transaction_start.map_or(-1, |offset| offset.0))
        });
    Ok(producers.collect())
}

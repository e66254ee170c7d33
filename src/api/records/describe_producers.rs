//! DescribeProducers (key 61).

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::{
    PartitionResponse, ProducerState, TopicResponse,
};
use kafka_protocol::messages::{DescribeProducersRequest, DescribeProducersResponse, ProducerId};

use super::reported;
use crate::api::Context;
use crate::api::errors::Refusal;
use crate::auth::{Operation, Resource};
use crate::cluster::{AdminError, check_topic_name};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let answer_topic = |topic: TopicRequest| {
        let partitions = topic.partition_indexes.iter().map(|index| {
            let producers = describe(cx, &topic.name, *index);
            let (code, message) = Refusal::fields(&producers);
            let answer = PartitionResponse::default().with_partition_index(*index).with_error_code(code);
            answer.with_error_message(message).with_active_producers(producers.unwrap_or_default())
        });
        TopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
    };
    let topics = cx.gate().quick(|| request.topics.into_iter().map(answer_topic).collect()).await;
    DescribeProducersResponse::default().with_topics(topics)
}

fn describe(cx: &Context<'_>, topic: &str, index: i32) -> Result<Vec<ProducerState>, Refusal> {
    check_topic_name(topic).map_err(AdminError::InvalidName)?;
    cx.authorize(Operation::Read, Resource::Topic(topic)).map_err(Refusal::denied)?;
    let topic = cx.cluster().topic(topic).ok_or(AdminError::UnknownTopic)?;
    let partition = topic.partition(index).ok_or(ResponseError::UnknownTopicOrPartition)?;
    if !cx.has_replica(partition) {
        return Err(ResponseError::NotLeaderOrFollower.into());
    }
    let producers = partition.log.producers().map_err(reported(partition))?.into_iter().map(|(id, state)| {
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

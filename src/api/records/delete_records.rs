//! DeleteRecords (key 21). Offset -1 means the high watermark.

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse, TopicName};

use super::reported;
use crate::api::Context;
use crate::api::errors::error_code;
use crate::auth::{Operation, Resource};
use crate::wire::Offset;

pub(in crate::api) async fn handle(cx: &Context<'_>, request: DeleteRecordsRequest) -> DeleteRecordsResponse {
    // Of a partition that is named twice, the last offset counts.
    let mut asked: IndexMap<TopicName, IndexMap<i32, i64>> = IndexMap::new();
    for topic in request.topics.into_iter().filter(|topic| !topic.partitions.is_empty()) {
        let offsets = topic.partitions.iter().map(|partition| (partition.partition_index, partition.offset));
        asked.entry(topic.name).or_default().extend(offsets);
    }
    let answer_topic = |(name, offsets): (TopicName, IndexMap<i32, i64>)| {
        let partitions = offsets.into_iter().map(|(index, offset)| {
            let start = delete(cx, &name, index, offset);
            let answer = DeleteRecordsPartitionResult::default().with_partition_index(index);
            answer.with_error_code(error_code(&start)).with_low_watermark(start.map_or(-1, |start| start.0))
        });
        DeleteRecordsTopicResult::default().with_partitions(partitions.collect()).with_name(name)
    };
    DeleteRecordsResponse::default()
        .with_topics(cx.gate().slow(|| asked.into_iter().map(answer_topic).collect()).await)
}

fn delete(cx: &Context<'_>, topic: &str, index: i32, offset: i64) -> Result<Offset, ResponseError> {
    cx.authorize(Operation::Delete, Resource::Topic(topic))?;
    let topic = cx.cluster().topic(topic).ok_or(ResponseError::UnknownTopicOrPartition)?;
    let partition = topic.partition(index).ok_or(ResponseError::UnknownTopicOrPartition)?;
    if topic.is_internal() {
        return Err(ResponseError::InvalidTopicException);
    }
    cx.require_leader(partition)?;
    if topic.config.compacts && !topic.config.deletes {
        return Err(ResponseError::PolicyViolation);
    }
    let start = partition.log.delete_records((offset != -1).then_some(Offset(offset)));
    // Also after a failure, which may have come when the start had moved.
    partition.wake_readers();
    start.map_err(reported(partition))
}

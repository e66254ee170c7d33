//! AddPartitionsToTxn (key 24). All of a transaction's partitions are added, or none. From version 4 it is
//! what brokers send each other: it takes many transactions, and may only verify.

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;
use kafka_protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use kafka_protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, TopicName};
use kafka_protocol::protocol::StrBytes;

use super::{fenced_unless, locked};
use crate::api::errors::error_code;
use crate::api::{Context, distinct};
use crate::txn::Flow;
use crate::wire::Producer;

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let mut response = AddPartitionsToTxnResponse::default();
    if cx.version < 4 {
        let transaction = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(request.v3_and_below_transactional_id)
            .with_producer_id(request.v3_and_below_producer_id)
            .with_producer_epoch(request.v3_and_below_producer_epoch)
            .with_topics(request.v3_and_below_topics);
        return response.with_results_by_topic_v3_and_below(answer(cx, &transaction).await);
    }
    for transaction in request.transactions {
        let result = AddPartitionsToTxnResult::default().with_topic_results(answer(cx, &transaction).await);
        response.results_by_transaction.push(result.with_transactional_id(transaction.transactional_id));
    }
    response
}

async fn answer(
    cx: &Context<'_>,
    asked: &AddPartitionsToTxnTransaction,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let named = asked
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|index| (topic.name.0.clone(), *index)));
    let partitions = Vec::from_iter(distinct(named));
    let mut topics: IndexMap<StrBytes, Vec<AddPartitionsToTxnPartitionResult>> = IndexMap::new();
    for ((topic, index), result) in partitions.iter().zip(add(cx, asked, &partitions).await) {
        let result =
            AddPartitionsToTxnPartitionResult::default().with_partition_error_code(error_code(&result));
        topics.entry(topic.clone()).or_default().push(result.with_partition_index(*index));
    }
    let topic = |(name, results)| {
        AddPartitionsToTxnTopicResult::default().with_name(TopicName(name)).with_results_by_partition(results)
    };
    topics.into_iter().map(topic).collect()
}

async fn add(
    cx: &Context<'_>,
    asked: &AddPartitionsToTxnTransaction,
    partitions: &[(StrBytes, i32)],
) -> Vec<Result<(), ResponseError>> {
    let found = Vec::from_iter(partitions.iter().map(|(topic, index)| cx.partition(topic, *index)));
    if found.iter().any(Result::is_err) {
        return found.into_iter().map(|found| found.and(Err(ResponseError::OperationNotAttempted))).collect();
    }
    let producer = Producer { id: asked.producer_id.0, epoch: asked.producer_epoch };
    let results = locked(cx, &asked.transactional_id, |transaction| {
        if asked.verify_only {
            return Ok(partitions
                .iter()
                .map(|(topic, index)| transaction.admit(producer, topic, *index, Flow::Classic))
                .collect());
        }
        let flow = if cx.version >= 4 { Flow::Version2 } else { Flow::Classic };
        transaction.add(producer, partitions, flow).map(|()| vec![Ok(()); partitions.len()])
    });
    results
        .await
        .map_err(fenced_unless(cx.version >= 2))
        .unwrap_or_else(|error| vec![Err(error); partitions.len()])
}

//! AddPartitionsToTxn (key 24). Adds all of the named partitions to a transaction, or none. From version 4 it is a
//! request between brokers, which takes many transactions and may only verify that the partitions were added (KIP-890).

use indexmap::IndexMap;

use super::{downgrade_fenced_unless, lock};
use crate::api::errors::error_code;
use crate::api::{Context, distinct};
use crate::coordinator::txn::{TransactionCoordinator, TransactionVersion};
use crate::metadata::is_internal;
use crate::protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use crate::protocol::messages::add_partitions_to_txn_response::{
    AddPartitionsToTxnPartitionResult, AddPartitionsToTxnResult, AddPartitionsToTxnTopicResult,
};
use crate::protocol::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse, TopicName};
use crate::protocol::{Producer, ResponseError, StrBytes};
use crate::security::{Operation, Resource};

pub(in crate::api) fn authorize(
    cx: &Context<'_>,
    request: &AddPartitionsToTxnRequest,
) -> Result<(), ResponseError> {
    if cx.version >= 4 {
        return cx.authorize(Operation::ClusterAction, Resource::Cluster);
    }
    cx.authorize(Operation::Write, Resource::TransactionalId(&request.v3_and_below_transactional_id))
}

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    txn_coordinator: &TransactionCoordinator,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let mut response = AddPartitionsToTxnResponse::default();
    if cx.version < 4 {
        let transaction = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(request.v3_and_below_transactional_id)
            .with_producer_id(request.v3_and_below_producer_id)
            .with_producer_epoch(request.v3_and_below_producer_epoch)
            .with_topics(request.v3_and_below_topics);
        return response.with_results_by_topic_v3_and_below(answer(cx, txn_coordinator, &transaction).await);
    }
    for transaction in request.transactions {
        let result = AddPartitionsToTxnResult::default()
            .with_topic_results(answer(cx, txn_coordinator, &transaction).await);
        response.results_by_transaction.push(result.with_transactional_id(transaction.transactional_id));
    }
    response
}

type Partition = (StrBytes, i32);

async fn answer(
    cx: &Context<'_>,
    txn_coordinator: &TransactionCoordinator,
    requested: &AddPartitionsToTxnTransaction,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let named = requested
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|index| (topic.name.0.clone(), *index)));
    let partitions = Vec::from_iter(distinct(named));
    let found = Vec::from_iter(partitions.iter().map(|partition| find(cx, partition)));
    if found.iter().any(Result::is_err) {
        let results = found.into_iter().map(|found| match found {
            Ok(()) => Err(ResponseError::OperationNotAttempted),
            Err(error) => Err(error),
        });
        return answer_each(&partitions, results);
    }
    let producer = Producer { id: requested.producer_id.0, epoch: requested.producer_epoch };
    if requested.verify_only {
        let transaction = lock(cx, txn_coordinator, &requested.transactional_id).await;
        let mut results = Vec::new();
        for (topic, index) in &partitions {
            results.push(match &transaction {
                Ok(transaction) => transaction.admit(producer, topic, *index, TransactionVersion::V1).await,
                Err(error) => Err(*error),
            });
        }
        return answer_each(&partitions, results);
    }
    let txn_version = if cx.version >= 4 { TransactionVersion::V2 } else { TransactionVersion::V1 };
    let added = async {
        lock(cx, txn_coordinator, &requested.transactional_id)
            .await?
            .add(producer, &partitions, txn_version)
            .await
    };
    let added = added.await.map_err(downgrade_fenced_unless(cx.version >= 2));
    // As in Kafka, this response mirrors the request, including its duplicates.
    let mirror = |topic: &AddPartitionsToTxnTopic| {
        topic_result(topic.name.clone(), topic.partitions.iter().map(|index| (*index, added)))
    };
    requested.topics.iter().map(mirror).collect()
}

fn find(cx: &Context<'_>, (topic, index): &Partition) -> Result<(), ResponseError> {
    if cx.version < 4 {
        if is_internal(topic) {
            return Err(ResponseError::TopicAuthorizationFailed);
        }
        cx.authorize(Operation::Write, Resource::Topic(topic))?;
    }
    cx.partition(topic, *index).map(drop)
}

fn answer_each(
    partitions: &[Partition],
    results: impl IntoIterator<Item = Result<(), ResponseError>>,
) -> Vec<AddPartitionsToTxnTopicResult> {
    let mut topics: IndexMap<&StrBytes, Vec<_>> = IndexMap::new();
    for ((topic, index), result) in partitions.iter().zip(results) {
        topics.entry(topic).or_default().push((*index, result));
    }
    topics.into_iter().map(|(name, results)| topic_result(TopicName(name.clone()), results)).collect()
}

fn topic_result(
    name: TopicName,
    results: impl IntoIterator<Item = (i32, Result<(), ResponseError>)>,
) -> AddPartitionsToTxnTopicResult {
    let results = results.into_iter().map(|(index, result)| {
        AddPartitionsToTxnPartitionResult::default()
            .with_partition_index(index)
            .with_partition_error_code(error_code(&result))
    });
    AddPartitionsToTxnTopicResult::default().with_name(name).with_results_by_partition(results.collect())
}

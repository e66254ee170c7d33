//! Produce (key 0). From version 12 a transactional write adds its partition to the transaction, and 13 names
//! topics by id. With acks=0 there is no response.

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;

use crate::api::errors::Coded;
use crate::api::leaders::{Endpoint, LeaderHint};
use crate::api::reply::Framed;
use crate::api::responses::Response;
use crate::api::{Context, Hangup, Reply, transactions};
use crate::coordinator::txn::{TransactionCoordinator, TransactionVersion};
use crate::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use crate::protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use crate::protocol::messages::{ProduceRequest, ProduceResponse};
use crate::protocol::{Producer, ResponseError};
use crate::record::{self, BatchError, Codec};
use crate::replica::{AppendError, LeaderAppend, Partition, Topic, Verified};
use crate::security::{Operation, Resource};
use crate::storage::{Appended, LogError};

/// An append that is waiting for its sync. If that fails, the error replaces this partition's response.
struct PendingSync {
    topic_index: usize,
    partition_index: usize,
    done: Pin<Box<dyn Future<Output = Result<(), LogError>> + Send>>,
}

enum Failure {
    Request(ResponseError),
    Transaction(ResponseError),
    SeveralProducers,
    /// Found before the partition's log is involved.
    Framing(BatchError),
    Batch(BatchError),
    Log(LogError),
}

/// The topics are checked one by one, later.
pub(in crate::api) fn authorize(cx: &Context<'_>, request: &ProduceRequest) -> Result<(), ResponseError> {
    if !cx.authorizer().is_on() || transactional_producers(&request.topic_data).next().is_none() {
        return Ok(());
    }
    let id = request.transactional_id.as_ref().ok_or(ResponseError::TransactionalIdAuthorizationFailed)?;
    cx.authorize(Operation::Write, Resource::TransactionalId(id))
}

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    txn_coordinator: &TransactionCoordinator,
    mut request: ProduceRequest,
) -> Framed {
    let mut response = ProduceResponse::default();
    let mut syncs = Vec::new();
    let topics = without_repeats(std::mem::take(&mut request.topic_data));
    let is_mixed = request.transactional_id.is_some() && has_several_transactional_producers(&topics);
    for data in topics {
        let topic = find(cx, &data);
        let mut answers = Vec::with_capacity(data.partition_data.len());
        for PartitionProduceData { index, records, .. } in data.partition_data {
            let target = topic.as_ref().map_err(|error| *error).and_then(|topic| {
                topic
                    .partition(index)
                    .map(|partition| (topic, partition))
                    .ok_or(ResponseError::UnknownTopicOrPartition)
            });
            let answer = match target {
                _ if is_mixed => refusal(Failure::SeveralProducers),
                Err(error) => refusal(Failure::Request(error)),
                Ok((topic, partition)) => {
                    match append(cx, txn_coordinator, &request, topic, index, records.unwrap_or_default())
                        .await
                    {
                        Ok(appended) => {
                            if let Some(offset) = appended.must_sync_to {
                                let (topic_index, partition_index) =
                                    (response.responses.len(), answers.len());
                                syncs.push(PendingSync {
                                    topic_index,
                                    partition_index,
                                    done: Box::pin(partition.sync_to(offset)),
                                });
                            }
                            receipt(appended)
                        }
                        Err(failure) => explain(cx, partition, failure),
                    }
                }
            };
            answers.push(answer.with_index(index));
        }
        // The name may not point into the frame, which a deferred response would keep in memory.
        let name = topic.map_or(data.name, |topic| topic.name.clone());
        let answered = TopicProduceResponse::default().with_name(name).with_topic_id(data.topic_id);
        response.responses.push(answered.with_partition_responses(answers));
    }
    let answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    let leaders = answers.map(|answer| answer.current_leader.leader_id).filter(|id| id.0 >= 0);
    let endpoints = cx.endpoints_of(leaders).into_iter().map(|Endpoint { id, host, port, rack }| {
        NodeEndpoint::default().with_node_id(id).with_host(host).with_port(port).with_rack(rack)
    });
    response.node_endpoints = endpoints.collect();
    Framed(reply(cx, request.acks, response, syncs))
}

fn find(cx: &Context<'_>, data: &TopicProduceData) -> Result<Arc<Topic>, ResponseError> {
    if cx.version < 13 {
        cx.authorize(Operation::Write, Resource::Topic(&data.name))?;
        return cx.replicas().topic(&data.name).ok_or(ResponseError::UnknownTopicOrPartition);
    }
    let topic = cx.replicas().topic_by_id(data.topic_id).ok_or(ResponseError::UnknownTopicId)?;
    cx.authorize(Operation::Write, Resource::Topic(&topic.name))?;
    Ok(topic)
}

fn reply(
    cx: &Context<'_>,
    acks: i16,
    mut response: ProduceResponse,
    syncs: Vec<PendingSync>,
) -> Result<Reply, Hangup> {
    let envelope = cx.envelope();
    if acks == 0 {
        cx.shared.metrics.count_request(cx.key, cx.clock().real_elapsed(cx.began), &response.error_codes());
        let mut answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        let error = answers.find_map(|answer| ResponseError::try_from_code(answer.error_code));
        return error.map_or(Ok(Reply::Never), |error| Err(Hangup::UnacknowledgedFailure(error)));
    }
    if syncs.is_empty() {
        return envelope.seal(response).map(Reply::Now);
    }
    Ok(Reply::Later(Box::pin(async move {
        for PendingSync { topic_index, partition_index, done } in syncs {
            if let Err(error) = done.await {
                let answer = &mut response.responses[topic_index].partition_responses[partition_index];
                *answer = refusal(Failure::Log(error)).with_index(answer.index);
            }
        }
        envelope.seal(response)
    })))
}

/// As in Kafka, a partition that is named twice gets one answer, and only its last batch counts.
fn without_repeats(topics: Vec<TopicProduceData>) -> Vec<TopicProduceData> {
    if matches!(&topics[..], [topic] if topic.partition_data.len() == 1) {
        return topics;
    }
    let mut merged: IndexMap<_, IndexMap<i32, PartitionProduceData>> = IndexMap::new();
    for topic in topics.into_iter().filter(|topic| !topic.partition_data.is_empty()) {
        let partitions = topic.partition_data.into_iter().map(|partition| (partition.index, partition));
        merged.entry((topic.name, topic.topic_id)).or_default().extend(partitions);
    }
    let topics = merged.into_iter().map(|((name, id), partitions)| {
        TopicProduceData::default()
            .with_name(name)
            .with_topic_id(id)
            .with_partition_data(partitions.into_values().collect())
    });
    topics.collect()
}

/// A transactional id has one producer, so such a request is refused whole.
fn has_several_transactional_producers(topics: &[TopicProduceData]) -> bool {
    let mut producers = transactional_producers(topics);
    producers.next().is_some_and(|first| producers.any(|other| other != first))
}

fn transactional_producers(topics: &[TopicProduceData]) -> impl Iterator<Item = Producer> {
    let partitions = topics.iter().flat_map(|topic| &topic.partition_data);
    let batches = partitions.filter_map(|partition| record::single_batch(partition.records.as_ref()?).ok());
    batches.filter(|batch| batch.header.is_transactional()).map(|batch| batch.header.producer)
}

async fn append(
    cx: &Context<'_>,
    txn_coordinator: &TransactionCoordinator,
    request: &ProduceRequest,
    topic: &Topic,
    index: i32,
    records: Bytes,
) -> Result<Appended, Failure> {
    let batch = record::single_batch(&records).map_err(|error| match error {
        BatchError::UnknownCodec => Failure::Batch(error),
        _ => Failure::Framing(error),
    })?;
    if batch.header.is_transactional() && request.transactional_id.is_none() {
        return Err(Failure::Request(ResponseError::TransactionalIdAuthorizationFailed));
    }
    if cx.version < 7 && batch.header.codec() == Some(Codec::Zstd) {
        return Err(Failure::Request(ResponseError::UnsupportedCompressionType));
    }
    if topic.is_internal() {
        // Kafka reports a bad `acks` before an internal topic.
        let has_valid_acks = (-1..=1).contains(&request.acks);
        return Err(Failure::Request(if has_valid_acks {
            ResponseError::InvalidTopicException
        } else {
            ResponseError::InvalidRequiredAcks
        }));
    }
    let (header, partition) = (batch.header, &topic.partitions[index as usize]);
    cx.require_unrefused(partition).map_err(Failure::Request)?;
    let append = LeaderAppend { batch, broker_id: Some(cx.peer.broker_id.0), required_acks: request.acks };
    let Some(id) = request.transactional_id.as_ref().filter(|_| header.is_transactional()) else {
        return Ok(partition.append_outside_transaction(append).await?);
    };
    let txn_version = if cx.version >= 12 { TransactionVersion::V2 } else { TransactionVersion::V1 };
    let verify = async {
        let transaction = transactions::lock_for_writer(cx, txn_coordinator, id).await?;
        if let Err(error) = transaction.admit(header.producer, &topic.name, index, txn_version).await {
            // The partition still knows a producer whose id the coordinator has replaced.
            let is_fenced = partition.has_fenced(header.producer).await;
            return Err(if is_fenced { ResponseError::InvalidProducerEpoch } else { error });
        }
        Ok(Verified { guard: transaction, starts_at_zero: txn_version == TransactionVersion::V2 })
    };
    match partition.append_as_leader(append, verify).await {
        Err(AppendError::Transaction(error)) => {
            Err(Failure::Transaction(for_producer(cx, error, txn_version)))
        }
        appended => Ok(appended?),
    }
}

/// The coordinator's refusal, as a producer of this version is told it.
fn for_producer(cx: &Context<'_>, error: ResponseError, txn_version: TransactionVersion) -> ResponseError {
    match transactions::for_writer(error, cx.version >= 11) {
        error @ ResponseError::ConcurrentTransactions if txn_version == TransactionVersion::V2 => error,
        // Producers know nothing of coordinators here, and retry this one.
        ResponseError::ConcurrentTransactions | ResponseError::CoordinatorNotAvailable => {
            ResponseError::NotEnoughReplicas
        }
        error => error,
    }
}

impl From<AppendError> for Failure {
    fn from(error: AppendError) -> Self {
        match error {
            AppendError::NotLeader => Self::Request(ResponseError::NotLeaderOrFollower),
            AppendError::NotEnoughReplicas => Self::Request(ResponseError::NotEnoughReplicas),
            AppendError::InvalidRequiredAcks => Self::Request(ResponseError::InvalidRequiredAcks),
            AppendError::Transaction(error) => Self::Transaction(error),
            AppendError::Batch(error) => Self::Batch(error),
            AppendError::Log(error) => Self::Log(error),
        }
    }
}

fn receipt(appended: Appended) -> PartitionProduceResponse {
    PartitionProduceResponse::default()
        .with_base_offset(appended.base_offset.0)
        .with_log_append_time_ms(appended.log_append_time.0)
        .with_log_start_offset(appended.log_start_offset.0)
}

/// An idempotent producer uses the log's start to tell lost records from deleted ones.
fn explain(cx: &Context<'_>, partition: &Partition, failure: Failure) -> PartitionProduceResponse {
    let has_reached_log = match &failure {
        Failure::Request(ResponseError::NotEnoughReplicas) => true,
        Failure::Request(_) | Failure::Transaction(_) | Failure::SeveralProducers | Failure::Framing(_) => {
            false
        }
        Failure::Batch(error) => {
            !matches!(error.code(), ResponseError::CorruptMessage | ResponseError::MessageTooLarge)
        }
        Failure::Log(error) => matches!(error, LogError::Producer(_)),
    };
    let bounds = if has_reached_log { partition.bounds().ok() } else { None };
    let hint = if let Failure::Request(error) = failure { LeaderHint::after(error, partition) } else { None };
    let mut answer =
        refusal(failure).with_log_start_offset(bounds.map_or(-1, |bounds| bounds.log_start_offset.0));
    if let Some(LeaderHint { id, epoch }) = hint.filter(|_| cx.version >= 10) {
        answer.current_leader = LeaderIdAndEpoch::default().with_leader_id(id).with_leader_epoch(epoch.0);
    }
    answer
}

fn refusal(failure: Failure) -> PartitionProduceResponse {
    let (error, message) = match &failure {
        Failure::Transaction(error @ ResponseError::InvalidTxnState) => {
            (*error, Some("Partition was not added to the transaction".into()))
        }
        Failure::SeveralProducers => (
            ResponseError::InvalidProducerIdMapping,
            Some("The transactional batches are from more than one producer".into()),
        ),
        Failure::Request(error) | Failure::Transaction(error) => (*error, None),
        Failure::Framing(error) | Failure::Batch(error) => (error.code(), Some(error.to_string())),
        Failure::Log(error) => (error.code(), Some(error.to_string())),
    };
    let faults = if let Failure::Batch(BatchError::Faults(faults)) = failure { faults } else { Vec::new() };
    let faults = faults.into_iter().map(|(index, fault)| {
        BatchIndexAndErrorMessage::default()
            .with_batch_index(index)
            .with_batch_index_error_message(Some(fault.to_string().into()))
    });
    PartitionProduceResponse::default()
        .with_error_code(error.code())
        .with_base_offset(-1)
        .with_record_errors(faults.collect())
        .with_error_message(message.map(Into::into))
}

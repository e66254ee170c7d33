//! Produce (key 0). Appends one record batch to each partition that the request names, and each partition succeeds or
//! fails on its own. Kafka's counterpart is `KafkaApis.handleProduceRequest`.
//!
//! The appends are done before the handler returns. If any of them must be synced or replicated first, only the response
//! is deferred, so the connection can read further requests that then share that wait. With acks=0 there is no response.
//!
//! - Version 7 allows Zstandard.
//! - Version 10 names the current leader when the client has the wrong one (KIP-951).
//! - Version 11 allows the error TRANSACTION_ABORTABLE (KIP-890).
//! - Version 12 adds the partition to the transaction without an AddPartitionsToTxn (KIP-890).
//! - Version 13 names topics by id.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use indexmap::IndexMap;

use crate::api::errors::ToResponseError;
use crate::api::leaders::{Endpoint, LeaderHint};
use crate::api::reply::Framed;
use crate::api::responses::Response;
use crate::api::{Context, FatalRequestError, Reply, transactions};
use crate::coordinator::txn::{TransactionCoordinator, TransactionVersion};
use crate::metadata::QuotaType;
use crate::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use crate::protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse, TopicProduceResponse,
};
use crate::protocol::messages::{ProduceRequest, ProduceResponse};
use crate::protocol::{Producer, ResponseError};
use crate::record::{self, BatchError, Codec};
use crate::replica::{AppendError, LeaderAppend, Partition, StoredBatch, Topic};
use crate::security::{Operation, Resource};
use crate::storage::{Appended, LogError};

/// Ends when an append may be acknowledged.
type Durable = Pin<Box<dyn Future<Output = Result<(), ProduceError>> + Send>>;

/// An append that is waiting for its fsync or its followers. If that fails, the error replaces this partition's response.
struct PendingAppend {
    topic_index: usize,
    partition_index: usize,
    done: Durable,
}

/// Why one partition's batch was not appended, synced or replicated.
enum ProduceError {
    /// An error that is sent as a bare code, with no message.
    Request(ResponseError),
    /// The transaction coordinator did not admit the write.
    Transaction(ResponseError),
    /// The request's transactional batches come from more than one producer.
    SeveralProducers,
    /// The records are not one well-formed batch. This is found before the partition's log is involved.
    Framing(BatchError),
    /// The batch or its records failed validation.
    Batch(BatchError),
    Log(LogError),
}

/// A request with a transactional batch needs Write on its transactional id. `find_topic` authorizes each topic.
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
    let mut pending = Vec::new();
    let topics = merge_duplicates(std::mem::take(&mut request.topic_data));
    let has_several_producers =
        request.transactional_id.is_some() && has_several_transactional_producers(&topics);
    for data in topics {
        let topic = find_topic(cx, &data);
        let mut partition_responses = Vec::with_capacity(data.partition_data.len());
        for PartitionProduceData { index, records, .. } in data.partition_data {
            let partition_response = match find_partition(&topic, index) {
                _ if has_several_producers => error_response(ProduceError::SeveralProducers),
                Err(error) => error_response(ProduceError::Request(error)),
                Ok((topic, partition)) => {
                    let records = records.unwrap_or_default();
                    match append(cx, txn_coordinator, &request, topic, index, records).await {
                        Ok(appended) => {
                            partition.clients.note_write(cx.activity(), cx.began);
                            if let Some(done) = wait_for_durability(cx, &request, partition, &appended) {
                                pending.push(PendingAppend {
                                    topic_index: response.responses.len(),
                                    partition_index: partition_responses.len(),
                                    done,
                                });
                            }
                            success_response(appended)
                        }
                        Err(failure) => append_error_response(cx, partition, failure),
                    }
                }
            };
            partition_responses.push(partition_response.with_index(index));
        }
        // The request's copy of the name points into the request's buffer, which a deferred response would keep alive.
        let name = topic.map_or(data.name, |topic| topic.name.clone());
        let topic_response = TopicProduceResponse::default().with_name(name).with_topic_id(data.topic_id);
        response.responses.push(topic_response.with_partition_responses(partition_responses));
    }
    response.node_endpoints = leader_endpoints(cx, &response);
    cx.charge_bytes(QuotaType::Produce, cx.request_bytes as u64);
    Framed(reply(cx, request.acks, response, pending))
}

/// Starts any sync that the append needs. Returns `None` if the append can be acknowledged at once.
fn wait_for_durability(
    cx: &Context<'_>,
    request: &ProduceRequest,
    partition: &Arc<Partition>,
    appended: &Appended,
) -> Option<Durable> {
    let synced = appended.must_sync_to.map(|offset| partition.sync_to(offset));
    let replicated = (request.acks == -1 && cx.is_in_cluster()).then(|| {
        let timeout = Duration::from_millis(request.timeout_ms.max(0) as u64);
        partition.replicated(appended.end_offset, appended.leader_epoch, timeout)
    });
    if synced.is_none() && replicated.is_none() {
        return None;
    }
    Some(Box::pin(async move {
        if let Some(synced) = synced {
            synced.await.map_err(ProduceError::Log)?;
        }
        if let Some(replicated) = replicated {
            replicated.await.map_err(ProduceError::Request)?;
        }
        Ok(())
    }))
}

/// Returns the address of each broker that the response names as a partition's current leader (KIP-951).
fn leader_endpoints(cx: &Context<'_>, response: &ProduceResponse) -> Vec<NodeEndpoint> {
    let partitions = response.responses.iter().flat_map(|topic| &topic.partition_responses);
    let leaders = partitions.map(|partition| partition.current_leader.leader_id).filter(|id| id.0 >= 0);
    let endpoints = cx.endpoints_of(leaders).into_iter().map(|Endpoint { id, host, port, rack }| {
        NodeEndpoint::default().with_node_id(id).with_host(host).with_port(port).with_rack(rack)
    });
    endpoints.collect()
}

fn find_partition(
    topic: &Result<Arc<Topic>, ResponseError>,
    index: i32,
) -> Result<(&Topic, &Arc<Partition>), ResponseError> {
    let topic: &Topic = topic.as_ref().map_err(|error| *error)?;
    let partition = topic.partition(index).ok_or(ResponseError::UnknownTopicOrPartition)?;
    Ok((topic, partition))
}

/// Looks a topic up, and checks for Write on it. ACLs match names, so a topic id has to be resolved first.
fn find_topic(cx: &Context<'_>, data: &TopicProduceData) -> Result<Arc<Topic>, ResponseError> {
    if cx.version < 13 {
        cx.authorize(Operation::Write, Resource::Topic(&data.name))?;
        return cx.replicas().topic(&data.name).ok_or(ResponseError::UnknownTopicOrPartition);
    }
    let topic = cx.replicas().topic_by_id(data.topic_id).ok_or(ResponseError::UnknownTopicId)?;
    cx.authorize(Operation::Write, Resource::Topic(&topic.name))?;
    Ok(topic)
}

/// Decides when the response is sent: never for acks=0, after the pending appends if there are any, and otherwise now.
fn reply(
    cx: &Context<'_>,
    acks: i16,
    mut response: ProduceResponse,
    pending: Vec<PendingAppend>,
) -> Result<Reply, FatalRequestError> {
    if acks == 0 {
        // Requests are usually counted as their response is queued, and this one has none.
        cx.shared.metrics.count_request(cx.key, cx.clock().real_elapsed(cx.began), &response.error_codes());
        let mut partitions = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        return match partitions.find_map(|partition| ResponseError::try_from_code(partition.error_code)) {
            // As in Kafka, closing the connection is the only way to tell this producer of an error.
            Some(error) => Err(FatalRequestError::UnacknowledgedFailure(error)),
            None => Ok(Reply::Never),
        };
    }
    let framer = cx.framer();
    if pending.is_empty() {
        return framer.encode(response).map(Reply::Now);
    }
    Ok(Reply::Later(Box::pin(async move {
        for PendingAppend { topic_index, partition_index, done } in pending {
            if let Err(error) = done.await {
                let response_entry =
                    &mut response.responses[topic_index].partition_responses[partition_index];
                *response_entry = error_response(error).with_index(response_entry.index);
            }
        }
        framer.encode(response)
    })))
}

/// Merges duplicate entries. As in Kafka, a partition that is named twice gets one response, and only its last batch is
/// appended.
fn merge_duplicates(topics: Vec<TopicProduceData>) -> Vec<TopicProduceData> {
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

/// A transactional id has one producer, so a request with several fails for all of its partitions.
fn has_several_transactional_producers(topics: &[TopicProduceData]) -> bool {
    let mut producers = transactional_producers(topics);
    producers.next().is_some_and(|first| producers.any(|other| other != first))
}

fn transactional_producers(topics: &[TopicProduceData]) -> impl Iterator<Item = Producer> {
    let partitions = topics.iter().flat_map(|topic| &topic.partition_data);
    let batches = partitions.filter_map(|partition| record::single_batch(partition.records.as_ref()?).ok());
    batches.filter(|batch| batch.header.is_transactional()).map(|batch| batch.header.producer)
}

/// Validates one partition's batch and appends it. The order of the checks decides which error the client sees.
async fn append(
    cx: &Context<'_>,
    txn_coordinator: &TransactionCoordinator,
    request: &ProduceRequest,
    topic: &Topic,
    index: i32,
    records: Bytes,
) -> Result<Appended, ProduceError> {
    let batch = record::single_batch(&records).map_err(|error| match error {
        BatchError::UnknownCodec => ProduceError::Batch(error),
        _ => ProduceError::Framing(error),
    })?;
    if batch.header.is_transactional() && request.transactional_id.is_none() {
        return Err(ProduceError::Request(ResponseError::TransactionalIdAuthorizationFailed));
    }
    if cx.version < 7 && batch.header.codec() == Some(Codec::Zstd) {
        return Err(ProduceError::Request(ResponseError::UnsupportedCompressionType));
    }
    if topic.is_internal() {
        // Kafka reports a bad `acks` before an internal topic.
        let has_valid_acks = (-1..=1).contains(&request.acks);
        return Err(ProduceError::Request(if has_valid_acks {
            ResponseError::InvalidTopicException
        } else {
            ResponseError::InvalidRequiredAcks
        }));
    }
    let (header, partition) = (batch.header, &topic.partitions[index as usize]);
    cx.check_injected_fault(partition).map_err(ProduceError::Request)?;
    let append = LeaderAppend { batch, broker_id: Some(cx.peer.broker_id.0), required_acks: request.acks };
    let Some(id) = request.transactional_id.as_ref().filter(|_| header.is_transactional()) else {
        let appended = partition.append_outside_transaction(append).await?;
        // With acks=0 there is no reply to lose, and the log itself drops an idempotent producer's retry.
        if (cx.loses_reply || partition.retries.expects_retry())
            && request.acks != 0
            && !header.has_producer()
        {
            watch_for_retries(cx, partition, &records, &appended).await;
        }
        return Ok(appended);
    };
    let txn_version = if cx.version >= 12 { TransactionVersion::V2 } else { TransactionVersion::V1 };
    // The partition awaits this check after it has validated the batch, so the transaction is not locked meanwhile. The
    // returned guard then keeps the transaction locked until the batch is in the log.
    let verify = transactions::verify_write(
        cx,
        txn_coordinator,
        id,
        header.producer,
        (&topic.name, index),
        partition,
        txn_version,
    );
    match partition.append_as_leader(append, verify).await {
        Err(AppendError::Transaction(error)) => {
            Err(ProduceError::Transaction(producer_error(cx, error, txn_version)))
        }
        appended => Ok(appended?),
    }
}

/// Shows a stored batch to the partition's search for duplicates. A connection does so for one batch at a time.
async fn watch_for_retries(cx: &Context<'_>, partition: &Partition, records: &Bytes, appended: &Appended) {
    let Ok(batch) = record::single_batch(records) else { return };
    let stored = StoredBatch {
        batch,
        base_offset: appended.base_offset,
        client_id: cx.client_id.as_deref().unwrap_or_default(),
        is_reply_lost: cx.loses_reply,
    };
    cx.gate().blocking(|| partition.retries.observe(&stored, cx.began)).await;
}

/// Translates the transaction coordinator's error into one that a producer of this version understands.
fn producer_error(cx: &Context<'_>, error: ResponseError, txn_version: TransactionVersion) -> ResponseError {
    match transactions::writer_error(error, cx.version >= 11) {
        error @ ResponseError::ConcurrentTransactions if txn_version == TransactionVersion::V2 => error,
        // Producers do not expect coordinator errors from Produce, and they retry NOT_ENOUGH_REPLICAS.
        ResponseError::ConcurrentTransactions | ResponseError::CoordinatorNotAvailable => {
            ResponseError::NotEnoughReplicas
        }
        error => error,
    }
}

impl From<AppendError> for ProduceError {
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

fn success_response(appended: Appended) -> PartitionProduceResponse {
    PartitionProduceResponse::default()
        .with_base_offset(appended.base_offset.0)
        .with_log_append_time_ms(appended.log_append_time.0)
        .with_log_start_offset(appended.log_start_offset.0)
}

/// Builds the response to a failed append, with the current leader or the log start offset where they apply. An
/// idempotent producer uses the log start offset to tell lost records from deleted ones.
fn append_error_response(
    cx: &Context<'_>,
    partition: &Partition,
    failure: ProduceError,
) -> PartitionProduceResponse {
    let has_reached_log = match &failure {
        ProduceError::Request(ResponseError::NotEnoughReplicas) => true,
        ProduceError::Request(_)
        | ProduceError::Transaction(_)
        | ProduceError::SeveralProducers
        | ProduceError::Framing(_) => false,
        ProduceError::Batch(error) => {
            !matches!(error.code(), ResponseError::CorruptMessage | ResponseError::MessageTooLarge)
        }
        ProduceError::Log(error) => matches!(error, LogError::Producer(_)),
    };
    let bounds = if has_reached_log { partition.bounds().ok() } else { None };
    let hint =
        if let ProduceError::Request(error) = failure { LeaderHint::after(error, partition) } else { None };
    let mut response_entry =
        error_response(failure).with_log_start_offset(bounds.map_or(-1, |bounds| bounds.log_start_offset.0));
    if cx.version >= 10
        && let Some(LeaderHint { id, epoch }) = hint
    {
        response_entry.current_leader =
            LeaderIdAndEpoch::default().with_leader_id(id).with_leader_epoch(epoch.0);
    }
    response_entry
}

/// Builds a partition's response from an error: its code, its message, and any errors of single records (KIP-467).
fn error_response(failure: ProduceError) -> PartitionProduceResponse {
    let (error, message) = match &failure {
        ProduceError::Transaction(error @ ResponseError::InvalidTxnState) => {
            (*error, Some("Partition was not added to the transaction".into()))
        }
        ProduceError::SeveralProducers => (
            ResponseError::InvalidProducerIdMapping,
            Some("The transactional batches are from more than one producer".into()),
        ),
        ProduceError::Request(error) | ProduceError::Transaction(error) => (*error, None),
        ProduceError::Framing(error) | ProduceError::Batch(error) => (error.code(), Some(error.to_string())),
        ProduceError::Log(error) => (error.code(), Some(error.to_string())),
    };
    let faults =
        if let ProduceError::Batch(BatchError::Faults(faults)) = failure { faults } else { Vec::new() };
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

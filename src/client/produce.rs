//! An idempotent producer with one batch in flight, so that a retry neither doubles a record nor reorders two.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{ApiError, Client, ToolError, ToolResult, TopicPartition};
use crate::protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use crate::protocol::messages::{InitProducerIdRequest, ProduceRequest};
use crate::protocol::{Offset, Producer, ResponseError};
use crate::record::Batch;

#[derive(Default)]
pub(crate) struct Sender {
    /// Whether the user asked for `acks=1`. As in Kafka's producer, that turns idempotence off.
    waits_for_leader_only: bool,
    producer: Option<Producer>,
    next_sequences: BTreeMap<TopicPartition, i32>,
}

impl Sender {
    pub fn new(waits_for_leader_only: bool) -> Self {
        Self { waits_for_leader_only, ..Self::default() }
    }

    /// Stores the batch, and returns the offset of its first record.
    pub fn send(
        &mut self,
        client: &mut Client,
        partition: &TopicPartition,
        batch: Batch,
    ) -> ToolResult<Offset> {
        if self.waits_for_leader_only {
            return client.retry_reconnecting(|client| client.produce(partition, &batch, 1));
        }
        let is_new_producer = self.producer.is_none();
        let producer = match self.producer {
            Some(producer) => producer,
            None => *self.producer.insert(client.retry_reconnecting(Client::new_producer)?),
        };
        let sequence = self.next_sequences.get(partition).copied().unwrap_or(0);
        let batch = batch.sent_by(producer, sequence);
        let mut attempts = 0;
        let outcome = client.retry_reconnecting(|client| {
            attempts += 1;
            client.produce(partition, &batch, -1)
        });
        match outcome {
            // The broker has forgotten a producer that was idle for long. If no earlier attempt can have stored the
            // batch, a new producer may send it.
            Err(ToolError::Refused(ApiError {
                error: ResponseError::UnknownProducerId | ResponseError::OutOfOrderSequenceNumber,
                ..
            })) if attempts == 1 && !is_new_producer => {
                *self = Self::default();
                self.send(client, partition, batch)
            }
            outcome => {
                let next = batch.header.last_sequence().wrapping_add(1) & i32::MAX;
                self.next_sequences.insert(partition.clone(), next);
                outcome
            }
        }
    }
}

impl Client {
    fn new_producer(&mut self) -> ToolResult<Producer> {
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let response = self.bootstrap.call(&request)?;
        ApiError::check(response.error_code, None)?;
        Ok(Producer { id: response.producer_id.0, epoch: response.producer_epoch })
    }

    fn produce(&mut self, partition: &TopicPartition, batch: &Batch, acks: i16) -> ToolResult<Offset> {
        let records = Bytes::from([&batch.header.encode()[..], &batch.payload].concat());
        let data = PartitionProduceData::default().with_index(partition.index).with_records(Some(records));
        let topic =
            TopicProduceData::default().with_name(partition.topic.clone()).with_partition_data(vec![data]);
        let request = ProduceRequest::default()
            .with_acks(acks)
            .with_timeout_ms(self.timeout_ms())
            .with_topic_data(vec![topic]);
        let leader = self.leader_of(partition)?;
        let response = self.broker(leader)?.call(&request)?;
        let result = response.responses.first().and_then(|topic| topic.partition_responses.first());
        let result = result.ok_or_else(|| ToolError::missing_from_response(partition))?;
        let reason = result.record_errors.first().and_then(|error| error.batch_index_error_message.as_ref());
        ApiError::check(result.error_code, reason.or(result.error_message.as_ref()))?;
        Ok(Offset(result.base_offset))
    }
}

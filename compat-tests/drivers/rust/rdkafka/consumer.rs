use std::time::Duration;

use compat_tests::protocol::{Blob, Record, Subscribe};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::{Result, TIMEOUT};

/// A consumer in a group, which it leaves when dropped.
pub struct Member(BaseConsumer);

impl Member {
    pub fn subscribe(mut config: ClientConfig, request: &Subscribe) -> Result<Self> {
        let consumer: BaseConsumer = config
            .set("group.id", &request.group)
            .set("client.id", &request.client_id)
            .set("enable.auto.commit", request.auto_commit.to_string())
            .set("auto.offset.reset", "earliest")
            .create()?;
        consumer.subscribe(&[&request.topic])?;
        Ok(Self(consumer))
    }

    pub fn poll(&self) -> Result<Option<Record>> {
        match self.0.poll(Duration::from_millis(50)).transpose() {
            // Only a notice: the same poll joins the group again.
            Err(KafkaError::MessageConsumption(RDKafkaErrorCode::PollExceeded)) => Ok(None),
            polled => Ok(polled?.as_ref().map(as_record)),
        }
    }

    pub fn commit(&self) -> Result<()> {
        Ok(self.0.commit_consumer_state(CommitMode::Sync)?)
    }

    pub fn pause(&self, topic: &str, partition: i32) -> Result<()> {
        Ok(self.0.pause(&list_of(topic, partition, Offset::Invalid)?)?)
    }

    pub fn resume(&self, topic: &str, partition: i32) -> Result<()> {
        Ok(self.0.resume(&list_of(topic, partition, Offset::Invalid)?)?)
    }
}

pub fn read(
    config: ClientConfig,
    topic: &str,
    partition: i32,
    offset: i64,
    count: usize,
) -> Result<Vec<Record>> {
    let consumer = loner(config)?;
    consumer.assign(&list_of(topic, partition, Offset::Offset(offset))?)?;
    consumer.iter().take(count).map(|message| Ok(as_record(&message?))).collect()
}

pub fn offset_at(config: ClientConfig, topic: &str, partition: i32, timestamp: i64) -> Result<i64> {
    let times = list_of(topic, partition, Offset::Offset(timestamp))?;
    let found = loner(config)?.offsets_for_times(times, TIMEOUT)?;
    found.elements()[0].error()?;
    Ok(found.elements()[0].offset().to_raw().ok_or("not an offset")?)
}

pub fn list_of(topic: &str, partition: i32, offset: Offset) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, partition, offset)?;
    Ok(list)
}

fn loner(mut config: ClientConfig) -> Result<BaseConsumer> {
    // librdkafka wants a group id even from a consumer that never joins.
    Ok(config.set("group.id", "unused").set("enable.auto.commit", "false").create()?)
}

fn as_record(message: &BorrowedMessage<'_>) -> Record {
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    Record {
        partition: message.partition(),
        offset: message.offset(),
        timestamp: message.timestamp().to_millis().unwrap_or(-1),
        key: message.key().map(Blob::from),
        value: message.payload().map(Blob::from),
        headers: headers.map(|header| (header.key.into(), header.value.unwrap_or_default().into())).collect(),
    }
}

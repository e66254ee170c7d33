use std::sync::OnceLock;

use compat_tests::protocol::Produce;
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Partitioner, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};

use crate::{Result, TIMEOUT};

pub fn produce(mut config: ClientConfig, request: &Produce) -> Result<()> {
    config.set("compression.type", &request.codec);
    if request.by_key_length {
        // The crate installs a partitioner through a null pointer unless some topic setting has been set.
        config.set("acks", "all");
    }
    let partitioner = request.by_key_length.then_some(KeyLength);
    let producer: BaseProducer<Context, KeyLength> =
        config.create_with_context(Context { partitioner, first_failure: OnceLock::new() })?;
    for record in &request.records {
        let mut outgoing = BaseRecord::<[u8], [u8]>::to(&request.topic).timestamp(record.timestamp);
        outgoing.key = record.key.as_ref().map(|blob| &blob.0[..]);
        outgoing.payload = record.value.as_ref().map(|blob| &blob.0[..]);
        outgoing.headers = Some(record.headers.iter().fold(OwnedHeaders::new(), |headers, (key, value)| {
            headers.insert(Header { key, value: Some(&value.0) })
        }));
        producer.send(outgoing).map_err(|(error, _)| error)?;
    }
    producer.flush(TIMEOUT)?;
    producer.context().first_failure.get().map_or(Ok(()), |error| Err(error.clone().into()))
}

struct Context {
    partitioner: Option<KeyLength>,
    first_failure: OnceLock<KafkaError>,
}

impl ClientContext for Context {
    fn error(&self, error: KafkaError, reason: &str) {
        eprintln!("{error}: {reason}");
    }
}

impl ProducerContext<KeyLength> for Context {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.first_failure.get_or_init(|| error.clone());
        }
    }

    fn get_custom_partitioner(&self) -> Option<&KeyLength> {
        self.partitioner.as_ref()
    }
}

struct KeyLength;

impl Partitioner for KeyLength {
    fn partition(&self, _topic: &str, key: Option<&[u8]>, _count: i32, _is_up: impl Fn(i32) -> bool) -> i32 {
        key.unwrap_or_default().len() as i32
    }
}

//! A consumer that no record can block. Each record is an amount in cents to charge. It skips those
//! with nothing to do, retries failures that may pass, and moves the rest to `TOPIC.dead-letters`.
//!
//!     cargo run -p ottla-examples --bin dead-letters -- localhost:9092 TOPIC GROUP

use std::error::Error;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::message::{BorrowedMessage, Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message};

const ATTEMPTS: u32 = 3;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [bootstrap, topic, group] = &args[..] else {
        return Err("usage: dead-letters HOST:PORT TOPIC GROUP".into());
    };
    let producer = ClientConfig::new().set("bootstrap.servers", bootstrap).create_with_context(Receipts)?;
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", bootstrap)
        .set("group.id", group)
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.commit", "false")
        .create()?;
    consumer.subscribe(&[topic])?;

    for polled in consumer.iter() {
        let Ok(record) = polled.inspect_err(|error| eprintln!("{error}")) else { continue };
        if let Err(reason) = handle(&record) {
            // Before the commit, so that a crash in between cannot lose the record.
            send_dead_letter(&producer, &record, reason)?;
            println!("gave up on offset {}: {reason}", record.offset());
        }
        if let Err(error) = consumer.commit_message(&record, CommitMode::Sync) {
            eprintln!("not committed, so this record may be handled again: {error}");
        }
    }
    Ok(())
}

fn handle(record: &BorrowedMessage<'_>) -> Result<(), &'static str> {
    // A poison pill: no retry can make it parse.
    let text = String::from_utf8_lossy(record.payload().unwrap_or_default());
    let cents: u64 = text.parse().map_err(|_| "not an amount")?;
    if cents == 0 {
        return Ok(());
    }
    for attempt in 1..=ATTEMPTS {
        if charge(cents, attempt) {
            println!("charged {cents} at attempt {attempt}");
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(10 << attempt));
    }
    Err("out of attempts")
}

/// Stands for a payment service that needs one more attempt for each 1,000 cents.
fn charge(cents: u64, attempt: u32) -> bool {
    cents < 1000 * u64::from(attempt)
}

/// Copies the record, with where it came from and what went wrong, and waits until the broker has it.
fn send_dead_letter(
    producer: &ThreadedProducer<Receipts>,
    record: &BorrowedMessage<'_>,
    reason: &str,
) -> Result<(), Box<dyn Error>> {
    let topic = format!("{}.dead-letters", record.topic());
    let origin = format!("{}-{}@{}", record.topic(), record.partition(), record.offset());
    let headers = OwnedHeaders::new()
        .insert(Header { key: "origin", value: Some(&origin) })
        .insert(Header { key: "reason", value: Some(reason) });
    let (sender, receipt) = mpsc::channel();
    let mut letter = BaseRecord::with_opaque_to(&topic, Box::new(sender)).headers(headers);
    (letter.key, letter.payload) = (record.key(), record.payload());
    producer.send(letter).map_err(|(error, _)| error)?;
    Ok(receipt.recv()??)
}

/// Passes the outcome of each delivery to whoever waits for it.
struct Receipts;

impl ClientContext for Receipts {}

impl ProducerContext for Receipts {
    type DeliveryOpaque = Box<Sender<KafkaResult<()>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, waiter: Self::DeliveryOpaque) {
        // Fails only if nobody waits any more.
        let _ = waiter.send(result.as_ref().map(drop).map_err(|(error, _)| error.clone()));
    }
}

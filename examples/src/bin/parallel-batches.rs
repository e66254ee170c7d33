//! A consumer that is not limited to one thread for each partition: it takes a batch of records,
//! works on them in parallel, and commits only when all are done. After a crash some are done twice,
//! but none is skipped. The price is that records within a batch finish in any order.
//!
//!     cargo run -p ottla-examples --bin parallel-batches -- localhost:9092 TOPIC GROUP

use std::error::Error;
use std::thread;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message};

const BATCH_SIZE: usize = 64;
const THREADS: usize = 8;

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let [bootstrap, topic, group] = &args[..] else {
        return Err("usage: parallel-batches HOST:PORT TOPIC GROUP".into());
    };
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", bootstrap)
        .set("group.id", group)
        .set("auto.offset.reset", "earliest")
        // An automatic commit could pass a record that is still being worked on.
        .set("enable.auto.commit", "false")
        // How long a crashed run holds on to its partitions.
        .set("session.timeout.ms", "10000")
        .create()?;
    consumer.subscribe(&[topic])?;

    loop {
        let batch = next_batch(&consumer);
        if batch.is_empty() {
            continue;
        }
        thread::scope(|scope| {
            for (worker, share) in batch.chunks(batch.len().div_ceil(THREADS)).enumerate() {
                scope.spawn(move || share.iter().for_each(|record| process(worker, record)));
            }
        });
        if let Err(error) = consumer.commit_consumer_state(CommitMode::Sync) {
            eprintln!("not committed, so this batch may be done again: {error}");
        }
    }
}

/// Waits a while for one record, then adds those that have already arrived.
fn next_batch(consumer: &BaseConsumer) -> Vec<BorrowedMessage<'_>> {
    let mut batch = Vec::new();
    while batch.len() < BATCH_SIZE {
        let wait = if batch.is_empty() { Duration::from_secs(1) } else { Duration::ZERO };
        match consumer.poll(wait) {
            Some(Ok(record)) => batch.push(record),
            Some(Err(error)) => eprintln!("{error}"),
            None => break,
        }
    }
    batch
}

/// Stands for slow work, such as a call to another service.
fn process(worker: usize, record: &BorrowedMessage<'_>) {
    thread::sleep(Duration::from_millis(10));
    let value = String::from_utf8_lossy(record.payload().unwrap_or_default());
    println!("worker {worker} processed {value}");
}

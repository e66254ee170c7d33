//! The transfer worker (see ../../README.md) on librdkafka, which uses the old flow of transactions.

use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, ClientContext, Message, Offset, TopicPartitionList};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_TRANSFERS_AT_ONCE: usize = 5;

fn main() -> Result<()> {
    let [_, bootstrap, name, run] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: transfer-worker HOST:PORT NAME RUN".into());
    };
    std::thread::spawn(|| {
        io::stdin().lines().for_each(drop);
        std::process::exit(0);
    });
    let worker = Worker::connect(bootstrap, name)?;
    // Exits without closing the clients, which could wait for a broker that is gone.
    if let Err(error) = worker.work(run) {
        eprintln!("{error}");
    }
    std::process::exit(1);
}

struct Worker {
    producer: BaseProducer,
    consumer: BaseConsumer<Rebalances>,
}

impl Worker {
    fn connect(bootstrap: &str, name: &str) -> Result<Self> {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", bootstrap)
            // After a second bootstrap, librdkafka 2.16 can keep a TxnOffsetCommit unsent for ever: it waits
            // for a cached connection to the coordinator that it has itself retired.
            .set("metadata.recovery.strategy", "none")
            .set("reconnect.backoff.ms", "10")
            .set("reconnect.backoff.max.ms", "50")
            .set("retry.backoff.ms", "10")
            .set("retry.backoff.max.ms", "50");
        let producer: BaseProducer = config
            .clone()
            .set("transactional.id", name)
            .set("transaction.timeout.ms", "600000")
            .set("linger.ms", "1")
            // The same wait follows a stop of the group's coordinator, and only a connection that comes or goes ends
            // it: https://github.com/confluentinc/librdkafka/issues/5511
            .set("connections.max.idle.ms", "1000")
            .create()?;
        producer.init_transactions(TIMEOUT)?;
        let consumer: BaseConsumer<Rebalances> = config
            .set("group.id", "bank")
            .set("group.instance.id", name)
            .set("partition.assignment.strategy", "range")
            .set("heartbeat.interval.ms", "200")
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "earliest")
            .set("fetch.error.backoff.ms", "10")
            .create_with_context(Rebalances::default())?;
        consumer.subscribe(&["transfers"])?;
        Ok(Self { producer, consumer })
    }

    fn work(&self, run: &str) -> Result<()> {
        for number in 0_u64.. {
            let transfers = self.next_transfers()?;
            if number % 4 == 0 {
                self.book(&transfers, &format!("{run}-{number}-doomed"))?;
                self.producer.abort_transaction(TIMEOUT)?;
            }
            self.book(&transfers, &format!("{run}-{number}"))?;
            self.producer.commit_transaction(TIMEOUT)?;
            println!("{run}-{number}");
        }
        Ok(())
    }

    fn next_transfers(&self) -> Result<Vec<OwnedMessage>> {
        let mut transfers: Vec<OwnedMessage> = Vec::new();
        while transfers.len() < MAX_TRANSFERS_AT_ONCE {
            let wait = if transfers.is_empty() { Duration::from_millis(100) } else { Duration::ZERO };
            let polled = self.consumer.poll(wait);
            // What was read before a rebalance will be read again, perhaps by another worker.
            if self.consumer.context().0.swap(false, Ordering::Relaxed) {
                transfers.clear();
            }
            match polled {
                Some(Ok(message)) => transfers.push(message.detach()),
                Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => return Err(error.into()),
                Some(Err(passing)) => eprintln!("{passing}"),
                None if transfers.is_empty() => {}
                None => break,
            }
        }
        Ok(transfers)
    }

    /// All of a transaction but its end.
    fn book(&self, transfers: &[OwnedMessage], transaction: &str) -> Result<()> {
        self.producer.begin_transaction()?;
        let mut positions = HashMap::new();
        for transfer in transfers {
            let number = transfer.payload_view::<str>().ok_or("a transfer without a number")??;
            let entry = format!("{number} {transaction} {}", transfers.len());
            for ledger in ["debits", "credits"] {
                self.producer
                    .send(BaseRecord::to(ledger).key(number).payload(&entry))
                    .map_err(|(error, _)| error)?;
            }
            positions.insert(
                (transfer.topic().into(), transfer.partition()),
                Offset::Offset(transfer.offset() + 1),
            );
        }
        let group = self.consumer.group_metadata().ok_or("no group")?;
        self.producer.send_offsets_to_transaction(
            &TopicPartitionList::from_topic_map(&positions)?,
            &group,
            TIMEOUT,
        )?;
        // `flush` waits in steps of 100 ms, in which a kill would find nothing going on.
        while self.producer.in_flight_count() > 0 {
            self.producer.poll(Duration::from_millis(1));
        }
        Ok(())
    }
}

/// Notes that partitions were taken away or handed out.
#[derive(Default)]
struct Rebalances(AtomicBool);

impl ClientContext for Rebalances {}

impl ConsumerContext for Rebalances {
    fn pre_rebalance(&self, _consumer: &BaseConsumer<Self>, _rebalance: &Rebalance<'_>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

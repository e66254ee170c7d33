//! An idempotent producer that numbers each partition's records, and what the log owes it.

use std::sync::mpsc::{self, Receiver, Sender};

use rdkafka::error::KafkaResult;
use rdkafka::producer::{BaseRecord, DeliveryResult, ProducerContext, ThreadedProducer};
use rdkafka::{ClientContext, Message};
use testkit::{Ottla, PATIENCE};

use crate::client_config;

pub const TOPIC: &str = "numbers";
pub const PARTITIONS: i32 = 2;
/// Several requests' worth, so that a kill leaves some stored but unanswered.
const MAX_UNACKNOWLEDGED: usize = 40;
const VALUE_SIZE: usize = 4096;

/// A record's number in the whole run, and the offset that the broker gave it.
type Delivery = (usize, KafkaResult<i64>);

struct Deliveries(Sender<Delivery>);

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, number: usize) {
        let offset = result.as_ref().map(Message::offset).map_err(|(error, _)| error.clone());
        // Nobody listens once the test has failed.
        let _ = self.0.send((number, offset));
    }
}

pub struct Records {
    producer: ThreadedProducer<Deliveries>,
    deliveries: Receiver<Delivery>,
    sent: usize,
    pub acknowledged: usize,
}

impl Records {
    pub fn connect(broker: &Ottla) -> Self {
        let (sender, deliveries) = mpsc::channel();
        let producer = client_config(broker)
            .set("enable.idempotence", "true")
            .set("batch.num.messages", "4")
            .set("linger.ms", "1")
            .create_with_context(Deliveries(sender))
            .unwrap();
        Self { producer, deliveries, sent: 0, acknowledged: 0 }
    }

    /// Returns after `count` more acknowledgements, with further records on their way.
    pub fn send_until_acknowledged(&mut self, count: usize) {
        let target = self.acknowledged + count;
        while self.acknowledged < target {
            self.acknowledge_arrived();
            if self.sent - self.acknowledged == MAX_UNACKNOWLEDGED {
                self.acknowledge_next();
            }
            while self.sent - self.acknowledged < MAX_UNACKNOWLEDGED {
                let value = value(self.sent);
                let record = BaseRecord::<(), _, _>::with_opaque_to(TOPIC, self.sent).payload(&value);
                self.producer.send(record.partition(place(self.sent).0)).map_err(|(error, _)| error).unwrap();
                self.sent += 1;
            }
        }
    }

    pub fn count_unacknowledged(&mut self) -> usize {
        self.acknowledge_arrived();
        self.sent - self.acknowledged
    }

    /// The producer never sends an acknowledged record again, so a loss in any round still shows here.
    pub fn assert_each_stored_once_in_order(&mut self, broker: &Ottla) {
        while self.acknowledged < self.sent {
            self.acknowledge_next();
        }
        for partition in 0..PARTITIONS {
            let stored = broker.client().read_records(TOPIC, partition).unwrap();
            let numbers = (partition as usize..self.sent).step_by(PARTITIONS as usize);
            for ((offset, record), number) in stored.iter().zip(numbers.clone()) {
                assert_eq!((partition, *offset), place(number));
                let found = String::from_utf8_lossy(record.value.as_deref().unwrap());
                assert!(found == value(number), "record {number} is stored as {}", found.trim_end());
            }
            assert_eq!(stored.len(), numbers.count(), "the records in partition {partition}");
        }
    }

    fn acknowledge_arrived(&mut self) {
        while let Ok(delivery) = self.deliveries.try_recv() {
            self.acknowledge(delivery);
        }
    }

    fn acknowledge_next(&mut self) {
        self.acknowledge(self.deliveries.recv_timeout(PATIENCE).expect("an acknowledgement"));
    }

    fn acknowledge(&mut self, (number, offset): Delivery) {
        assert_eq!(offset, Ok(place(number).1), "the offset acknowledged for record {number}");
        self.acknowledged += 1;
    }
}

/// The partition and offset at which a record belongs.
fn place(number: usize) -> (i32, i64) {
    (number as i32 % PARTITIONS, number as i64 / i64::from(PARTITIONS))
}

fn value(number: usize) -> String {
    let digits = number.to_string();
    digits.clone() + &" ".repeat(VALUE_SIZE - digits.len())
}

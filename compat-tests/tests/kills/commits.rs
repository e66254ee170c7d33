//! A consumer that commits ever higher offsets, and what the broker owes it.

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use testkit::Ottla;

use crate::client_config;

pub const TOPIC: &str = "positions";
/// Commits take turns among these, so that one retried after a kill cannot hide the loss of the one before.
pub const PARTITIONS: i32 = 4;
const GROUP: &str = "counter";

pub struct Commits {
    consumer: BaseConsumer,
    next_offset: i64,
    /// For each partition, the last acknowledged offset and those tried since.
    possible: Vec<Vec<i64>>,
    pub acknowledged: usize,
}

impl Commits {
    pub fn connect(broker: &Ottla) -> Self {
        let mut config = client_config(broker);
        let consumer = config.set("group.id", GROUP).set("enable.auto.commit", "false").create().unwrap();
        Self { consumer, next_offset: 0, possible: vec![vec![-1]; PARTITIONS as usize], acknowledged: 0 }
    }

    /// Tells whether the broker acknowledged it.
    pub fn commit_next(&mut self) -> bool {
        let (partition, offset) = (self.next_offset as i32 % PARTITIONS, self.next_offset);
        self.next_offset += 1;
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(TOPIC, partition, Offset::Offset(offset)).unwrap();
        let is_acknowledged = self.consumer.commit(&list, CommitMode::Sync).is_ok();
        let possible = &mut self.possible[partition as usize];
        if is_acknowledged {
            possible.clear();
            self.acknowledged += 1;
        }
        possible.push(offset);
        is_acknowledged
    }

    pub fn assert_none_lost(&self, broker: &Ottla) {
        let mut client = broker.client();
        for (partition, possible) in (0..).zip(&self.possible) {
            let stored = client.committed(GROUP, TOPIC, partition).unwrap();
            assert!(possible.contains(&stored), "partition {partition} is at {stored}, not in {possible:?}");
        }
    }
}

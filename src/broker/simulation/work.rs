//! The random work. Each step does what the API's handler does, and notes what was promised.

use std::sync::Arc;

use testkit::batch::{Batch, Codec, Record};

use super::{Simulation, model};
use crate::broker::Parts;
use crate::clock::Now;
use crate::coordinator::group::{Caller, Committed, NewOffset};
use crate::metadata::{Layout, NewTopic, OFFSETS_TOPIC};
use crate::protocol::{LeaderEpoch, Offset, StrBytes};
use crate::record;
use crate::replica::{AppendError, LeaderAppend, Partition, Topic};
use crate::storage::disk::Fault;
use crate::storage::{Durability, complete_now};

pub const GROUP: StrBytes = StrBytes::from_static_str("group");
/// Enough for one flush to sync the whole file system.
const WIDE_TOPIC: usize = 36;

pub fn commit_of(topic: &Topic, index: usize, offset: i64, now: Now) -> Vec<NewOffset> {
    let committed = Committed {
        offset: Offset(offset),
        leader_epoch: LeaderEpoch::NONE,
        metadata: StrBytes::new(),
        committed_at: now.wall,
        expires_at: None,
        topic_id: topic.id,
    };
    vec![NewOffset { topic: topic.name.0.clone(), partition: index as i32, committed }]
}

impl Simulation {
    pub fn step(&mut self, parts: &Parts) {
        self.clock.advance(self.rng.i64(1..4) as i32);
        let certain = self.model.topics.iter().filter(|(_, topic)| topic.is_certain);
        let Some(name) = self.rng.choice(certain.map(|(name, _)| name.clone()).collect::<Vec<_>>()) else {
            return self.create_topic(parts);
        };
        let index = self.rng.usize(..self.model.topics[&name].partitions.len());
        match self.rng.u8(..100) {
            0..3 if self.model.topics.len() < 3 => self.create_topic(parts),
            3 => self.delete_topic(parts, &name),
            4..6 => self.take_producer_id(parts),
            6..10 => self.delete_records(parts, &name, index),
            10..16 => self.flush(parts),
            16..22 => self.enforce_retention(parts),
            22..32 => drop(parts.replicas.compact()),
            32..45 => self.commit(parts, &name, index),
            45..49 => self.repeat_last_batch(parts, &name, index),
            49..52 => (0..self.model.topics[&name].partitions.len())
                .for_each(|index| self.produce(parts, &name, index)),
            _ => self.produce(parts, &name, index),
        }
    }

    /// Nothing may fail on a sound disk.
    pub fn succeeded<T, E: std::fmt::Debug>(&self, result: Result<T, E>) -> Option<T> {
        result
            .inspect_err(|error| assert!(self.disk.active_fault().is_some(), "{error:?} on a sound disk"))
            .ok()
    }

    fn partition(&mut self, name: &str, index: usize) -> &mut model::Partition {
        &mut self.model.topics.get_mut(name).unwrap().partitions[index]
    }

    fn create_topic(&mut self, parts: &Parts) {
        let rng = &mut self.rng;
        let policy = ["delete", "compact", "compact", "compact,delete"][rng.usize(..4)];
        let limit = |rng: &mut fastrand::Rng, most| {
            (policy.contains("delete") && rng.bool()).then(|| rng.i64(0..most))
        };
        let (retention_ms, retention_bytes) = (limit(rng, 60), limit(rng, 1500));
        let settings = [
            ("cleanup.policy", policy.to_string()),
            ("retention.ms", retention_ms.unwrap_or(-1).to_string()),
            ("retention.bytes", retention_bytes.unwrap_or(-1).to_string()),
            ("internal.segment.bytes", rng.u32(300..900).to_string()),
            ("delete.retention.ms", rng.u32(..30).to_string()),
            ("min.cleanable.dirty.ratio", "0.1".into()),
        ];
        let partitions = if rng.u8(..25) == 0 { WIDE_TOPIC } else { rng.usize(1..3) };
        self.model.names_used += 1;
        let name = format!("topic-{}", self.model.names_used);
        let overrides = settings.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let topic = NewTopic {
            name: name.clone(),
            layout: Ok(Layout::Spread { partitions, factor: 1 }),
            overrides: Ok(overrides),
        };
        let topic = model::Topic {
            is_certain: self
                .succeeded(complete_now(parts.controller.create_topics(&[topic], false)).remove(0))
                .is_some(),
            compacts: policy.contains("compact"),
            retention_ms,
            retention_bytes: retention_bytes.map(|bytes| bytes as u64),
            partitions: (0..partitions).map(|_| model::Partition::default()).collect(),
        };
        self.model.topics.insert(name, topic);
    }

    fn delete_topic(&mut self, parts: &Parts, name: &str) {
        let id = parts.replicas.topic(name).unwrap().id;
        match self.succeeded(complete_now(parts.coordinators.delete_topics(&[id])).remove(0)) {
            Some(()) => drop(self.model.topics.remove(name)),
            None => self.model.topics.get_mut(name).unwrap().is_certain = false,
        }
    }

    fn take_producer_id(&mut self, parts: &Parts) {
        if let Some(id) = self.succeeded(complete_now(parts.controller.new_producer_id())) {
            assert!(
                self.model.last_producer_id.replace(id) < Some(id),
                "producer id {id} was given out before"
            );
        }
    }

    fn produce(&mut self, parts: &Parts, name: &str, index: usize) {
        let batch =
            self.partition(name, index).in_doubt.take().unwrap_or_else(|| self.new_batch(name, index));
        let stored_at = self.append(parts, name, index, &batch);
        let is_synced = self.durability == Durability::Fsync;
        let partition = self.partition(name, index);
        let Some(offset) = stored_at else { return partition.in_doubt = Some(batch) };
        assert_eq!(offset, partition.records.len() as i64, "the offset of a batch in {name}-{index}");
        partition.acknowledge(batch);
        if is_synced {
            partition.durable = partition.records.len();
        }
    }

    fn repeat_last_batch(&mut self, parts: &Parts, name: &str, index: usize) {
        if let Some((batch, offset)) = self.partition(name, index).last_batch.clone() {
            assert!(
                self.append(parts, name, index, &batch).is_none_or(|again| again == offset),
                "a retry was stored twice"
            );
        }
    }

    /// Each partition has one idempotent producer, whose sequence numbers are the offsets.
    fn new_batch(&mut self, name: &str, index: usize) -> Batch {
        let records = Vec::from_iter((0..self.rng.usize(1..4)).map(|_| {
            self.model.counter += 1;
            let key = [self.rng.u8(..5)];
            if self.rng.u8(..5) == 0 {
                Record::tombstone(key)
            } else {
                Record::keyed(key, self.model.counter.to_be_bytes())
            }
        }));
        let codec = if self.rng.u8(..8) == 0 { Codec::Snappy } else { Codec::None };
        let sequence = self.partition(name, index).records.len() as i32;
        Batch::new(records).at(self.clock.now().wall.0).compressed(codec).from_producer(i64::MAX, 0, sequence)
    }

    fn append(&self, parts: &Parts, name: &str, index: usize, batch: &Batch) -> Option<i64> {
        let topic = parts.replicas.topic(name).unwrap();
        let batch = record::single_batch(&batch.encode()).unwrap();
        let append = |partition: &Arc<Partition>| {
            let appended =
                complete_now(partition.append_outside_transaction(LeaderAppend::from_this_process(batch)))?;
            appended.must_sync_to.map_or(Ok(()), |_| partition.log().sync())?;
            Ok::<_, AppendError>(appended.base_offset.0)
        };
        self.succeeded(append(&topic.partitions[index]))
    }

    fn delete_records(&mut self, parts: &Parts, name: &str, index: usize) {
        let topic = parts.replicas.topic(name).unwrap();
        let log = topic.partitions[index].log();
        let Some(bounds) = self.succeeded(log.bounds()) else { return };
        let offset = self.rng.i64(0..=bounds.high_watermark.0);
        let is_done = self.succeeded(log.delete_records(Some(Offset(offset)))).is_some();
        let (acknowledged, asked) = &mut self.partition(name, index).deleted;
        (*acknowledged, *asked) =
            (if is_done { offset.max(*acknowledged) } else { *acknowledged }, offset.max(*asked));
    }

    fn commit(&mut self, parts: &Parts, name: &str, index: usize) {
        if self.succeeded(complete_now(parts.coordinators.groups.runtime.shard_for(&GROUP))).is_none() {
            return;
        }
        self.model.counter += 1;
        let offsets =
            commit_of(&parts.replicas.topic(name).unwrap(), index, self.model.counter, self.clock.now());
        let caller = Caller { member_id: &StrBytes::new(), instance_id: None, generation: -1 };
        let written = complete_now(
            parts.coordinators.groups.runtime.shard(&GROUP).unwrap().write(self.clock.now(), |groups| {
                groups.commit(&GROUP, caller, true, offsets, self.clock.now())
            }),
        );
        let is_durable = self.durability == Durability::Fsync;
        let is_acknowledged =
            self.succeeded(written).is_some() && (!is_durable || self.sync_topic(parts, OFFSETS_TOPIC));
        let commit = model::Commit {
            offset: self.model.counter,
            is_acknowledged,
            is_durable: is_durable && is_acknowledged,
        };
        self.partition(name, index).commits.push(commit);
    }

    fn sync_topic(&self, parts: &Parts, name: &str) -> bool {
        parts
            .replicas
            .topic(name)
            .unwrap()
            .partitions
            .iter()
            .all(|partition| self.succeeded(partition.log().sync()).is_some())
    }

    /// Whatever failed before, a round without faults leaves no segment that has been given up.
    fn enforce_retention(&mut self, parts: &Parts) {
        let fault = self.disk.active_fault();
        parts.replicas.enforce_retention();
        if matches!(fault, None | Some(Fault::Error)) && self.disk.active_fault() == fault {
            assert!(
                !parts.replicas.partitions().iter().any(|partition| partition.log().has_obsolete_files())
            );
        }
    }

    /// What the broker does every few seconds.
    fn flush(&mut self, parts: &Parts) {
        let partitions = parts.replicas.partitions();
        parts.replicas.flush(&partitions, self.rng.bool());
        if self.disk.active_fault().is_none() {
            self.model
                .topics
                .values_mut()
                .flat_map(|topic| &mut topic.partitions)
                .for_each(model::Partition::make_durable);
            self.transactions.make_durable();
        }
    }
}

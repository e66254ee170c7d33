//! Compares a restarted broker with the model, then lets the model forget what the broker was free to lose.

use std::collections::BTreeMap;

use testkit::batch::Batch;

use super::work::GROUP;
use super::{Simulation, model};
use crate::broker::Parts;
use crate::protocol::{Offset, own};
use crate::replica::Partition;
use crate::storage::{Isolation, ReadLimit};

impl Simulation {
    pub fn verify(&mut self, parts: &Parts) {
        let may_have_lost = std::mem::take(&mut self.model.may_have_lost_writes);
        self.model.topics.retain(|name, topic| topic.is_certain || parts.replicas.topic(name).is_some());
        let names = parts
            .replicas
            .topics()
            .into_iter()
            .filter(|topic| !topic.is_internal() && topic.name.0 != super::transactions::TOPIC)
            .map(|topic| topic.name.to_string());
        assert_eq!(Vec::from_iter(names), Vec::from_iter(self.model.topics.keys().cloned()));

        self.verify_transactions(parts, may_have_lost);
        for (name, topic) in &mut self.model.topics {
            topic.is_certain = true;
            let actual = parts.replicas.topic(name).unwrap();
            assert_eq!(actual.partitions.len(), topic.partitions.len());
            let mut partitions = std::mem::take(&mut topic.partitions);
            for (index, (actual, expected)) in (0..).zip(actual.partitions.iter().zip(&mut partitions)) {
                verify_end(actual, expected, may_have_lost);
                verify_start(actual, expected, topic, self.clock.now().wall.0);
                verify_records(actual, expected, topic.compacts);
                let committed = parts.coordinators.groups.runtime.shard(&GROUP).and_then(|shard| {
                    Some(shard.machine().unwrap().offsets(&GROUP)?.get(&own(name), index)?.offset.0)
                });
                verify_commit(committed, &mut expected.commits, may_have_lost);
            }
            topic.partitions = partitions;
        }
    }
}

fn verify_end(actual: &Partition, expected: &mut model::Partition, may_have_lost: bool) {
    let end = actual.log().bounds().expect("a partition that serves").high_watermark.0 as usize;
    if end > expected.records.len() {
        let batch = expected.in_doubt.clone().expect("records that nobody sent");
        expected.acknowledge(batch);
        assert_eq!(end, expected.records.len(), "part of a batch");
    }
    assert!(actual.leader_epoch() >= expected.leader_epoch, "the leader epoch went back");
    if end < expected.records.len() {
        assert!(may_have_lost, "acknowledged records were lost without a power cut");
        assert!(
            end >= expected.durable,
            "synced records were lost: the log ends at {end}, not {}",
            expected.durable
        );
        assert!(
            actual.leader_epoch() > expected.leader_epoch,
            "records were lost under the same leader epoch"
        );
        expected.records.truncate(end);
        (expected.in_doubt, expected.last_batch) = (None, None);
    }
    expected.leader_epoch = actual.leader_epoch();
}

fn verify_start(actual: &Partition, expected: &mut model::Partition, topic: &model::Topic, now: i64) {
    let start = actual.log().bounds().unwrap().log_start_offset.0;
    let (acknowledged, asked) = &mut expected.deleted;
    assert!(
        start >= *acknowledged,
        "deleted records are back: the log starts at {start}, not {acknowledged}"
    );
    if start > *asked && topic.retention_bytes.is_none() {
        let dropped = &expected.records[*asked as usize..start as usize];
        let is_old = |record: &model::Record| {
            topic.retention_ms.is_some_and(|retention| now - record.timestamp > retention)
        };
        // A segment's age is that of the records that compaction has left in it.
        assert!(
            topic.compacts && topic.retention_ms.is_some() || dropped.iter().all(is_old),
            "records went before their time"
        );
    }
    *asked = start;
}

fn verify_records(actual: &Partition, expected: &model::Partition, compacts: bool) {
    let bounds = actual.log().bounds().unwrap();
    let mut found = BTreeMap::new();
    let mut offset = bounds.log_start_offset;
    let limit = ReadLimit { max_bytes: 250, at_least_one_batch: true, isolation: Isolation::ReadUncommitted };
    while let Some(slice) = actual.log().read(offset, limit).unwrap().records {
        for batch in Batch::decode_all(slice.read().unwrap().into()) {
            found.extend(model::Record::all_in(&batch).filter(|(at, _)| *at >= offset.0));
            offset = Offset(batch.next_offset());
        }
    }
    assert_eq!(offset, bounds.high_watermark, "a reader cannot reach the end");

    let kept = (0..).zip(&expected.records).skip(bounds.log_start_offset.0 as usize);
    for (offset, record) in kept {
        let Some(stored) = found.get(&offset) else {
            assert!(compacts, "the record at {offset} is missing");
            let is_superseded =
                expected.records[offset as usize + 1..].iter().any(|later| later.key == record.key);
            assert!(
                is_superseded || record.value.is_none(),
                "the latest value of a key is missing at {offset}"
            );
            let revealed = found.range(..offset).any(|(_, earlier)| earlier.key == record.key);
            assert!(
                is_superseded || !revealed,
                "dropping the tombstone at {offset} brought an old value back"
            );
            continue;
        };
        assert_eq!(stored, record, "the record at {offset}");
    }
}

fn verify_commit(committed: Option<i64>, commits: &mut Vec<model::Commit>, may_have_lost: bool) {
    let promised =
        commits.iter().rfind(|commit| if may_have_lost { commit.is_durable } else { commit.is_acknowledged });
    assert!(committed >= promised.map(|commit| commit.offset), "a commit was lost");
    commits.retain(|commit| Some(commit.offset) <= committed);
    assert_eq!(commits.last().map(|commit| commit.offset), committed, "an offset that nobody committed");
}

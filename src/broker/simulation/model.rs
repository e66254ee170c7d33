//! What the broker has promised so far.

use std::collections::BTreeMap;

use testkit::batch::Batch;

use crate::protocol::LeaderEpoch;

#[derive(Default)]
pub struct Model {
    pub topics: BTreeMap<String, Topic>,
    /// Every name that was ever asked for is new.
    pub names_used: usize,
    pub last_producer_id: Option<i64>,
    /// Each value and each committed offset is the next number, so no two are alike.
    pub counter: i64,
    /// Since the last verification.
    pub may_have_lost_writes: bool,
}

pub struct Topic {
    /// False after a create or delete that failed, which may or may not have happened.
    pub is_certain: bool,
    pub compacts: bool,
    pub retention_ms: Option<i64>,
    pub retention_bytes: Option<u64>,
    pub partitions: Vec<Partition>,
}

#[derive(Default)]
pub struct Partition {
    /// Every record that was acknowledged, at its offset.
    pub records: Vec<Record>,
    /// How many of them must survive a power cut.
    pub durable: usize,
    /// A batch whose produce failed. It is sent again before any other.
    pub in_doubt: Option<Batch>,
    /// The last batch that was acknowledged, and its offset.
    pub last_batch: Option<(Batch, i64)>,
    /// DeleteRecords has been acknowledged up to the first, and asked for up to the second.
    pub deleted: (i64, i64),
    pub leader_epoch: LeaderEpoch,
    /// The offsets that a group has tried to commit, the oldest first.
    pub commits: Vec<Commit>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub key: u8,
    pub value: Option<i64>,
    pub timestamp: i64,
}

pub struct Commit {
    pub offset: i64,
    pub is_acknowledged: bool,
    pub is_durable: bool,
}

impl Record {
    pub fn all_in(batch: &Batch) -> impl Iterator<Item = (i64, Self)> {
        batch.entries().map(|(offset, record)| {
            let value = record.value.as_ref().map(|value| i64::from_be_bytes(value[..8].try_into().unwrap()));
            (
                offset,
                Self {
                    key: record.key.as_ref().unwrap()[0],
                    value,
                    timestamp: batch.base_timestamp + record.timestamp_delta,
                },
            )
        })
    }
}

impl Partition {
    pub fn acknowledge(&mut self, batch: Batch) {
        let offset = self.records.len() as i64;
        self.records.extend(Record::all_in(&batch).map(|(_, record)| record));
        (self.in_doubt, self.last_batch) = (None, Some((batch, offset)));
    }

    pub fn make_durable(&mut self) {
        self.durable = self.records.len();
        self.commits.iter_mut().for_each(|commit| commit.is_durable = commit.is_acknowledged);
    }
}

//! The records of `__share_group_state`, in Kafka's ShareSnapshot format.
//!
//! Each record holds all of a partition's state, so compaction bounds the log. Kafka's ShareUpdate is never written.

use std::ops::Range;

use super::window::{Run, State, Window};
use super::{ShareKey, SharePartition};
use crate::clock::{Now, Timestamp};
use crate::protocol::{LeaderEpoch, Malformed, Offset, Reader, StringTooLong, Writer, own};
use crate::storage::StoredRecord;

const SNAPSHOT_KEY: i16 = 0;
const VALUE_VERSION: i16 = 0;
const DONE_COUNT_TAG: usize = 0;
/// The state epoch of a snapshot that a leader in a cluster has claimed. In any other, the leader epoch means nothing.
const CLAIMED: i32 = 1;

const AVAILABLE: u8 = 0;
const ACCEPTED: u8 = 2;
const ARCHIVING: u8 = 3;
const ARCHIVED: u8 = 4;

/// A snapshot of one share partition. In memory it carries the acquisition locks too, but they are not stored.
#[derive(Clone, Debug)]
pub(crate) struct ShareRecord {
    pub key: ShareKey,
    pub(super) partition: Option<SharePartition>,
    pub(super) written: Timestamp,
}

impl ShareRecord {
    /// A record that resets the partition to `start`, and forgets all that was in flight. Without a start offset, the
    /// next fetch chooses one.
    pub fn starting_at(key: ShareKey, start: Option<Offset>, now: Now) -> Self {
        let partition = SharePartition::new(now.wall, start.map(Window::new), None);
        Self { key, partition: Some(partition), written: now.wall }
    }

    pub fn tombstone(key: ShareKey) -> Self {
        Self { key, partition: None, written: Timestamp::NONE }
    }

    /// The record's value as it is stored, which is `None` for a tombstone.
    pub(super) fn value(&self) -> Option<Vec<u8>> {
        self.partition
            .as_ref()
            .map(|partition| Writer::value(|out| write_partition(out, partition, self.written)))
    }

    pub(super) fn from_value(key: ShareKey, value: Option<&[u8]>) -> Result<Self, Malformed> {
        let Some(value) = value else { return Ok(Self::tombstone(key)) };
        let mut value = Reader::new(value);
        if value.i16()? != VALUE_VERSION {
            return Err(Malformed);
        }
        value.flexible = true;
        let (_snapshot_epoch, state_epoch, leader_epoch) = (value.i32()?, value.i32()?, value.i32()?);
        let leader_epoch = (state_epoch == CLAIMED).then_some(LeaderEpoch(leader_epoch));
        let (start, created, written) = (value.i64()?, Timestamp(value.i64()?), Timestamp(value.i64()?));
        let runs: Vec<Run> = value.array(read_run)?;
        let window = (start != -1).then(|| window_of(Offset(start), runs)).transpose()?;
        Ok(Self { key, partition: Some(SharePartition::new(created, window, leader_epoch)), written })
    }
}

impl StoredRecord for ShareRecord {
    fn encode(&self) -> Result<(Vec<u8>, Option<Vec<u8>>), StringTooLong> {
        let mut key = Writer::new();
        key.i16(SNAPSHOT_KEY).string(&self.key.group).uuid(self.key.topic).i32(self.key.index);
        Ok((key.finish()?, self.value()))
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, Malformed> {
        let mut key = Reader::new(key);
        if key.i16()? != SNAPSHOT_KEY {
            return Err(Malformed);
        }
        Self::from_value(ShareKey { group: own(key.string()?), topic: key.uuid()?, index: key.i32()? }, value)
    }
}

/// A run as it is stored. Kafka's counterpart is `PersisterStateBatch`.
struct StateBatch {
    offsets: Range<Offset>,
    state: u8,
    deliveries: i16,
}

/// Leaves out the locks and the offsets that have no delivery on record, and merges the neighbours that are then alike.
fn state_batches(runs: &[Run]) -> Vec<StateBatch> {
    let mut batches: Vec<StateBatch> = Vec::new();
    for run in runs {
        let (state, deliveries) = match run.state {
            State::Available => (AVAILABLE, run.deliveries),
            State::Acquired(_) => (AVAILABLE, run.deliveries - 1),
            State::Accepted => (ACCEPTED, run.deliveries),
            State::Archiving(_) => (ARCHIVING, run.deliveries),
            State::Archived => (ARCHIVED, run.deliveries),
        };
        if (state, deliveries) == (AVAILABLE, 0) {
            continue;
        }
        if let Some(last) = batches.last_mut()
            && (last.offsets.end, last.state, last.deliveries) == (run.offsets.start, state, deliveries)
        {
            last.offsets.end = run.offsets.end;
        } else {
            batches.push(StateBatch { offsets: run.offsets.clone(), state, deliveries });
        }
    }
    batches
}

fn write_partition(out: &mut Writer, partition: &SharePartition, written: Timestamp) {
    let runs = partition.window.as_ref().map_or(&[][..], |window| &window.runs);
    let done = partition.window.as_ref().map_or(0, Window::done_count);

    out.reserve(128);
    out.i16(VALUE_VERSION);
    // These are Kafka's snapshot, state and leader epochs. A lone node has no other broker to fence, and writes zeros.
    let (state_epoch, leader_epoch) = partition.leader_epoch.map_or((0, 0), |epoch| (CLAIMED, epoch.0));
    out.i32(0).i32(state_epoch).i32(leader_epoch);
    out.i64(partition.window.as_ref().map_or(-1, |window| window.start.0))
        .i64(partition.created.0)
        .i64(written.0);
    out.array(state_batches(runs), |out, StateBatch { offsets, state, deliveries }| {
        out.i64(offsets.start.0).i64(offsets.end.0 - 1).raw(&[state]).i16(deliveries).tagged_fields(&[]);
    });
    out.tagged_fields(&[(DONE_COUNT_TAG, &i32::try_from(done).unwrap_or(i32::MAX).to_be_bytes())]);
}

fn read_run(value: &mut Reader<'_>) -> Result<Run, Malformed> {
    let offsets = Offset(value.i64()?)..Offset(value.i64()?) + 1;
    let state = match value.i8()? as u8 {
        AVAILABLE => State::Available,
        ACCEPTED => State::Accepted,
        ARCHIVING => State::Archiving(None),
        ARCHIVED => State::Archived,
        _ => return Err(Malformed),
    };
    let deliveries = value.i16()?;
    value.skip_tagged_fields()?;
    if offsets.is_empty() || deliveries < 0 {
        Err(Malformed)
    } else {
        Ok(Run::new(offsets, state, deliveries))
    }
}

/// Rebuilds a window from its stored runs. Offsets between the runs are available, and have no delivery on record.
fn window_of(start: Offset, runs: Vec<Run>) -> Result<Window, Malformed> {
    let mut window = Window::new(start);
    for run in runs {
        if run.offsets.start < window.end() || start < Offset(0) {
            return Err(Malformed);
        }
        if window.end() < run.offsets.start {
            window.runs.push(Run::forgotten(window.end()..run.offsets.start));
        }
        window.runs.push(run);
    }
    Ok(window)
}

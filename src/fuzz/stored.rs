//! The records that hold a broker's state. An input is a series of [`pieces`], which are keys and values in turn.

use super::{Parser, new_store, pick, reaches_outside, small_broker};
use crate::broker::Parts;
use crate::clock::Clock;
use crate::config::TopicConfig;
use crate::coordinator::Machine;
use crate::coordinator::group::Groups;
use crate::coordinator::share::Shares;
use crate::coordinator::txn::Transactions;
use crate::protocol::Offset;
use crate::storage::{Format, LastStop, Log, Origin, RawRecord, Role, StoredRecord, batch_of};

pub(super) const PARSERS: &[Parser] = &[
    ("metadata", |input| journal("metadata", input)),
    ("acls", |input| journal("acls", input)),
    ("users", |input| journal("users", input)),
    #[cfg(feature = "http")]
    ("schemas", |input| journal("schemas", input)),
    ("groups", |input| shard(Groups::new(small_broker(&[]).groups), input)),
    ("transactions", |input| shard(Transactions::default(), input)),
    ("shares", |input| shard(Shares::default(), input)),
    #[cfg(feature = "cluster")]
    ("quorum", |input| super::quorum::open_files(pieces(input))),
];

/// Decodes and applies the records of a journal, of a coordinator's shard, or of the quorum.
pub fn stored(input: &[u8]) {
    pick(PARSERS, input);
}

/// Splits the input into pieces that each follow their length in two bytes. The last may be shorter than it says.
fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = input.split_first_chunk()?;
        let (piece, rest) = rest.split_at(usize::from(u16::from_be_bytes(*length)).min(rest.len()));
        input = rest;
        Some(piece)
    })
}

/// An empty value stands for a tombstone.
fn records(input: &[u8]) -> Vec<RawRecord> {
    let (mut pieces, mut records) = (pieces(input), Vec::new());
    while let Some(key) = pieces.next() {
        let value = pieces.next().filter(|value| !value.is_empty());
        records.push(RawRecord { key: key.into(), value: value.map(Vec::from) });
    }
    records
}

/// Opens a broker on a folder that has only this journal.
fn journal(name: &str, input: &[u8]) -> bool {
    let records = records(input);
    if records.is_empty() || reaches_outside(input) {
        return false;
    }
    let store = new_store();
    let now = store.clock.timestamp();
    store.establish_identity(Format::Lone, None).expect("format an empty folder");
    let log = Log::new(store.clone(), store.root.join(name), Role::Metadata, TopicConfig::compacted().into());
    log.recover(LastStop::WritesKept, now).expect("open an empty log");
    log.append_internal(batch_of(&records, None, now).expect("encode raw records"), now).expect("append");
    drop(log);
    Parts::open(store, small_broker(&[])).is_ok()
}

/// Replays the records into a state machine. Whatever is written of a record must be readable.
fn shard<M: Machine>(mut machine: M, input: &[u8]) -> bool {
    let now = Clock::system().now();
    for (offset, RawRecord { key, value }) in (0..).zip(records(input)) {
        let Ok(record) = M::Record::decode(&key, value.as_deref()) else { return false };
        if let Ok((key, value)) = record.encode() {
            assert!(M::Record::decode(&key, value.as_deref()).is_ok(), "a record does not read back");
        }
        machine.apply(record, Origin { offset: Offset(offset), transaction: None }, now);
    }
    machine.next_deadline();
    true
}

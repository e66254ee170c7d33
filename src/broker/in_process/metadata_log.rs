//! The metadata of `--brokers N`: one local journal, which every node of the process follows and may change. It stands
//! where a cluster has its quorum, and it never fails, so a test can stop any number of brokers.
//!
//! A change is answered once every node that can hear of it has applied it. So a client never meets a broker that lacks a
//! topic which another has just created, unless a test has cut that broker off.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, watch};
use tokio::time::timeout;

use crate::config::CONTROLLER_ID;
use crate::faults::Faults;
use crate::protocol::Offset;
use crate::storage::{
    BoxFuture, Journal, JournalError, LastStop, LogError, METADATA_JOURNAL, QuorumError, RawRecord, Role,
    SharedJournals, Store, Turn,
};

/// How long a node that is cut off waits for the controller. A node of a cluster waits as long for its quorum.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a change waits for a node that is slow to apply it.
const APPLY_TIMEOUT: Duration = Duration::from_secs(1);

/// Counts the records that have been committed in this run, those of the replay included.
type Position = u64;

pub(super) struct MetadataLog {
    journal: Journal<RawRecord>,
    faults: Arc<Faults>,
    turn: Arc<tokio::sync::Mutex<()>>,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    /// The latest record of each key.
    records: BTreeMap<Position, RawRecord>,
    positions: HashMap<Vec<u8>, Position>,
    /// The tombstones among `records`. Each is kept until every node has taken it.
    tombstones: BTreeSet<Position>,
    end: Position,
    followers: BTreeMap<i32, Follower>,
}

#[derive(Default)]
struct Follower {
    taken: Position,
    applied: Position,
}

impl State {
    fn add(&mut self, record: RawRecord) {
        if let Some(replaced) = self.positions.insert(record.key.clone(), self.end) {
            self.records.remove(&replaced);
            self.tombstones.remove(&replaced);
        }
        if record.value.is_none() {
            self.tombstones.insert(self.end);
        }
        self.records.insert(self.end, record);
        self.end += 1;

        let taken_by_all = self.followers.values().map(|follower| follower.taken).min().unwrap_or(self.end);
        let awaited = self.tombstones.split_off(&taken_by_all);
        for position in std::mem::replace(&mut self.tombstones, awaited) {
            if let Some(tombstone) = self.records.remove(&position) {
                self.positions.remove(&tombstone.key);
            }
        }
    }
}

impl MetadataLog {
    pub fn open(store: &Arc<Store>, last_stop: LastStop, faults: Arc<Faults>) -> Result<Arc<Self>, LogError> {
        let (journal, mut state) =
            (Journal::open(store, METADATA_JOURNAL, Role::Metadata, last_stop)?, State::default());
        journal.replay(|record| state.add(record))?;
        Ok(Arc::new(Self { journal, faults, turn: Arc::default(), state: watch::Sender::new(state) }))
    }

    /// Begins a run of the node with this id.
    pub fn connect(self: &Arc<Self>, id: i32) -> Arc<Session> {
        self.state.send_modify(|state| _ = state.followers.insert(id, Follower::default()));
        Arc::new(Session { log: self.clone(), id, silent_since: Mutex::default() })
    }

    /// Ends the node's run, so that no change waits for it and none of its own is taken.
    #[cfg(feature = "http")]
    pub fn disconnect(&self, id: i32) {
        self.state.send_modify(|state| _ = state.followers.remove(&id));
    }

    fn is_in_touch(&self, id: i32) -> bool {
        self.faults.links.is_open([id, CONTROLLER_ID])
    }

    async fn wait_for(&self, condition: impl Fn(&State) -> bool) {
        // This cannot fail, as `self` has the sender.
        let _ = self.state.subscribe().wait_for(condition).await;
    }

    /// Stores the records, unless the metadata has changed since node `id` took it.
    async fn commit(&self, id: i32, records: Vec<RawRecord>) -> Result<(), QuorumError> {
        let stored = self.journal.change(
            |record| self.state.send_modify(|state| state.add(record)),
            |change| {
                let is_current = {
                    let state = self.state.borrow();
                    state.followers.get(&id).is_some_and(|follower| follower.taken == state.end)
                };
                if !is_current {
                    return Err(QuorumError::LostTurn.into());
                }
                change.commit(records)
            },
        );
        stored.await.map_err(|error| match error {
            JournalError::Quorum(error) => error,
            error => QuorumError::Refused(error.to_string()),
        })?;
        let is_applied = |state: &State| {
            let mut behind = state.followers.iter().filter(|(_, follower)| follower.applied < state.end);
            behind.all(|(other, _)| *other == id || !self.is_in_touch(*other))
        };
        let _ = timeout(APPLY_TIMEOUT, self.wait_for(is_applied)).await;
        Ok(())
    }
}

/// One node's connection to the metadata.
pub(in crate::broker) struct Session {
    log: Arc<MetadataLog>,
    id: i32,
    /// On the controller, when it first noticed that each broker was out of touch.
    silent_since: Mutex<HashMap<i32, Instant>>,
}

impl Session {
    pub fn is_in_touch(&self) -> bool {
        self.log.is_in_touch(self.id)
    }

    /// Those of these brokers that have been paused or cut off from the controller for a whole session.
    pub fn silent_among(&self, ids: &[i32], session_timeout: Duration, now: Instant) -> Vec<i32> {
        let silent_since = &mut *self.silent_since.lock();
        silent_since.retain(|id, _| ids.contains(id) && !self.log.is_in_touch(*id));
        let is_silent = |id: &i32| {
            !self.log.is_in_touch(*id) && now - *silent_since.entry(*id).or_insert(now) >= session_timeout
        };
        ids.iter().copied().filter(is_silent).collect()
    }

    async fn in_touch(&self) {
        self.log.faults.links.opened([self.id, CONTROLLER_ID]).await;
    }
}

/// Only the metadata is followed in this way. The nodes share the owners of the other journals.
impl SharedJournals for Session {
    fn take_committed(&self, _: &'static str) -> Vec<RawRecord> {
        let mut records = Vec::new();
        self.log.state.send_if_modified(|state| {
            if let Some(follower) = state.followers.get_mut(&self.id) {
                let first = std::mem::replace(&mut follower.taken, state.end);
                records.extend(state.records.range(first..).map(|(_, record)| record.clone()));
            }
            false
        });
        records
    }

    fn end_offset(&self, _: &'static str) -> Result<Offset, LogError> {
        self.log.journal.end_offset()
    }

    fn note_applied(&self, _: &'static str) {
        self.log.state.send_if_modified(|state| {
            let follower = state.followers.get_mut(&self.id);
            follower.is_some_and(|follower| {
                std::mem::replace(&mut follower.applied, follower.taken) < follower.taken
            })
        });
    }

    fn news(&self, _: &'static str) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let has_news =
                |state: &State| state.followers.get(&self.id).is_some_and(|it| it.taken < state.end);
            self.log.wait_for(has_news).await;
            self.in_touch().await;
        })
    }

    fn catch_up(&self) -> BoxFuture<'_, Result<(), QuorumError>> {
        Box::pin(async { timeout(PATIENCE, self.in_touch()).await.or(Err(QuorumError::TimedOut)) })
    }

    fn begin(&self, _: &'static str) -> BoxFuture<'_, Result<Box<dyn Turn>, QuorumError>> {
        let begin = async {
            self.in_touch().await;
            let _guard = self.log.turn.clone().lock_owned().await;
            Box::new(LocalTurn { log: self.log.clone(), id: self.id, _guard }) as Box<dyn Turn>
        };
        Box::pin(async { timeout(PATIENCE, begin).await.or(Err(QuorumError::TimedOut)) })
    }
}

struct LocalTurn {
    log: Arc<MetadataLog>,
    id: i32,
    _guard: OwnedMutexGuard<()>,
}

impl Turn for LocalTurn {
    fn commit(&mut self, records: Vec<RawRecord>) -> BoxFuture<'_, Result<(), QuorumError>> {
        Box::pin(self.log.commit(self.id, records))
    }
}

#[test]
fn only_each_key_s_latest_record_is_kept_and_a_tombstone_until_every_node_has_taken_it() {
    let record =
        |key: u8, value: Option<u8>| RawRecord { key: vec![key], value: value.map(|value| vec![value]) };
    let mut state = State { followers: [(1, Follower::default())].into(), ..State::default() };
    for each in [record(1, Some(1)), record(2, Some(1)), record(1, Some(2)), record(2, None)] {
        state.add(each);
    }
    assert!(state.records.values().eq(&[record(1, Some(2)), record(2, None)]));

    state.followers.insert(1, Follower { taken: state.end, applied: state.end });
    state.add(record(3, Some(1)));

    assert!(state.records.values().eq(&[record(1, Some(2)), record(3, Some(1))]));
    assert_eq!((state.positions.len(), state.tombstones.len()), (2, 0));
}

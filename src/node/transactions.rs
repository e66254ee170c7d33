//! Transactions as they span the coordinator, the partitions and the groups.
//!
//! All that is done for a transactional id is done under its shard's write lock, appends to partitions
//! included. So a write either lands before its transaction ends and gets a marker, or is refused: none can
//! slip in behind an abort and hold the last stable offset back for good.
//!
//! With `--fsync`, each step is synced before the next begins: the added partition, then its records; the
//! decision, then the markers, then the completion.

use std::collections::HashMap;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use tracing::{info, warn};

use super::Node;
use crate::cluster::{OFFSETS_TOPIC, Partition, Shard, Topic, Writing};
use crate::config::Values;
use crate::log::LogError;
use crate::record::{Marker, Outcome};
use crate::txn::{Flow, State, Step, Transaction, Transactions, TxnRecord};
use crate::wire::{Now, Producer};

/// One transactional id, locked.
pub(crate) struct Locked<'a> {
    node: &'a Node,
    shard: &'a Shard<Transactions>,
    writing: Writing<'a, Transactions>,
    id: StrBytes,
    now: Now,
}

impl Node {
    /// The coordinator must have been started.
    pub fn transaction(&self, id: &StrBytes, now: Now) -> Result<Locked<'_>, ResponseError> {
        if id.is_empty() {
            return Err(ResponseError::InvalidRequest);
        }
        let shard = self.transactions.shard(id).ok_or(ResponseError::CoordinatorNotAvailable)?;
        Ok(Locked { node: self, shard, writing: shard.lock(), id: id.clone(), now })
    }

    /// Ends a producer's transaction in one partition, durably.
    pub fn write_marker(&self, topic: &Topic, index: i32, marker: Marker, now: Now) -> Result<(), LogError> {
        let Some(partition) = topic.partition(index) else { return Ok(()) };
        // Pending offsets take effect, or are dropped, with it.
        let shard = self.groups.shards().get(index as usize).filter(|_| topic.name.as_str() == OFFSETS_TOPIC);
        let appended = match shard {
            Some(shard) => shard.lock().write_marker(marker, now),
            None => partition.append_own(marker.batch_under(&topic.config.batch_rules, now.wall), now.wall),
        };
        appended?.must_sync_to.map_or(Ok(()), |_| partition.sync())
    }

    /// Aborts the transactions that have timed out, and finishes those whose markers could not be written.
    pub fn settle_due_transactions(&self, shard: &Shard<Transactions>, now: Now) {
        let mut writing = shard.lock();
        for id in shard.machine().map(|mut transactions| transactions.take_due(now)).unwrap_or_default() {
            let locked = Locked { node: self, shard, writing, id, now };
            // The log has named any fault, and the id will come up again.
            let _ = locked.time_out();
            writing = locked.writing;
        }
    }

    pub fn expire_transactional_ids(&self, now: Now) {
        let idle_since = now.wall + -self.cluster.config().integer("transactional.id.expiration.ms");
        for shard in self.transactions.shards() {
            // The next sweep finds the same ids.
            let _ = shard.sweep(now, |transactions| Ok(transactions.expire_ids(idle_since)));
        }
    }

    /// At start-up, makes the partitions and the coordinator agree. A log for which that fails goes offline.
    ///
    /// If acknowledged writes may be lost, each log may have gone back by a different amount. An open transaction
    /// is then aborted unless its epoch proves it to be one that was committed, and every id starts afresh.
    pub(super) fn recover_transactions(&self, may_have_lost_writes: bool, now: Now) {
        let mut known: Vec<(StrBytes, Transaction)> = Vec::new();
        for shard in self.transactions.shards() {
            match shard.machine() {
                Ok(transactions) => {
                    known.extend(transactions.iter().map(|(id, known)| (id.clone(), known.clone())))
                }
                // Its transactions stay as they are until it has been repaired.
                Err(_) if !may_have_lost_writes => return,
                Err(_) => {}
            }
        }
        let by_producer: HashMap<i64, &Transaction> =
            known.iter().map(|(_, known)| (known.producer.id, known)).collect();
        self.end_open_transactions(now, |open| match by_producer.get(&open.id) {
            Some(known) if !may_have_lost_writes && known.state.is_open() => None,
            known => Some(Outcome::commit_if(known.is_some_and(|known| known.has_committed(open)))),
        });

        for (id, transaction) in &known {
            let Ok(locked) = self.transaction(id, now) else { continue };
            if !may_have_lost_writes {
                // If this fails, its deadline comes up.
                let _ = locked.finish(true);
                continue;
            }
            let fresh =
                locked.new_producer_id().map(|id| Transaction::new(id, transaction.timeout_ms, now.wall));
            if fresh.and_then(|fresh| locked.store(fresh)).is_err() {
                locked.shard.partition().log.take_offline(&LogError::NotSynced);
            }
        }
        for partition in
            self.transactions.shards().iter().map(Shard::partition).filter(|_| may_have_lost_writes)
        {
            let _ = partition.sync().inspect_err(|error| partition.log.take_offline(error));
        }
    }

    fn end_open_transactions(&self, now: Now, outcome_of: impl Fn(Producer) -> Option<Outcome>) {
        for topic in self.cluster.topics() {
            for (index, partition) in (0..).zip(&topic.partitions) {
                for producer in partition.log.open_transactions() {
                    let Some(outcome) = outcome_of(producer) else { continue };
                    let name = topic.name.as_str();
                    warn!(
                        "the transaction of producer {} in {name}-{index} lost its marker, and gets {outcome:?}",
                        producer.id
                    );
                    let marked = self.write_marker(
                        &topic,
                        index,
                        Marker { producer, outcome, coordinator_epoch: 0 },
                        now,
                    );
                    let _ = marked
                        .and_then(|()| partition.sync())
                        .inspect_err(|error| partition.log.take_offline(error));
                }
            }
        }
    }
}

impl Locked<'_> {
    fn current(&self) -> Result<Option<Transaction>, ResponseError> {
        Ok(self.shard.machine()?.get(&self.id).cloned())
    }

    fn existing<T>(
        &self,
        read: impl FnOnce(&Transaction) -> Result<T, ResponseError>,
    ) -> Result<T, ResponseError> {
        read(self.shard.machine()?.get(&self.id).ok_or(ResponseError::InvalidProducerIdMapping)?)
    }

    fn store(&self, transaction: Transaction) -> Result<(), ResponseError> {
        let record = TxnRecord { id: self.id.clone(), transaction: Some(transaction) };
        self.writing.write(self.now, |_| Ok((vec![record], ())))
    }

    /// Also when there is nothing to store, as the request that did store it may have failed to sync.
    fn take_step(&self, step: impl FnOnce(&Transaction) -> Step) -> Result<(), ResponseError> {
        self.existing(step)?.map_or(Ok(()), |next| self.store(next))?;
        self.writing.sync()
    }

    fn new_producer_id(&self) -> Result<i64, ResponseError> {
        let cluster = &self.node.cluster;
        cluster
            .take_producer_id()
            .map_or_else(|| cluster.new_producer_id(), Ok)
            .or(Err(ResponseError::CoordinatorLoadInProgress))
    }

    fn spare_id(&self) -> Result<Option<i64>, ResponseError> {
        self.existing(|transaction| Ok(transaction.is_exhausted()))?
            .then(|| self.new_producer_id())
            .transpose()
    }

    /// InitProducerId. It fences whoever had the id before.
    pub fn init(&self, was: Option<Producer>, timeout_ms: i32) -> Result<Producer, ResponseError> {
        if !(1..=self.node.cluster.config().int("transaction.max.timeout.ms")).contains(&timeout_ms) {
            return Err(ResponseError::InvalidTransactionTimeout);
        }
        let next = match self.current()? {
            None => Transaction::new(self.new_producer_id()?, timeout_ms, self.now.wall),
            Some(current) => current.init(was, timeout_ms, self.spare_id()?, self.now.wall)?,
        };
        let (producer, state) = (next.producer, next.state);
        self.store(next)?;
        self.writing.sync()?;
        if state == State::Empty {
            return Ok(producer);
        }
        let _ = self.finish(false);
        Err(ResponseError::ConcurrentTransactions)
    }

    pub fn add(
        &self,
        producer: Producer,
        partitions: &[(StrBytes, i32)],
        flow: Flow,
    ) -> Result<(), ResponseError> {
        self.take_step(|transaction| transaction.add(producer, partitions, flow, self.now.wall))
    }

    /// Whether the producer may write to this partition, for as long as this lock is held.
    pub fn admit(
        &self,
        producer: Producer,
        topic: &StrBytes,
        index: i32,
        flow: Flow,
    ) -> Result<(), ResponseError> {
        match flow {
            Flow::Classic => {
                self.take_step(|transaction| transaction.verify(producer, topic, index).map(|()| None))
            }
            Flow::Version2 => self.add(producer, &[(topic.clone(), index)], flow),
        }
    }

    /// EndTxn. Returns who the producer is from now on.
    pub fn end(&self, producer: Producer, outcome: Outcome, flow: Flow) -> Result<Producer, ResponseError> {
        let spare_id = if flow == Flow::Version2 { self.spare_id()? } else { None };
        self.take_step(|transaction| transaction.end(producer, outcome, flow, spare_id, self.now.wall))?;
        let successor =
            self.existing(|transaction| Ok(transaction.complete(outcome, self.now.wall).producer))?;
        // The outcome stands even if a marker has to wait.
        let _ = self.finish(false);
        Ok(successor)
    }

    fn time_out(&self) -> Result<(), ResponseError> {
        let is_ongoing = self.existing(|transaction| Ok(transaction.state == State::Ongoing))?;
        if is_ongoing {
            let spare_id = self.spare_id()?;
            self.take_step(|transaction| Ok(Some(transaction.fence(spare_id, self.now.wall))))?;
            info!("the transaction of {:?} timed out, and is aborted", self.id);
        }
        self.finish(!is_ongoing)
    }

    /// Writes the markers of a transaction that has been decided, and completes it.
    fn finish(&self, is_repeat: bool) -> Result<(), ResponseError> {
        let Some(transaction) = self.current()? else { return Ok(()) };
        let State::Preparing(outcome) = transaction.state else { return Ok(()) };
        self.writing.sync()?;
        let coordinator_epoch = self.shard.partition().leader_epoch().0;
        let marker = Marker { producer: transaction.producer, outcome, coordinator_epoch };
        let is_marked = |partition: &Arc<Partition>| {
            is_repeat
                && !partition.log.is_offline()
                && partition.log.open_transactions().iter().all(|open| open.id != marker.producer.id)
        };
        let mut is_complete = true;
        for (name, indexes) in &transaction.partitions {
            let Some(topic) = self.node.cluster.topic(name) else { continue };
            for (index, partition) in
                indexes.iter().filter_map(|index| Some((*index, topic.partition(*index)?)))
            {
                let marked = if is_marked(partition) {
                    partition.sync()
                } else {
                    self.node.write_marker(&topic, index, marker, self.now)
                };
                is_complete &= matches!(marked, Ok(()) | Err(LogError::Deleted));
            }
        }
        if is_complete {
            self.store(transaction.complete(outcome, self.now.wall))
        } else {
            Err(ResponseError::KafkaStorageError)
        }
    }
}

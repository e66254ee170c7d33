//! Transactions as they span the coordinator, the partitions and the groups.
//!
//! All that is done for a transactional id is done under its shard's write lock, appends to partitions
//! included. So a write either lands before its transaction ends and gets a marker, or is refused: none can
//! slip in behind an abort and hold the last stable offset back for good.
//!
//! With `--fsync`, each step is synced before the next begins: the added partition, then its records; the
//! decision, then the markers, then the completion.

use std::collections::HashMap;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use tracing::{info, warn};

use super::Node;
use crate::cluster::{OFFSETS_TOPIC, Partition, Shard, Topic, Writing};
use crate::config::Values;
use crate::log::{Log, LogError};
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
    pub async fn transaction(&self, id: &StrBytes, now: Now) -> Result<Locked<'_>, ResponseError> {
        if id.is_empty() {
            return Err(ResponseError::InvalidRequest);
        }
        let shard = self.transactions.shard(id).ok_or(ResponseError::CoordinatorNotAvailable)?;
        Ok(Locked { node: self, shard, writing: shard.lock().await, id: id.clone(), now })
    }

    /// Ends a producer's transaction in one partition. The marker is as durable as the broker promises once the
    /// future that this returns has ended, so that the markers of many partitions can be synced side by side.
    pub async fn write_marker(
        &self,
        topic: &Topic,
        index: i32,
        marker: Marker,
        now: Now,
    ) -> Result<impl Future<Output = Result<(), LogError>> + Send + use<>, LogError> {
        let partition = topic.partition(index).ok_or(LogError::Deleted)?;
        // Pending offsets take effect, or are dropped, with it.
        let shard = self.groups.shards().get(index as usize).filter(|_| topic.name.as_str() == OFFSETS_TOPIC);
        let appended = match shard {
            Some(shard) => shard.lock().await.write_marker(marker, now).await?,
            None => {
                partition
                    .append_own(marker.batch_under(&topic.config.batch_rules, now.wall), now.wall)
                    .await?
            }
        };
        Ok(partition.sync_to(appended.must_sync_to.unwrap_or_default()))
    }

    /// Aborts the transactions that have timed out, and finishes those whose markers could not be written.
    pub async fn settle_due_transactions(&self, shard: &Shard<Transactions>, now: Now) {
        let mut writing = shard.lock().await;
        let due = shard.machine().map(|mut transactions| transactions.take_due(now)).unwrap_or_default();
        for id in due {
            let locked = Locked { node: self, shard, writing, id, now };
            // The log has named any fault, and the id will come up again.
            let _ = locked.time_out().await;
            writing = locked.writing;
        }
    }

    pub async fn expire_transactional_ids(&self, now: Now) {
        let idle_since = now.wall + -self.cluster.config().integer("transactional.id.expiration.ms");
        for shard in self.transactions.shards() {
            // The next sweep finds the same ids.
            let _ = shard.sweep(now, |transactions| Ok(transactions.expire_ids(idle_since))).await;
        }
    }

    /// At start-up, makes the partitions and the coordinator agree. A log for which that fails goes offline.
    ///
    /// If acknowledged writes may be lost, each log may have gone back by a different amount. An open transaction
    /// is then aborted unless its epoch proves it to be one that was committed, and every id starts afresh.
    pub(super) async fn recover_transactions(&self, may_have_lost_writes: bool, now: Now) {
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
        })
        .await;

        for (id, transaction) in &known {
            let Ok(locked) = self.transaction(id, now).await else { continue };
            if !may_have_lost_writes {
                // If this fails, its deadline comes up.
                let _ = locked.finish(true).await;
            } else if locked.start_afresh(transaction.timeout_ms).await.is_err() {
                locked.shard.partition().log.take_offline(&LogError::NotSynced);
            }
        }
        if may_have_lost_writes {
            for partition in self.transactions.shards().iter().map(Shard::partition) {
                if let Err(error) = partition.sync().await {
                    partition.log.take_offline(&error);
                }
            }
        }
    }

    async fn end_open_transactions(&self, now: Now, outcome_of: impl Fn(Producer) -> Option<Outcome>) {
        for topic in self.cluster.topics() {
            for (index, partition) in (0..).zip(&topic.partitions) {
                for producer in partition.log.open_transactions() {
                    let Some(outcome) = outcome_of(producer) else { continue };
                    let name = topic.name.as_str();
                    warn!(
                        "the transaction of producer {} in {name}-{index} lost its marker, and gets {outcome:?}",
                        producer.id
                    );
                    let marker = Marker { producer, outcome, coordinator_epoch: 0 };
                    let marked = async {
                        self.write_marker(&topic, index, marker, now).await?.await?;
                        partition.sync().await
                    };
                    if let Err(error) = marked.await {
                        partition.log.take_offline(&error);
                    }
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

    async fn store(&self, transaction: Transaction) -> Result<(), ResponseError> {
        let record = TxnRecord { id: self.id.clone(), transaction: Some(transaction) };
        self.writing.write(self.now, |_| Ok((vec![record], ()))).await
    }

    /// It syncs also when there is nothing to store, as the request that did store it may have failed to sync.
    async fn take_step(&self, step: impl FnOnce(&Transaction) -> Step) -> Result<(), ResponseError> {
        if let Some(next) = self.existing(step)? {
            self.store(next).await?;
        }
        self.shard.synced().await
    }

    async fn new_producer_id(&self) -> Result<i64, ResponseError> {
        self.node.cluster.new_producer_id().await.or(Err(ResponseError::CoordinatorLoadInProgress))
    }

    /// A new producer id, if the present one has used up its epochs.
    async fn spare_id(&self) -> Result<Option<i64>, ResponseError> {
        if self.existing(|transaction| Ok(transaction.is_exhausted()))? {
            self.new_producer_id().await.map(Some)
        } else {
            Ok(None)
        }
    }

    async fn start_afresh(&self, timeout_ms: i32) -> Result<(), ResponseError> {
        self.store(Transaction::new(self.new_producer_id().await?, timeout_ms, self.now.wall)).await
    }

    /// InitProducerId. It fences whoever had the id before.
    pub async fn init(&self, was: Option<Producer>, timeout_ms: i32) -> Result<Producer, ResponseError> {
        if !(1..=self.node.cluster.config().int("transaction.max.timeout.ms")).contains(&timeout_ms) {
            return Err(ResponseError::InvalidTransactionTimeout);
        }
        let next = match self.current()? {
            None => Transaction::new(self.new_producer_id().await?, timeout_ms, self.now.wall),
            Some(current) => current.init(was, timeout_ms, self.spare_id().await?, self.now.wall)?,
        };
        let (producer, state) = (next.producer, next.state);
        self.store(next).await?;
        self.shard.synced().await?;
        if state == State::Empty {
            return Ok(producer);
        }
        let _ = self.finish(false).await;
        Err(ResponseError::ConcurrentTransactions)
    }

    pub async fn add(
        &self,
        producer: Producer,
        partitions: &[(StrBytes, i32)],
        flow: Flow,
    ) -> Result<(), ResponseError> {
        self.take_step(|transaction| transaction.add(producer, partitions, flow, self.now.wall)).await
    }

    /// Whether the producer may write to this partition, for as long as this lock is held.
    pub async fn admit(
        &self,
        producer: Producer,
        topic: &StrBytes,
        index: i32,
        flow: Flow,
    ) -> Result<(), ResponseError> {
        match flow {
            Flow::Classic => {
                self.take_step(|transaction| transaction.verify(producer, topic, index).map(|()| None)).await
            }
            Flow::Version2 => self.add(producer, &[(topic.clone(), index)], flow).await,
        }
    }

    /// EndTxn. Returns who the producer is from now on.
    pub async fn end(
        &self,
        producer: Producer,
        outcome: Outcome,
        flow: Flow,
    ) -> Result<Producer, ResponseError> {
        let spare_id = if flow == Flow::Version2 { self.spare_id().await? } else { None };
        self.take_step(|transaction| transaction.end(producer, outcome, flow, spare_id, self.now.wall))
            .await?;
        let successor =
            self.existing(|transaction| Ok(transaction.complete(outcome, self.now.wall).producer))?;
        // The outcome stands even if a marker has to wait.
        let _ = self.finish(false).await;
        Ok(successor)
    }

    async fn time_out(&self) -> Result<(), ResponseError> {
        let is_ongoing = self.existing(|transaction| Ok(transaction.state == State::Ongoing))?;
        if is_ongoing {
            let spare_id = self.spare_id().await?;
            self.take_step(|transaction| Ok(Some(transaction.fence(spare_id, self.now.wall)))).await?;
            info!("the transaction of {:?} timed out, and is aborted", self.id);
        }
        self.finish(!is_ongoing).await
    }

    /// Writes the markers of a transaction that has been decided, and completes it.
    async fn finish(&self, is_repeat: bool) -> Result<(), ResponseError> {
        let Some(transaction) = self.current()? else { return Ok(()) };
        let State::Preparing(outcome) = transaction.state else { return Ok(()) };
        self.shard.synced().await?;
        let coordinator_epoch = self.shard.partition().leader_epoch().0;
        let marker = Marker { producer: transaction.producer, outcome, coordinator_epoch };
        let is_done = |marked: Result<(), LogError>| matches!(marked, Ok(()) | Err(LogError::Deleted));
        let (mut is_complete, mut syncs) = (true, Vec::new());
        for (name, indexes) in &transaction.partitions {
            let Some(topic) = self.node.cluster.topic(name) else { continue };
            for index in indexes {
                let Some(partition) = topic.partition(*index) else { continue };
                if is_repeat && has_marker(partition, marker).await {
                    is_complete &= is_done(partition.sync().await);
                    continue;
                }
                match self.node.write_marker(&topic, *index, marker, self.now).await {
                    Ok(sync) => syncs.push(sync),
                    Err(error) => is_complete &= is_done(Err(error)),
                }
            }
        }
        for sync in syncs {
            is_complete &= is_done(sync.await);
        }
        if is_complete {
            self.store(transaction.complete(outcome, self.now.wall)).await
        } else {
            Err(ResponseError::KafkaStorageError)
        }
    }
}

/// Whether an earlier attempt has already ended the producer's transaction in this partition.
async fn has_marker(partition: &Partition, marker: Marker) -> bool {
    let open = partition.look(Log::open_transactions).await;
    !partition.log.is_offline() && open.iter().all(|open| open.id != marker.producer.id)
}

//! Transactions as they span the coordinator, the partitions and the groups.
//!
//! All that is done for a transactional id is done under that id's lock, appends to partitions
//! included. So a write either lands before its transaction ends and gets a marker, or is refused: none can
//! slip in behind an abort and hold the last stable offset back for good.
//!
//! With `--fsync`, each step is synced before the next begins: the added partition, then its records; the
//! decision, then the markers, then the completion.

use std::collections::HashMap;
use std::sync::Arc;

use tracing::{info, warn};

use super::id_locks::{IdGuard, IdLocks};
use super::{State, Step, Transaction, TransactionVersion, Transactions, TxnRecord};
use crate::clock::Now;
use crate::coordinator::group::GroupCoordinator;
use crate::coordinator::runtime::Timed;
use crate::coordinator::{CoordinatorRuntime, Shard};
use crate::metadata::{Controller, MetadataCache, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::protocol::{Producer, ResponseError, StrBytes};
use crate::record::{Marker, Outcome};
use crate::replica::{Partition, ReplicaManager, Topic};
use crate::storage::LogError;

pub(crate) struct TransactionCoordinator {
    pub runtime: CoordinatorRuntime<Transactions>,
    locks: IdLocks,
    metadata: Arc<MetadataCache>,
    controller: Arc<Controller>,
    replicas: Arc<ReplicaManager>,
    /// A marker for `__consumer_offsets` passes through the group's shard.
    groups: Arc<GroupCoordinator>,
}

/// One transactional id, locked.
pub(crate) struct LockedTransaction<'a> {
    coordinator: &'a TransactionCoordinator,
    shard: &'a Shard<Transactions>,
    _guard: IdGuard<'a>,
    id: StrBytes,
    now: Now,
}

impl Timed for TransactionCoordinator {
    type Machine = Transactions;

    fn runtime(&self) -> &CoordinatorRuntime<Transactions> {
        &self.runtime
    }

    async fn on_deadline(&self, shard: &Shard<Transactions>, now: Now) {
        self.settle_due_transactions(shard, now).await;
    }
}

impl TransactionCoordinator {
    pub fn new(
        metadata: &Arc<MetadataCache>,
        controller: &Arc<Controller>,
        replicas: &Arc<ReplicaManager>,
        groups: &Arc<GroupCoordinator>,
    ) -> Self {
        Self {
            runtime: CoordinatorRuntime::new(TRANSACTIONS_TOPIC, controller, replicas, Transactions::default),
            locks: IdLocks::default(),
            metadata: metadata.clone(),
            controller: controller.clone(),
            replicas: replicas.clone(),
            groups: groups.clone(),
        }
    }

    /// The coordinator must have been started.
    pub async fn transaction(&self, id: &StrBytes, now: Now) -> Result<LockedTransaction<'_>, ResponseError> {
        if id.is_empty() {
            return Err(ResponseError::InvalidRequest);
        }
        let shard = self.runtime.shard(id).ok_or(ResponseError::CoordinatorNotAvailable)?;
        Ok(LockedTransaction {
            coordinator: self,
            shard,
            _guard: self.locks.lock(id).await,
            id: id.clone(),
            now,
        })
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
        let shard =
            self.groups.runtime.shards().get(index as usize).filter(|_| topic.name.as_str() == OFFSETS_TOPIC);
        let appended = match shard {
            Some(shard) => shard.lock().await.write_marker(marker, now).await?,
            None => partition.append_marker(marker, now.wall).await?,
        };
        Ok(partition.sync_to(appended.must_sync_to.unwrap_or_default()))
    }

    /// Aborts the transactions that have timed out, and finishes those whose markers could not be written.
    async fn settle_due_transactions(&self, shard: &Shard<Transactions>, now: Now) {
        let due = shard.machine().map(|mut transactions| {
            let ids = transactions.take_due(now).into_iter();
            Vec::from_iter(ids.map(|id| (transactions.get(&id).cloned(), id)))
        });
        for (as_it_was, id) in due.unwrap_or_default() {
            let locked =
                LockedTransaction { coordinator: self, shard, _guard: self.locks.lock(&id).await, id, now };
            // A transaction that has moved on while we waited for its lock has a new deadline.
            if locked.current() == Ok(as_it_was) {
                // The log has named any fault, and the id will come up again.
                let _ = locked.time_out().await;
            }
        }
    }

    pub async fn expire_transactional_ids(&self) {
        let now = self.replicas.clock().now();
        let idle_since = now.wall + -self.metadata.config().transactions.id_expiration_ms;
        for shard in self.runtime.shards() {
            // The next sweep finds the same ids.
            let _ = shard.sweep(now, |transactions| Ok(transactions.expire_ids(idle_since))).await;
        }
    }

    /// At start-up, makes the partitions and the coordinator agree. A log for which that fails goes offline.
    ///
    /// If acknowledged writes may be lost, each log may have gone back by a different amount. An open transaction
    /// is then aborted unless its epoch proves it to be one that was committed, and every id starts afresh.
    pub(in crate::coordinator) async fn recover(&self, may_have_lost_writes: bool) {
        self.runtime.load_existing();
        let now = self.replicas.clock().now();
        let mut known: Vec<(StrBytes, Transaction)> = Vec::new();
        for shard in self.runtime.shards() {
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
                locked.shard.partition().take_offline(&LogError::NotSynced);
            }
        }
        if may_have_lost_writes {
            for partition in self.runtime.shards().iter().map(Shard::partition) {
                if let Err(error) = partition.sync().await {
                    partition.take_offline(&error);
                }
            }
        }
    }

    async fn end_open_transactions(&self, now: Now, outcome_of: impl Fn(Producer) -> Option<Outcome>) {
        for topic in self.replicas.topics() {
            for (index, partition) in (0..).zip(&topic.partitions) {
                for producer in partition.open_transactions().await {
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
                        partition.take_offline(&error);
                    }
                }
            }
        }
    }
}

impl LockedTransaction<'_> {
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
        self.shard.write(self.now, |_| Ok((vec![record], ()))).await
    }

    /// It syncs also when there is nothing to store, as the request that did store it may have failed to sync.
    async fn take_step(&self, step: impl FnOnce(&Transaction) -> Step) -> Result<(), ResponseError> {
        if let Some(next) = self.existing(step)? {
            self.store(next).await?;
        }
        self.shard.synced().await
    }

    async fn new_producer_id(&self) -> Result<i64, ResponseError> {
        self.coordinator.controller.new_producer_id().await.or(Err(ResponseError::CoordinatorLoadInProgress))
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
        if !(1..=self.coordinator.metadata.config().transactions.max_timeout_ms).contains(&timeout_ms) {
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
        txn_version: TransactionVersion,
    ) -> Result<(), ResponseError> {
        self.take_step(|transaction| transaction.add(producer, partitions, txn_version, self.now.wall)).await
    }

    /// Whether the producer may write to this partition, for as long as this lock is held.
    pub async fn admit(
        &self,
        producer: Producer,
        topic: &StrBytes,
        index: i32,
        txn_version: TransactionVersion,
    ) -> Result<(), ResponseError> {
        match txn_version {
            TransactionVersion::V1 => {
                self.take_step(|transaction| transaction.verify(producer, topic, index).map(|()| None)).await
            }
            TransactionVersion::V2 => self.add(producer, &[(topic.clone(), index)], txn_version).await,
        }
    }

    /// EndTxn. Returns who the producer is from now on.
    pub async fn end(
        &self,
        producer: Producer,
        outcome: Outcome,
        txn_version: TransactionVersion,
    ) -> Result<Producer, ResponseError> {
        let spare_id = if txn_version == TransactionVersion::V2 { self.spare_id().await? } else { None };
        self.take_step(|transaction| {
            transaction.end(producer, outcome, txn_version, spare_id, self.now.wall)
        })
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
            let Some(topic) = self.coordinator.replicas.topic(name) else { continue };
            for index in indexes {
                let Some(partition) = topic.partition(*index) else { continue };
                if is_repeat && has_marker(partition, marker).await {
                    is_complete &= is_done(partition.sync().await);
                    continue;
                }
                match self.coordinator.write_marker(&topic, *index, marker, self.now).await {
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
    let open = partition.open_transactions().await;
    !partition.is_offline() && open.iter().all(|open| open.id != marker.producer.id)
}

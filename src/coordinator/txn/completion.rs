//! In a cluster, completes a transaction whose outcome is decided: it gets a marker to the leader of each partition.
//!
//! Each such transaction has a task of its own, which goes on until every marker is replicated or this broker stops being
//! the coordinator. The next coordinator then finds the decision in its shard, and begins again. The task holds no lock
//! on the transactional id, because nothing else can change a transaction that is preparing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::markers::MarkerError;
use super::other_brokers::{OtherBrokers, TopicPartition};
use super::{State, Transaction, TransactionCoordinator, TransactionVersion, TxnRecord};
use crate::protocol::{ResponseError, StrBytes};
use crate::record::Marker;
use crate::replica::Partition;
use crate::storage::{LogError, ProducerError};
use crate::tasks::Tasks;

/// The pause before markers are tried again doubles from the first to the last. A change of leaders cuts it short.
const FIRST_BACKOFF: Duration = Duration::from_millis(20);
const LAST_BACKOFF: Duration = Duration::from_secs(1);

/// What a coordinator needs to start a task of its own.
pub(super) struct Spawner {
    coordinator: Weak<TransactionCoordinator>,
    tasks: Tasks,
}

impl TransactionCoordinator {
    /// Lets [`Self::start_completing`] start its task as one of `tasks`. Until then it does nothing.
    pub(in crate::coordinator) fn set_spawner(self: &Arc<Self>, tasks: &Tasks) {
        self.spawner.get_or_init(|| Spawner { coordinator: Arc::downgrade(self), tasks: tasks.clone() });
    }

    /// Starts to complete the id's transaction, unless that is under way. The channel closes when the task has ended.
    pub(super) fn start_completing(&self, id: &StrBytes) -> oneshot::Receiver<()> {
        let (is_running, has_ended) = oneshot::channel();
        if let Some(Spawner { coordinator, tasks }) = self.spawner.get()
            && let Some(coordinator) = coordinator.upgrade()
        {
            let id = id.clone();
            tasks.spawn(async move {
                let _is_running = is_running;
                let Some(_only_task) = coordinator.completions.try_lock(&id) else { return };
                // If this fails, the id's deadline brings another attempt, here or at the next coordinator.
                let _ = coordinator.complete(&id).await;
            });
        }
        has_ended
    }

    async fn complete(&self, id: &StrBytes) -> Result<(), ResponseError> {
        let (Some(brokers), Some(shard)) = (&self.other_brokers, self.runtime.shard(id)) else {
            return Ok(());
        };
        let shard = shard.tenure()?;
        let Some(transaction) = shard.machine()?.get(id).cloned() else { return Ok(()) };
        let Transaction { state: State::Preparing(outcome), producer, txn_version, .. } = transaction else {
            return Ok(());
        };
        // A decision that is not replicated may yet be lost, and the next coordinator may decide otherwise.
        shard.synced().await?;

        let marker = Marker { producer, outcome, coordinator_epoch: shard.coordinator_epoch().0 };
        let mut missing = BTreeSet::new();
        for (topic, indexes) in &transaction.partitions {
            missing.extend(indexes.iter().map(|index| (topic.clone(), *index)));
        }
        let (mut changes, mut backoff) = (self.replicas.changes(), FIRST_BACKOFF);
        loop {
            self.write_markers(brokers, &mut missing, marker, txn_version).await;
            self.drop_deleted(&mut missing).await;
            if missing.is_empty() {
                break;
            }
            let _ = timeout(backoff, changes.changed()).await;
            backoff = LAST_BACKOFF.min(2 * backoff);
            shard.check()?;
        }
        let now = self.replicas.clock().now();
        let record = TxnRecord { id: id.clone(), transaction: Some(transaction.complete(outcome, now.wall)) };
        shard.write(now, |_| Ok((vec![record], ()))).await
    }

    /// Makes one attempt at each missing marker, on all brokers at once, and removes those that are now in place.
    async fn write_markers(
        &self,
        brokers: &Arc<OtherBrokers>,
        missing: &mut BTreeSet<TopicPartition>,
        marker: Marker,
        txn_version: TransactionVersion,
    ) {
        let (mut led_here, mut by_leader) = (Vec::new(), BTreeMap::<i32, Vec<_>>::new());
        for key in missing.iter() {
            let Some(partition) = self.find_partition(key) else { continue };
            if partition.led_epoch().is_some() {
                led_here.push(key.clone());
            } else if let Some(leader) = partition.leader().0 {
                by_leader.entry(leader).or_default().push((key.clone(), partition));
            }
        }
        let mut requests = JoinSet::new();
        for (leader, partitions) in by_leader {
            let brokers = brokers.clone();
            requests
                .spawn(async move { brokers.write_markers(leader, &partitions, marker, txn_version).await });
        }

        // A partition that knows a later epoch of the producer has seen this transaction end, so it needs no marker.
        let (now, mut appended) = (self.replicas.clock().now(), Vec::new());
        for key in led_here {
            let Some(topic) = self.replicas.topic(&key.0) else { continue };
            match self.write_fenced_marker(&topic, key.1, marker, txn_version, now).await {
                Ok(durable) => appended.push((key, durable)),
                Err(MarkerError::Log(LogError::Producer(ProducerError::StaleEpoch { .. }))) => {
                    missing.remove(&key);
                }
                Err(_) => {}
            }
        }
        for (key, durable) in appended {
            if durable.await.is_ok() {
                missing.remove(&key);
            }
        }
        while let Some(answers) = requests.join_next().await {
            for (key, answer) in answers.unwrap_or_default() {
                if matches!(answer, Ok(()) | Err(ResponseError::InvalidProducerEpoch)) {
                    missing.remove(&key);
                }
            }
        }
    }

    /// Removes the partitions whose topics have been deleted. One that this node does not know may only be new.
    async fn drop_deleted(&self, missing: &mut BTreeSet<TopicPartition>) {
        let is_known = |key: &TopicPartition| self.find_partition(key).is_some();
        if !missing.iter().all(is_known) && self.controller.catch_up().await.is_ok() {
            missing.retain(is_known);
        }
    }

    fn find_partition(&self, (topic, index): &TopicPartition) -> Option<Arc<Partition>> {
        self.replicas.topic(topic)?.partition(*index).cloned()
    }
}

//! Takes the leaders' proposals for their in-sync sets to the controller, many at a time, and looks for followers that
//! lag and for logs that have failed. Kafka's counterpart is `AlterPartitionManager`.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::debug;
use uuid::Uuid;

use super::{LocalBroker, Partition, ReplicaManager};
use crate::metadata::Controller;

const RETRY_BACKOFF: Duration = Duration::from_millis(100);
const MIN_CHECK_INTERVAL: Duration = Duration::from_millis(10);
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// The partitions whose leaders have a proposal, by topic id and index.
#[derive(Default)]
pub(super) struct Proposals {
    waiting: Mutex<IndexMap<(Uuid, i32), std::sync::Weak<Partition>>>,
    added: Notify,
}

impl Proposals {
    pub fn add(&self, partition: &Arc<Partition>) {
        self.waiting.lock().insert((partition.topic_id, partition.index), Arc::downgrade(partition));
        self.added.notify_one();
    }
}

impl ReplicaManager {
    pub async fn keep_proposing(&self, controller: &Controller, broker: LocalBroker) {
        loop {
            self.context.proposals.added.notified().await;
            if !self.send_proposals(controller, broker).await {
                sleep(RETRY_BACKOFF).await;
            }
        }
    }

    /// Returns whether the controller has accepted them all. A proposal whose fate is unknown still counts towards the
    /// high watermark, and is sent again.
    pub async fn send_proposals(&self, controller: &Controller, broker: LocalBroker) -> bool {
        let waiting = std::mem::take(&mut *self.context.proposals.waiting.lock());
        let partitions = waiting.into_values().filter_map(|partition| partition.upgrade());
        let (partitions, proposals): (Vec<_>, Vec<_>) = partitions
            .filter_map(|partition| partition.in_sync_proposal().map(|proposal| (partition, proposal)))
            .unzip();
        if proposals.is_empty() {
            return true;
        }
        match controller.alter_partitions(broker.id, broker.epoch, &proposals).await {
            Ok(outcomes) => {
                for ((partition, proposal), outcome) in partitions.iter().zip(&proposals).zip(&outcomes) {
                    if outcome.is_err() {
                        partition.withdraw_proposal(proposal);
                    }
                }
                outcomes.iter().all(Result::is_ok)
            }
            Err(error) => {
                debug!("cannot change the in-sync replicas of {} partition(s): {error}", proposals.len());
                for partition in &partitions {
                    self.context.proposals.add(partition);
                }
                false
            }
        }
    }

    pub async fn keep_dropping_laggards(&self, max_lag: Duration) {
        loop {
            sleep((max_lag / 4).clamp(MIN_CHECK_INTERVAL, MAX_CHECK_INTERVAL)).await;
            for partition in self.partitions() {
                partition.drop_laggards(max_lag);
            }
        }
    }

    pub async fn keep_reporting_failed_logs(&self, controller: &Controller, broker: LocalBroker) {
        loop {
            self.report_failed_logs(controller, broker).await;
            sleep(MAX_CHECK_INTERVAL).await;
        }
    }

    /// Has the controller find other leaders for the logs that a disk fault has taken offline. The metadata tells which
    /// it knows of already, since a replica that is moved away and back starts afresh, and may fail again.
    pub async fn report_failed_logs(&self, controller: &Controller, broker: LocalBroker) {
        let is_reported = |partition: &Partition| {
            partition.placement().sets.is_some_and(|sets| sets.failed.contains(&broker.id))
        };
        let mut failed = Vec::new();
        for partition in self.partitions() {
            if partition.is_offline() && partition.is_hosted() && !is_reported(&partition) {
                failed.push((partition.topic_id, partition.index));
            }
        }
        if !failed.is_empty()
            && let Err(error) = controller.drop_failed_replicas(broker.id, &failed).await
        {
            debug!("cannot report {} failed log(s): {error}", failed.len());
        }
    }
}

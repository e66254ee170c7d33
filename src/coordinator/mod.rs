//! The three coordinators: of groups, of transactions, and of share groups' deliveries.
//!
//! Each keeps its state in an internal topic. A partition of that topic is a shard, with a state machine that decides
//! on records and applies them. One [`CoordinatorRuntime`] for each coordinator loads, drives and unloads the shards.
//!
//! Lock order: a transactional id, a transaction shard, a group shard, a share shard, a partition.

#[cfg(feature = "http")]
mod aging;
mod deleted_topics;
pub(crate) mod group;
mod hosts;
mod runtime;
pub(crate) mod share;
pub(crate) mod txn;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use hosts::Hosts;
pub(crate) use runtime::{CoordinatorRuntime, Decision, Machine, Shard, Tenure, Writing};

use self::group::GroupCoordinator;
use self::share::ShareCoordinator;
use self::txn::{FormerTransactions, TransactionCoordinator};
use crate::clock::poll_until;
use crate::metadata::{Controller, MetadataCache};
use crate::peers::Peers;
use crate::replica::ReplicaManager;
use crate::security::Authorizer;
use crate::storage::LastStop;
use crate::tasks::Tasks;

const LOAD_WAIT: Duration = Duration::from_secs(1);

/// The group, transaction and share coordinators together, for work that involves all of them, such as recovery and
/// topic deletion.
pub(crate) struct Coordinators {
    pub groups: Arc<GroupCoordinator>,
    pub transactions: Arc<TransactionCoordinator>,
    pub shares: Arc<ShareCoordinator>,
    controller: Arc<Controller>,
    pub replicas: Arc<ReplicaManager>,
}

impl Coordinators {
    pub fn new(
        metadata: &Arc<MetadataCache>,
        controller: &Arc<Controller>,
        replicas: &Arc<ReplicaManager>,
        authorizer: &Arc<Authorizer>,
        peers: Option<Arc<Peers>>,
        former: FormerTransactions,
    ) -> Self {
        let groups = Arc::new(GroupCoordinator::new(metadata, controller, replicas));
        Self {
            transactions: TransactionCoordinator::new(
                metadata, controller, replicas, &groups, &peers, former,
            )
            .into(),
            shares: ShareCoordinator::new(metadata, controller, replicas, &groups, authorizer, &peers).into(),
            groups,
            controller: controller.clone(),
            replicas: replicas.clone(),
        }
    }

    /// At the start of a lone node, loads the internal topics that exist, and finishes whatever the last stop cut short.
    pub async fn recover(&self, last_stop: LastStop) {
        self.groups.runtime.load_existing();
        self.transactions.recover(last_stop == LastStop::PowerLost { had_acknowledged_them: true }).await;
        self.shares.recover().await;
        self.finish_topic_deletions().await;
    }

    /// Whether each shard whose partition this broker leads has been loaded.
    pub fn are_loaded(&self) -> bool {
        self.groups.runtime.is_loaded()
            && self.transactions.runtime.is_loaded()
            && self.shares.runtime.is_loaded()
    }

    /// Waits briefly for [`Self::are_loaded`].
    pub async fn loaded(&self) {
        poll_until(LOAD_WAIT, || self.are_loaded()).await;
    }

    /// Starts the tasks that act on the coordinators' deadlines, and the one that sends dead letters. In a cluster it
    /// also starts those that follow the metadata, without which no shard is loaded.
    pub fn spawn_tasks(self: &Arc<Self>, tasks: &Tasks) {
        self.transactions.set_spawner(tasks);
        runtime::spawn_tasks(&self.groups, tasks);
        runtime::spawn_tasks(&self.transactions, tasks);
        runtime::spawn_tasks(&self.shares, tasks);
        self.shares.spawn_tasks(tasks);
        if self.groups.runtime.is_replicated() {
            tasks.spawn(self.clone().follow_topic_deletions());
        }
    }
}

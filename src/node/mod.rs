//! The running broker's parts, and the operations that span them. Those that are not `async` may block on the disk.

mod dead_letters;
mod history;
mod lag;
mod meters;
mod share_groups;
mod sharing;
#[cfg(test)]
mod simulation;
mod transactions;
mod upkeep;
mod validation;

use std::sync::Arc;

pub(crate) use dead_letters::Delay;
pub(crate) use history::keep_history;
use kafka_protocol::protocol::StrBytes;
pub(crate) use lag::{GroupReport, Lag};
pub(crate) use meters::{BUCKET_MICROS, Client, Meters};
pub(crate) use share_groups::{IdleGroupError, IfMissing};
pub(crate) use sharing::ShareError;
use tokio::sync::Notify;
use tracing::warn;
pub(crate) use transactions::Locked;
pub(crate) use upkeep::spawn_upkeep;
use uuid::Uuid;

use crate::auth::{Authorizer, Users, UsersError};
use crate::cluster::{
    AdminError, Cluster, Coordinator, Layout, NewTopic, OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC,
    Topic,
};
use crate::config::{BrokerConfig, Overrides, Values};
use crate::faults::Faults;
use crate::group::{Committed, CoordinatorConfig, GroupRecord, Groups};
use crate::log::{DiskGate, Durability, FolderError, LastStop, Store, complete_now};
#[cfg(feature = "http")]
use crate::registry::Registry;
use crate::share::Shares;
use crate::txn::Transactions;
use crate::wire::Now;

/// A sweep looks at this many groups at a time, and lets requests have the shard in between.
const GROUPS_PER_SLICE: usize = 256;

#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error("Cannot load the topics: {}", .0.cause())]
    Metadata(#[from] AdminError),
    #[error("Cannot load the ACLs: {0}")]
    Acls(crate::log::LogError),
    #[error(transparent)]
    Users(#[from] UsersError),
    #[cfg(feature = "http")]
    #[error("Cannot load the schemas: {0}")]
    Schemas(crate::registry::LoadError),
}

pub(crate) struct Node {
    pub cluster: Cluster,
    pub groups: Coordinator<Groups>,
    pub transactions: Coordinator<Transactions>,
    pub shares: Coordinator<Shares>,
    pub meters: Meters,
    pub history: history::History,
    pub authorizer: Authorizer,
    pub faults: Faults,
    pub users: Users,
    #[cfg(feature = "http")]
    pub registry: Registry,
    pub undelivered: dead_letters::UndeliveredLetters,
    /// Told when a share group has given records up.
    dead_letters: Notify,
}

impl Node {
    pub fn open(store: Arc<Store>, config: BrokerConfig, now: Now) -> Result<Self, OpenError> {
        let cluster_id = store.establish_identity(config.text("ottla.cluster.id"))?;
        let last_stop = store.last_stop()?;
        let cluster = Cluster::open(store.clone(), cluster_id, config, last_stop, now.wall)?;
        let node = Self {
            authorizer: Authorizer::open(cluster.acls.clone(), &*cluster.config())
                .map_err(OpenError::Acls)?,
            #[cfg(feature = "http")]
            registry: Registry::open(cluster.schemas.clone()).map_err(OpenError::Schemas)?,
            users: Users::open(cluster.users.clone(), &cluster.config().layers)?,
            cluster,
            groups: Coordinator::new(),
            transactions: Coordinator::new(),
            shares: Coordinator::new(),
            meters: Meters::default(),
            history: Default::default(),
            faults: Faults::default(),
            undelivered: Default::default(),
            dead_letters: Notify::new(),
        };
        node.cluster.topic(OFFSETS_TOPIC).iter().for_each(|topic| node.load_groups(topic, now));
        node.cluster
            .topic(TRANSACTIONS_TOPIC)
            .iter()
            .for_each(|topic| node.transactions.load(topic, Transactions::default, now));
        complete_now(
            node.recover_transactions(last_stop == LastStop::PowerLost { had_acknowledged_them: true }, now),
        );
        complete_now(node.load_shares(now));
        // A crash may have come between deleting a topic and deleting its offsets.
        complete_now(node.forget_deleted_topics(now));
        // A log that is offline has yet to be recovered from the power cut, so the next start must know of it.
        if !last_stop.is_power_loss()
            || !node.cluster.all_partitions().iter().any(|partition| partition.log.is_offline())
        {
            store.mark_running()?;
        } else {
            store.stay_suspect()?;
        }
        Ok(node)
    }

    pub fn gate(&self) -> &DiskGate {
        &self.cluster.store.gate
    }

    pub fn close(&self) {
        let store = &self.cluster.store;
        // If some records could not be synced, this stop is to the next start what a kill would be.
        if store.durability != Durability::Ephemeral
            && self.cluster.close()
            && let Err(error) = store.mark_stopped()
        {
            warn!("cannot record the stop in {}: {error}", store.root.display());
        }
    }

    /// Creates `__consumer_offsets` if this is the first use of a group.
    pub async fn start_groups(&self, now: Now) -> Result<(), AdminError> {
        let topic = self.auto_create(&[OFFSETS_TOPIC]).await.remove(0)?;
        self.load_groups(&topic, now);
        Ok(())
    }

    /// Creates `__transaction_state` if this is the first use of a transactional id.
    pub async fn start_transactions(&self, now: Now) -> Result<(), AdminError> {
        let topic = self.auto_create(&[TRANSACTIONS_TOPIC]).await.remove(0)?;
        self.transactions.load(&topic, Transactions::default, now);
        Ok(())
    }

    fn load_groups(&self, topic: &Topic, now: Now) {
        let config = CoordinatorConfig::new(&*self.cluster.config());
        self.groups.load(topic, || Groups::new(config.clone()), now);
    }

    /// Gives each of these distinct topics, creating it with the defaults if need be.
    pub async fn auto_create(&self, names: &[&str]) -> Vec<Result<Arc<Topic>, AdminError>> {
        let topics: Vec<NewTopic> = names.iter().map(|name| self.default_topic(name)).collect();
        let created = self.cluster.create_topics(&topics, false).await;
        let find = |(name, created): (&&str, Result<Uuid, AdminError>)| {
            self.cluster.topic(name).ok_or_else(|| created.err().unwrap_or(AdminError::UnknownTopic))
        };
        names.iter().zip(created).map(find).collect()
    }

    fn default_topic(&self, name: &str) -> NewTopic {
        let (prefix, settings): (&str, &[(&str, &str)]) = match name {
            OFFSETS_TOPIC => ("offsets.topic", &[("compression.type", "producer")]),
            SHARE_STATE_TOPIC => {
                ("share.coordinator.state.topic", &[("compression.type", "producer"), ("retention.ms", "-1")])
            }
            TRANSACTIONS_TOPIC => (
                "transaction.state.log",
                &[("compression.type", "uncompressed"), ("unclean.leader.election.enable", "false")],
            ),
            _ => {
                return NewTopic {
                    name: name.into(),
                    layout: self.cluster.spread(-1, -1),
                    overrides: Ok(Overrides::new()),
                };
            }
        };
        let config = self.cluster.config();
        // Kafka lets an internal topic's segments be smaller than `segment.bytes` allows.
        let segment_bytes = config.integer(&format!("{prefix}.segment.bytes"));
        let segment_setting =
            if segment_bytes < 1 << 20 { "internal.segment.bytes" } else { "segment.bytes" };
        let min_in_sync = (name != OFFSETS_TOPIC)
            .then(|| config.int(&format!("{prefix}.min.isr")).min(config.broker_count as i32));
        let common = [("cleanup.policy", "compact"), (segment_setting, &segment_bytes.to_string())];
        NewTopic {
            name: name.into(),
            // Whatever the number of brokers, which caps it for as long as it is smaller.
            layout: Ok(Layout::Spread {
                partitions: config.int(&format!("{prefix}.num.partitions")) as usize,
                factor: config.int(&format!("{prefix}.replication.factor")) as u16,
            }),
            overrides: Ok(settings
                .iter()
                .chain(&common)
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .chain(min_in_sync.map(|count| ("min.insync.replicas".into(), count.to_string())))
                .collect()),
        }
    }

    /// Deletes these distinct topics, and every group's offsets in them.
    pub async fn delete_topics(&self, ids: &[Uuid], now: Now) -> Vec<Result<(), AdminError>> {
        let results = self.cluster.delete_topics(ids).await;
        self.forget_deleted_topics(now).await;
        results
    }

    async fn forget_deleted_topics(&self, now: Now) {
        self.forget_shares_of_deleted_topics(now).await;
        let is_gone = |name: &StrBytes, committed: &Committed| {
            !committed.is_for(self.cluster.topic(name).map(|topic| topic.id))
        };
        self.sweep_groups(now, |groups, ids| groups.forget_topics(ids, is_gone)).await;
    }

    /// Drops old offsets and empty groups, and finishes any deletion whose request was cut short.
    pub async fn expire_offsets(&self, now: Now) {
        self.cluster.remove_deleted_topics().await;
        self.forget_deleted_topics(now).await;
        self.sweep_groups(now, |groups, ids| groups.expire_offsets(ids, now.wall)).await;
    }

    async fn sweep_groups(&self, now: Now, tombstones: impl Fn(&Groups, &[StrBytes]) -> Vec<GroupRecord>) {
        for shard in self.groups.shards() {
            // Behind any write that is under way, which may be the first commit of a group.
            let writing = shard.lock().await;
            let ids = shard.machine().map(|groups| Vec::from_iter(groups.ids().cloned())).unwrap_or_default();
            drop(writing);
            for ids in ids.chunks(GROUPS_PER_SLICE) {
                // The log has named the fault, and the next sweep finds the same things to drop.
                let _ = shard.sweep(now, |groups| Ok(tombstones(groups, ids))).await;
                self.gate().yield_now().await;
            }
        }
    }

    pub fn enforce_retention(&self, now: Now) {
        for partition in
            self.cluster.all_partitions().iter().take_while(|_| !self.cluster.store.is_stopping())
        {
            match partition.log.enforce_retention(now.wall) {
                Ok(true) => partition.wake_readers(),
                Ok(false) => {}
                Err(error) => partition.report(&error),
            }
        }
    }

    /// One pass over each log that is due. Returns whether any was.
    pub fn compact(&self, now: Now) -> bool {
        let config = self.cluster.config();
        let memory_bytes = config.integer("log.cleaner.dedupe.buffer.size").max(0) as usize;
        let mut partitions = self.cluster.all_partitions();
        partitions.retain(|partition| partition.compacts() && config.is_on("log.cleaner.enable"));
        let mut has_compacted = false;
        for partition in partitions.iter().take_while(|_| !self.cluster.store.is_stopping()) {
            match partition.log.compact(memory_bytes, now.wall) {
                Ok(was_due) => has_compacted |= was_due,
                Err(error) => partition.report(&error),
            }
        }
        has_compacted
    }

    pub fn expire_producers(&self, now: Now) {
        let idle_since = now.wall + -self.cluster.config().integer("producer.id.expiration.ms");
        self.cluster.all_partitions().iter().for_each(|partition| partition.log.expire_producers(idle_since));
    }
}

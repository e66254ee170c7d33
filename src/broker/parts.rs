//! The parts of a running broker, opened from a data folder in the order of their layers, and wired together. Kafka
//! does this in `BrokerServer.startup`.

use std::sync::Arc;

use tracing::warn;

use super::cluster::ClusterNode;
use crate::api::{KafkaApis, Owners, Shared};
use crate::config::BrokerConfig;
use crate::coordinator::{Coordinators, Hosts};
use crate::faults::Faults;
use crate::metadata::{AdminError, Controller, MetadataCache};
use crate::metrics::Metrics;
use crate::quotas::QuotaManager;
use crate::replica::{ReplicaManager, SchemaValidator};
#[cfg(feature = "http")]
use crate::schema::Registry;
use crate::security::{Authorizer, OAuth, Users, UsersError};
use crate::storage::{Durability, FolderError, Format, LastStop, LogError, Store, complete_now};
use crate::tasks::Tasks;
use crate::telemetry::ClientMetricsManager;

#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error("Cannot load the topics: {}", .0.cause())]
    Metadata(#[from] AdminError),
    #[error("Cannot load the ACLs: {0}")]
    Acls(LogError),
    #[error(transparent)]
    Users(#[from] UsersError),
    #[cfg(feature = "http")]
    #[error("Cannot load the schemas: {0}")]
    Schemas(crate::schema::LoadError),
}

/// The parts that outlive a reset.
#[derive(Default)]
pub(crate) struct Lasting {
    pub faults: Arc<Faults>,
    pub metrics: Arc<Metrics>,
    pub oauth: Arc<OAuth>,
}

/// Everything that a node has apart from its sockets and threads.
#[derive(Clone)]
pub(crate) struct Parts {
    pub store: Arc<Store>,
    pub authorizer: Arc<Authorizer>,
    pub users: Arc<Users>,
    pub oauth: Arc<OAuth>,
    #[cfg(feature = "http")]
    pub registry: Arc<Registry>,
    pub metadata: Arc<MetadataCache>,
    pub controller: Arc<Controller>,
    pub replicas: Arc<ReplicaManager>,
    pub coordinators: Arc<Coordinators>,
    pub hosts: Arc<Hosts>,
    pub quotas: Arc<QuotaManager>,
    pub telemetry: Arc<ClientMetricsManager>,
    pub faults: Arc<Faults>,
    pub metrics: Arc<Metrics>,
    /// `None` on a lone node.
    pub cluster: Option<Arc<ClusterNode>>,
    /// All the work on these parts that a reset has to stop.
    pub tasks: Tasks,
}

impl Parts {
    /// Opens the parts of a lone broker that serves no clients.
    pub fn open(store: Arc<Store>, config: BrokerConfig) -> Result<Self, OpenError> {
        Self::open_with(store, config, None, Lasting::default())
    }

    /// Loads all the state, and recovers from the last stop. It blocks, and needs no runtime.
    ///
    /// A node of a cluster loads only what it has heard of so far. It recovers once it has joined.
    pub fn open_with(
        store: Arc<Store>,
        config: BrokerConfig,
        cluster: Option<Arc<ClusterNode>>,
        lasting: Lasting,
    ) -> Result<Self, OpenError> {
        let identify = || store.establish_identity(Format::Lone, config.cluster_id.clone());
        let cluster_id = cluster.is_none().then(identify).transpose()?;
        let (last_stop, node_id) = (read_last_stop(&store)?, config.node_id);
        let parts = Self::load(store.clone(), store, cluster_id, config, cluster, lasting)?;
        parts.hosts.add(node_id, parts.coordinators.clone());
        if parts.cluster.is_none() {
            let Self { store, controller, replicas, coordinators, .. } = &parts;
            complete_now(recover_partitions(controller, replicas, last_stop))?;
            complete_now(coordinators.recover(last_stop));
            // A log that is offline has yet to be recovered from the power cut, so the next start must know of it.
            if last_stop.is_power_loss() && replicas.has_offline_log() {
                store.stay_suspect()?;
            } else {
                store.mark_running()?;
            }
        }
        Ok(parts)
    }

    /// Opens the controller of `--brokers N`. `store` has the journals, and `node_store` stands for the replicas, of
    /// which it has none.
    pub(super) fn open_controller(
        store: Arc<Store>,
        node_store: Arc<Store>,
        cluster_id: String,
        config: BrokerConfig,
        node: Arc<ClusterNode>,
        lasting: Lasting,
    ) -> Result<Self, OpenError> {
        read_last_stop(&store)?;
        let parts = Self::load(store, node_store, Some(cluster_id), config, Some(node), lasting)?;
        // The replica manager is what compacts and closes the journals.
        for log in parts.store.journal_logs() {
            parts.replicas.store.add_journal_log(&log);
        }
        parts.store.mark_running()?;
        Ok(parts)
    }

    /// Opens a broker of `--brokers N`. Only its metadata, replicas and coordinators are its own.
    pub(super) fn open_beside(
        sibling: &Self,
        store: Arc<Store>,
        config: BrokerConfig,
        node: Arc<ClusterNode>,
    ) -> Result<Self, OpenError> {
        let schemas = SchemaValidator {
            #[cfg(feature = "http")]
            registry: sibling.registry.clone(),
        };
        let metadata = Arc::new(MetadataCache::new(Some(sibling.metadata.cluster_id().into()), config));
        let replicas = Arc::new(ReplicaManager::new(store.clone(), metadata.clone(), schemas));
        let controller =
            Arc::new(Controller::open(&store, LastStop::WritesKept, metadata.clone(), replicas.clone())?);
        controller.inherit_from_sibling(&sibling.controller);
        let (peers, former) =
            (Some(node.peers.clone()), sibling.coordinators.transactions.from_before_reset.clone());
        let coordinators = Arc::new(Coordinators::new(
            &metadata,
            &controller,
            &replicas,
            &sibling.authorizer,
            peers,
            former,
        ));
        let (cluster, tasks) = (Some(node), Tasks::default());
        Ok(Self { store, metadata, controller, replicas, coordinators, cluster, tasks, ..sibling.clone() })
    }

    /// Replays the journals. Those of schemas, ACLs and users are in `store`.
    fn load(
        store: Arc<Store>,
        node_store: Arc<Store>,
        cluster_id: Option<String>,
        config: BrokerConfig,
        cluster: Option<Arc<ClusterNode>>,
        Lasting { faults, metrics, oauth }: Lasting,
    ) -> Result<Self, OpenError> {
        let last_stop = store.last_stop()?;
        #[cfg(feature = "http")]
        let registry = Arc::new(Registry::open(&store, last_stop).map_err(OpenError::Schemas)?);
        let schemas = SchemaValidator {
            #[cfg(feature = "http")]
            registry: registry.clone(),
        };
        let metadata = Arc::new(MetadataCache::new(cluster_id, config));
        let replicas = Arc::new(ReplicaManager::new(node_store.clone(), metadata.clone(), schemas));
        let controller =
            Arc::new(Controller::open(&node_store, last_stop, metadata.clone(), replicas.clone())?);

        let config = metadata.config();
        let authorizer =
            Arc::new(Authorizer::open(&store, last_stop, &config.authorizer).map_err(OpenError::Acls)?);
        let users = Arc::new(Users::open(&store, last_stop, &config.layers)?);
        let peers = cluster.as_ref().map(|node| node.peers.clone());
        let coordinators = Arc::new(Coordinators::new(
            &metadata,
            &controller,
            &replicas,
            &authorizer,
            peers,
            Default::default(),
        ));
        Ok(Self {
            quotas: Arc::new(QuotaManager::new(metadata.clone(), store.clock.clone())),
            telemetry: Arc::new(ClientMetricsManager::new(metadata.clone(), store.clock.clone())),
            store,
            authorizer,
            users,
            oauth,
            #[cfg(feature = "http")]
            registry,
            metadata,
            controller,
            replicas,
            coordinators,
            hosts: Arc::default(),
            faults,
            metrics,
            cluster,
            tasks: Tasks::default(),
        })
    }

    /// It must be called only on a node of a cluster.
    pub(super) fn node(&self) -> &Arc<ClusterNode> {
        self.cluster.as_ref().expect("a node of a cluster")
    }

    /// In a cluster, waits until this node has every change that has been committed to any journal.
    pub async fn catch_up(&self) -> Result<(), AdminError> {
        self.controller.catch_up().await?;
        self.authorizer.catch_up().await?;
        self.users.catch_up().await?;
        #[cfg(feature = "http")]
        self.registry.catch_up().await?;
        Ok(())
    }

    /// Makes long work give up.
    pub fn begin_stopping(&self) {
        self.store.begin_stopping();
        self.replicas.store.begin_stopping();
    }

    /// Syncs all logs, and records a clean stop. If some records cannot be synced, the stop is not recorded, so the
    /// next start recovers as it would after a kill.
    pub fn close(&self) {
        if self.store.durability == Durability::Ephemeral {
            return;
        }
        let is_all_synced = self.replicas.close();
        if is_all_synced && let Err(error) = self.store.mark_stopped() {
            warn!("cannot record the stop in {}: {error}", self.store.root.display());
        }
    }

    pub fn kafka_apis(&self) -> KafkaApis {
        let shared = Shared::new(
            &self.metadata,
            &self.replicas,
            &self.authorizer,
            &self.faults,
            &self.metrics,
            &self.quotas,
            &self.tasks,
        );
        let owners = Owners {
            controller: self.controller.clone(),
            coordinators: self.coordinators.clone(),
            hosts: self.hosts.clone(),
            group_coordinator: self.coordinators.groups.clone(),
            txn_coordinator: self.coordinators.transactions.clone(),
            share_coordinator: self.coordinators.shares.clone(),
            telemetry: self.telemetry.clone(),
            users: self.users.clone(),
            oauth: self.oauth.clone(),
            http_answerer: Default::default(),
            quorum: self.cluster.as_ref().and_then(|node| node.quorum().cloned()),
        };
        KafkaApis { shared, owners }
    }

    /// With `keeps_history`, this also starts the task that samples traffic and lag for the console.
    #[cfg(feature = "http")]
    pub fn http_services(&self, keeps_history: bool) -> Arc<crate::http::Services> {
        use crate::faults::{REGISTRY_API_KEY, Subject};

        let services = Arc::new(crate::http::Services {
            metadata: self.metadata.clone(),
            controller: self.controller.clone(),
            replicas: self.replicas.clone(),
            coordinators: self.coordinators.clone(),
            hosts: self.hosts.clone(),
            registry: self.registry.clone(),
            authorizer: self.authorizer.clone(),
            users: self.users.clone(),
            oauth: self.oauth.clone(),
            faults: self.faults.clone(),
            metrics: self.metrics.clone(),
            quotas: self.quotas.clone(),
            telemetry: self.telemetry.clone(),
            apis: crate::api::subjects_by_api().chain([(REGISTRY_API_KEY, &[Subject::Topic][..])]).collect(),
            quorum: self.cluster.as_ref().and_then(|node| node.quorum().cloned()),
            peers: self.cluster.as_ref().map(|node| node.peers.clone()),
            silent_brokers: Default::default(),
            history: Default::default(),
            tasks: self.tasks.clone(),
        });
        // Other nodes show this one's findings, even if it has no HTTP port of its own.
        if keeps_history || self.cluster.is_some() {
            self.tasks.spawn(crate::http::sample_history(services.clone()));
        }
        services
    }
}

fn read_last_stop(store: &Store) -> Result<LastStop, FolderError> {
    let last_stop = store.last_stop()?;
    if last_stop.is_power_loss() {
        warn!(
            "the data folder has been through a power cut, a disk fault or a repair, so some records may be gone"
        );
    }
    Ok(last_stop)
}

/// Finishes topic deletions, recovers the logs, and bumps the leader epoch of each partition that may have lost
/// records.
async fn recover_partitions(
    controller: &Controller,
    replicas: &ReplicaManager,
    last_stop: LastStop,
) -> Result<(), AdminError> {
    replicas.remove_deleted_topics(|_| true).await;
    let suspects = replicas.recover(last_stop);
    controller
        .bump_leader_epochs(&Vec::from_iter(suspects.iter().map(|(name, index)| (name.as_str(), *index))))
        .await?;
    // The broker may have been stopped by a test when its last run ended.
    controller.elect_preferred_leaders().await?;
    replicas.flush_recovered();
    Ok(())
}

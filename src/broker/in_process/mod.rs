//! `--brokers N`: a cluster in one process. Each broker is a node as in any cluster, with its own folder, metadata,
//! replicas and coordinators. Beside them runs a node that is only a controller. It serves the HTTP port, and no test can
//! stop it.
//!
//! The nodes share what is the same on all of them anyway: the runtime, the schemas, the users and the ACLs.

mod folder;
mod metadata_log;
mod network;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "cli")]
pub(crate) use folder::OldCopies;
pub(super) use folder::arrange;
#[cfg(feature = "cli")]
pub(super) use folder::{broker_folders, gather};
pub(super) use metadata_log::Session;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tracing::warn;

use self::metadata_log::MetadataLog;
use self::network::{Interface, Listening};
use super::cluster::ClusterNode;
use super::contents::Contents;
use super::error::StartError;
use super::parts::{Lasting, OpenError};
use super::{Parts, scheduler};
use crate::api::KafkaApis;
use crate::clock::poll_until;
use crate::config::{Address, BrokerConfig, CONTROLLER_ID, IN_PROCESS_LISTENER, Layers};
use crate::metadata::{AdminError, BrokerState};
use crate::network::{BrokerPorts, Server};
use crate::peers::Peers;
use crate::replica::Partition;
use crate::storage::{Format, Store};

/// How long a start or a test's order waits for replicas to catch up. Those that need longer go on in the background.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct InProcessCluster {
    pub controller: Arc<Parts>,
    log: Arc<MetadataLog>,
    listening: Arc<Listening>,
    /// The brokers that are running.
    brokers: Mutex<BTreeMap<i32, Arc<Parts>>>,
    /// What each broker may keep open.
    max_open_files: usize,
}

/// What one broker keeps through stops and resets: its ports, and the connections to them.
pub(super) struct BrokerNetwork {
    pub ports: BrokerPorts,
    pub server: Arc<Server>,
}

impl BrokerNetwork {
    /// Each broker's id, with the addresses that it registers.
    pub fn endpoints(networks: &[Self]) -> Vec<(i32, Vec<(String, Address)>)> {
        networks.iter().map(|network| (network.ports.id, network.ports.advertised())).collect()
    }
}

/// What a broker is started with.
#[derive(Clone)]
pub(super) struct BrokerSetup {
    pub contents: Contents,
    /// The controller's server.
    pub server: Arc<Server>,
    #[cfg(feature = "http")]
    pub http: Arc<crate::http::HttpService>,
}

impl InProcessCluster {
    /// Opens the controller's parts. It blocks, and needs no runtime.
    pub fn open(
        store: Arc<Store>,
        layers: &Layers,
        lasting: Lasting,
        max_open_files: usize,
    ) -> Result<Arc<Self>, OpenError> {
        let config = config_of(layers, CONTROLLER_ID);
        let cluster_id = store.establish_identity(Format::Brokers, config.cluster_id.clone())?;
        let log = MetadataLog::open(&store, store.last_stop()?, lasting.faults.clone())
            .map_err(AdminError::from)?;
        let (listening, session) = (Arc::default(), log.connect(CONTROLLER_ID));
        let interface = Interface {
            id: CONTROLLER_ID,
            listening: Arc::downgrade(&listening),
            faults: lasting.faults.clone(),
        };
        let node = ClusterNode::in_process(
            &config,
            session.clone(),
            Peers::in_process(&config, Arc::new(interface)),
        );
        let mut node_store = store.sibling(store.root.clone(), 1);
        node_store.shared_journals = Some(session);
        let controller =
            Parts::open_controller(store, node_store.into(), cluster_id, config, node, lasting)?.into();
        let max_open_files = (max_open_files / layers.broker_ids().count()).max(1);
        Ok(Arc::new(Self { controller, log, listening, brokers: Mutex::default(), max_open_files }))
    }

    pub fn brokers(&self) -> Vec<Arc<Parts>> {
        self.brokers.lock().values().cloned().collect()
    }

    /// Starts the controller and then every broker, and puts the contents in. The controller's gate must be attached. No
    /// client is served until [`Self::serve`].
    pub async fn start(
        self: Arc<Self>,
        endpoints: Vec<(i32, Vec<(String, Address)>)>,
        setup: BrokerSetup,
    ) -> Result<(), StartError> {
        let controller = &self.controller;
        controller.replicas.gate().attach_beside(&controller.store.gate);
        controller.node().start_controlling(controller);
        scheduler::spawn_tasks(controller);

        // The brokers of the last run have all ended, whatever the metadata says.
        controller.controller.set_all_broker_states(BrokerState::Fenced).await.map_err(OpenError::from)?;
        let mut starts = JoinSet::new();
        for (id, advertised) in endpoints {
            let (cluster, setup) = (self.clone(), setup.clone());
            starts.spawn(async move { cluster.register(id, advertised, &setup).await });
        }
        let mut outcomes = Vec::new();
        while let Some(outcome) = starts.join_next().await {
            outcomes.push(outcome.map_err(std::io::Error::from)?);
        }
        let brokers = outcomes.into_iter().collect::<Result<Vec<_>, _>>()?;
        controller.controller.set_all_broker_states(BrokerState::Active).await.map_err(OpenError::from)?;
        for broker in brokers {
            broker.node().clone().unfence(broker.clone()).await?;
        }
        self.settle().await;
        controller.controller.elect_preferred_leaders().await.map_err(OpenError::from)?;
        self.settle().await;
        controller.store.gate.blocking(|| setup.contents.put_into(controller)).await
    }

    /// Lets clients reach the broker that now has these ports, if one does.
    pub fn serve(&self, network: &mut BrokerNetwork) -> std::io::Result<()> {
        let Some(apis) = self.listening.read().get(&network.ports.id).cloned() else { return Ok(()) };
        network.server.replace_apis(apis);
        if network.ports.is_open() { Ok(()) } else { network.ports.open(&network.server) }
    }

    /// Opens a broker's folder, and registers the broker. It is then still fenced.
    async fn register(
        &self,
        id: i32,
        mut advertised: Vec<(String, Address)>,
        setup: &BrokerSetup,
    ) -> Result<Arc<Parts>, StartError> {
        let broker = self.controller.store.gate.blocking(|| self.open_broker(id)).await?;
        if let Some(observer) = &setup.contents.observer {
            broker.replicas.observe(observer.clone());
        }
        self.brokers.lock().insert(id, broker.clone());
        advertised.push((IN_PROCESS_LISTENER.into(), Address::in_process(id)));
        broker.node().clone().join_in_process(broker.clone(), advertised).await?;
        scheduler::spawn_tasks(&broker);

        let mut apis: KafkaApis = broker.kafka_apis();
        apis.shared.share_clients_with(&setup.server.apis().shared);
        #[cfg(feature = "http")]
        crate::network::answer_peers_with(&apis, setup.http.sibling(broker.http_services(false)));
        self.listening.write().insert(id, apis.into());
        self.controller.hosts.add(id, broker.coordinators.clone());
        Ok(broker)
    }

    fn open_broker(&self, id: i32) -> Result<Arc<Parts>, StartError> {
        let Parts { store: root, metadata, faults, .. } = &*self.controller;
        let mut store = folder::open_broker_folder(root, id, self.max_open_files)?;
        // The partitions may count on records that were in a folder which has been removed.
        if store.read_identity()?.is_none() && metadata.brokers().registration(id).is_some() {
            store.mark_records_lost()?;
        }
        store.establish_cluster_identity(metadata.cluster_id())?;
        store.gate.attach_beside(&root.gate);

        let (config, session) = (config_of(&metadata.config().layers, id), self.log.connect(id));
        store.shared_journals = Some(session.clone());
        let interface = Interface { id, listening: Arc::downgrade(&self.listening), faults: faults.clone() };
        let node = ClusterNode::in_process(&config, session, Peers::in_process(&config, Arc::new(interface)));
        Ok(Arc::new(Parts::open_beside(&self.controller, store.into(), config, node)?))
    }

    /// Waits until the replicas that can catch up have done so, and the coordinators are loaded.
    pub async fn settle(&self) {
        let links = &self.controller.faults.links;
        let is_settled = || {
            let mut brokers = self.brokers.lock().clone();
            brokers.retain(|id, _| links.is_open([*id, CONTROLLER_ID]));
            let known = self.controller.metadata.brokers();
            let has_caught_up = |leader: i32, partition: &Partition| {
                let (placement, in_sync) = (partition.placement(), partition.in_sync_replicas());
                let can_follow = |id: &i32| brokers.contains_key(id) && links.is_open([leader, *id]);
                let is_reassigning = placement.sets.as_ref().is_some_and(|sets| sets.is_reassigning());
                let is_whole = placement.replicas.iter().all(|id| in_sync.contains(id) || !can_follow(id));
                // Until the followers have fetched, a new leader shows fewer records than its predecessor did.
                let can_advance = partition.has_enough_replicas() && in_sync.iter().all(can_follow);
                let is_behind = partition
                    .bounds()
                    .is_ok_and(|it| partition.may_be_behind_former_leader(it.high_watermark));
                is_reassigning || is_whole && !(can_advance && is_behind)
            };
            brokers.iter().all(|(id, broker)| {
                let mut led = broker.replicas.partitions().into_iter().filter(|it| it.led_epoch().is_some());
                known.is_live(*id)
                    && broker.coordinators.are_loaded()
                    && led.all(|it| has_caught_up(*id, &it))
            })
        };
        if !poll_until(SETTLE_TIMEOUT, is_settled).await {
            warn!("some replicas have not caught up within {SETTLE_TIMEOUT:?}, and go on doing so");
        }
    }
}

/// What the routes under `--faults` do.
#[cfg(feature = "http")]
impl InProcessCluster {
    pub async fn start_broker(
        &self,
        network: &mut BrokerNetwork,
        setup: &BrokerSetup,
    ) -> Result<(), StartError> {
        let started = async {
            let broker = self.register(network.ports.id, network.ports.advertised(), setup).await?;
            self.serve(network)?;
            broker.node().clone().unfence(broker.clone()).await
        };
        let outcome = started.await;
        if outcome.is_err() {
            self.end_broker(network, false).await;
        }
        outcome
    }

    /// Ends a broker. A clean stop first hands its partitions on, and at the end syncs its logs. The controller takes
    /// the broker for gone at once, as it does when a process closes its port.
    pub async fn end_broker(&self, network: &mut BrokerNetwork, is_clean: bool) {
        let id = network.ports.id;
        let Some(broker) = self.brokers.lock().get(&id).cloned() else { return };
        if is_clean {
            broker.node().clone().leave_in_time(broker.clone()).await;
        }
        tokio::join!(self.halt(id, &broker), network.ports.close());
        let release = || {
            if is_clean {
                broker.close();
            }
            broker.replicas.abandon_logs();
        };
        self.controller.store.gate.blocking(release).await;
        // Its server would keep the ended broker's state in memory.
        network.server.replace_apis(self.controller.kafka_apis().into());
        if let Some(registration) = self.controller.metadata.brokers().registration(id) {
            // A failure has been logged, and the broker is fenced when it next registers.
            let _ = self.controller.controller.fence_broker(id, registration.epoch).await;
        }
    }

    /// Ends all work of every broker, and leaves their connections open.
    pub async fn halt_brokers(&self) {
        let brokers = self.brokers.lock().clone();
        self.log.disconnect(CONTROLLER_ID);
        // No broker's last change may wait for another that has halted.
        brokers.keys().for_each(|id| self.log.disconnect(*id));
        let mut halts = JoinSet::new();
        for broker in brokers.into_values() {
            broker.store.begin_stopping();
            halts.spawn(async move { broker.tasks.stop().await });
        }
        while halts.join_next().await.is_some() {}
    }

    async fn halt(&self, id: i32, broker: &Parts) {
        self.brokers.lock().remove(&id);
        self.listening.write().remove(&id);
        self.controller.hosts.remove(id);
        self.log.disconnect(id);
        broker.store.begin_stopping();
        broker.tasks.stop().await;
    }
}

/// A node begins with the start-up settings alone, and finds the dynamic ones in the metadata.
fn config_of(layers: &Layers, id: i32) -> BrokerConfig {
    let mut layers = Layers { in_process_node: Some(id), ..layers.clone() };
    layers.this_broker.clear();
    layers.all_brokers.clear();
    BrokerConfig::new(layers)
}

//! The life of one node of a cluster: it joins the quorum, catches up with the metadata, recovers its logs, registers as
//! a broker, and at the end hands its partitions on. Kafka's counterpart is `BrokerLifecycleManager`.
//!
//! The logs are opened only after the node has caught up, since until then it may not know every topic that it has
//! files of.

mod controllers;
mod duties;
mod folder;

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

pub(super) use folder::forget_attempt_to_join;
use tokio::runtime::Handle;
use tokio::time::sleep;
use tracing::{info, warn};

use self::controllers::Controllers;
use super::contents::Contents;
use super::error::StartError;
use super::in_process::Session;
use super::{Parts, scheduler};
use crate::config::{Address, BrokerConfig, ClusterConfig};
use crate::metadata::{AdminError, BrokerEndpoint, RecordLoss};
use crate::network::{BrokerPorts, Server};
use crate::peers::Peers;
use crate::quorum::{JoinError, Quorum, QuorumSettings};
use crate::replica::LocalBroker;
use crate::storage::{IDENTITY_FILE, LogError, RawRecord, Store};

const RETRY_BACKOFF: Duration = Duration::from_millis(50);
/// How often a start that waits for other nodes looks whether it has been asked to stop.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// How long a stop waits for the controllers. When a whole cluster is stopped, the last nodes find none.
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(3);
/// After the handover, the time for the new leaders to hear of it, and for our last answers to go out.
const HANDOVER_GRACE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub(super) enum ClusterError {
    #[error("{0}")]
    Join(JoinError),
    #[error("Cannot join the cluster: {}", .0.cause())]
    Register(AdminError),
    #[error("Cannot bring this node's data into a cluster: {0}")]
    OwnData(LogError),
    #[error("The data folder {} has yet to be recovered from a power cut: start ottla on it once without a cluster", .0.display())]
    NotRecovered(PathBuf),
    #[error("The data folder {} has lost its folder {}: restore that, or start this node with an empty data folder", .0.display(), Quorum::FOLDER)]
    NoQuorumFolder(PathBuf),
    #[error("The data folder {} holds topics that the controllers do not know, and they do not know this broker either: restore the controllers' data, or start this node with an empty data folder", .0.display())]
    UnknownToControllers(PathBuf),
    #[error("The data folder {} has data but no {IDENTITY_FILE}: restore that file, or start this node with an empty data folder", .0.display())]
    NoIdentity(PathBuf),
    #[error("The cluster's metadata has records that this ottla cannot read: upgrade it")]
    NewerRecords,
    #[error("Stopped before it had joined the cluster")]
    Stopped,
}

/// What a node of a cluster has beside the parts of a lone one.
pub(crate) struct ClusterNode {
    controllers: Controllers,
    pub peers: Arc<Peers>,
    config: ClusterConfig,
    node_id: i32,
    has_empty_folder: bool,
    brings_own_data: bool,
    first_users: Vec<RawRecord>,
    /// Set once the node has registered. A node that is only a controller never does.
    broker: OnceLock<LocalBroker>,
    is_stopping: AtomicBool,
}

impl ClusterNode {
    /// Opens the quorum's files, and makes `store` keep its journals there. Returns `None` for a lone node.
    pub(super) fn open(
        store: &mut Store,
        broker_config: &BrokerConfig,
        ports: &BrokerPorts,
    ) -> Result<Option<Arc<Self>>, StartError> {
        let Some(config) = broker_config.cluster.clone() else { return Ok(None) };
        let origin = folder::examine(store, broker_config)?;
        let peers = Arc::new(Peers::new(broker_config, store.clock.clone())?);
        let own = ports
            .advertised()
            .into_iter()
            .find(|(name, _)| config.is_controller && *name == config.controller_listener);
        let brings_own_data = origin.own_data.is_some();
        let settings = QuorumSettings {
            node_id: broker_config.node_id,
            config: config.clone(),
            own_address: own.map(|(_, address)| address),
            wanted_cluster_id: origin.cluster_id,
            own_data: origin.own_data,
        };
        let quorum =
            Quorum::open(&store.root, store.disk.clone(), store.clock.clone(), settings, peers.clone())
                .map_err(ClusterError::Join)?;
        store.shared_journals = Some(quorum.clone());
        Ok(Some(Arc::new(Self {
            controllers: Controllers::Quorum(quorum),
            peers,
            config,
            node_id: broker_config.node_id,
            has_empty_folder: origin.is_empty,
            brings_own_data,
            first_users: origin.first_users,
            broker: OnceLock::new(),
            is_stopping: AtomicBool::new(false),
        })))
    }

    /// One of the nodes of `--brokers N`.
    pub(super) fn in_process(broker_config: &BrokerConfig, session: Arc<Session>, peers: Peers) -> Arc<Self> {
        Arc::new(Self {
            controllers: Controllers::InProcess(session),
            peers: peers.into(),
            config: broker_config.cluster.clone().expect("the settings of an in-process node"),
            node_id: broker_config.node_id,
            has_empty_folder: false,
            brings_own_data: false,
            first_users: Vec::new(),
            broker: OnceLock::new(),
            is_stopping: AtomicBool::new(false),
        })
    }

    /// Opens the ports as the node becomes able to serve them, and blocks until it is ready for clients. It must be
    /// called within the runtime.
    pub(super) fn start(
        self: &Arc<Self>,
        parts: &Arc<Parts>,
        server: &Arc<Server>,
        ports: &mut BrokerPorts,
        contents: Contents,
        is_stopped: &mut dyn FnMut() -> bool,
    ) -> Result<(), StartError> {
        ports.open_controller_listener(server)?;
        wait_for(is_stopped, self.clone().join(parts.clone(), ports.advertised()))?;
        scheduler::spawn_tasks(parts);
        ports.open(server)?;
        wait_for(is_stopped, self.clone().unfence(parts.clone()))?;
        info!("node {} has joined the cluster {}", self.node_id, parts.metadata.cluster_id());
        wait_for(is_stopped, contents.put_into_cluster(parts.clone(), self.config.registration_timeout))
    }

    /// Joins the quorum and, on a broker, goes on until the partitions have their roles. The broker is still fenced.
    async fn join(
        self: Arc<Self>,
        parts: Arc<Parts>,
        advertised: Vec<(String, Address)>,
    ) -> Result<(), StartError> {
        let (Some(quorum), store) = (self.quorum(), &parts.store) else { return Ok(()) };
        duties::follow_journals(&parts);
        let cluster_id = quorum.join().await.map_err(ClusterError::Join)?;
        if !self.first_users.is_empty() {
            let store_users = || async { Ok(parts.users.store_first_records(&self.first_users).await?) };
            if !self.retry(&parts, store_users).await? {
                info!("the cluster has stored users already, so those in this node's folder are dropped");
            }
        }
        store.gate.blocking(|| folder::mark_joined(store, &cluster_id, self.has_empty_folder)).await?;
        parts.metadata.set_cluster_id(cluster_id);
        self.retry(&parts, || parts.catch_up()).await?;
        parts.tasks.spawn(self.clone().act_as_controller(parts.clone()));
        if store.has_unreadable_journal() {
            return Err(ClusterError::NewerRecords.into());
        }
        if !self.config.is_broker {
            return Ok(store.gate.blocking(|| store.mark_running()).await?);
        }
        self.register(parts, advertised).await
    }

    /// Starts the work of the controller of `--brokers N`.
    pub(super) fn start_controlling(self: &Arc<Self>, parts: &Arc<Parts>) {
        duties::follow_journals(parts);
        parts.tasks.spawn(self.clone().act_as_controller(parts.clone()));
    }

    /// Does for a broker of `--brokers N` what [`Self::join`] does.
    pub(super) async fn join_in_process(
        self: Arc<Self>,
        parts: Arc<Parts>,
        advertised: Vec<(String, Address)>,
    ) -> Result<(), StartError> {
        if parts.store.has_unreadable_journal() {
            return Err(ClusterError::NewerRecords.into());
        }
        duties::follow_journals(&parts);
        self.register(parts, advertised).await
    }

    /// Recovers the logs of a broker that has caught up with the metadata, registers it, and starts replicating.
    async fn register(
        self: Arc<Self>,
        parts: Arc<Parts>,
        advertised: Vec<(String, Address)>,
    ) -> Result<(), StartError> {
        let (store, replicas) = (&parts.store, &parts.replicas);
        let recover = || {
            // Controllers that have lost their data must not make this node take its topics for deleted ones.
            let is_known = parts.metadata.brokers().registration(self.node_id).is_some();
            if !is_known && !self.brings_own_data && !replicas.unknown_topics().is_empty() {
                return Err(ClusterError::UnknownToControllers(store.root.clone()).into());
            }
            let loss = replicas.recover_replicas(store.last_stop()?);
            if loss != RecordLoss::None {
                store.mark_records_lost()?;
            }
            Ok::<_, StartError>(loss)
        };
        let loss = store.gate.blocking(recover).await?;
        let endpoints =
            advertised.into_iter().map(|(listener, address)| BrokerEndpoint { listener, address });
        let (endpoints, rack) = (Vec::from_iter(endpoints), parts.metadata.config().rack.clone());
        let register =
            || parts.controller.register_broker(self.node_id, endpoints.clone(), rack.clone(), loss);
        let broker = LocalBroker { id: self.node_id, epoch: self.retry(&parts, register).await? };
        let begin = || {
            // A log that is offline has yet to be recovered, so the next start must know of that.
            if store.last_stop()?.is_power_loss() && replicas.has_offline_log() {
                store.stay_suspect()
            } else {
                store.mark_running()
            }?;
            replicas.flush_recovered();
            replicas.take_roles(broker);
            Ok::<_, StartError>(())
        };
        store.gate.blocking(begin).await?;
        self.broker.get_or_init(|| broker);
        self.start_replicating(&parts, broker);
        Ok(())
    }

    /// Lets the controller give this broker partitions to lead. Its listeners must be open.
    pub(super) async fn unfence(self: Arc<Self>, parts: Arc<Parts>) -> Result<(), StartError> {
        if let Some(&broker) = self.broker.get() {
            self.retry(&parts, || parts.controller.unfence_broker(broker.id, broker.epoch)).await?;
            parts.tasks.spawn(self.clone().stay_unfenced(parts.clone(), broker));
        }
        Ok(())
    }

    /// Hands the broker's partitions and the controller's office on, so that clients need not wait for a timeout.
    async fn leave(self: Arc<Self>, parts: Arc<Parts>) {
        self.is_stopping.store(true, Relaxed);
        if let Some(&LocalBroker { id, epoch }) =
            self.broker.get().filter(|_| self.config.has_controlled_shutdown)
        {
            let hand_over = async {
                self.retry(&parts, || parts.controller.begin_shutdown(id, epoch)).await?;
                sleep(HANDOVER_GRACE).await;
                self.retry(&parts, || parts.controller.fence_broker(id, epoch)).await
            };
            if hand_over.await.is_err() {
                warn!("cannot hand this broker's partitions on");
            }
        }
        if let Some(quorum) = self.quorum() {
            quorum.resign().await;
        }
    }

    /// Runs [`Self::leave`] until it has ended, or has had its time.
    #[cfg(feature = "http")]
    pub(super) async fn leave_in_time(self: Arc<Self>, parts: Arc<Parts>) {
        let _ = tokio::time::timeout(HANDOVER_TIMEOUT, self.leave(parts)).await;
    }

    /// Blocks until [`Self::leave`] has ended, or has had its time.
    pub(super) fn leave_blocking(self: &Arc<Self>, parts: &Arc<Parts>, runtime: &Handle) {
        if spawn_for_result(runtime, self.clone().leave(parts.clone()))
            .recv_timeout(HANDOVER_TIMEOUT)
            .is_err()
        {
            info!("stopping without a handover, as most of the controllers do not answer");
        }
    }

    /// Repeats a change while the controllers cannot make it, for as long as a registration may take.
    async fn retry<T, F: Future<Output = Result<T, AdminError>>>(
        &self,
        parts: &Parts,
        change: impl Fn() -> F,
    ) -> Result<T, ClusterError> {
        let deadline = parts.store.clock.real_instant() + self.config.registration_timeout;
        loop {
            match change().await {
                Err(AdminError::Quorum(_)) if parts.store.clock.real_instant() < deadline => {
                    sleep(RETRY_BACKOFF).await
                }
                outcome => return outcome.map_err(ClusterError::Register),
            }
        }
    }
}

/// Runs a step of the start on the broker's runtime, and blocks until it ends or `is_stopped` says to give up.
pub(super) fn wait_for(
    is_stopped: &mut dyn FnMut() -> bool,
    step: impl Future<Output = Result<(), StartError>> + Send + 'static,
) -> Result<(), StartError> {
    let outcome = spawn_for_result(&Handle::current(), step);
    loop {
        match outcome.recv_timeout(STOP_CHECK_INTERVAL) {
            Ok(outcome) => return outcome,
            Err(mpsc::RecvTimeoutError::Timeout) if !is_stopped() => {}
            Err(_) => return Err(ClusterError::Stopped.into()),
        }
    }
}

/// The caller may be inside a runtime of its own, where tokio forbids `block_on`.
fn spawn_for_result<T: Send + 'static>(
    runtime: &Handle,
    work: impl Future<Output = T> + Send + 'static,
) -> mpsc::Receiver<T> {
    let (sender, receiver) = mpsc::sync_channel(1);
    runtime.spawn(async move { sender.send(work.await).ok() });
    receiver
}

//! Starts the parts in order: ports, data, certificates, topics, and then the threads that serve.

use std::path::PathBuf;
use std::sync::Arc;
use std::{io, thread};

use tokio::runtime::{Handle, Runtime};
use tracing::warn;

use super::cluster::{self, ClusterNode};
use super::contents::Contents;
#[cfg(feature = "http")]
use super::control::Control;
use super::error::StartError;
use super::folder::open_folder;
use super::in_process::{self, BrokerNetwork, BrokerSetup, InProcessCluster};
use super::parts::{Lasting, OpenError};
use super::{Broker, Parts, scheduler};
use crate::config::{Address, BrokerConfig, HttpPort, Layers, Listener};
use crate::faults::{ChaosPlan, Faults};
#[cfg(feature = "http")]
use crate::http::HttpService;
use crate::network::{Bound, BrokerPorts, Descriptors, Server, unauthenticated_port_warnings};
use crate::security::tls::TlsPlan;
use crate::security::{LoginSettings, OAuth};
use crate::storage::disk::{Disk, OsDisk};
use crate::storage::{Store, Watchdog};

/// The most worker threads that may do disk work at once.
const MAX_BUSY_THREADS: usize = 8;

/// What a start needs besides the settings and the folder.
#[derive(Clone, Default)]
pub(super) struct Extras {
    pub contents: Contents,
    pub chaos: Option<ChaosPlan>,
    /// Whether `ottla.faults` is on by default, as long as no other machine can reach the broker.
    pub has_faults_on_loopback: bool,
}

/// The parts that are open. A reset replaces them.
pub(super) struct Running {
    /// Under `--brokers N`, these are the controller's.
    pub parts: Arc<Parts>,
    pub in_process: Option<Arc<InProcessCluster>>,
    _watchdog: Option<Watchdog>,
}

impl Running {
    /// Opens a lone broker, the controller of `--brokers N`, or the node of a cluster. It blocks, and needs no runtime.
    pub fn open(
        store: Store,
        config: BrokerConfig,
        node: Option<Arc<ClusterNode>>,
        lasting: Lasting,
        max_open_files: usize,
    ) -> Result<Self, OpenError> {
        if !config.layers.has_several_brokers() {
            let parts = Parts::open_with(store.into(), config, node, lasting)?.into();
            return Ok(Self { parts, in_process: None, _watchdog: None });
        }
        let cluster = InProcessCluster::open(store.into(), &config.layers, lasting, max_open_files)?;
        Ok(Self { parts: cluster.controller.clone(), in_process: Some(cluster), _watchdog: None })
    }

    /// Begins a lone broker's background work. A node of a cluster has yet to recover its logs, and begins once it has.
    pub fn attach(&mut self, runtime: &Handle) -> io::Result<()> {
        self._watchdog =
            Some(self.parts.store.gate.attach(runtime.clone(), runtime.metrics().num_workers() - 1)?);
        if self.parts.cluster.is_none() {
            scheduler::spawn_tasks(&self.parts);
        }
        Ok(())
    }

    /// Every node of the process, with the one that has the journals last.
    pub fn nodes(&self) -> Vec<Arc<Parts>> {
        self.in_process.iter().flat_map(|cluster| cluster.brokers()).chain([self.parts.clone()]).collect()
    }
}

/// Starts a broker from validated settings. Tests use `wrap_disk` to slow the real disk down.
pub(super) fn start(
    mut layers: Layers,
    data_dir: Option<PathBuf>,
    Extras { contents, chaos, has_faults_on_loopback }: Extras,
    is_stopped: &mut dyn FnMut() -> bool,
    wrap_disk: impl FnOnce(OsDisk) -> Arc<dyn Disk>,
) -> Result<Broker, StartError> {
    contents.check()?;
    let configured = Listener::all(&layers)?;
    // Read the security settings first, so that a mistake in them is reported before a port is bound or a folder made.
    let logins = LoginSettings::read(&layers)?;
    let (tls, oauth) = (TlsPlan::read(&layers, &configured, &logins)?, OAuth::read(&layers, &logins)?);

    let listeners = configured.iter().cloned().map(Bound::new).collect::<Result<Vec<_>, _>>()?;
    let http = Bound::for_http(HttpPort::of(&layers)?, &configured[0])?;
    if has_faults_on_loopback
        && http.is_some()
        && !listeners.iter().chain(&http).any(Bound::is_beyond_loopback)
    {
        layers.start_up.entry("ottla.faults".into()).or_insert_with(|| "true".into());
    }
    let warnings = unauthenticated_port_warnings(&layers, &listeners, http.as_ref());
    layers.bound_http_url = http.as_ref().map(|bound| url_of(&bound.listener, &bound.listener.address));
    let config = BrokerConfig::new(layers);
    let brokers =
        BrokerPorts::bind_others(&configured, listeners, config.layers.broker_ids(), config.allows_faults)?;

    let descriptors = Descriptors::of_this_process();
    let (folder, mut store) = open_folder(data_dir, config.fsync, descriptors.files, wrap_disk)?;
    in_process::arrange(&store, &config.layers)?;
    let node = ClusterNode::open(&mut store, &config, &brokers[0])?;
    let faults = Arc::new(Faults::new(config.allows_faults, chaos));
    let lasting = Lasting { faults, metrics: Arc::default(), oauth: oauth.into() };
    let running = Running::open(store, config, node.clone(), lasting, descriptors.files)?;
    let (parts, in_process) = (running.parts.clone(), running.in_process.clone());
    if node.is_none() {
        cluster::forget_attempt_to_join(&parts.store);
    }
    // Reserve space now, as the disk may fill before the first record comes. If it is already full, the first write
    // tries again.
    let _ = parts.store.require_reserve();
    let http_listener = http.as_ref().map(|bound| &bound.listener);
    // From here on, a failure drops `broker`, which closes the data.
    let mut broker = Broker {
        addresses: brokers.iter().flat_map(BrokerPorts::listeners).map(|it| it.address.clone()).collect(),
        bootstrap_servers: bootstrap_servers(&brokers),
        http_url: http_listener.map(|http| url_of(http, &reachable(&http.address))),
        ca_file: None,
        runtime: None,
        #[cfg(feature = "http")]
        http: None,
        running: Arc::new(running.into()),
        data_dir: parts.store.root.clone(),
        folder,
    };
    let tls = tls.build(broker.data_dir(), !broker.is_ephemeral(), http_listener, &parts.store.clock)?;
    broker.ca_file.clone_from(&tls.ca_file);
    parts.oauth.open_issuer(&parts.metadata.config().layers, &parts.store)?;
    if parts.cluster.is_none() {
        contents.put_into(&parts)?;
    }

    let runtime = broker.runtime.insert(new_runtime()?);
    let entered = runtime.enter();
    broker.running.lock().attach(runtime.handle())?;
    let server = Server::new(parts.kafka_apis().into(), tls, descriptors);
    #[cfg(feature = "http")]
    let (service, commands) = {
        let addresses = brokers.iter().map(|broker| reachable(&broker.first_address()));
        let (services, kafka) = (parts.http_services(http.is_some()), Listener::guarding_http(&configured));
        HttpService::new(services, kafka, http_listener, addresses.collect())
    };
    let server_of_broker = || if in_process.is_some() { server.sibling() } else { server.clone() };
    let mut networks =
        Vec::from_iter(brokers.into_iter().map(|ports| BrokerNetwork { ports, server: server_of_broker() }));
    let setup = BrokerSetup {
        contents,
        server: server.clone(),
        #[cfg(feature = "http")]
        http: service.clone(),
    };
    if let Some(cluster) = &in_process {
        cluster::wait_for(
            is_stopped,
            cluster.clone().start(BrokerNetwork::endpoints(&networks), setup.clone()),
        )?;
        networks.iter_mut().try_for_each(|network| cluster.serve(network))?;
    } else if let Some(node) = &node {
        // Other nodes ask as soon as this one leads a partition.
        #[cfg(feature = "http")]
        crate::network::answer_peers_with(&server.apis(), service.clone());
        node.start(&parts, &server, &mut networks[0].ports, setup.contents.clone(), is_stopped)?;
    } else {
        networks[0].ports.open(&server)?;
    }
    #[cfg(feature = "http")]
    {
        let (has_http_port, running, mut setup) = (http.is_some(), broker.running.clone(), setup);
        if parts.faults.is_on() && matches!(broker.folder, super::FolderGuard::Temporary(_)) {
            setup.contents = setup.contents.with_copies_in(&broker.data_dir)?;
        }
        if let Some(bound) = http {
            server.listen_for_http(bound, &configured[0], service.clone())?;
        }
        broker.http = Some(service);
        tokio::spawn(Control { running, networks, setup, has_http_port, descriptors }.serve(commands));
    }
    drop(entered);
    for warning in &warnings {
        warn!("{warning}");
    }
    Ok(broker)
}

fn new_runtime() -> io::Result<Runtime> {
    let busy_threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_BUSY_THREADS);
    // There is one more worker than may do disk work at once, so that one is always free for heartbeats.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(busy_threads + 1).thread_name("ottla").enable_io().enable_time().build()
}

fn bootstrap_servers(brokers: &[BrokerPorts]) -> String {
    let firsts = brokers.iter().flat_map(|broker| broker.listeners().take(1));
    Vec::from_iter(firsts.map(|first| reachable(&first.address).to_string())).join(",")
}

fn url_of(http: &Listener, address: &Address) -> String {
    format!("{}://{address}", if http.protocol.has_tls { "https" } else { "http" })
}

/// Returns an address that clients on this machine can connect to: a wildcard host becomes `localhost`.
fn reachable(address: &Address) -> Address {
    Address {
        host: if address.is_wildcard() { "localhost".into() } else { address.host.clone() },
        port: address.port,
    }
}

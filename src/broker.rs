//! The public [`Broker`]: starts all the parts, and stops them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io, thread};

use tempfile::TempDir;
use tokio::runtime::Runtime;
use tracing::warn;

use crate::api::Service;
use crate::auth::LoginSettings;
use crate::auth::tls::{TlsError, TlsPlan};
use crate::cluster::{AdminError, NewTopic, is_internal};
use crate::config::{
    Address, BrokerConfig, ConfigError, HttpPort, Layers, Listener, Overrides, refuse_unknown_listeners,
    without_secrets,
};
use crate::log::disk::OsDisk;
use crate::log::{DiskGate, Durability, FolderError, FolderLock, Store};
use crate::node::{Node, OpenError, spawn_upkeep};
use crate::server::{BindError, Bound, BrokerPorts, Descriptors, Server, open_doors};
use crate::wire::Now;

const MAX_BUSY_THREADS: usize = 8;
pub(crate) const FREE_PORT_LISTENER: &str = "PLAINTEXT://127.0.0.1:0";

/// Why a broker could not start. It prints as one sentence that says what to do.
#[derive(Debug)]
pub struct Error(Box<Cause>);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("Cannot create the topic {0:?}: {1}")]
    Topic(String, AdminError),
    #[error("Cannot make a temporary folder ({0}): point TMPDIR at a writable one")]
    Temporary(io::Error),
    #[error("Cannot start: {0}")]
    System(#[from] io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}

/// Describes a broker to start. By default it takes a free port on loopback, and keeps its data in a
/// temporary folder that is removed when it stops.
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    settings: Overrides,
    /// `log.dirs` is a list of trimmed texts, and so cannot spell every path.
    data_dir: Option<PathBuf>,
    topics: Vec<DeclaredTopic>,
    /// Only the program has an HTTP port unasked.
    is_program: bool,
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("settings", &without_secrets(&self.settings))
            .field("data_dir", &self.data_dir)
            .field("topics", &self.topics)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct DeclaredTopic {
    pub name: String,
    /// `None` for the default.
    pub partitions: Option<u32>,
    /// If it has to be created.
    pub compacts: bool,
}

impl Builder {
    pub(crate) fn for_program() -> Self {
        Self { is_program: true, ..Self::default() }
    }

    /// Listens on this `HOST:PORT`. Port 0 takes a free one.
    pub fn listen(self, address: impl AsRef<str>) -> Self {
        self.set("listeners", format!("PLAINTEXT://{}", address.as_ref()))
    }

    /// Serves the schema registry on this `HOST:PORT`, which [`Broker::http_url`] then gives. Port 0 takes a free one.
    #[cfg(feature = "http")]
    pub fn http(self, address: impl AsRef<str>) -> Self {
        self.set("ottla.http", address.as_ref())
    }

    /// Shows this many brokers, for testing failover. They share the one process and the one copy of the data.
    pub fn brokers(self, count: u8) -> Self {
        self.set("ottla.brokers", count.to_string())
    }

    /// Lets tests inject faults and stop brokers, through [`Broker::http_url`]. It turns the HTTP port on.
    #[cfg(feature = "http")]
    pub fn faults(mut self) -> Self {
        self.settings.entry("ottla.http".into()).or_insert_with(|| HttpPort::Auto.to_string());
        self.set("ottla.faults", "true")
    }

    /// Keeps the data in this folder, which is made if need be, and finds it there again at the next start.
    pub fn data_dir(mut self, path: impl AsRef<Path>) -> Self {
        self.data_dir = Some(path.as_ref().into());
        self.set("log.dirs", path.as_ref().display().to_string())
    }

    /// Makes sure that this topic exists, with at least this many partitions.
    pub fn topic(self, name: impl Into<String>, partitions: u32) -> Self {
        self.declare_topic(DeclaredTopic { name: name.into(), partitions: Some(partitions), compacts: false })
    }

    pub(crate) fn declare_topic(mut self, topic: DeclaredTopic) -> Self {
        self.topics.push(topic);
        self
    }

    /// Sets one of Kafka's broker settings, such as `num.partitions`.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }

    /// Starts the broker, on threads of its own. It serves clients by the time this returns.
    pub fn start(self) -> Result<Broker, Error> {
        self.try_start().map_err(|cause| Error(cause.into()))
    }

    fn try_start(mut self) -> Result<Broker, Cause> {
        self.settings.entry("listeners".into()).or_insert_with(|| FREE_PORT_LISTENER.into());
        if !self.is_program {
            self.settings.entry("ottla.http".into()).or_insert_with(|| HttpPort::Off.to_string());
        }
        let exact_dir =
            self.data_dir.filter(|path| self.settings.get("log.dirs") == Some(&path.display().to_string()));
        let layers = Layers { start_up: self.settings, ..Layers::default() };
        let without_effect = layers.check_start_up()?;
        if !without_effect.is_empty() {
            warn!("these settings have no effect in ottla: {}", without_effect.join(", "));
        }
        let data_dir = if exact_dir.is_some() { exact_dir } else { layers.data_dir()? };
        let asked = Listener::all(&layers)?;
        // Before a port is taken or a folder made.
        let tls = TlsPlan::read(&layers, &asked, &LoginSettings::read(&layers)?)?;
        refuse_unknown_listeners(&layers, &asked)?;
        let listeners = asked.iter().cloned().map(Bound::new).collect::<Result<Vec<_>, _>>()?;
        let http = Bound::for_http(HttpPort::of(&layers)?, &asked[0])?;
        let warnings = open_doors(&layers, &listeners, http.as_ref());

        let config = BrokerConfig::new(layers);
        let ids = config.node_id..=config.node_id + (config.broker_count as i32 - 1);
        let mut brokers = BrokerPorts::bind_others(&asked, listeners, ids, config.allows_faults)?;
        let firsts = brokers.iter().flat_map(|broker| broker.listeners().take(1));
        let descriptors = Descriptors::of_this_process();
        let (folder, store) = open_folder(data_dir, config.fsync, descriptors.files)?;
        let node = Arc::new(Node::open(store, config, Now::read())?);
        // The disk may fill before the first record comes. If it is full now, that record tries again.
        let _ = node.cluster.store.require_reserve();
        let mut broker = Broker {
            addresses: brokers
                .iter()
                .flat_map(BrokerPorts::listeners)
                .map(|listener| listener.address.clone())
                .collect(),
            bootstrap_servers: Vec::from_iter(firsts.map(|first| reachable(&first.address).to_string()))
                .join(","),
            http_url: http.as_ref().map(|bound| url_of(&bound.listener)),
            ca_file: None,
            runtime: None,
            node: node.clone(),
            _folder: folder,
        };
        let tls = tls.carry_out(
            broker.data_dir(),
            !broker.is_ephemeral(),
            http.as_ref().map(|bound| &bound.listener),
        )?;
        broker.ca_file.clone_from(&tls.ca_file);
        for topic in self.topics {
            ensure_topic(&node, &topic).map_err(|error| Cause::Topic(topic.name, error))?;
        }

        let busy_threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_BUSY_THREADS);
        // One more than may be inside the disk at once, so that one is always free for heartbeats.
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = broker.runtime.insert(
            runtime
                .worker_threads(busy_threads + 1)
                .thread_name("ottla")
                .enable_io()
                .enable_time()
                .build()?,
        );
        let entered = runtime.enter();
        let gate = Arc::new(DiskGate::new(runtime.handle().clone(), busy_threads)?);
        spawn_upkeep(&node, &gate);
        let server = Server::new(Service::new(node.clone(), gate.clone()), tls, descriptors);
        brokers.iter_mut().try_for_each(|broker| broker.open(&server))?;
        #[cfg(feature = "http")]
        if let Some(bound) = http {
            tokio::spawn(crate::node::keep_history(node.clone(), gate.clone()));
            let addresses = brokers
                .iter()
                .enumerate()
                .map(|(place, broker)| reachable(&broker.first_address(place)))
                .collect();
            let (front, orders) = crate::http::Front::new(node, gate, &asked, &bound.listener, addresses);
            server.listen_for_http(bound, &asked[0], front)?;
            tokio::spawn(server.obey(brokers, orders));
        }
        drop(entered);
        warnings.iter().for_each(|warning| warn!("{warning}"));
        Ok(broker)
    }
}

/// What keeps a data folder ours.
#[expect(dead_code, reason = "each does its work on drop")]
enum Folder {
    Kept(FolderLock),
    Temporary(TempDir),
}

fn open_folder(
    data_dir: Option<PathBuf>,
    fsync: bool,
    max_open_files: usize,
) -> Result<(Folder, Arc<Store>), Cause> {
    let (root, folder, durability) = match data_dir {
        Some(path) => {
            let lock = FolderLock::acquire(&path)?;
            (
                std::path::absolute(path)?,
                Folder::Kept(lock),
                if fsync { Durability::Fsync } else { Durability::Background },
            )
        }
        None if fsync => {
            return Err(
                ConfigError::Other("--fsync needs a data folder: name one with --data-dir".into()).into()
            );
        }
        None => {
            let temporary = TempDir::with_prefix("ottla-").map_err(Cause::Temporary)?;
            (temporary.path().into(), Folder::Temporary(temporary), Durability::Ephemeral)
        }
    };
    let disk = Arc::new(OsDisk { syncs: durability != Durability::Ephemeral });
    Ok((folder, Arc::new(Store::new(root, disk, durability, max_open_files))))
}

fn ensure_topic(
    node: &Node,
    DeclaredTopic { name, partitions, compacts }: &DeclaredTopic,
) -> Result<(), AdminError> {
    if is_internal(name) {
        return Err(AdminError::InvalidRequest(
            "it is internal, and ottla creates it when it is needed".into(),
        ));
    }
    let count = partitions.map_or(-1, |count| count.try_into().unwrap_or(i32::MAX));
    match node.cluster.topic(name).map(|topic| topic.partitions.len() as i32) {
        None => {
            let topic = NewTopic {
                name: name.into(),
                layout: node.cluster.spread(count, -1),
                overrides: Ok(Overrides::from_iter(
                    compacts.then(|| ("cleanup.policy".into(), "compact".into())),
                )),
            };
            node.cluster.create_topics(&[topic], false).remove(0).map(drop)
        }
        Some(present) if present < count => node.cluster.add_partitions(name, count, None, false),
        Some(present) => {
            if count > 0 && present > count {
                warn!("the topic {name} keeps its {present} partitions, as a topic cannot shrink to {count}");
            }
            Ok(())
        }
    }
}

fn url_of(http: &Listener) -> String {
    format!("{}://{}", if http.protocol.has_tls { "https" } else { "http" }, reachable(&http.address))
}

/// An address for clients on this machine.
fn reachable(address: &Address) -> Address {
    Address {
        host: if address.is_wildcard() { "localhost".into() } else { address.host.clone() },
        port: address.port,
    }
}

/// A running broker. It stops when it is dropped, and leaves no thread, descriptor or temporary file.
///
/// Each has a port and data of its own, so tests can run side by side:
///
/// ```
/// use std::net::TcpStream;
///
/// let brokers: Vec<_> = (0..100).map(|_| ottla::Broker::builder().start()).collect::<Result<_, _>>()?;
/// let addresses: std::collections::HashSet<_> = brokers.iter().map(|broker| broker.bootstrap_servers().to_owned()).collect();
/// assert_eq!(addresses.iter().filter(|address| TcpStream::connect(address).is_ok()).count(), 100);
/// # Ok::<(), ottla::Error>(())
/// ```
pub struct Broker {
    addresses: Vec<Address>,
    bootstrap_servers: String,
    http_url: Option<String>,
    ca_file: Option<PathBuf>,
    runtime: Option<Runtime>,
    node: Arc<Node>,
    _folder: Folder,
}

impl Broker {
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The value for a client's `bootstrap.servers`.
    pub fn bootstrap_servers(&self) -> &str {
        &self.bootstrap_servers
    }

    /// The value for a client's `schema.registry.url`, if the HTTP port is on.
    pub fn http_url(&self) -> Option<&str> {
        self.http_url.as_deref()
    }

    /// The PEM file of the CA that clients must trust, if `ottla.tls` has made the broker's certificate.
    pub fn ca_file(&self) -> Option<&Path> {
        self.ca_file.as_deref()
    }

    /// Closes all connections, syncs the data, and returns when the broker's threads have ended.
    pub fn shutdown(self) {}

    pub(crate) fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    pub(crate) fn is_ephemeral(&self) -> bool {
        self.node.cluster.store.durability == Durability::Ephemeral
    }

    pub(crate) fn data_dir(&self) -> &Path {
        &self.node.cluster.store.root
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("bootstrap_servers", &self.bootstrap_servers).finish_non_exhaustive()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.node.cluster.store.begin_stopping();
        // On a thread of its own, as tokio forbids this inside the caller's runtime.
        if let Some(runtime) = self.runtime.take() {
            let _ = thread::spawn(move || drop(runtime)).join();
        }
        self.node.close();
    }
}

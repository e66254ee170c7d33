//! Starts the parts in order: ports, data, certificates, topics, and then the threads that serve.

use std::path::PathBuf;
use std::sync::Arc;
use std::{io, thread};

use tokio::runtime::Runtime;
use tracing::warn;

use super::error::StartError;
use super::folder::open_folder;
use super::{Broker, Parts, scheduler};
use crate::config::{Address, BrokerConfig, HttpPort, Layers, Listener, Overrides};
use crate::metadata::{AdminError, NewTopic, is_internal};
use crate::network::{Bound, BrokerPorts, Descriptors, Server, unauthenticated_port_warnings};
use crate::security::LoginSettings;
use crate::security::tls::TlsPlan;
use crate::storage::complete_now;
use crate::storage::disk::{Disk, OsDisk};

/// The most worker threads that may do disk work at once.
const MAX_BUSY_THREADS: usize = 8;

/// A topic that must exist by the time the broker serves clients.
#[derive(Clone, Debug)]
pub(crate) struct DeclaredTopic {
    pub name: String,
    /// `None` means the broker's default, `num.partitions`.
    pub partitions: Option<u32>,
    /// Whether to create the topic as a compacted one. An existing topic keeps its policy.
    pub compacts: bool,
}

/// Starts a broker from validated settings. Tests use `wrap_disk` to slow the real disk down.
pub(super) fn start(
    layers: Layers,
    data_dir: Option<PathBuf>,
    topics: Vec<DeclaredTopic>,
    wrap_disk: impl FnOnce(OsDisk) -> Arc<dyn Disk>,
) -> Result<Broker, StartError> {
    let configured = Listener::all(&layers)?;
    // Read the security settings first, so that a mistake in them is reported before a port is bound or a folder made.
    let tls = TlsPlan::read(&layers, &configured, &LoginSettings::read(&layers)?)?;

    let listeners = configured.iter().cloned().map(Bound::new).collect::<Result<Vec<_>, _>>()?;
    let http = Bound::for_http(HttpPort::of(&layers)?, &configured[0])?;
    let warnings = unauthenticated_port_warnings(&layers, &listeners, http.as_ref());
    let config = BrokerConfig::new(layers);
    let ids = config.node_id..=config.node_id + (config.broker_count as i32 - 1);
    let mut brokers = BrokerPorts::bind_others(&configured, listeners, ids, config.allows_faults)?;

    let descriptors = Descriptors::of_this_process();
    let (folder, store) = open_folder(data_dir, config.fsync, descriptors.files, wrap_disk)?;
    let parts = Arc::new(Parts::open(store, config)?);
    // Reserve space now, as the disk may fill before the first record comes. If it is already full, the first write
    // tries again.
    let _ = parts.store.require_reserve();
    let http_listener = http.as_ref().map(|bound| &bound.listener);
    // From here on, a failure drops `broker`, which closes the data.
    let mut broker = Broker {
        addresses: brokers.iter().flat_map(BrokerPorts::listeners).map(|it| it.address.clone()).collect(),
        bootstrap_servers: bootstrap_servers(&brokers),
        http_url: http_listener.map(url_of),
        ca_file: None,
        runtime: None,
        _watchdog: None,
        parts: parts.clone(),
        _folder: folder,
    };
    let tls = tls.build(broker.data_dir(), !broker.is_ephemeral(), http_listener, &parts.store.clock)?;
    broker.ca_file.clone_from(&tls.ca_file);
    for topic in topics {
        complete_now(ensure_topic(&parts, &topic)).map_err(|error| StartError::Topic(topic.name, error))?;
    }

    let busy_threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_BUSY_THREADS);
    let runtime = broker.runtime.insert(new_runtime(busy_threads)?);
    let entered = runtime.enter();
    broker._watchdog = Some(parts.store.gate.attach(runtime.handle().clone(), busy_threads)?);
    scheduler::spawn_tasks(&parts);
    let server = Server::new(parts.kafka_apis(), tls, descriptors);
    for ports in &mut brokers {
        ports.open(&server)?;
    }
    #[cfg(feature = "http")]
    if let Some(bound) = http {
        let services = Arc::new(parts.http_services());
        tokio::spawn(crate::http::sample_history(services.clone()));
        let addresses = brokers
            .iter()
            .enumerate()
            .map(|(index, broker)| reachable(&broker.first_address(index)))
            .collect();
        let (http_state, orders) =
            crate::http::HttpState::new(services, &configured, &bound.listener, addresses);
        server.listen_for_http(bound, &configured[0], http_state)?;
        tokio::spawn(server.run_broker_commands(brokers, orders));
    }
    drop(entered);
    for warning in &warnings {
        warn!("{warning}");
    }
    Ok(broker)
}

fn new_runtime(busy_threads: usize) -> io::Result<Runtime> {
    // There is one more worker than may do disk work at once, so that one is always free for heartbeats.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(busy_threads + 1).thread_name("ottla").enable_io().enable_time().build()
}

/// Creates the topic, or adds partitions to it if it has too few.
async fn ensure_topic(
    parts: &Parts,
    DeclaredTopic { name, partitions, compacts }: &DeclaredTopic,
) -> Result<(), AdminError> {
    if is_internal(name) {
        return Err(AdminError::InvalidRequest(
            "it is internal, and ottla creates it when it is needed".into(),
        ));
    }
    let count = partitions.map_or(-1, |count| count.try_into().unwrap_or(i32::MAX));
    match parts.replicas.topic(name).map(|topic| topic.partitions.len() as i32) {
        None => {
            let mut overrides = Overrides::new();
            if *compacts {
                overrides.insert("cleanup.policy".into(), "compact".into());
            }
            let topic = NewTopic {
                name: name.into(),
                layout: parts.metadata.image().spread(count, -1),
                overrides: Ok(overrides),
            };
            parts.controller.create_topic(topic).await.map(drop)
        }
        Some(present) if present < count => parts.controller.add_partitions(name, count, None, false).await,
        Some(present) => {
            if count > 0 && present > count {
                warn!("the topic {name} keeps its {present} partitions, as a topic cannot shrink to {count}");
            }
            Ok(())
        }
    }
}

fn bootstrap_servers(brokers: &[BrokerPorts]) -> String {
    let firsts = brokers.iter().flat_map(|broker| broker.listeners().take(1));
    Vec::from_iter(firsts.map(|first| reachable(&first.address).to_string())).join(",")
}

fn url_of(http: &Listener) -> String {
    format!("{}://{}", if http.protocol.has_tls { "https" } else { "http" }, reachable(&http.address))
}

/// Returns an address that clients on this machine can connect to: a wildcard host becomes `localhost`.
fn reachable(address: &Address) -> Address {
    Address {
        host: if address.is_wildcard() { "localhost".into() } else { address.host.clone() },
        port: address.port,
    }
}

//! Starts the parts in order: ports, data, certificates, topics, and then the threads that serve.

use std::path::PathBuf;
use std::sync::Arc;
use std::{io, thread};

use tokio::runtime::Runtime;
use tracing::warn;

use super::error::Cause;
use super::folder::open_folder;
use super::{Broker, Parts, scheduler};
use crate::config::{Address, BrokerConfig, HttpPort, Layers, Listener, Overrides};
use crate::metadata::{AdminError, NewTopic, is_internal};
use crate::network::{Bound, BrokerPorts, Descriptors, Server, open_doors};
use crate::security::LoginSettings;
use crate::security::tls::TlsPlan;
use crate::storage::complete_now;
use crate::storage::disk::{Disk, OsDisk};

const MAX_BUSY_THREADS: usize = 8;

#[derive(Clone, Debug)]
pub(crate) struct DeclaredTopic {
    pub name: String,
    /// `None` for the default.
    pub partitions: Option<u32>,
    /// If it has to be created.
    pub compacts: bool,
}

/// Tests use `wrap_disk` to slow the real disk down.
pub(super) fn start(
    layers: Layers,
    data_dir: Option<PathBuf>,
    topics: Vec<DeclaredTopic>,
    wrap_disk: impl FnOnce(OsDisk) -> Arc<dyn Disk>,
) -> Result<Broker, Cause> {
    let asked = Listener::all(&layers)?;
    // Before a port is taken or a folder made.
    let tls = TlsPlan::read(&layers, &asked, &LoginSettings::read(&layers)?)?;

    let listeners = asked.iter().cloned().map(Bound::new).collect::<Result<Vec<_>, _>>()?;
    let http = Bound::for_http(HttpPort::of(&layers)?, &asked[0])?;
    let warnings = open_doors(&layers, &listeners, http.as_ref());
    let config = BrokerConfig::new(layers);
    let ids = config.node_id..=config.node_id + (config.broker_count as i32 - 1);
    let mut brokers = BrokerPorts::bind_others(&asked, listeners, ids, config.allows_faults)?;

    let descriptors = Descriptors::of_this_process();
    let (folder, store) = open_folder(data_dir, config.fsync, descriptors.files, wrap_disk)?;
    let parts = Arc::new(Parts::open(store, config)?);
    // The disk may fill before the first record comes. If it is full now, that record tries again.
    let _ = parts.store.require_reserve();
    let http_listener = http.as_ref().map(|bound| &bound.listener);
    // From here on, a failure drops this, which closes the data.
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
    let tls = tls.carry_out(broker.data_dir(), !broker.is_ephemeral(), http_listener, &parts.store.clock)?;
    broker.ca_file.clone_from(&tls.ca_file);
    for topic in topics {
        complete_now(ensure_topic(&parts, &topic)).map_err(|error| Cause::Topic(topic.name, error))?;
    }

    let busy_threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_BUSY_THREADS);
    let runtime = broker.runtime.insert(new_runtime(busy_threads)?);
    let entered = runtime.enter();
    broker._watchdog = Some(parts.store.gate.attach(runtime.handle().clone(), busy_threads)?);
    scheduler::spawn_tasks(&parts);
    let server = Server::new(parts.kafka_apis(), tls, descriptors);
    brokers.iter_mut().try_for_each(|broker| broker.open(&server))?;
    #[cfg(feature = "http")]
    if let Some(bound) = http {
        let services = Arc::new(parts.http_services());
        tokio::spawn(crate::http::keep_history(services.clone()));
        let addresses = brokers
            .iter()
            .enumerate()
            .map(|(place, broker)| reachable(&broker.first_address(place)))
            .collect();
        let (http_state, orders) = crate::http::HttpState::new(services, &asked, &bound.listener, addresses);
        server.listen_for_http(bound, &asked[0], http_state)?;
        tokio::spawn(server.obey(brokers, orders));
    }
    drop(entered);
    warnings.iter().for_each(|warning| warn!("{warning}"));
    Ok(broker)
}

fn new_runtime(busy_threads: usize) -> io::Result<Runtime> {
    // One more than may be inside the disk at once, so that one is always free for heartbeats.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(busy_threads + 1).thread_name("ottla").enable_io().enable_time().build()
}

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
            let topic = NewTopic {
                name: name.into(),
                layout: parts.metadata.image().spread(count, -1),
                overrides: Ok(Overrides::from_iter(
                    compacts.then(|| ("cleanup.policy".into(), "compact".into())),
                )),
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

/// An address for clients on this machine.
fn reachable(address: &Address) -> Address {
    Address {
        host: if address.is_wildcard() { "localhost".into() } else { address.host.clone() },
        port: address.port,
    }
}

//! Returns the process to how it started.
//!
//! A reset does not undo changes one by one. It stops all work on the old parts, empties the folder, and opens new parts
//! as a start does, so nothing can be left over. Only what clients remember is then carried across, because they stay
//! connected and must go on working.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::task::block_in_place;
use tracing::info;

use super::Parts;
use super::control::Control;
use super::error::StartError;
use super::in_process::BrokerNetwork;
use super::parts::{Lasting, OpenError};
use super::start::Running;
use crate::config::BrokerConfig;
use crate::security::tls::CA_FOLDER;
use crate::storage::complete_now;

impl Control {
    pub(super) async fn reset(&mut self) -> Result<(), StartError> {
        let (old, nodes) = self.halt().await;
        let mut running = block_in_place(|| self.open_afresh(&old, &nodes))?;
        let (parts, in_process) = (running.parts.clone(), running.in_process.clone());
        // Even if the contents cannot be put back, the broker serves again, so that a later reset can mend that.
        let mut filled = Ok(());
        if in_process.is_none() {
            filled = block_in_place(|| self.setup.contents.put_into(&parts));
        }
        running.attach(&Handle::current())?;
        let _stopped = std::mem::replace(&mut *self.running.lock(), running);
        self.setup.server.replace_apis(parts.kafka_apis().into());
        if let Some(cluster) = &in_process {
            filled =
                cluster.clone().start(BrokerNetwork::endpoints(&self.networks), self.setup.clone()).await;
        }
        self.setup.http.replace(parts.http_services(self.has_http_port));
        for network in &mut self.networks {
            match &in_process {
                Some(cluster) => cluster.serve(network)?,
                None if network.ports.is_open() => {}
                None => network.ports.open(&network.server)?,
            }
        }
        info!("the broker has been reset");
        filled
    }

    /// Stops all work. Returns the parts that have the journals, and those of every node.
    async fn halt(&self) -> (Arc<Parts>, Vec<Arc<Parts>>) {
        let (old, nodes, in_process) = {
            let running = self.running.lock();
            (running.parts.clone(), running.nodes(), running.in_process.clone())
        };
        old.begin_stopping();
        let halt_brokers = async {
            if let Some(cluster) = &in_process {
                cluster.halt_brokers().await;
            }
        };
        tokio::join!(old.tasks.stop(), halt_brokers);

        let present =
            nodes.iter().flat_map(|node| node.coordinators.groups.present_among(old.faults.members.all()));
        old.faults.members.evict(&HashSet::from_iter(present), old.store.clock.real_instant());
        old.faults.reset();
        if let Some(observer) = &self.setup.contents.observer {
            observer.on_reset();
        }
        (old, nodes)
    }

    fn open_afresh(&self, old: &Parts, nodes: &[Arc<Parts>]) -> Result<Running, StartError> {
        for node in nodes {
            node.replicas.abandon_logs();
        }
        // Every log is in a folder. The files beside them, such as the one with the cluster's id, stay.
        for entry in std::fs::read_dir(&old.store.root)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() && entry.file_name() != CA_FOLDER {
                old.store.disk.remove_folder(&entry.path())?;
            }
        }
        let max_open_files = self.descriptors.files;
        let store = old.store.sibling(old.store.root.clone(), max_open_files);
        let mut layers = old.metadata.config().layers.clone();
        layers.this_broker.clear();
        layers.all_brokers.clear();
        let lasting =
            Lasting { faults: old.faults.clone(), metrics: old.metrics.clone(), oauth: old.oauth.clone() };
        let running = Running::open(store, BrokerConfig::new(layers), None, lasting, max_open_files)?;

        let parts = &running.parts;
        complete_now(parts.controller.inherit(&old.controller)).map_err(OpenError::from)?;
        for node in nodes {
            parts.coordinators.transactions.inherit(&node.coordinators.transactions);
        }
        parts.registry.inherit(&old.registry);
        Ok(running)
    }
}

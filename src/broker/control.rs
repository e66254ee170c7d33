//! Carries out the routes' commands, one at a time: stopping, killing, pausing and starting a broker, cutting and healing
//! a link, and a reset. A command is answered once the cluster has come to rest after it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::sleep;
use tracing::{error, info};

use super::in_process::{BrokerNetwork, BrokerSetup, InProcessCluster};
use super::start::Running;
use crate::config::CONTROLLER_ID;
use crate::http::{BrokerCommand, BrokerCommands, BrokerOrder, Command};
use crate::network::Descriptors;

/// How long a broker that is about to crash goes on answering, with no follower copying what it stores.
const TIME_BEFORE_CRASH: Duration = Duration::from_millis(100);

pub(super) struct Control {
    pub running: Arc<Mutex<Running>>,
    pub networks: Vec<BrokerNetwork>,
    pub setup: BrokerSetup,
    pub has_http_port: bool,
    pub descriptors: Descriptors,
}

impl Control {
    pub async fn serve(mut self, mut commands: BrokerCommands) {
        let faults = self.running.lock().parts.faults.clone();
        loop {
            let BrokerCommand { command, done } = tokio::select! {
                Some(command) = commands.recv() => command,
                id = faults.links.doomed() => {
                    self.crash(id).await;
                    continue;
                }
            };
            let outcome = match command {
                Command::Broker { id, order } => self.carry_out(id, order).await,
                Command::Link { ends, is_cut } => {
                    faults.links.set_cut(ends, is_cut);
                    self.settle().await;
                    Ok(())
                }
                Command::Reset => self.reset().await.map_err(|cause| {
                    error!("the reset failed: {cause}");
                    format!("The reset failed: {cause}")
                }),
            };
            let _ = done.send(outcome);
        }
    }

    fn in_process(&self) -> Option<Arc<InProcessCluster>> {
        self.running.lock().in_process.clone()
    }

    async fn settle(&self) {
        if let Some(cluster) = self.in_process() {
            cluster.settle().await;
        }
    }

    async fn crash(&mut self, id: i32) {
        let faults = self.running.lock().parts.faults.clone();
        sleep(TIME_BEFORE_CRASH).await;
        let killed = self.carry_out(id, BrokerOrder::Kill).await;
        faults.links.note_crashed();
        if let Err(problem) = killed.and(self.carry_out(id, BrokerOrder::Start).await) {
            error!("{problem}");
        }
        faults.links.end_crash();
    }

    /// An order that finds the broker as it would leave it does nothing.
    async fn carry_out(&mut self, id: i32, order: BrokerOrder) -> Result<(), String> {
        let parts = self.running.lock().parts.clone();
        let cluster = self.in_process();
        let network = self
            .networks
            .iter_mut()
            .find(|network| network.ports.id == id)
            .ok_or(format!("There is no broker {id}"))?;
        let (links, is_running) = (&parts.faults.links, network.ports.is_open());
        let done = match (order, &cluster) {
            (BrokerOrder::Pause, _) if is_running => {
                links.set_paused(id, true);
                "is paused"
            }
            (BrokerOrder::Resume, _) if links.is_paused(id) => {
                links.set_paused(id, false);
                "has resumed"
            }
            (BrokerOrder::Start, Some(cluster)) if !is_running => {
                // It would wait for its registration, and the command that heals the link would wait for it.
                if links.is_cut([id, CONTROLLER_ID]) {
                    return Err(format!(
                        "Broker {id} cannot start until its link to the controller is healed"
                    ));
                }
                let started = cluster.start_broker(network, &self.setup).await;
                started.map_err(|error| format!("Broker {id} cannot start: {error}"))?;
                "has started"
            }
            (BrokerOrder::Start, None) if !is_running => {
                let opened = network.ports.open(&network.server);
                let mut started =
                    opened.map_err(|error| format!("Broker {id} cannot have its port back: {error}"));
                if started.is_ok() {
                    started =
                        parts.controller.set_lone_broker_live(true).await.map_err(|error| error.to_string());
                }
                if started.is_err() {
                    network.ports.close().await;
                }
                started.map(|()| "has started")?
            }
            (BrokerOrder::Stop | BrokerOrder::Kill, _) if is_running => {
                // A broker that cannot reach the controller has nobody to hand its partitions to.
                let is_clean = order == BrokerOrder::Stop && links.is_open([id, CONTROLLER_ID]);
                if let Some(cluster) = &cluster {
                    cluster.end_broker(network, is_clean).await;
                } else {
                    parts.controller.set_lone_broker_live(false).await.map_err(|error| error.to_string())?;
                    network.ports.close().await;
                }
                links.set_paused(id, false);
                if order == BrokerOrder::Stop { "has stopped" } else { "has been killed" }
            }
            _ => return Ok(()),
        };
        info!("broker {id} {done}");
        self.settle().await;
        Ok(())
    }
}

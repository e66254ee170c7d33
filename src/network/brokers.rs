//! Each broker's ports, and opening and closing them as it is started and stopped.

use std::io;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::advertise::ports_for;
use super::{BindError, Bound, Server};
#[cfg(feature = "http")]
use crate::config::Address;
use crate::config::Listener;

/// One listener of one broker.
pub(super) struct BoundListener {
    pub broker_id: i32,
    pub listener: Listener,
    /// Where each broker has this listener, as clients are told.
    pub advertised_ports: Arc<[u16]>,
}

pub(crate) struct BrokerPorts {
    id: i32,
    doors: Vec<(Arc<BoundListener>, Bound)>,
    accepting: Vec<JoinHandle<()>>,
    /// Each of its connections listens to this, if it can be stopped at all.
    stop: Option<watch::Sender<()>>,
}

impl BrokerPorts {
    /// The first broker's come first, so that the others cannot take a port that was asked for.
    pub fn bind_others(
        asked: &[Listener],
        first: Vec<Bound>,
        ids: std::ops::RangeInclusive<i32>,
        can_stop: bool,
    ) -> Result<Vec<Self>, BindError> {
        let mut brokers = Vec::from_iter(ids.map(|id| Self {
            id,
            doors: Vec::new(),
            accepting: Vec::new(),
            stop: can_stop.then(|| watch::Sender::new(())),
        }));
        for (listener, first) in asked.iter().zip(first) {
            let others =
                (1..brokers.len() as u16).map(|offset| Bound::past(listener.clone(), offset, "--listen"));
            let all: Vec<Bound> = [Ok(first)].into_iter().chain(others).collect::<Result<_, _>>()?;
            let advertised_ports = ports_for(listener, all.iter().map(|bound| bound.listener.address.port));
            for (broker, bound) in brokers.iter_mut().zip(all) {
                let door = BoundListener {
                    broker_id: broker.id,
                    listener: bound.listener.clone(),
                    advertised_ports: advertised_ports.clone(),
                };
                broker.doors.push((Arc::new(door), bound));
            }
        }
        Ok(brokers)
    }

    /// In the order of `listeners`.
    pub fn listeners(&self) -> impl Iterator<Item = &Listener> {
        self.doors.iter().map(|(door, _)| &door.listener)
    }

    /// Its first listener's, as far as that is advertised.
    #[cfg(feature = "http")]
    pub fn first_address(&self, place: usize) -> Address {
        let door = &self.doors[0].0;
        let host = door.listener.hosts().filter(|host| !host.is_empty()).last().unwrap_or_default();
        Address { host: host.into(), port: door.advertised_ports[place] }
    }

    /// Serves until it is closed, or the runtime ends.
    pub fn open(&mut self, server: &Arc<Server>) -> io::Result<()> {
        for (door, bound) in &mut self.doors {
            let (door, stop) = (door.clone(), self.stop.as_ref().map(watch::Sender::subscribe));
            let serve = move |server: Arc<Server>, stream, address| {
                server.serve(stream, address, door.clone(), stop.clone())
            };
            self.accepting.extend(server.accept(bound.listen()?, serve)?);
        }
        Ok(())
    }

    /// Ends once its connections have.
    #[cfg(feature = "http")]
    async fn close(&mut self) {
        for task in self.accepting.drain(..) {
            task.abort();
            let _ = task.await;
        }
        self.doors.iter_mut().for_each(|(_, bound)| bound.hold());
        if let Some(stop) = &self.stop {
            stop.send_replace(());
            stop.closed().await;
        }
    }
}

#[cfg(feature = "http")]
impl Server {
    /// Carries out one order after another. Stopping a stopped broker, or starting a live one, does nothing.
    pub async fn obey(self: Arc<Self>, mut brokers: Vec<BrokerPorts>, mut orders: crate::http::Orders) {
        while let Some((id, is_live, done)) = orders.recv().await {
            if let Some(broker) = brokers.iter_mut().find(|broker| broker.id == id) {
                let _ = done.send(self.set_live(broker, is_live).await);
            }
        }
    }

    async fn set_live(self: &Arc<Self>, broker: &mut BrokerPorts, is_live: bool) -> Result<(), String> {
        let (metadata, id) = (&self.apis.shared.metadata, broker.id);
        if metadata.brokers().is_live(id) == is_live {
            return Ok(());
        }
        let opened = if is_live { broker.open(self) } else { Ok(()) };
        let outcome = match opened {
            Ok(()) => self
                .apis
                .owners
                .controller
                .set_broker_live(id, is_live)
                .await
                .map_err(|error| error.to_string()),
            Err(error) => Err(format!("Broker {id} cannot have its port back: {error}")),
        };
        if !metadata.brokers().is_live(id) {
            broker.close().await;
        }
        outcome
    }
}

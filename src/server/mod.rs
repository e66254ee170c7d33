//! Listeners and connections. A bad request costs its own connection and nothing else.

mod admission;
mod advertise;
mod bind;
mod brokers;
mod budget;
mod connection;
mod exposure;
mod frames;
mod handshake;
#[cfg(feature = "http")]
mod http;
mod login;
mod outbox;
mod stream;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(crate) use admission::Descriptors;
pub(crate) use bind::{BindError, Bound};
pub(crate) use brokers::BrokerPorts;
pub(crate) use exposure::open_doors;
use kafka_protocol::messages::BrokerId;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracing::{debug, warn};

use self::admission::Admission;
use self::brokers::Door;
use self::budget::Budget;
use self::connection::Closed;
use self::stream::Stream;
use crate::api::{Peer, Service};
use crate::auth::tls::Tls;
use crate::config::{BrokerConfig, Listener, Values};

/// After a failed accept, which would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Server {
    service: Service,
    tls: Tls,
    budget: Budget,
    admission: Admission,
    connection_count: AtomicU64,
}

impl Server {
    pub fn new(service: Service, tls: Tls, descriptors: Descriptors) -> Arc<Self> {
        let budget = Budget::new(service.node.cluster.config().integer("queued.max.request.bytes"));
        Arc::new(Self {
            service,
            tls,
            budget,
            admission: Admission::new(descriptors.connections),
            connection_count: AtomicU64::new(0),
        })
    }

    fn accept<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        sockets: Vec<std::net::TcpListener>,
        serve: impl Fn(Arc<Self>, TcpStream, SocketAddr) -> F + Clone + Send + 'static,
    ) -> std::io::Result<Vec<JoinHandle<()>>> {
        let spawn = |socket| {
            let (server, socket, serve) = (self.clone(), TcpListener::from_std(socket)?, serve.clone());
            Ok(tokio::spawn(async move {
                loop {
                    match socket.accept().await {
                        Ok((stream, address)) => drop(tokio::spawn(serve(server.clone(), stream, address))),
                        Err(error) => {
                            server.admission.complain(format_args!("cannot accept a connection: {error}"));
                            tokio::time::sleep(ACCEPT_PAUSE).await;
                        }
                    }
                    // Lets the new task take its place, or be refused, before a crowd uses up the descriptors.
                    server.service.node.gate().yield_now().await;
                }
            }))
        };
        sockets.into_iter().map(spawn).collect()
    }

    async fn serve(
        self: Arc<Self>,
        stream: TcpStream,
        address: SocketAddr,
        door: Arc<Door>,
        mut stop: Option<watch::Receiver<()>>,
    ) {
        let config = self.service.node.cluster.config();
        let Some(_place) = self.admission.admit(address, Some(&door.listener.name), &config) else { return };
        let Ok(local) = stream.set_nodelay(true).and_then(|()| stream.local_addr()) else { return };
        let host = advertise::host_for(&door.listener, (address, local), config.has_published_port);
        let peer = Peer {
            connection_id: self.connection_count.fetch_add(1, Relaxed),
            client_host: format!("/{}", address.ip().to_canonical()).into(),
            address: address.ip().to_canonical(),
            principal: Default::default(),
            broker_id: BrokerId(door.broker_id),
            advertised_host: host.into(),
            advertised_ports: door.advertised_ports.clone(),
            has_come_back: false.into(),
            is_named: false.into(),
        };
        let _listed = self.service.node.meters.connect(peer.connection_id, peer.address);
        let logins = self.service.node.users.settings.of(&door.listener.name);
        let serving = async {
            let stream = self.secure(stream, &door.listener, &peer, &config).await?;
            connection::serve(&self, stream, &peer, &config, logins).await
        };
        let served = tokio::select! {
            biased;
            Some(()) = async { stop.as_mut()?.changed().await.ok() } => Ok(()),
            served = serving => served,
        };
        if let Err(closed) = served {
            self.log(address, closed);
        }
        self.service.disconnect(&peer).await;
    }

    async fn secure(
        &self,
        socket: TcpStream,
        listener: &Listener,
        peer: &Peer,
        config: &BrokerConfig,
    ) -> Result<Stream, Closed> {
        let Some(acceptor) = self.tls.acceptor(listener) else { return Ok(Stream::plain(socket)) };
        // Boxed, or every plain connection's task would have room for it.
        let (stream, principal) =
            Box::pin(handshake::shake_hands(acceptor, socket, config.max_stall)).await?;
        if let Some(principal) = principal {
            peer.principal.get_or_init(|| principal);
        }
        Ok(Stream::secured(stream))
    }

    fn log(&self, address: SocketAddr, closed: Closed) {
        match closed {
            Closed::Handshake(_) => {
                self.admission.complain(format_args!("a TLS handshake from {address} failed: {closed}"))
            }
            Closed::BeforeLogin(_) => {
                self.admission.complain(format_args!("a login from {address} failed: {closed}"))
            }
            _ if closed.is_noteworthy() => warn!("closed the connection from {address}: {closed}"),
            _ => debug!("the connection from {address} ended: {closed}"),
        }
    }
}

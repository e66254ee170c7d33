//! Listeners and connections. A bad request costs its own connection and nothing else.

mod admission;
mod advertise;
mod bind;
mod brokers;
mod budget;
mod connection;
mod exposure;
mod frames;
#[cfg(feature = "tls")]
mod handshake;
#[cfg(feature = "http")]
mod http;
mod login;
mod outbox;
mod stream;
#[cfg_attr(not(feature = "tls"), path = "tls_session_absent.rs")]
mod tls_session;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(crate) use admission::Descriptors;
pub(crate) use bind::{BindError, Bound};
pub(crate) use brokers::BrokerPorts;
pub(crate) use exposure::open_doors;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracing::{debug, warn};

use self::admission::Admission;
use self::brokers::BoundListener;
use self::budget::Budget;
use self::connection::Closed;
use self::stream::Stream;
use crate::api::{KafkaApis, Peer};
use crate::config::{BrokerConfig, Listener};
use crate::protocol::messages::BrokerId;
use crate::security::tls::Tls;

/// After a failed accept, which would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Server {
    apis: KafkaApis,
    #[cfg_attr(not(feature = "tls"), expect(dead_code, reason = "it has no acceptors"))]
    tls: Tls,
    budget: Budget,
    admission: Admission,
    connection_count: AtomicU64,
}

impl Server {
    pub fn new(apis: KafkaApis, tls: Tls, descriptors: Descriptors) -> Arc<Self> {
        let budget = Budget::new(apis.shared.metadata.config().max_queued_request_bytes);
        Arc::new(Self {
            admission: Admission::new(descriptors.connections, apis.shared.clock().clone()),
            apis,
            tls,
            budget,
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
                            server.admission.warn(format_args!("cannot accept a connection: {error}"));
                            tokio::time::sleep(ACCEPT_PAUSE).await;
                        }
                    }
                    // Lets the new task take its place, or be refused, before a crowd uses up the descriptors.
                    server.apis.shared.gate().yield_now().await;
                }
            }))
        };
        sockets.into_iter().map(spawn).collect()
    }

    async fn serve(
        self: Arc<Self>,
        stream: TcpStream,
        address: SocketAddr,
        door: Arc<BoundListener>,
        mut stop: Option<watch::Receiver<()>>,
    ) {
        let config = self.apis.shared.metadata.config();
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
            parked: false.into(),
        };
        let _listed = self.apis.shared.metrics.connect(
            peer.connection_id,
            peer.address,
            self.apis.shared.clock().timestamp(),
        );
        let logins = self.apis.owners.users.settings.of(&door.listener.name);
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
        self.apis.disconnect(&peer).await;
    }

    #[cfg(not(feature = "tls"))]
    async fn secure(
        &self,
        socket: TcpStream,
        _: &Listener,
        _: &Peer,
        _: &BrokerConfig,
    ) -> Result<Stream, Closed> {
        Ok(Stream::plain(socket))
    }

    #[cfg(feature = "tls")]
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
            #[cfg(feature = "tls")]
            Closed::Handshake(_) => {
                self.admission.warn(format_args!("a TLS handshake from {address} failed: {closed}"))
            }
            Closed::BeforeLogin(_) => {
                self.admission.warn(format_args!("a login from {address} failed: {closed}"))
            }
            _ if closed.is_noteworthy() => warn!("closed the connection from {address}: {closed}"),
            _ => debug!("the connection from {address} ended: {closed}"),
        }
    }
}

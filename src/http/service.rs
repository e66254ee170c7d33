//! The way into the routes, for the HTTP port's connections and for the methods of `Broker`. It lasts through resets,
//! each of which gives it a new [`HttpState`].

use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::Request;
use axum::response::{IntoResponse, Response};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use super::api::reset::ResetOrder;
use super::control::{BrokerCommand, BrokerCommands, Command};
use super::sessions::Sessions;
use super::{HttpError, HttpState, Services};
use crate::config::{Address, Listener, Protocol};

/// What the routes know of the broker's ports. It lasts through resets.
pub(super) struct Ports {
    /// The host names that the broker was configured with.
    pub host_names: Vec<String>,
    /// The address at which each broker is reached, in the order of their ids.
    pub addresses: Vec<Address>,
    /// The name of the first Kafka listener, whose addresses are shown for the brokers of a cluster.
    pub listener: String,
    pub protocol: Protocol,
    pub needs_login: bool,
    pub sessions: Sessions,
    pub commands: mpsc::Sender<BrokerCommand>,
}

impl Ports {
    /// Returns the HTTP port's URL, for a client that has reached it with this Host header.
    pub fn url_at(&self, host: &str) -> String {
        format!("{}://{host}", if self.protocol.has_tls { "https" } else { "http" })
    }
}

pub(crate) struct HttpService {
    ports: Arc<Ports>,
    current: watch::Sender<Arc<Routes>>,
}

struct Routes {
    state: Arc<HttpState>,
    /// Built for the first request, so that start-up does not pay for it.
    router: OnceLock<Router>,
}

impl HttpService {
    /// `own` is the HTTP port's listener, if that is on. The caller must serve the commands that this also returns.
    pub fn new(
        services: Arc<Services>,
        kafka: &[Listener],
        own: Option<&Listener>,
        addresses: Vec<Address>,
    ) -> (Arc<Self>, BrokerCommands) {
        let (commands, received) = mpsc::channel(1);
        let ports = Arc::new(Ports {
            host_names: kafka.iter().chain(own).flat_map(Listener::hosts).map(String::from).collect(),
            addresses,
            listener: kafka.first().map(|first| first.name.clone()).unwrap_or_default(),
            protocol: own.map(|own| own.protocol).unwrap_or_default(),
            needs_login: kafka.iter().any(|listener| listener.protocol.has_sasl),
            sessions: Sessions::default(),
            commands,
        });
        let current = watch::Sender::new(Routes::new(services, &ports));
        (Arc::new(Self { ports, current }), received)
    }

    /// A service for another node of this process, which answers only this one's questions.
    pub fn sibling(&self, services: Arc<Services>) -> Arc<Self> {
        Arc::new(Self {
            ports: self.ports.clone(),
            current: watch::Sender::new(Routes::new(services, &self.ports)),
        })
    }

    pub fn replace(&self, services: Arc<Services>) {
        self.current.send_replace(Routes::new(services, &self.ports));
    }

    /// The request's extensions must hold its `Caller`.
    pub async fn call(&self, request: Request<Body>) -> Response {
        self.try_call(request).await.into_response()
    }

    /// Answers another node's question. The caller must have checked that the peer has `ClusterAction`.
    pub async fn answer_peer(&self, message: Bytes) -> Bytes {
        let state = self.current.borrow().state.clone();
        state.answer_peer(message).await
    }

    async fn try_call(&self, request: Request<Body>) -> Result<Response, HttpError> {
        let interrupted = || HttpError::new(503, "The broker was reset during this request");
        let routes = self.routes().await.ok_or_else(interrupted)?;
        let router = routes.router.get_or_init(|| routes.state.router()).clone();
        let answer = TowerToHyperService::new(router).call(request);
        let Ok(response) = routes.state.services.tasks.run(answer).await.ok_or_else(interrupted)?;
        // A reset stops every handler, so the handler that asks for one only marks its response.
        if response.extensions().get::<ResetOrder>().is_some() {
            routes.state.command(Command::Reset).await?;
        }
        Ok(response)
    }

    /// Waits out a reset that is under way.
    async fn routes(&self) -> Option<Arc<Routes>> {
        let mut current = self.current.subscribe();
        let time_limit = current.borrow().state.services.metadata.config().max_stall;
        let serving = current.wait_for(|routes| !routes.state.services.tasks.is_stopped());
        Some(timeout(time_limit, serving).await.ok()?.ok()?.clone())
    }
}

impl Routes {
    fn new(services: Arc<Services>, ports: &Arc<Ports>) -> Arc<Self> {
        Arc::new(Self { state: HttpState::new(services, ports), router: OnceLock::new() })
    }
}

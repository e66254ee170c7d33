//! The HTTP front. Every route is behind the same guards, and every refusal is JSON in Confluent's shape.

mod body;
mod brokers;
mod console;
mod control;
mod extract;
mod faults;
mod groups;
mod guard;
mod history;
mod lag;
mod login;
mod metrics;
mod names;
mod refusal;
mod registry;
mod services;
mod visitor;

use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Json, Router};
pub(crate) use brokers::Orders;
pub(crate) use history::keep_history;
use serde_json::json;
pub(crate) use services::Services;
use tokio::sync::{Semaphore, mpsc};

use self::refusal::Refusal;
use self::services::ServedApi;
use self::visitor::Visitor;
use crate::config::{Address, Listener, Protocol};
use crate::rate_limited_log::RateLimitedLog;

/// Requests that compile or scan, at once.
const MAX_WORKING: usize = 4;

/// Shared by all requests.
pub(crate) struct HttpState {
    services: Arc<Services>,
    /// The host names that the broker was configured with.
    hosts: Vec<String>,
    /// Where each broker is reached, and how.
    addresses: Vec<Address>,
    protocol: Protocol,
    needs_login: bool,
    /// One at a time, so that guessing cannot take more than a core.
    checking_password: Semaphore,
    warnings: RateLimitedLog,
    orders: mpsc::Sender<brokers::Order>,
    working: Semaphore,
    registry_turns: registry::Turns,
    body_bytes: Semaphore,
    unread_bytes: Arc<Semaphore>,
}

type Shared = axum::extract::State<Arc<HttpState>>;

impl HttpState {
    pub fn new(
        services: Arc<Services>,
        kafka: &[Listener],
        own: &Listener,
        addresses: Vec<Address>,
    ) -> (Arc<Self>, Orders) {
        let hosts = kafka.iter().chain([own]).flat_map(Listener::hosts).map(String::from).collect();
        let (orders, received) = mpsc::channel(1);
        let state = Self {
            warnings: RateLimitedLog::new(services.replicas.clock().clone()),
            services,
            hosts,
            addresses,
            protocol: own.protocol,
            needs_login: kafka.iter().any(|listener| listener.protocol.has_sasl),
            checking_password: Semaphore::new(1),
            orders,
            working: Semaphore::new(MAX_WORKING),
            registry_turns: registry::Turns::default(),
            body_bytes: Semaphore::new(body::MAX_BODY_BYTES_IN_ALL),
            unread_bytes: Semaphore::new(body::MAX_UNREAD_BYTES).into(),
        };
        (Arc::new(state), received)
    }

    pub fn router(self: &Arc<Self>) -> Router {
        registry::routes()
            .merge(console::routes())
            // This port is served last, so an answer means that the broker serves.
            .route(guard::HEALTH, get(async || Json(json!({"status": "ok"}))))
            .route("/metrics", get(metrics::metrics))
            .nest("/api", control::routes(self))
            .layer(from_fn_with_state(self.clone(), guard::guard))
            .with_state(self.clone())
    }

    /// For work that may take long, or block.
    async fn work<T>(&self, work: impl FnOnce(&Services) -> T) -> T {
        let _turn = self.working.acquire().await;
        self.services.replicas.gate().blocking(|| work(&self.services)).await
    }
}

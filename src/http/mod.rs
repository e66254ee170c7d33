//! The HTTP port: the schema registry's REST API, the console, `/metrics`, `/health`, the JSON API under `/api`, and
//! the OAuth issuer.
//!
//! Every route is behind `guard`, which checks the request's origin and login, and bounds its body. Handlers authorize
//! against Kafka's ACLs through `HttpContext`. An error is JSON in Confluent's format, except that the console's
//! handlers answer with a page. Work that can block or take long goes through `HttpState::work`, which bounds how much
//! of it runs at once. In a cluster, `cluster` brings what other nodes own.

mod api;
mod body;
mod cluster;
mod commits;
mod console;
mod context;
mod control;
mod error;
mod extract;
mod guard;
mod history;
mod issuer;
mod lag;
mod login;
mod metrics;
mod names;
mod records;
mod registry;
mod service;
mod services;
mod sessions;
mod shortfall;
mod view;

use std::sync::Arc;

#[cfg(feature = "cli")]
pub(crate) use api::faults::rule_json;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Json, Router};
pub(crate) use control::{BrokerCommand, BrokerCommands, BrokerOrder, Command};
pub(crate) use history::sample_history;
#[cfg(feature = "cli")]
pub(crate) use names::{api_key, api_name};
use serde_json::json;
pub(crate) use service::HttpService;
pub(crate) use services::Services;
#[cfg(feature = "cli")]
pub(crate) use shortfall::{Behind, DEFAULT_WAIT_MS, Shortfall};
use tokio::sync::{Mutex, Semaphore};

use self::context::HttpContext;
use self::error::HttpError;
use self::service::Ports;
use self::services::ServedApi;
use crate::rate_limited_log::RateLimitedLog;

/// How many requests may compile schemas or scan logs at once.
const MAX_BLOCKING_REQUESTS: usize = 4;

/// The state that all HTTP requests share, until a reset.
struct HttpState {
    services: Arc<Services>,
    ports: Arc<Ports>,
    /// It differs after a restart or a reset, which is how an open page learns of one.
    run_id: u32,
    /// Passwords are checked one at a time, so that guessing cannot take more than one core.
    password_permit: Semaphore,
    warnings: RateLimitedLog,
    /// Held while the clock is being moved.
    clock_turn: Arc<Mutex<()>>,
    work_permits: Semaphore,
    /// One permit for each request that waits for a group to catch up.
    group_wait_permits: Semaphore,
    record_wait_permits: Semaphore,
    /// Other nodes' questions about logs have permits of their own, because the askers hold work permits.
    log_question_permits: Semaphore,
    registry_permits: registry::Permits,
    /// One permit for each byte of the large request bodies that are in memory.
    request_budget: Semaphore,
    /// One permit for each byte of the large responses that clients have yet to read.
    response_budget: Arc<Semaphore>,
}

type SharedState = axum::extract::State<Arc<HttpState>>;

impl HttpState {
    fn new(services: Arc<Services>, ports: &Arc<Ports>) -> Arc<Self> {
        Arc::new(Self {
            warnings: RateLimitedLog::new(services.replicas.clock().clone()),
            services,
            ports: ports.clone(),
            run_id: fastrand::u32(..),
            password_permit: Semaphore::new(1),
            clock_turn: Arc::default(),
            work_permits: Semaphore::new(MAX_BLOCKING_REQUESTS),
            record_wait_permits: Semaphore::new(api::records::MAX_WAITS),
            group_wait_permits: Semaphore::new(api::wait::MAX_WAITS),
            log_question_permits: Semaphore::new(cluster::MAX_LOG_QUESTIONS),
            registry_permits: registry::Permits::default(),
            request_budget: Semaphore::new(body::MAX_TOTAL_BODY_BYTES),
            response_budget: Semaphore::new(body::MAX_UNREAD_BYTES).into(),
        })
    }

    fn router(self: &Arc<Self>) -> Router {
        registry::routes(self)
            .merge(console::routes(self))
            .merge(issuer::routes())
            // The HTTP port is the last to start, so an answer here means that the broker is serving.
            .route(guard::HEALTH, get(async || Json(json!({"status": "ok"}))))
            .route("/metrics", get(metrics::metrics))
            .nest("/api", api::routes(self))
            .layer(from_fn_with_state(self.clone(), guard::guard))
            .with_state(self.clone())
    }

    /// Runs work that may block or take long, once one of the `MAX_BLOCKING_REQUESTS` permits is free.
    async fn work<T>(&self, work: impl FnOnce(&Services) -> T) -> T {
        let _permit = self.work_permits.acquire().await;
        self.services.replicas.gate().blocking(|| work(&self.services)).await
    }
}

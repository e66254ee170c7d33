//! The HTTP front. Every route is behind the same guards, and every refusal is JSON in Confluent's shape.

mod brokers;
mod control;
mod extract;
mod faults;
mod groups;
mod guard;
mod refusal;
mod registry;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
pub(crate) use brokers::Orders;
use tokio::sync::{Semaphore, mpsc};

use self::refusal::Refusal;
use crate::log::DiskGate;
use crate::node::Node;

/// Requests that compile, scan or write, at once. They must leave threads for the log's syncs.
const MAX_WORKING: usize = 4;

/// Shared by all requests.
pub(crate) struct Front {
    node: Arc<Node>,
    gate: Arc<DiskGate>,
    /// The host names that the broker was configured with.
    hosts: Vec<String>,
    orders: mpsc::Sender<brokers::Order>,
    working: Semaphore,
    body_bytes: Semaphore,
}

type Shared = axum::extract::State<Arc<Front>>;

impl Front {
    pub fn new(node: Arc<Node>, gate: Arc<DiskGate>, hosts: Vec<String>) -> (Arc<Self>, Orders) {
        let (orders, received) = mpsc::channel(1);
        let (working, body_bytes) =
            (Semaphore::new(MAX_WORKING), Semaphore::new(guard::MAX_BODY_BYTES_IN_ALL));
        (Arc::new(Self { node, gate, hosts, orders, working, body_bytes }), received)
    }

    pub fn router(self: &Arc<Self>) -> Router {
        registry::routes()
            .nest("/api", control::routes(self))
            .layer(from_fn_with_state(self.clone(), guard::guard))
            .with_state(self.clone())
    }

    /// For work that may take long, or block.
    async fn work<T>(&self, work: impl FnOnce(&Node) -> T) -> T {
        let _turn = self.working.acquire().await;
        self.gate.slow(|| work(&self.node)).await
    }
}

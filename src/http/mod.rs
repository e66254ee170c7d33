//! The HTTP front. Every route is behind the same guards, and every refusal is JSON in Confluent's shape.

mod extract;
mod guard;
mod refusal;
mod registry;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use tokio::sync::Semaphore;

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
    working: Semaphore,
    body_bytes: Semaphore,
}

type Shared = axum::extract::State<Arc<Front>>;

impl Front {
    pub fn new(node: Arc<Node>, gate: Arc<DiskGate>, hosts: Vec<String>) -> Arc<Self> {
        let (working, body_bytes) =
            (Semaphore::new(MAX_WORKING), Semaphore::new(guard::MAX_BODY_BYTES_IN_ALL));
        Arc::new(Self { node, gate, hosts, working, body_bytes })
    }

    pub fn router(self: &Arc<Self>) -> Router {
        registry::routes().layer(from_fn_with_state(self.clone(), guard::guard)).with_state(self.clone())
    }

    /// For work that may take long, or block.
    async fn work<T>(&self, work: impl FnOnce(&Node) -> T) -> T {
        let _turn = self.working.acquire().await;
        self.gate.slow(|| work(&self.node)).await
    }
}

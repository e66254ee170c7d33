//! `/api/brokers`: stopping and starting them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::extract::Path;
use super::{HttpState, Refusal, Shared};

/// For whoever owns the ports: a broker's id, whether it is to be live, and where to say that it is done.
pub(crate) type Order = (i32, bool, oneshot::Sender<Result<(), String>>);
pub(crate) type Orders = mpsc::Receiver<Order>;

pub(super) async fn stop(State(state): Shared, Path(id): Path<String>) -> Result<Json<Value>, Refusal> {
    state.set_live(&id, false).await
}

pub(super) async fn start(State(state): Shared, Path(id): Path<String>) -> Result<Json<Value>, Refusal> {
    state.set_live(&id, true).await
}

impl HttpState {
    pub(super) async fn set_live(&self, id: &str, is_live: bool) -> Result<Json<Value>, Refusal> {
        let ids = Vec::from_iter(self.services.metadata.brokers().ids());
        let known = id.parse().ok().filter(|id| ids.contains(id));
        let id = known
            .ok_or_else(|| Refusal::new(404, format!("There is no broker {id}: the ids are {ids:?}")))?;
        let (done, outcome) = oneshot::channel();
        let order = async {
            self.orders.send((id, is_live, done)).await.ok()?;
            outcome.await.ok()
        };
        let outcome = timeout(self.services.metadata.config().max_stall, order).await.ok().flatten();
        outcome.ok_or(StatusCode::SERVICE_UNAVAILABLE)?.map_err(|problem| Refusal::new(500, problem))?;
        Ok(Json(json!({"id": id, "running": is_live})))
    }
}

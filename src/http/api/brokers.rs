//! `/api/brokers`: shows the brokers. It stops, kills, pauses and starts them by sending a command to the `broker`
//! module, which owns them.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, post};
use serde_json::{Value, json};

use super::listing::NoQuery;
use crate::config::{Address, CONTROLLER_ID};
use crate::http::control::{BrokerOrder, Command};
use crate::http::extract::Path;
use crate::http::view::brokers::BrokerRow;
use crate::http::{HttpContext, HttpError, HttpState, SharedState};

pub(super) async fn list(cx: HttpContext, _: NoQuery) -> Json<Value> {
    Json(cx.work(|services| cx.brokers(services)).await.iter().map(|row| broker_json(&cx, row)).collect())
}

pub(super) async fn show(
    cx: HttpContext,
    Path(id): Path<String>,
    _: NoQuery,
) -> Result<Json<Value>, HttpError> {
    let id = cx.state.broker_id(&id)?;
    let rows = cx.work(|services| cx.brokers(services)).await;
    Ok(Json(broker_json(&cx, rows.iter().find(|row| row.id == id).ok_or(StatusCode::NOT_FOUND)?)))
}

fn broker_json(cx: &HttpContext, row: &BrokerRow) -> Value {
    let mut broker = json!({
        "id": row.id,
        "address": row.address.as_ref().map(Address::to_string),
        "security_protocol": cx.state.ports.protocol.name(),
        "running": row.is_running,
        "paused": row.is_paused,
        "partitions_led": row.leads.0,
    });
    if let Some(member) = &row.member {
        broker["state"] = member.state.into();
        broker["rack"] = member.rack.clone().into();
        broker["active_controller"] = member.is_active_controller.into();
    }
    broker
}

pub(super) async fn cluster(cx: HttpContext, _: NoQuery) -> Json<Value> {
    let services = &cx.state.services;
    let node_id = *services.metadata.config().layers.broker_ids().start();
    Json(json!({
        "cluster_id": services.metadata.cluster_id(),
        "node_id": node_id,
        "replicated": services.is_cluster(),
        "active_controller": if services.quorum.is_some() { services.active_controller() } else { Some(node_id) },
    }))
}

/// The route that gives the broker in its path this order.
pub(super) fn route(order: BrokerOrder) -> MethodRouter<Arc<HttpState>> {
    post(async move |State(state): SharedState, Path(id): Path<String>| state.order(&id, order).await)
}

impl HttpState {
    pub(super) fn broker_id(&self, id: &str) -> Result<i32, HttpError> {
        let ids = Vec::from_iter(self.services.metadata.brokers().ids());
        let known = id.parse().ok().filter(|id| ids.contains(id));
        known.ok_or_else(|| HttpError::new(404, format!("There is no broker {id}: the ids are {ids:?}")))
    }

    /// Gives a broker an order, and waits for that to be carried out.
    pub(in crate::http) async fn order(
        &self,
        id: &str,
        order: BrokerOrder,
    ) -> Result<Json<Value>, HttpError> {
        let (id, services) = (self.broker_id(id)?, &self.services);
        if order == BrokerOrder::Pause && !services.is_running(id) {
            return Err(HttpError::new(409, format!("Broker {id} is not running, so it cannot be paused")));
        }
        if order == BrokerOrder::Start
            && !services.is_running(id)
            && services.faults.links.is_cut([id, CONTROLLER_ID])
        {
            return Err(HttpError::new(
                409,
                format!("Broker {id} cannot start until its link to the controller is healed"),
            ));
        }
        self.command(Command::Broker { id, order }).await?;
        let (is_running, is_paused) = (services.is_running(id), services.faults.links.is_paused(id));
        Ok(Json(json!({"id": id, "running": is_running, "paused": is_paused})))
    }
}

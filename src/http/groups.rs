//! `/api/groups`: rebalancing a group, and ending a member's session.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};

use super::extract::Path;
use super::{HttpState, Refusal, Shared};
use crate::coordinator::group::{ForcedRebalance, ForcedRebalanceError};
use crate::protocol::StrBytes;

pub(super) async fn rebalance(
    State(state): Shared,
    Path(group): Path<String>,
) -> Result<Json<Value>, Refusal> {
    state.force_rebalance(group.clone().into(), ForcedRebalance::Rebalance).await?;
    Ok(Json(json!({"group": group})))
}

pub(super) async fn expire(
    State(state): Shared,
    Path((group, member)): Path<(String, String)>,
) -> Result<Json<Value>, Refusal> {
    state.force_rebalance(group.clone().into(), ForcedRebalance::Expire(member.clone().into())).await?;
    Ok(Json(json!({"group": group, "member": member})))
}

impl HttpState {
    async fn force_rebalance(&self, id: StrBytes, forced: ForcedRebalance) -> Result<(), Refusal> {
        let refusal = |error| match error {
            ForcedRebalanceError::NoGroup => Refusal::new(404, format!("There is no group {id:?}")),
            ForcedRebalanceError::NoMember(member) => {
                Refusal::new(404, format!("The group {id:?} has no member {member:?}"))
            }
            ForcedRebalanceError::Empty => {
                Refusal::new(409, format!("The group {id:?} has no members to rebalance"))
            }
        };
        let unavailable = |error| Refusal::new(503, format!("The group {id:?} cannot be stored: {error}"));
        let shard = self
            .services
            .coordinators
            .groups
            .runtime
            .shard(&id)
            .ok_or_else(|| refusal(ForcedRebalanceError::NoGroup))?;
        let now = self.services.replicas.clock().now();
        let written =
            shard.write(now, |groups| groups.force_rebalance(&id, &forced, &*self.services.metadata, now));
        written.await.map_err(unavailable)?.map_err(refusal)?;
        shard.synced().await.map_err(unavailable)
    }
}

//! `/api/groups`: rebalancing a group, and ending a member's session.

use axum::Json;
use axum::extract::State;
use kafka_protocol::protocol::StrBytes;
use serde_json::{Value, json};

use super::extract::Path;
use super::{Front, Refusal, Shared};
use crate::group::{Upset, UpsetError};
use crate::wire::Now;

pub(super) async fn rebalance(
    State(front): Shared,
    Path(group): Path<String>,
) -> Result<Json<Value>, Refusal> {
    front.upset(group.clone().into(), Upset::Rebalance).await?;
    Ok(Json(json!({"group": group})))
}

pub(super) async fn expire(
    State(front): Shared,
    Path((group, member)): Path<(String, String)>,
) -> Result<Json<Value>, Refusal> {
    front.upset(group.clone().into(), Upset::Expire(member.clone().into())).await?;
    Ok(Json(json!({"group": group, "member": member})))
}

impl Front {
    async fn upset(&self, id: StrBytes, upset: Upset) -> Result<(), Refusal> {
        let refusal = |error| match error {
            UpsetError::NoGroup => Refusal::new(404, format!("There is no group {id:?}")),
            UpsetError::NoMember(member) => {
                Refusal::new(404, format!("The group {id:?} has no member {member:?}"))
            }
            UpsetError::Empty => Refusal::new(409, format!("The group {id:?} has no members to rebalance")),
        };
        let unavailable = |error| Refusal::new(503, format!("The group {id:?} cannot be stored: {error}"));
        let shard = self.node.groups.shard(&id).ok_or_else(|| refusal(UpsetError::NoGroup))?;
        let now = Now::read();
        let written = shard.write(now, |groups| groups.upset(&id, &upset, &self.node.cluster, now));
        written.await.map_err(unavailable)?.map_err(refusal)?;
        shard.synced().await.map_err(unavailable)
    }
}

//! Lets a client's test force a rebalance or a session timeout. Each takes the same path as the real event.

#![cfg_attr(not(feature = "http"), allow(dead_code, reason = "tests ask through the HTTP port"))]

use super::{ClusterView, GroupCoordinator, GroupRecord, Groups, Members, RebalanceCause};
use crate::clock::Now;
use crate::coordinator::Decision;
use crate::protocol::{ResponseError, StrBytes};

pub(crate) enum ForcedRebalance {
    Rebalance,
    /// This member's session times out.
    Expire(StrBytes),
}

pub(crate) enum ForcedRebalanceError {
    NoGroup,
    NoMember(StrBytes),
    Empty,
    NotStored(ResponseError),
}

impl GroupCoordinator {
    pub async fn force_rebalance(
        &self,
        id: &StrBytes,
        forced: &ForcedRebalance,
    ) -> Result<(), ForcedRebalanceError> {
        let shard = self.runtime.shard(id).ok_or(ForcedRebalanceError::NoGroup)?;
        let shard = shard.tenure().map_err(ForcedRebalanceError::NotStored)?;
        let now = self.replicas.clock().now();
        let written = shard.write(now, |groups| groups.force_rebalance(id, forced, &*self.metadata, now));
        written.await.map_err(ForcedRebalanceError::NotStored)??;
        shard.synced().await.map_err(ForcedRebalanceError::NotStored)
    }

    /// Rebalances those of these groups that have members. An empty list stands for all groups.
    pub async fn rebalance_each(&self, ids: &[StrBytes]) {
        let mut ids = ids.to_vec();
        if ids.is_empty() {
            for groups in self.runtime.shards().iter().filter_map(|shard| shard.machine().ok()) {
                let in_use = groups.groups.iter().filter(|(_, group)| !group.members.is_empty());
                ids.extend(in_use.map(|(id, _)| id.clone()));
            }
        }
        for id in &ids {
            let _ = self.force_rebalance(id, &ForcedRebalance::Rebalance).await;
        }
    }
}

impl Groups {
    pub fn force_rebalance(
        &mut self,
        id: &StrBytes,
        forced: &ForcedRebalance,
        cluster: &dyn ClusterView,
        now: Now,
    ) -> Decision<GroupRecord, Result<(), ForcedRebalanceError>> {
        let refused = match (self.groups.get(id).map(|group| &group.members), forced) {
            (None, _) => Some(ForcedRebalanceError::NoGroup),
            (Some(members), ForcedRebalance::Rebalance) => {
                members.is_empty().then_some(ForcedRebalanceError::Empty)
            }
            (Some(members), ForcedRebalance::Expire(member)) => {
                (!members.has_member(member)).then(|| ForcedRebalanceError::NoMember(member.clone()))
            }
        };
        if let Some(error) = refused {
            return Ok((Vec::new(), Err(error)));
        }
        let cause = format_args!("it was told to");
        let (records, ()) = self.step(id, cluster, now, |members, step| match (members, forced) {
            (Members::Classic(group), ForcedRebalance::Rebalance) => {
                group.rebalance(cause, 0, now);
                (Vec::new(), ())
            }
            (Members::Classic(group), ForcedRebalance::Expire(member)) => {
                group.time_out(std::slice::from_ref(member), now);
                (Vec::new(), ())
            }
            (Members::Modern(group), ForcedRebalance::Rebalance) => (group.rebalance(cause, step), ()),
            (Members::Modern(group), ForcedRebalance::Expire(member)) => {
                (group.remove(&[(member.clone(), RebalanceCause::TIMED_OUT)], step), ())
            }
            (Members::Streams(group), ForcedRebalance::Rebalance) => (group.rebalance(cause, step), ()),
            (Members::Streams(group), ForcedRebalance::Expire(member)) => {
                (group.remove(&[(member.clone(), RebalanceCause::TIMED_OUT)], step), ())
            }
        })?;
        Ok((records, Ok(())))
    }
}

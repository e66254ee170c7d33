//! Lets a client's test force a rebalance or a session timeout over HTTP. Each takes the same path as the real event.

use super::{ClusterView, GroupRecord, Groups, Members, RebalanceCause};
use crate::clock::Now;
use crate::coordinator::Decision;
use crate::protocol::StrBytes;

pub(crate) enum ForcedRebalance {
    Rebalance,
    /// This member's session times out.
    Expire(StrBytes),
}

pub(crate) enum ForcedRebalanceError {
    NoGroup,
    NoMember(StrBytes),
    Empty,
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
                (!members.has(member)).then(|| ForcedRebalanceError::NoMember(member.clone()))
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
        })?;
        Ok((records, Ok(())))
    }
}

impl Members {
    fn has(&self, member_id: &StrBytes) -> bool {
        match self {
            Self::Classic(group) => group.has_member(member_id),
            Self::Modern(group) => group.has_member(member_id),
        }
    }
}

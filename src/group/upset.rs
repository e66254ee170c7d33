//! What a test may do to a group from outside. Each takes the path of the event that it stands for.

use kafka_protocol::protocol::StrBytes;

use super::{ClusterView, Deed, GroupRecord, Groups, Members};
use crate::cluster::Decision;
use crate::wire::Now;

pub(crate) enum Upset {
    Rebalance,
    /// This member's session times out.
    Expire(StrBytes),
}

pub(crate) enum UpsetError {
    NoGroup,
    NoMember(StrBytes),
    Empty,
}

impl Groups {
    pub fn upset(
        &mut self,
        id: &StrBytes,
        upset: &Upset,
        cluster: &dyn ClusterView,
        now: Now,
    ) -> Decision<GroupRecord, Result<(), UpsetError>> {
        let refused = match (self.groups.get(id).map(|group| &group.members), upset) {
            (None, _) => Some(UpsetError::NoGroup),
            (Some(members), Upset::Rebalance) => members.is_empty().then_some(UpsetError::Empty),
            (Some(members), Upset::Expire(member)) => {
                (!members.has(member)).then(|| UpsetError::NoMember(member.clone()))
            }
        };
        if let Some(error) = refused {
            return Ok((Vec::new(), Err(error)));
        }
        let cause = format_args!("it was told to");
        let (records, ()) = self.step(id, cluster, now, |members, step| match (members, upset) {
            (Members::Classic(group), Upset::Rebalance) => (Vec::new(), group.rebalance(cause, 0, now)),
            (Members::Classic(group), Upset::Expire(member)) => {
                (Vec::new(), group.time_out(std::slice::from_ref(member), now))
            }
            (Members::Modern(group), Upset::Rebalance) => (group.rebalance(cause, step), ()),
            (Members::Modern(group), Upset::Expire(member)) => {
                (group.remove(&[(member.clone(), Deed::TIMED_OUT)], step), ())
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

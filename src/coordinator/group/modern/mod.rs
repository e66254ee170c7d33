//! Groups whose partitions the broker assigns: consumer groups (KIP-848) and share groups (KIP-932).
//!
//! Any change of members, subscriptions or topics raises the group's epoch. The assignor then makes a target for
//! each member, and each member moves towards its own, at its own heartbeats. Nobody waits for the whole group.
//!
//! A request works on a copy of the [`GroupState`]. The difference between the two is the records to store, so a
//! refused request, or a failed append, changes nothing.

mod describe;
mod heartbeat;
mod migration;
mod mixed;
mod reconcile;
mod records;
mod state;
mod target;
mod timers;

#[cfg(feature = "http")]
use std::fmt;
use std::time::Instant;

pub(crate) use heartbeat::{Heartbeat, HeartbeatResult};
pub(crate) use state::{
    Change, Kind, LEAVE_GROUP_MEMBER_EPOCH, LEAVE_GROUP_STATIC_MEMBER_EPOCH, TopicPartition, by_topic,
};

use self::state::{GroupState, Member, Progress, TargetEpoch};
use self::timers::Timers;
use super::classic::ClassicGroup;
use super::history::Causes;
use super::{Caller, ClusterView, GroupError, GroupRecord, NewOffset, RebalanceCause};
use crate::clock::{Now, Timestamp};
use crate::config::{GroupCoordinatorConfig, Timing};
use crate::protocol::{ResponseError, StrBytes};

/// Of what one member subscribes to. Kafka's limit is that of the record which holds it.
pub(crate) const MAX_SUBSCRIPTION_BYTES: usize = 1 << 20;

/// What one decision about one group may look at.
pub(super) struct Step<'a> {
    pub id: &'a StrBytes,
    pub config: &'a GroupCoordinatorConfig,
    pub cluster: &'a dyn ClusterView,
    pub now: Now,
    pub causes: Causes,
}

impl<'a> Step<'a> {
    pub fn new(
        id: &'a StrBytes,
        config: &'a GroupCoordinatorConfig,
        cluster: &'a dyn ClusterView,
        now: Now,
    ) -> Self {
        Self { id, config, cluster, now, causes: Causes::default() }
    }

    fn timing(&self, kind: Kind) -> Timing {
        let config = self.cluster.group_config(self.id);
        if kind == Kind::Share { config.share_timing } else { config.consumer_timing }
    }
}

pub(crate) struct ModernGroup {
    state: GroupState,
    timers: Timers,
    /// The version of the topics that the state is known to agree with.
    topics_seen: Option<u64>,
}

impl ModernGroup {
    pub(super) fn new(kind: Kind, config: &GroupCoordinatorConfig) -> Self {
        Self {
            state: GroupState::new(kind),
            timers: Timers::new(config.least_session_timeout_ms),
            topics_seen: None,
        }
    }

    /// The records of a group that has no members yet.
    pub(super) fn create(id: &StrBytes, kind: Kind) -> Vec<GroupRecord> {
        records(id, kind, None, Some(&GroupState::new(kind)))
    }

    /// Makes a group for its first member, from a classic group if one has the name.
    pub(super) fn found(
        classic: Option<&ClassicGroup>,
        heartbeat: &Heartbeat,
        step: &Step<'_>,
    ) -> Result<(Vec<GroupRecord>, HeartbeatResult), GroupError> {
        let mut draft = classic
            .map_or(Ok(GroupState::new(heartbeat.kind)), |classic| GroupState::upgrade(classic, step))?;
        let standing = draft.hear(heartbeat, true, step)?;
        let tombstone = classic.map(|_| GroupRecord::Classic { group: step.id.clone(), stored: None });
        Ok((
            tombstone.into_iter().chain(records(step.id, draft.kind, None, Some(&draft))).collect(),
            standing,
        ))
    }

    pub fn kind(&self) -> Kind {
        self.state.kind
    }

    pub fn is_empty(&self) -> bool {
        self.state.members.is_empty()
    }

    pub(super) fn is_settled(&self) -> bool {
        self.is_empty() || self.state.is_settled()
    }

    pub fn is_subscribed_to(&self, topic: &StrBytes) -> bool {
        self.state.members.values().any(|member| self.state.is_subscribed(&member.subscription, topic))
    }

    pub(super) fn patterns(&self) -> impl Iterator<Item = &StrBytes> {
        self.state.patterns.keys()
    }

    pub(super) fn tombstones(&self, id: &StrBytes) -> Vec<GroupRecord> {
        records(id, self.kind(), Some(&self.state), None)
    }

    fn records_for(&self, draft: &GroupState, step: &Step<'_>) -> Vec<GroupRecord> {
        records(step.id, self.kind(), Some(&self.state), Some(draft))
    }

    /// The others hear of it at their next heartbeat. If they are all classic, so is the group from now on.
    pub(super) fn remove(&self, leavers: &[(StrBytes, RebalanceCause)], step: &Step<'_>) -> Vec<GroupRecord> {
        let Some((first, deed)) = leavers.first() else { return Vec::new() };
        let mut draft = self.state.clone();
        for (id, deed) in leavers {
            draft.members.remove(id).into_iter().for_each(|member| step.causes.note(member.who(id), *deed));
        }
        if draft.can_downgrade(step.config) {
            return self.downgrade(&draft, true, step);
        }
        draft.match_patterns(false, step);
        draft.refresh(Some(format_args!("member {first:?} {}", deed.told())), false, step);
        if draft.members.is_empty() {
            draft.target_epoch = TargetEpoch { number: draft.epoch.number, made_at: Timestamp(0) };
        }
        self.records_for(&draft, step)
    }

    /// Raises the group's epoch. The next heartbeat runs the assignor.
    #[cfg(feature = "http")]
    pub(super) fn rebalance(&self, cause: fmt::Arguments<'_>, step: &Step<'_>) -> Vec<GroupRecord> {
        let mut draft = self.state.clone();
        draft.refresh(Some(cause), false, step);
        self.records_for(&draft, step)
    }

    #[cfg(feature = "http")]
    pub(super) fn has_member(&self, id: &StrBytes) -> bool {
        self.state.members.contains_key(id)
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.timers.first.filter(|_| !self.is_empty())
    }

    pub(super) fn expire(&mut self, step: &Step<'_>) -> Vec<GroupRecord> {
        self.timers.set_session_timeout(step.timing(self.kind()).session_timeout_ms, &self.state);
        let overdue = self.timers.overdue(&self.state, step.now);
        self.remove(&overdue, step)
    }

    pub(super) fn apply(&mut self, change: Change, now: Now) {
        let (id, has_moved) = match &change {
            Change::Subscription(id, _) => (id.clone(), false),
            Change::Holding(id, Some(_)) => (id.clone(), true),
            _ => return self.state.apply(change),
        };
        self.state.apply(change);
        let Some(member) = self.state.members.get(&id) else { return self.timers.stop(&id) };
        self.timers.start(&id, member, now);
        // Each revocation gets the whole rebalance timeout. A classic member's requests keep its clock.
        if has_moved && !member.is_classic() {
            self.timers.excuse(&id);
            if member.holding.progress == Progress::Revoking
                && member.holding.epoch != LEAVE_GROUP_STATIC_MEMBER_EPOCH
            {
                self.timers.ask(&id, member, now);
            }
        }
    }

    /// A member may commit at an older epoch too, for the partitions that it had then and still has.
    pub(super) fn admit_commit(
        &self,
        caller: Caller<'_>,
        offsets: &[NewOffset],
        knows_member_epochs: bool,
    ) -> Result<(), ResponseError> {
        if self.kind() == Kind::Share {
            return Err(ResponseError::GroupIdNotFound);
        }
        if caller.generation < 0 && self.is_empty() {
            return Ok(());
        }
        let member = self.state.members.get(caller.member_id).ok_or(ResponseError::UnknownMemberId)?;
        if !member.is_classic() && !knows_member_epochs {
            return Err(ResponseError::UnsupportedVersion);
        }
        let (held, epoch) = (&member.holding, caller.generation);
        let had_then = |offset: &NewOffset| {
            let partition = (offset.committed.topic_id, offset.partition);
            held.assigned
                .get(&partition)
                .or(held.revoking.get(&partition))
                .is_some_and(|since| *since <= epoch)
        };
        let is_current = epoch == held.epoch || epoch < held.epoch && offsets.iter().all(had_then);
        if is_current { Ok(()) } else { Err(stale(member)) }
    }

    pub(super) fn admit_fetch(&self, member_id: Option<&StrBytes>, epoch: i32) -> Result<(), ResponseError> {
        if self.kind() == Kind::Share || member_id.is_none() && epoch < 0 {
            return Ok(());
        }
        let member =
            member_id.and_then(|id| self.state.members.get(id)).ok_or(ResponseError::UnknownMemberId)?;
        if epoch == member.holding.epoch { Ok(()) } else { Err(stale(member)) }
    }
}

fn stale(member: &Member) -> ResponseError {
    if member.is_classic() { ResponseError::IllegalGeneration } else { ResponseError::StaleMemberEpoch }
}

fn records(
    id: &StrBytes,
    kind: Kind,
    before: Option<&GroupState>,
    after: Option<&GroupState>,
) -> Vec<GroupRecord> {
    let changes = GroupState::changes(before, after).into_iter();
    changes.map(|change| GroupRecord::Modern { group: id.clone(), kind, change }).collect()
}

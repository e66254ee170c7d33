//! The group coordinator: the groups of one partition of `__consumer_offsets`, with their offsets.
//!
//! [`Groups`] is a [`Machine`]. Its methods decide on records and leave durable state alone, and only `apply`
//! changes that. Parked requests, classic members in mid-rebalance and deadlines are soft state.
//!
//! All three kinds of group share one map, since a name is of one kind at a time, and classic and consumer
//! groups turn into each other and keep their offsets.

mod assignors;
mod classic;
mod description;
mod embedded;
mod error;
#[cfg(feature = "http")]
mod forced;
mod history;
mod membership;
mod modern;
mod offsets;
mod records;
mod service;
mod view;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Instant;

pub(crate) use classic::{Caller, Join, JoinReply, SyncReply, join_refusal, sync_refusal};
#[cfg(feature = "http")]
pub(crate) use description::GroupDescription;
pub(crate) use description::Who;
pub(crate) use error::GroupError;
#[cfg(feature = "http")]
pub(crate) use forced::{ForcedRebalance, ForcedRebalanceError};
pub(crate) use history::RebalanceCause;
#[cfg(feature = "http")]
pub(crate) use history::{Cause, Rebalance};
pub(crate) use modern::{
    Heartbeat, HeartbeatResult, Kind, LEAVE_GROUP_MEMBER_EPOCH, LEAVE_GROUP_STATIC_MEMBER_EPOCH,
    MAX_SUBSCRIPTION_BYTES, ModernGroup, by_topic,
};
pub(crate) use offsets::{NewOffset, Offsets};
pub(crate) use records::{Committed, GroupRecord};
pub(crate) use service::GroupCoordinator;
pub(crate) use view::ClusterView;

use self::classic::{ClassicGroup, State};
use self::history::{RebalanceHistory, Thread};
use self::modern::Change;
use crate::clock::Now;
use crate::config::GroupCoordinatorConfig;
use crate::coordinator::{Decision, Machine};
use crate::protocol::messages::describe_groups_response::DescribedGroup;
use crate::protocol::messages::list_groups_response::ListedGroup;
use crate::protocol::messages::{GroupId, consumer_group_describe_response, share_group_describe_response};
use crate::protocol::{ResponseError, StrBytes, own};
use crate::record::Marker;
use crate::storage::Origin;

struct Group {
    members: Members,
    offsets: Offsets,
    /// Its entry in `wake_ups`. Heartbeats put deadlines off without moving it, so it may be early.
    wake_up: Option<Instant>,
    thread: Thread,
}

enum Members {
    /// Also for a group that only stores offsets.
    Classic(Box<ClassicGroup>),
    Modern(ModernGroup),
}

impl Members {
    fn none(id: &StrBytes, now: Now) -> Self {
        Self::Classic(Box::new(ClassicGroup::new(own(id), now)))
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Classic(group) => group.state == State::Empty,
            Self::Modern(group) => group.is_empty(),
        }
    }

    /// `None` for classic.
    fn kind(&self) -> Option<Kind> {
        if let Self::Modern(group) = self { Some(group.kind()) } else { None }
    }

    fn is_subscribed_to(&self, topic: &StrBytes) -> bool {
        match self {
            Self::Classic(group) => group.is_subscribed_to(topic),
            Self::Modern(group) => group.is_subscribed_to(topic),
        }
    }

    fn tombstones(&self, id: &StrBytes) -> Vec<GroupRecord> {
        match self {
            Self::Classic(_) => vec![GroupRecord::Classic { group: id.clone(), stored: None }],
            Self::Modern(group) => group.tombstones(id),
        }
    }
}

pub(crate) struct Groups {
    config: GroupCoordinatorConfig,
    groups: HashMap<StrBytes, Group>,
    wake_ups: BTreeSet<(Instant, StrBytes)>,
    /// The groups that have pending offsets, by producer id.
    in_transaction: HashMap<i64, HashSet<StrBytes>>,
    history: RebalanceHistory,
}

impl Groups {
    pub fn new(config: GroupCoordinatorConfig) -> Self {
        Self {
            config,
            groups: HashMap::new(),
            wake_ups: BTreeSet::new(),
            in_transaction: HashMap::new(),
            history: RebalanceHistory::default(),
        }
    }

    pub fn delete(&self, id: &StrBytes) -> Result<Vec<GroupRecord>, ResponseError> {
        let group = self.groups.get(id).ok_or(ResponseError::GroupIdNotFound)?;
        if !group.members.is_empty() {
            return Err(ResponseError::NonEmptyGroup);
        }
        Ok([group.offsets.tombstones(id, |_, _, _| true), group.members.tombstones(id)].concat())
    }

    /// Makes an empty share group, unless there is one.
    pub fn create_share_group(&self, id: &StrBytes) -> Decision<GroupRecord, ()> {
        match self.share_group(id) {
            Err(GroupError::NotFound(kind)) => Ok((ModernGroup::create(id, kind), ())),
            found => Ok((Vec::new(), found.map(drop)?)),
        }
    }

    pub fn share_group(&self, id: &StrBytes) -> Result<&ModernGroup, GroupError> {
        self.modern_group(id, Kind::Share)
    }

    /// The patterns that the members of this group subscribe by.
    pub fn patterns(&self, id: &StrBytes) -> Vec<StrBytes> {
        self.modern_group(id, Kind::Consumer).into_iter().flat_map(ModernGroup::patterns).cloned().collect()
    }

    fn modern_group(&self, id: &StrBytes, kind: Kind) -> Result<&ModernGroup, GroupError> {
        match &self.groups.get(id).ok_or(GroupError::NotFound(kind))?.members {
            Members::Modern(group) if group.kind() == kind => Ok(group),
            _ => Err(GroupError::OtherType(kind)),
        }
    }

    /// `None` unless it is a classic group.
    pub fn describe(&self, id: &StrBytes) -> Option<DescribedGroup> {
        if let Members::Classic(group) = &self.groups.get(id)?.members {
            Some(group.describe())
        } else {
            None
        }
    }

    pub fn describe_consumer_group(
        &self,
        id: &StrBytes,
        cluster: &dyn ClusterView,
    ) -> Result<consumer_group_describe_response::DescribedGroup, GroupError> {
        Ok(self.modern_group(id, Kind::Consumer)?.describe_consumers(&self.config, cluster))
    }

    pub fn describe_share_group(
        &self,
        id: &StrBytes,
        cluster: &dyn ClusterView,
    ) -> Result<share_group_describe_response::DescribedGroup, GroupError> {
        Ok(self.share_group(id)?.describe_sharers(&self.config, cluster))
    }

    pub fn list(&self) -> impl Iterator<Item = ListedGroup> {
        self.groups.iter().map(|(id, group)| {
            let (kind, protocol_type, state) = match &group.members {
                Members::Classic(group) => ("classic", group.protocol_type.clone(), group.state.name()),
                Members::Modern(group) => {
                    (group.kind().name(), Some(group.kind().name().into()), group.state())
                }
            };
            ListedGroup::default()
                .with_group_id(GroupId(id.clone()))
                .with_protocol_type(protocol_type.unwrap_or_default())
                .with_group_state(state.into())
                .with_group_type(kind.into())
        })
    }

    fn get_or_create(&mut self, id: &StrBytes, now: Now) -> &mut Group {
        if !self.groups.contains_key(id) {
            let group = Group {
                members: Members::none(id, now),
                offsets: Offsets::default(),
                wake_up: None,
                thread: Thread::default(),
            };
            self.groups.insert(own(id), group);
        }
        self.groups.get_mut(id).expect("the group exists now")
    }

    /// Notes a group's next deadline, after something may have moved it.
    fn reschedule(&mut self, id: &StrBytes) {
        let Some(group) = self.groups.get_mut(id) else { return };
        let deadline = match &group.members {
            Members::Classic(members) => members.next_deadline(),
            Members::Modern(members) => members.next_deadline(),
        };
        if deadline != group.wake_up {
            if let Some(old) = std::mem::replace(&mut group.wake_up, deadline) {
                self.wake_ups.remove(&(old, id.clone()));
            }
            self.wake_ups.extend(deadline.map(|deadline| (deadline, own(id))));
        }
    }

    /// The group of this kind is deleted, or is about to be of another. Any offsets stay for that one.
    fn dissolve(&mut self, id: &StrBytes, kind: Option<Kind>, now: Now) {
        let Some(group) = self.groups.get_mut(id).filter(|group| group.members.kind() == kind) else {
            return;
        };
        if let Members::Classic(classic) = std::mem::replace(&mut group.members, Members::none(id, now)) {
            classic.dismiss();
        }
        let is_spent = group.offsets.is_empty();
        self.reschedule(id);
        if is_spent {
            self.groups.remove(id);
            // A map keeps its largest size unless it is told. This moves its entries only once it is mostly empty.
            self.groups.shrink_to(2 * self.groups.len());
            self.history.forget(id);
        }
    }

    fn apply_change(&mut self, id: &StrBytes, kind: Kind, change: Change, now: Now) {
        if change == Change::Epoch(None) {
            return self.dissolve(id, Some(kind), now);
        }
        if self.modern_group(id, kind).is_err() && !change.is_tombstone() {
            self.get_or_create(id, now).members = Members::Modern(ModernGroup::new(kind, &self.config));
        }
        if let Some(Group { members: Members::Modern(group), .. }) = self.groups.get_mut(id)
            && group.kind() == kind
        {
            group.apply(change, now);
            self.reschedule(id);
        }
    }
}

impl Machine for Groups {
    type Record = GroupRecord;

    fn apply(&mut self, record: GroupRecord, origin: Origin, now: Now) {
        match record {
            GroupRecord::Offset { group, topic, partition, committed: Some(committed) } => {
                self.get_or_create(&group, now).offsets.insert(&topic, partition, committed, origin);
                if let Some(producer_id) = origin.transaction {
                    self.in_transaction.entry(producer_id).or_default().insert(own(&group));
                }
            }
            GroupRecord::Offset { group, topic, partition, committed: None } => {
                self.groups
                    .get_mut(&group)
                    .into_iter()
                    .for_each(|group| group.offsets.remove(&topic, partition));
            }
            GroupRecord::Classic { group, stored: Some(stored) } => {
                let members = &mut self.get_or_create(&group, now).members;
                if members.kind().is_some() {
                    *members = Members::none(&group, now);
                }
                if let Members::Classic(members) = members {
                    members.apply(stored, now);
                }
                self.reschedule(&group);
            }
            GroupRecord::Classic { group, stored: None } => self.dissolve(&group, None, now),
            GroupRecord::Modern { group, kind, change } => self.apply_change(&group, kind, change, now),
        }
    }

    fn finish_decision(&mut self, now: Now) {
        self.end_settled_rebalances(now);
    }

    fn apply_marker(&mut self, marker: Marker) {
        for id in self.in_transaction.remove(&marker.producer.id).unwrap_or_default() {
            if let Some(group) = self.groups.get_mut(&id) {
                group.offsets.end_transaction(marker.producer.id, marker.outcome);
            }
        }
    }

    fn abandon(&mut self, record: GroupRecord, error: ResponseError, now: Now) {
        if let GroupRecord::Classic { group, stored: Some(stored) } = record
            && !stored.members.is_empty()
            && let Some(Group { members: Members::Classic(members), .. }) = self.groups.get_mut(&group)
        {
            members.abandon(error, now);
            self.reschedule(&group);
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.wake_ups.first().map(|(deadline, _)| *deadline)
    }
}

#[cfg(test)]
mod tests;

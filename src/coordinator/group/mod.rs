//! The group coordinator: the groups of one partition of `__consumer_offsets`, with their offsets.
//!
//! [`Groups`] is a [`Machine`], and the counterpart of Kafka's `GroupCoordinatorShard`. Its methods decide on records,
//! and `apply` puts them into effect once they are stored. Parked requests, deadlines and a classic group's rebalance
//! are soft state: they change in memory at once, and a restart loses them.
//!
//! All four kinds of group share one map, since a name is of one kind at a time, and a classic group can turn into a
//! consumer or streams group, and back, and keep its offsets.

#[cfg(feature = "http")]
mod aging;
mod assignors;
mod classic;
mod description;
mod embedded;
mod error;
mod forced;
mod history;
mod membership;
mod modern;
mod offsets;
mod pace;
mod records;
mod service;
mod step;
mod streams;
mod timers;
mod view;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Instant;

pub(crate) use classic::{Caller, Join, JoinReply, SyncReply, join_refusal, sync_refusal};
pub(crate) use description::MemberLabel;
#[cfg(feature = "http")]
pub(crate) use description::{GroupDescription, MemberDescription};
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
pub(crate) use pace::CommitPace;
pub(crate) use records::{Committed, GroupRecord};
pub(crate) use service::GroupCoordinator;
pub(crate) use streams::{MISSING_INTERNAL_TOPICS, StreamsHeartbeat, StreamsHeartbeatResult, topics_of};
pub(crate) use view::ClusterView;

use self::classic::{ClassicGroup, State};
use self::history::{GroupHistory, RebalanceHistory};
use self::modern::Change;
use self::streams::{StreamsChange, StreamsGroup};
use crate::clock::Now;
use crate::config::GroupCoordinatorConfig;
use crate::coordinator::{Decision, Machine};
use crate::protocol::messages::describe_groups_response::DescribedGroup;
use crate::protocol::messages::list_groups_response::ListedGroup;
use crate::protocol::messages::{
    GroupId, consumer_group_describe_response, share_group_describe_response, streams_group_describe_response,
};
use crate::protocol::{ResponseError, StrBytes, own};
use crate::record::Marker;
use crate::storage::Origin;

/// Everything that is kept under one group id.
struct Group {
    members: Members,
    offsets: Offsets,
    /// The group's entry in [`Groups::deadlines`]. Heartbeats postpone deadlines without moving it, so it may be early.
    scheduled_deadline: Option<Instant>,
    history: GroupHistory,
}

/// A group's membership, under the protocol that the group uses.
enum Members {
    /// A classic group, or a group that only stores offsets.
    Classic(Box<ClassicGroup>),
    /// A consumer group (KIP-848) or a share group (KIP-932).
    Modern(ModernGroup),
    /// A streams group (KIP-1071).
    Streams(Box<StreamsGroup>),
}

impl Members {
    fn none(id: &StrBytes, now: Now) -> Self {
        Self::Classic(Box::new(ClassicGroup::new(own(id), now)))
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Classic(group) => group.state == State::Empty,
            Self::Modern(group) => group.is_empty(),
            Self::Streams(group) => group.is_empty(),
        }
    }

    fn has_member(&self, member_id: &StrBytes) -> bool {
        match self {
            Self::Classic(group) => group.has_member(member_id),
            Self::Modern(group) => group.has_member(member_id),
            Self::Streams(group) => group.has_member(member_id),
        }
    }

    /// The kind of the group, or `None` for a classic one.
    fn kind(&self) -> Option<Kind> {
        match self {
            Self::Classic(_) => None,
            Self::Modern(group) => Some(group.kind()),
            Self::Streams(_) => Some(Kind::Streams),
        }
    }

    fn is_subscribed_to(&self, topic: &StrBytes) -> bool {
        match self {
            Self::Classic(group) => group.is_subscribed_to(topic),
            Self::Modern(group) => group.is_subscribed_to(topic),
            Self::Streams(group) => group.is_subscribed_to(topic),
        }
    }

    fn tombstones(&self, id: &StrBytes) -> Vec<GroupRecord> {
        match self {
            Self::Classic(_) => vec![GroupRecord::Classic { group: id.clone(), stored: None }],
            Self::Modern(group) => group.tombstones(id),
            Self::Streams(group) => group.tombstones(id),
        }
    }
}

/// The groups of one shard.
pub(crate) struct Groups {
    config: GroupCoordinatorConfig,
    groups: HashMap<StrBytes, Group>,
    deadlines: BTreeSet<(Instant, StrBytes)>,
    /// The groups that have pending offsets, by producer id.
    in_transaction: HashMap<i64, HashSet<StrBytes>>,
    history: RebalanceHistory,
}

impl Groups {
    pub fn new(config: GroupCoordinatorConfig) -> Self {
        Self {
            config,
            groups: HashMap::new(),
            deadlines: BTreeSet::new(),
            in_transaction: HashMap::new(),
            history: RebalanceHistory::default(),
        }
    }

    /// Returns the tombstones that delete an empty group and its offsets.
    pub fn delete(&self, id: &StrBytes) -> Result<Vec<GroupRecord>, ResponseError> {
        let group = self.groups.get(id).ok_or(ResponseError::GroupIdNotFound)?;
        if !group.members.is_empty() {
            return Err(ResponseError::NonEmptyGroup);
        }
        Ok([group.offsets.tombstones(id, |_, _, _| true), group.members.tombstones(id)].concat())
    }

    /// Decides on the records that create an empty share group, unless the group exists already.
    pub fn create_share_group(&self, id: &StrBytes) -> Decision<GroupRecord, ()> {
        match self.share_group(id) {
            Err(GroupError::NotFound(kind)) => Ok((ModernGroup::create(id, kind), ())),
            Err(error) => Err(error.into()),
            Ok(_) => Ok((Vec::new(), ())),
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

    /// Describes a classic group for DescribeGroups. Returns `None` if there is no classic group of this name.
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
        Ok(self.modern_group(id, Kind::Consumer)?.describe_consumer_group(&self.config, cluster))
    }

    pub fn describe_share_group(
        &self,
        id: &StrBytes,
        cluster: &dyn ClusterView,
    ) -> Result<share_group_describe_response::DescribedGroup, GroupError> {
        Ok(self.share_group(id)?.describe_share_group(&self.config, cluster))
    }

    pub fn describe_streams_group(
        &self,
        id: &StrBytes,
    ) -> Result<streams_group_describe_response::DescribedGroup, GroupError> {
        match &self.groups.get(id).ok_or(GroupError::NotFound(Kind::Streams))?.members {
            Members::Streams(group) => Ok(group.describe()),
            _ => Err(GroupError::OtherType(Kind::Streams)),
        }
    }

    pub fn list(&self) -> impl Iterator<Item = ListedGroup> {
        self.groups.iter().map(|(id, group)| {
            let (kind, protocol_type, state) = match &group.members {
                Members::Classic(group) => ("classic", group.protocol_type.clone(), group.state.name()),
                Members::Modern(group) => {
                    (group.kind().name(), Some(group.kind().name().into()), group.state())
                }
                Members::Streams(group) => {
                    (Kind::Streams.name(), Some(Kind::Streams.name().into()), group.state())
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
                scheduled_deadline: None,
                history: GroupHistory::default(),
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
            Members::Streams(members) => members.next_deadline(),
        };
        if deadline != group.scheduled_deadline {
            if let Some(old) = std::mem::replace(&mut group.scheduled_deadline, deadline) {
                self.deadlines.remove(&(old, id.clone()));
            }
            if let Some(deadline) = deadline {
                self.deadlines.insert((deadline, own(id)));
            }
        }
    }

    /// Applies the tombstone of a group of this kind, where `None` means classic. The group is being deleted, or
    /// converted to another kind, so its entry stays if it has offsets.
    fn remove_members(&mut self, id: &StrBytes, kind: Option<Kind>, now: Now) {
        let Some(group) = self.groups.get_mut(id).filter(|group| group.members.kind() == kind) else {
            return;
        };
        if let Members::Classic(classic) = std::mem::replace(&mut group.members, Members::none(id, now)) {
            classic.refuse_parked_requests();
        }
        let is_unused = group.offsets.is_empty();
        self.reschedule(id);
        if is_unused {
            self.groups.remove(id);
            // A map never shrinks by itself. This call moves the entries only once the map is mostly empty.
            self.groups.shrink_to(2 * self.groups.len());
            self.history.forget(id);
        }
    }

    /// Applies one record of a consumer or share group, and creates the group if need be.
    fn apply_change(&mut self, id: &StrBytes, kind: Kind, change: Change, now: Now) {
        if change == Change::Epoch(None) {
            return self.remove_members(id, Some(kind), now);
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

    /// Applies one record of a streams group, and creates the group if need be.
    fn apply_streams_change(&mut self, id: &StrBytes, change: StreamsChange, now: Now) {
        if change == StreamsChange::Epoch(None) {
            return self.remove_members(id, Some(Kind::Streams), now);
        }
        let exists = self.groups.get(id).is_some_and(|group| group.members.kind() == Some(Kind::Streams));
        if !exists && !change.is_tombstone() {
            self.get_or_create(id, now).members = Members::Streams(Box::new(StreamsGroup::new(&self.config)));
        }
        if let Some(Group { members: Members::Streams(group), .. }) = self.groups.get_mut(id) {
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
                if let Some(group) = self.groups.get_mut(&group) {
                    group.offsets.remove(&topic, partition);
                }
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
            GroupRecord::Classic { group, stored: None } => self.remove_members(&group, None, now),
            GroupRecord::Modern { group, kind, change } => self.apply_change(&group, kind, change, now),
            GroupRecord::Streams { group, change } => self.apply_streams_change(&group, change, now),
        }
    }

    fn finish_decision(&mut self, now: Now) {
        self.end_settled_rebalances(now);
    }

    /// The members could not reach a coordinator during the load, so that time does not count against them.
    fn finish_load(&mut self, now: Now) {
        for group in self.groups.values_mut() {
            match &mut group.members {
                Members::Classic(members) => members.restart_sessions(now),
                Members::Modern(members) => members.restart_sessions(now),
                Members::Streams(members) => members.restart_sessions(now),
            }
        }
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
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }
}

#[cfg(test)]
mod tests;

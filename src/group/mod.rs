//! The group coordinator: the groups of one partition of `__consumer_offsets`, with their offsets.
//!
//! [`Groups`] is a [`Machine`]. Its methods decide on records and leave durable state alone, and only `apply`
//! changes that. Parked requests, members in mid-rebalance and deadlines are soft state.

mod classic;
mod offsets;
mod records;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Instant;

pub(crate) use classic::{Caller, Join, JoinReply, SyncReply, join_refusal, sync_refusal};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_groups_response::DescribedGroup;
use kafka_protocol::messages::list_groups_response::ListedGroup;
use kafka_protocol::messages::{GroupId, SyncGroupRequest};
use kafka_protocol::protocol::StrBytes;
pub(crate) use offsets::{NewOffset, Offsets};
pub(crate) use records::{Committed, GroupRecord};

use self::classic::{ClassicGroup, State};
use crate::cluster::{Decision, Machine, Origin};
use crate::config::Values;
use crate::record::Marker;
use crate::wire::{Now, own};

/// Whatever `group.max.size` says.
const MAX_MEMBERS: usize = 10_000;
/// That one member may offer. Choosing among them takes time by the square.
const MAX_PROTOCOLS: usize = 32;

#[derive(Clone, Debug)]
pub(crate) struct CoordinatorConfig {
    session_timeouts_ms: std::ops::RangeInclusive<i32>,
    initial_delay_ms: i32,
    max_size: usize,
    offsets_retention_ms: i64,
}

impl CoordinatorConfig {
    pub fn new(settings: &impl Values) -> Self {
        Self {
            session_timeouts_ms: settings.int("group.min.session.timeout.ms")
                ..=settings.int("group.max.session.timeout.ms"),
            initial_delay_ms: settings.int("group.initial.rebalance.delay.ms"),
            max_size: (settings.integer("group.max.size") as usize).min(MAX_MEMBERS),
            offsets_retention_ms: settings.integer("offsets.retention.minutes") * 60_000,
        }
    }
}

struct Group {
    members: ClassicGroup,
    offsets: Offsets,
    /// Its entry in `wake_ups`. Heartbeats put deadlines off without moving it, so it may be early.
    wake_up: Option<Instant>,
}

pub(crate) struct Groups {
    config: CoordinatorConfig,
    groups: HashMap<StrBytes, Group>,
    wake_ups: BTreeSet<(Instant, StrBytes)>,
    /// The groups that have pending offsets, by producer id.
    in_transaction: HashMap<i64, HashSet<StrBytes>>,
}

impl Groups {
    pub fn new(config: CoordinatorConfig) -> Self {
        Self { config, groups: HashMap::new(), wake_ups: BTreeSet::new(), in_transaction: HashMap::new() }
    }

    pub fn join(
        &mut self,
        id: &StrBytes,
        join: Join,
        reply: JoinReply,
        now: Now,
    ) -> Decision<GroupRecord, ()> {
        if !self.config.session_timeouts_ms.contains(&join.session_timeout_ms) {
            return Err(ResponseError::InvalidSessionTimeout);
        }
        if join.protocols.len() > MAX_PROTOCOLS {
            return Err(ResponseError::InvalidRequest);
        }
        let mut records = Vec::new();
        if join.member_id.is_empty() && !self.groups.contains_key(id) {
            let stored = Some(self.get_or_create(id, now).members.snapshot());
            records.push(GroupRecord::Classic { group: id.clone(), stored });
        }
        let config = self.config.clone();
        let (finished, ()) = self.with_members(id, |members| members.join(join, reply, &config, now))?;
        records.extend(finished);
        Ok((records, ()))
    }

    pub fn sync(
        &mut self,
        request: &SyncGroupRequest,
        reply: SyncReply,
        now: Now,
    ) -> Decision<GroupRecord, ()> {
        self.with_members(&request.group_id, |members| members.sync(request, reply, now))
    }

    pub fn leave(
        &mut self,
        id: &StrBytes,
        leavers: &[(StrBytes, Option<StrBytes>)],
        now: Now,
    ) -> Decision<GroupRecord, Vec<Result<(), ResponseError>>> {
        let unknown = |error| Ok((Vec::new(), vec![Err(error); leavers.len()]));
        self.with_members(id, |members| members.leave(leavers, now)).or_else(unknown)
    }

    pub fn heartbeat(&mut self, id: &StrBytes, caller: Caller<'_>, now: Now) -> Result<(), ResponseError> {
        self.groups.get_mut(id).ok_or(ResponseError::UnknownMemberId)?.members.heartbeat(caller, now)
    }

    /// Acts on the deadlines that have passed.
    pub fn expire(&mut self, now: Now) -> Vec<GroupRecord> {
        let due = self.wake_ups.iter().take_while(|(deadline, _)| *deadline <= now.instant);
        let due: Vec<StrBytes> = due.map(|(_, id)| id.clone()).collect();
        let expire = |id: &StrBytes| self.with_members(id, |members| members.expire(now));
        due.iter().flat_map(expire).flat_map(|(records, ())| records).collect()
    }

    pub fn delete(&self, id: &StrBytes) -> Result<Vec<GroupRecord>, ResponseError> {
        let group = self.groups.get(id).ok_or(ResponseError::GroupIdNotFound)?;
        if group.members.state != State::Empty {
            return Err(ResponseError::NonEmptyGroup);
        }
        let mut records = group.offsets.tombstones(id, |_, _, _| true);
        records.push(GroupRecord::Classic { group: id.clone(), stored: None });
        Ok(records)
    }

    pub fn describe(&self, id: &StrBytes) -> Option<DescribedGroup> {
        self.groups.get(id).map(|group| group.members.describe())
    }

    pub fn list(&self) -> impl Iterator<Item = ListedGroup> {
        self.groups.iter().map(|(id, group)| {
            ListedGroup::default()
                .with_group_id(GroupId(id.clone()))
                .with_protocol_type(group.members.protocol_type.clone().unwrap_or_default())
                .with_group_state(group.members.state.name().into())
                .with_group_type("classic".into())
        })
    }

    fn get_or_create(&mut self, id: &StrBytes, now: Now) -> &mut Group {
        if !self.groups.contains_key(id) {
            let id = own(id);
            let group = Group {
                members: ClassicGroup::new(id.clone(), now),
                offsets: Offsets::default(),
                wake_up: None,
            };
            self.groups.insert(id, group);
        }
        self.groups.get_mut(id).expect("the group exists now")
    }

    /// Runs a step of the membership protocol, then collects its record and notes its next deadline.
    fn with_members<T>(
        &mut self,
        id: &StrBytes,
        step: impl FnOnce(&mut ClassicGroup) -> T,
    ) -> Decision<GroupRecord, T> {
        let group = self.groups.get_mut(id).ok_or(ResponseError::UnknownMemberId)?;
        let answer = step(&mut group.members);
        let deadline = group.members.next_deadline();
        if deadline != group.wake_up {
            if let Some(old) = std::mem::replace(&mut group.wake_up, deadline) {
                self.wake_ups.remove(&(old, id.clone()));
            }
            self.wake_ups.extend(deadline.map(|deadline| (deadline, own(id))));
        }
        let record = group
            .members
            .take_record()
            .map(|stored| GroupRecord::Classic { group: id.clone(), stored: Some(stored) });
        Ok((record.into_iter().collect(), answer))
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
                self.get_or_create(&group, now);
                let _ = self.with_members(&group, |members| members.apply(stored, now));
            }
            GroupRecord::Classic { group, stored: None } => {
                if let Some(wake_up) = self.groups.remove(&group).and_then(|group| group.wake_up) {
                    self.wake_ups.remove(&(wake_up, group));
                }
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
        {
            let _ = self.with_members(&group, |members| members.abandon(error, now));
        }
    }

    fn shut_down(&mut self) {
        *self = Self::new(self.config.clone());
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.wake_ups.first().map(|(deadline, _)| *deadline)
    }
}

#[cfg(test)]
mod tests;

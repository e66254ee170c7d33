//! Classic members in a consumer group, as during an upgrade.
//!
//! A join stands in for a heartbeat that reports what the member owns, and a sync fetches what it is assigned. Its
//! generation is its epoch. It is told that a rebalance is in progress whenever it could move towards its target.

use std::sync::Arc;

use bytes::Bytes;

use super::state::{ClassicTerms, GroupState, Kind, Member, Partitions, Progress, Subscription, by_topic};
use super::{LEAVE_GROUP_STATIC_MEMBER_EPOCH, MAX_SUBSCRIPTION_BYTES, ModernGroup, Step};
use crate::clock::Now;
use crate::coordinator::group::embedded::{self, PROTOCOL_TYPE};
use crate::coordinator::group::{Caller, ClusterView, GroupRecord, Join, RebalanceCause, join_refusal};
use crate::protocol::messages::consumer_protocol_assignment::TopicPartition as NamedPartitions;
use crate::protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, JoinGroupResponse, SyncGroupRequest,
    SyncGroupResponse, TopicName,
};
use crate::protocol::{ResponseError, StrBytes, own, spell_id};

impl ModernGroup {
    pub(in crate::coordinator::group) fn classic_join(
        &mut self,
        join: Join,
        step: &Step<'_>,
    ) -> Result<(Vec<GroupRecord>, JoinGroupResponse), ResponseError> {
        if self.kind() == Kind::Share || !step.config.may_upgrade && !step.config.may_downgrade {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if join.protocols.iter().map(|(_, metadata)| metadata.len()).sum::<usize>() > MAX_SUBSCRIPTION_BYTES {
            return Err(ResponseError::InvalidRequest);
        }
        let (is_new, instance_id) = (join.member_id.is_empty(), join.instance_id.as_ref());
        let id = if is_new { spell_id(join.nonce).into() } else { own(&join.member_id) };
        self.state.check_room(&id, instance_id, step)?;
        let is_common =
            |name: &StrBytes| self.state.classic_terms().all(|terms| terms.metadata(name).is_some());
        if &*join.protocol_type != PROTOCOL_TYPE || !join.protocols.iter().any(|(name, _)| is_common(name)) {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if is_new && join.can_learn_id && instance_id.is_none() {
            return Ok((Vec::new(), join_refusal(ResponseError::MemberIdRequired, id)));
        }
        let mut draft = self.state.clone();
        let was = match instance_id {
            Some(_) if !is_new => draft.find(&id, instance_id)?.clone(),
            _ => draft.enrol(&id, instance_id),
        };
        let replaces_modern_member = was.subscription.instance_id.is_some() && !was.is_classic();
        let (protocol, metadata) = join.protocols[0].clone();
        let embedded: ConsumerProtocolSubscription =
            embedded::read(&metadata).ok_or(ResponseError::InconsistentGroupProtocol)?;
        let subscription = Subscription {
            instance_id: join.instance_id.or(was.subscription.instance_id.clone()),
            client_id: join.client_id,
            client_host: join.client_host,
            rebalance_timeout_ms: join.rebalance_timeout_ms,
            assignor: was.subscription.assignor.clone(),
            classic: Some(ClassicTerms {
                session_timeout_ms: join.session_timeout_ms,
                protocols: join.protocols,
            }),
            ..Subscription::embedded(&embedded)
        };
        let others = draft.members.iter().filter(|(other, _)| **other != id).map(|(_, member)| member);
        let downgrades =
            replaces_modern_member && GroupState::could_be_classic(others, draft.members.len(), step.config);
        let have_topics_changed = self.topics_seen != Some(step.cluster.topics_version());
        draft.subscribe(&id, subscription, have_topics_changed, !downgrades, step)?;
        let owned = embedded.owned_partitions.iter().map(|owned| (&owned.topic, &owned.partitions));
        let held = draft.advance(&id, Some(&by_id(owned, step.cluster)), step);
        let response = JoinGroupResponse::default()
            .with_member_id(id.clone())
            .with_generation_id(held.epoch)
            .with_protocol_type(Some(PROTOCOL_TYPE.into()))
            .with_protocol_name(Some(protocol));
        if downgrades {
            return Ok((self.downgrade(&draft, !draft.is_settled(), step), response));
        }
        self.timers.hear(&id, step.now);
        self.timers.excuse(&id);
        self.timers.ask(&id, &draft.members[&id], step.now);
        Ok((self.records_for(&draft, step), response))
    }

    pub(in crate::coordinator::group) fn classic_sync(
        &mut self,
        request: &SyncGroupRequest,
        step: &Step<'_>,
    ) -> Result<SyncGroupResponse, ResponseError> {
        let id = &request.member_id;
        let caller = Caller {
            member_id: id,
            instance_id: request.group_instance_id.as_ref(),
            generation: request.generation_id,
        };
        let (member, terms) = self.state.find_classic(caller)?;
        let (protocol, metadata) = terms.protocols.first().ok_or(ResponseError::InconsistentGroupProtocol)?;
        if request.protocol_type.as_deref().is_some_and(|claimed| claimed != PROTOCOL_TYPE)
            || request.protocol_name.as_ref().is_some_and(|claimed| claimed != protocol)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        // One that must revoke learns from this answer what.
        if member.holding.epoch < self.state.target_epoch.number
            && member.holding.progress != Progress::Revoking
        {
            self.timers.ask(id, member, step.now);
            return Err(ResponseError::RebalanceInProgress);
        }
        self.timers.hear(id, step.now);
        self.timers.excuse(id);
        Ok(SyncGroupResponse::default()
            .with_protocol_type(request.protocol_type.clone())
            .with_protocol_name(request.protocol_name.clone())
            .with_assignment(member.embedded_assignment(metadata, step.cluster)))
    }

    pub(in crate::coordinator::group) fn classic_heartbeat(
        &mut self,
        caller: Caller<'_>,
        now: Now,
    ) -> Result<(), ResponseError> {
        let (member, _) = self.state.find_classic(caller)?;
        self.timers.hear(caller.member_id, now);
        let held = &member.holding;
        let is_present_and_modern =
            |member: &Member| !member.is_classic() && member.holding.epoch != LEAVE_GROUP_STATIC_MEMBER_EPOCH;
        let can_move = match held.progress {
            _ if held.epoch < self.state.target_epoch.number => true,
            // Only a join or a heartbeat of the new protocol runs the assignor.
            _ if !self.state.is_target_current()
                && !self.state.members.values().any(is_present_and_modern) =>
            {
                true
            }
            Progress::Stable => false,
            Progress::Revoking => true,
            Progress::Awaiting => member.target.iter().all(|it| held.has(it) || !self.state.is_held(it)),
        };
        if can_move {
            self.timers.ask(caller.member_id, member, now);
            return Err(ResponseError::RebalanceInProgress);
        }
        Ok(())
    }

    /// Admin clients remove members of either protocol this way, static ones by their instance id alone.
    pub(in crate::coordinator::group) fn classic_leave(
        &self,
        leavers: &[(StrBytes, Option<StrBytes>)],
        deed: RebalanceCause,
        step: &Step<'_>,
    ) -> (Vec<GroupRecord>, Vec<Result<(), ResponseError>>) {
        let mut ids = Vec::new();
        let mut leave = |(id, instance_id): &(StrBytes, Option<StrBytes>)| {
            let owner = instance_id.as_ref().and_then(|instance_id| self.state.static_member(instance_id));
            let id = owner.filter(|_| id.is_empty()).map_or(id, |(owner, _)| owner);
            self.state.find(id, instance_id.as_ref())?;
            ids.push((id.clone(), deed));
            Ok(())
        };
        let results = leavers.iter().map(&mut leave).collect();
        (self.remove(&ids, step), results)
    }
}

impl GroupState {
    pub(super) fn classic_terms(&self) -> impl Iterator<Item = &ClassicTerms> + Clone {
        self.members.values().filter_map(|member| member.subscription.classic.as_ref())
    }

    fn find_classic(&self, caller: Caller<'_>) -> Result<(&Member, &ClassicTerms), ResponseError> {
        let member = self.find(caller.member_id, caller.instance_id)?;
        let terms = member.subscription.classic.as_ref().ok_or(ResponseError::UnknownMemberId)?;
        if caller.generation == member.holding.epoch {
            Ok((member, terms))
        } else {
            Err(ResponseError::IllegalGeneration)
        }
    }
}

impl ClassicTerms {
    pub(super) fn metadata(&self, protocol: &StrBytes) -> Option<&Bytes> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, metadata)| metadata)
    }
}

impl Subscription {
    /// As much as a classic member's metadata says.
    pub(super) fn embedded(embedded: &ConsumerProtocolSubscription) -> Self {
        Self {
            rack_id: embedded.rack_id.clone().filter(|rack| !rack.is_empty()),
            topics: Arc::new(embedded.topics.iter().cloned().collect()),
            ..Self::default()
        }
    }
}

impl Member {
    /// In the version of the `metadata` that the member sent.
    pub(super) fn embedded_assignment(&self, metadata: &[u8], cluster: &dyn ClusterView) -> Bytes {
        let topics =
            by_topic(self.holding.assigned.keys().copied()).into_iter().filter_map(|(id, partitions)| {
                Some(
                    NamedPartitions::default()
                        .with_topic(TopicName(cluster.topic_name(id)?))
                        .with_partitions(partitions),
                )
            });
        let assignment = ConsumerProtocolAssignment::default().with_assigned_partitions(topics.collect());
        embedded::write(&assignment, embedded::version(metadata).unwrap_or(0)).unwrap_or_default()
    }
}

/// Leaves out the topics that do not exist.
pub(super) fn by_id<'a>(
    topics: impl Iterator<Item = (&'a TopicName, &'a Vec<i32>)>,
    cluster: &dyn ClusterView,
) -> Partitions {
    let known = topics.filter_map(|(name, partitions)| Some((cluster.find_topic(name)?.0, partitions)));
    known.flat_map(|(id, partitions)| partitions.iter().map(move |partition| (id, *partition))).collect()
}

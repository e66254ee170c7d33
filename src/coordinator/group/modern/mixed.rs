//! Serves members of the classic protocol in a consumer group, as during an online upgrade (KIP-848).
//!
//! JoinGroup stands in for a heartbeat that reports what the member owns, and SyncGroup fetches its assignment. The
//! member's generation is its epoch. It gets REBALANCE_IN_PROGRESS whenever it could move towards its target.

use std::sync::Arc;

use bytes::Bytes;

use super::state::{
    ClassicMemberMetadata, GroupState, Kind, Member, MemberState, Partitions, Subscription, by_topic,
};
use super::{LEAVE_GROUP_STATIC_MEMBER_EPOCH, MAX_SUBSCRIPTION_BYTES, ModernGroup, Step};
use crate::clock::Now;
use crate::coordinator::group::embedded::{self, PROTOCOL_TYPE};
use crate::coordinator::group::{Caller, ClusterView, GroupRecord, Join, RebalanceCause, join_refusal};
use crate::protocol::messages::consumer_protocol_assignment::TopicPartition as NamedPartitions;
use crate::protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, JoinGroupResponse, SyncGroupRequest,
    SyncGroupResponse, TopicName,
};
use crate::protocol::{ResponseError, StrBytes, format_id, own};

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
        let id = if is_new { format_id(join.nonce).into() } else { own(&join.member_id) };
        self.state.check_room(&id, instance_id, step)?;
        let is_common = |name: &StrBytes| {
            self.state.classic_members().all(|classic_member| classic_member.metadata(name).is_some())
        };
        if &*join.protocol_type != PROTOCOL_TYPE || !join.protocols.iter().any(|(name, _)| is_common(name)) {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if is_new && join.can_learn_id && instance_id.is_none() {
            return Ok((Vec::new(), join_refusal(ResponseError::MemberIdRequired, id)));
        }
        let mut draft = self.state.clone();
        let previous = match instance_id {
            Some(_) if !is_new => draft.find(&id, instance_id)?.clone(),
            _ => draft.get_or_add_member(&id, instance_id),
        };
        let replaces_modern_member = previous.subscription.instance_id.is_some() && !previous.is_classic();
        let (protocol, metadata) = join.protocols[0].clone();
        let embedded: ConsumerProtocolSubscription =
            embedded::read(&metadata).ok_or(ResponseError::InconsistentGroupProtocol)?;
        let subscription = Subscription {
            instance_id: join.instance_id.or(previous.subscription.instance_id.clone()),
            client_id: join.client_id,
            client_host: join.client_host,
            rebalance_timeout_ms: join.rebalance_timeout_ms,
            assignor: previous.subscription.assignor.clone(),
            classic: Some(ClassicMemberMetadata {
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
        self.timers.renew_session(&id, step.now);
        self.timers.cancel_rebalance_timeout(&id);
        self.timers.start_rebalance_timeout(&id, &draft.members[&id], step.now);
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
        let (member, classic_member) = self.state.find_classic(caller)?;
        let (protocol, metadata) =
            classic_member.protocols.first().ok_or(ResponseError::InconsistentGroupProtocol)?;
        if request.protocol_type.as_deref().is_some_and(|claimed| claimed != PROTOCOL_TYPE)
            || request.protocol_name.as_ref().is_some_and(|claimed| claimed != protocol)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        // A member that is behind must rejoin, unless it has partitions to revoke: this response tells it which ones.
        if member.current.epoch < self.state.target_epoch.number
            && member.current.state != MemberState::UnrevokedPartitions
        {
            self.timers.start_rebalance_timeout(id, member, step.now);
            return Err(ResponseError::RebalanceInProgress);
        }
        self.timers.renew_session(id, step.now);
        self.timers.cancel_rebalance_timeout(id);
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
        self.timers.renew_session(caller.member_id, now);
        let held = &member.current;
        let is_present_and_modern =
            |member: &Member| !member.is_classic() && member.current.epoch != LEAVE_GROUP_STATIC_MEMBER_EPOCH;
        let can_move = match held.state {
            _ if held.epoch < self.state.target_epoch.number => true,
            // Only a join or a heartbeat of the new protocol runs the assignor.
            _ if !self.state.is_target_current()
                && !self.state.members.values().any(is_present_and_modern) =>
            {
                true
            }
            MemberState::Stable => false,
            MemberState::UnrevokedPartitions => true,
            MemberState::UnreleasedPartitions => {
                member.target.iter().all(|it| held.has(it) || !self.state.is_held(it))
            }
        };
        if can_move {
            self.timers.start_rebalance_timeout(caller.member_id, member, now);
            return Err(ResponseError::RebalanceInProgress);
        }
        Ok(())
    }

    /// Handles LeaveGroup. Admin clients remove members of either protocol with it, static ones by instance id alone.
    pub(in crate::coordinator::group) fn classic_leave(
        &self,
        leaving: &[(StrBytes, Option<StrBytes>)],
        reason: RebalanceCause,
        step: &Step<'_>,
    ) -> (Vec<GroupRecord>, Vec<Result<(), ResponseError>>) {
        let mut ids = Vec::new();
        let mut leave = |(id, instance_id): &(StrBytes, Option<StrBytes>)| {
            let owner = instance_id.as_ref().and_then(|instance_id| self.state.static_member(instance_id));
            let id = owner.filter(|_| id.is_empty()).map_or(id, |(owner, _)| owner);
            self.state.find(id, instance_id.as_ref())?;
            ids.push((id.clone(), reason));
            Ok(())
        };
        let results = leaving.iter().map(&mut leave).collect();
        (self.remove(&ids, step), results)
    }
}

impl GroupState {
    pub(super) fn classic_members(&self) -> impl Iterator<Item = &ClassicMemberMetadata> + Clone {
        self.members.values().filter_map(|member| member.subscription.classic.as_ref())
    }

    fn find_classic(&self, caller: Caller<'_>) -> Result<(&Member, &ClassicMemberMetadata), ResponseError> {
        let member = self.find(caller.member_id, caller.instance_id)?;
        let classic_member = member.subscription.classic.as_ref().ok_or(ResponseError::UnknownMemberId)?;
        if caller.generation == member.current.epoch {
            Ok((member, classic_member))
        } else {
            Err(ResponseError::IllegalGeneration)
        }
    }
}

impl ClassicMemberMetadata {
    pub(super) fn metadata(&self, protocol: &StrBytes) -> Option<&Bytes> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, metadata)| metadata)
    }
}

impl Subscription {
    /// The parts of a subscription that a classic member's embedded metadata gives: its rack and its topics.
    pub(super) fn embedded(embedded: &ConsumerProtocolSubscription) -> Self {
        Self {
            rack_id: embedded.rack_id.clone().filter(|rack| !rack.is_empty()),
            topics: Arc::new(embedded.topics.iter().cloned().collect()),
            ..Self::default()
        }
    }
}

impl Member {
    /// Encodes the member's assignment in the consumer protocol, in the version of the `metadata` that the member sent.
    pub(super) fn embedded_assignment(&self, metadata: &[u8], cluster: &dyn ClusterView) -> Bytes {
        let topics =
            by_topic(self.current.assigned.keys().copied()).into_iter().filter_map(|(id, partitions)| {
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

/// Converts partitions from topic names to topic ids, and leaves out the topics that do not exist.
pub(super) fn by_id<'a>(
    topics: impl Iterator<Item = (&'a TopicName, &'a Vec<i32>)>,
    cluster: &dyn ClusterView,
) -> Partitions {
    let known = topics.filter_map(|(name, partitions)| Some((cluster.find_topic(name)?.0, partitions)));
    known.flat_map(|(id, partitions)| partitions.iter().map(move |partition| (id, *partition))).collect()
}

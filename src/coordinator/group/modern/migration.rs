//! A classic group becomes a consumer group when the first member of the new protocol joins, and goes back when
//! the last one leaves. Its members keep their partitions, and its generation and epoch turn into each other.

use std::sync::Arc;

use tracing::info;

use super::mixed::by_id;
use super::state::{
    ClassicMemberMetadata, CurrentAssignment, GroupState, Kind, Member, MemberState, PartitionEpochs,
    Subscription,
};
use super::{ModernGroup, Step};
use crate::config::GroupCoordinatorConfig;
use crate::coordinator::group::classic::{ClassicGroup, State, vote};
use crate::coordinator::group::embedded::{self, PROTOCOL_TYPE};
use crate::coordinator::group::records::{StoredGroup, StoredMember};
use crate::coordinator::group::{GroupError, GroupRecord};
use crate::protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription};

impl GroupState {
    /// Converts a classic group into the state of a consumer group.
    pub(super) fn upgrade(classic: &ClassicGroup, step: &Step<'_>) -> Result<Self, GroupError> {
        let mut state = Self::new(Kind::Consumer);
        if classic.state == State::Empty {
            return Ok(state);
        }
        let stored = classic.snapshot();
        if !step.config.may_upgrade {
            return Err(GroupError::CannotUpgrade("group.consumer.migration.policy forbids it"));
        } else if !classic.has_consumers() {
            return Err(GroupError::CannotUpgrade("its members are not consumers"));
        } else if stored.members.len() > Kind::Consumer.max_size(step.config) {
            return Err(GroupError::CannotUpgrade("it has more members than group.consumer.max.size"));
        }
        for member in stored.members {
            let (id, protocols) = (member.id.clone(), classic.protocols_of(&member.id).to_vec());
            let classic_member =
                ClassicMemberMetadata { session_timeout_ms: member.session_timeout_ms, protocols };
            state.members.insert(id, Member::upgrade(member, classic_member, stored.generation, step)?);
        }
        let number = stored.generation.max(1);
        (state.epoch.number, state.target_epoch.number) = (number, number);
        // In mid-rebalance the assignments may leave partitions out. Leaving the hash unset forces a new assignment.
        if classic.state == State::Stable {
            state.epoch.topics_hash = state.topics_hash(step);
        }
        info!("group {:?} is upgraded from the classic protocol", step.id);
        Ok(state)
    }

    pub(super) fn can_downgrade(&self, config: &GroupCoordinatorConfig) -> bool {
        Self::could_be_classic(self.members.values(), self.members.len(), config)
    }

    /// Whether a group of `size` members could be downgraded, judging by the given `members`, which may be only some.
    pub(super) fn could_be_classic<'a>(
        mut members: impl Iterator<Item = &'a Member>,
        size: usize,
        config: &GroupCoordinatorConfig,
    ) -> bool {
        config.may_downgrade
            && (1..=config.max_classic_size).contains(&size)
            && members.all(Member::is_classic)
    }
}

impl Member {
    fn upgrade(
        stored: StoredMember,
        classic_member: ClassicMemberMetadata,
        epoch: i32,
        step: &Step<'_>,
    ) -> Result<Self, GroupError> {
        let malformed = || GroupError::CannotUpgrade("a member's metadata or assignment cannot be read");
        // Before its first generation, a group has not chosen a protocol.
        let metadata = classic_member
            .protocols
            .first()
            .map(|(_, first)| first)
            .filter(|_| stored.subscription.is_empty());
        let embedded: ConsumerProtocolSubscription =
            embedded::read(metadata.unwrap_or(&stored.subscription)).ok_or_else(malformed)?;
        let assignment: ConsumerProtocolAssignment = match &stored.assignment {
            none if none.is_empty() => ConsumerProtocolAssignment::default(),
            assignment => embedded::read(assignment).ok_or_else(malformed)?,
        };
        if assignment.user_data.is_some_and(|data| !data.is_empty()) {
            return Err(GroupError::CannotUpgrade("its assignor sends data that would be lost"));
        }
        let target =
            by_id(assignment.assigned_partitions.iter().map(|it| (&it.topic, &it.partitions)), step.cluster);
        // A cooperative member keeps reading the partitions that it last reported, until it rejoins without them.
        let owned =
            by_id(embedded.owned_partitions.iter().map(|it| (&it.topic, &it.partitions)), step.cluster);
        let subscription = Subscription {
            instance_id: stored.instance_id,
            client_id: stored.client_id,
            client_host: stored.client_host,
            rebalance_timeout_ms: stored.rebalance_timeout_ms,
            classic: Some(classic_member),
            ..Subscription::embedded(&embedded)
        };
        let [assigned, revoking] = [&target, &(&owned - &target)]
            .map(|some| PartitionEpochs::from_iter(some.iter().map(|partition| (*partition, epoch))));
        let state = if revoking.is_empty() { MemberState::Stable } else { MemberState::UnrevokedPartitions };
        let current = CurrentAssignment { epoch, previous_epoch: epoch, state, assigned, revoking };
        Ok(Self {
            subscription: Arc::new(subscription),
            target: Arc::new(target),
            current: Arc::new(current),
        })
    }
}

impl ModernGroup {
    /// Returns the records that delete this group, and store the members of `draft` as a classic generation.
    pub(super) fn downgrade(
        &self,
        draft: &GroupState,
        must_rebalance: bool,
        step: &Step<'_>,
    ) -> Vec<GroupRecord> {
        let protocol =
            vote(draft.classic_members().map(|classic_member| classic_member.protocols.as_slice()));
        let members = draft.members.iter().filter_map(|(id, member)| {
            let (subscription, classic_member) =
                (&member.subscription, member.subscription.classic.as_ref()?);
            let metadata = protocol
                .as_ref()
                .and_then(|protocol| classic_member.metadata(protocol))
                .cloned()
                .unwrap_or_default();
            Some(StoredMember {
                id: id.clone(),
                instance_id: subscription.instance_id.clone(),
                client_id: subscription.client_id.clone(),
                client_host: subscription.client_host.clone(),
                rebalance_timeout_ms: subscription.rebalance_timeout_ms,
                session_timeout_ms: classic_member.session_timeout_ms,
                assignment: member.embedded_assignment(&metadata, step.cluster),
                subscription: metadata,
            })
        });
        let stored = StoredGroup {
            protocol_type: PROTOCOL_TYPE.into(),
            generation: draft.epoch.number,
            members: members.collect(),
            protocol,
            leader: draft.members.keys().next().filter(|_| !must_rebalance).cloned(),
            since: step.now.wall,
        };
        info!("group {:?} goes back to the classic protocol", step.id);
        let mut records = self.tombstones(step.id);
        records.push(GroupRecord::Classic { group: step.id.clone(), stored: Some(stored) });
        records
    }
}

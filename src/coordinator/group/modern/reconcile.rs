//! Moves one member towards its target assignment, as Kafka's `CurrentAssignmentBuilder` does.
//!
//! In a consumer group a member first revokes what it must, then reaches the target's epoch, and gets each new
//! partition once no other member holds it. The partitions that it keeps are never touched. Members of a share group
//! own no partition exclusively, so they go straight to their target.

use uuid::Uuid;

use super::Step;
use super::state::{
    CurrentAssignment, GroupState, Kind, Member, MemberState, PartitionEpochs, Partitions, TopicPartition,
    by_topic,
};

impl GroupState {
    /// Returns the member's next assignment. `owned` is what the member reports that it owns, if its request says.
    pub(super) fn reconcile(
        &self,
        member: &Member,
        owned: Option<&Partitions>,
        step: &Step<'_>,
    ) -> CurrentAssignment {
        let (held, epoch) = (&*member.current, self.target_epoch.number);
        let next = |epoch, state, assigned, revoking| CurrentAssignment {
            epoch,
            previous_epoch: held.epoch,
            state,
            assigned,
            revoking,
        };
        // The target may be older than the subscription.
        let is_subscribed = |topic: Uuid| {
            step.cluster.topic_name(topic).is_some_and(|name| self.is_subscribed(&member.subscription, &name))
        };
        let wanted: Partitions = by_topic(member.target.iter().map(|partition| (partition.0, *partition)))
            .into_iter()
            .filter(|(topic, _)| is_subscribed(*topic))
            .flat_map(|(_, partitions)| partitions)
            .collect();
        if self.kind == Kind::Share {
            return next(
                epoch,
                MemberState::Stable,
                wanted.into_iter().map(|it| (it, 0)).collect(),
                PartitionEpochs::new(),
            );
        }

        let still_owns =
            |some: &PartitionEpochs| some.keys().any(|it| owned.is_none_or(|owned| owned.contains(it)));
        let all_but = |stays: &dyn Fn(&TopicPartition) -> bool| -> (PartitionEpochs, PartitionEpochs) {
            held.assigned.iter().partition(|(partition, _)| stays(partition))
        };
        if held.state == MemberState::UnrevokedPartitions && (owned.is_none() || still_owns(&held.revoking)) {
            let (assigned, mut revoking) = all_but(&|(topic, _)| is_subscribed(*topic));
            if revoking.is_empty() {
                return held.clone();
            }
            revoking.extend(&held.revoking);
            return next(held.epoch, MemberState::UnrevokedPartitions, assigned, revoking);
        }
        let (mut assigned, revoking) = all_but(&|partition| wanted.contains(partition));
        if still_owns(&revoking) {
            return next(held.epoch, MemberState::UnrevokedPartitions, assigned, revoking);
        }
        let (taken, free): (Vec<_>, Vec<_>) = wanted
            .into_iter()
            .filter(|partition| !assigned.contains_key(partition))
            .partition(|partition| !held.has(partition) && self.is_held(partition));
        assigned.extend(free.into_iter().map(|partition| (partition, epoch)));
        next(
            epoch,
            if taken.is_empty() { MemberState::Stable } else { MemberState::UnreleasedPartitions },
            assigned,
            PartitionEpochs::new(),
        )
    }

    pub(super) fn is_held(&self, partition: &TopicPartition) -> bool {
        self.members.values().any(|member| member.current.has(partition))
    }
}

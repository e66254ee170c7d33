//! Moving one member towards its target.
//!
//! In a consumer group a member first gives up what it must, then reaches the target's epoch, and gets each new
//! partition once no other member holds it. What stays with it is never touched. Members of a share group
//! own nothing, so they go straight to their target.

use uuid::Uuid;

use super::Step;
use super::state::{GroupState, Held, Holding, Kind, Member, Partitions, Progress, TopicPartition, by_topic};

impl GroupState {
    /// `owned` is what the member says it has, if it says.
    pub(super) fn reconcile(&self, member: &Member, owned: Option<&Partitions>, step: &Step<'_>) -> Holding {
        let (held, epoch) = (&*member.holding, self.target_epoch.number);
        let next = |epoch, progress, assigned, revoking| Holding {
            epoch,
            previous_epoch: held.epoch,
            progress,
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
                Progress::Stable,
                wanted.into_iter().map(|it| (it, 0)).collect(),
                Held::new(),
            );
        }

        let still_owns = |some: &Held| some.keys().any(|it| owned.is_none_or(|owned| owned.contains(it)));
        let all_but = |stays: &dyn Fn(&TopicPartition) -> bool| -> (Held, Held) {
            held.assigned.iter().partition(|(partition, _)| stays(partition))
        };
        if held.progress == Progress::Revoking && (owned.is_none() || still_owns(&held.revoking)) {
            let (assigned, mut revoking) = all_but(&|(topic, _)| is_subscribed(*topic));
            if revoking.is_empty() {
                return held.clone();
            }
            revoking.extend(&held.revoking);
            return next(held.epoch, Progress::Revoking, assigned, revoking);
        }
        let (mut assigned, revoking) = all_but(&|partition| wanted.contains(partition));
        if still_owns(&revoking) {
            return next(held.epoch, Progress::Revoking, assigned, revoking);
        }
        let (taken, free): (Vec<_>, Vec<_>) = wanted
            .into_iter()
            .filter(|partition| !assigned.contains_key(partition))
            .partition(|partition| !held.has(partition) && self.is_held(partition));
        assigned.extend(free.into_iter().map(|partition| (partition, epoch)));
        next(
            epoch,
            if taken.is_empty() { Progress::Stable } else { Progress::Awaiting },
            assigned,
            Held::new(),
        )
    }

    pub(super) fn is_held(&self, partition: &TopicPartition) -> bool {
        self.members.values().any(|member| member.holding.has(partition))
    }
}

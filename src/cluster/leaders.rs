//! Moving leaders and replicas. A new leader has a new epoch, which is synced before anyone hears of it.

use std::collections::BTreeMap;

use tracing::info;

use super::placement::{Home, Replicas, StoredPartition};
use super::records::MetadataRecord;
use super::{AdminError, Brokers, Cluster, Partition};

/// A topic's name, and a partition's index.
pub(crate) type Named<'a> = (&'a str, i32);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Election {
    Preferred,
    /// Of any live replica, for a partition that has no leader.
    Unclean,
}

impl Cluster {
    pub fn brokers(&self) -> Brokers {
        *self.brokers.lock()
    }

    /// As in Kafka, `min.insync.replicas` asks for no more replicas than there are.
    pub fn has_enough_replicas(&self, partition: &Partition) -> bool {
        let wanted = partition.min_in_sync();
        wanted <= 1 || {
            let (brokers, replicas) = (self.brokers(), partition.placement().replicas);
            replicas.iter().filter(|id| brokers.is_live(**id)).count() >= wanted.min(replicas.len())
        }
    }

    /// A broker that stops hands its partitions on. One that starts gets only those that nobody leads.
    pub async fn set_live(&self, id: i32, is_live: bool) -> Result<(), AdminError> {
        self.in_turn(|change| {
            let before = self.brokers();
            let slot = before
                .slot_of(id)
                .ok_or_else(|| AdminError::InvalidRequest(format!("There is no broker {id}.")))?;
            let after = before.with(slot, is_live);
            // In this order, Metadata never names a leader that it does not list.
            *self.brokers.lock() = before.with(slot, is_live || before.is_live_at(slot));
            let stored = change.commit(self.edit_all(after, StoredPartition::mend_leader));
            *self.brokers.lock() = if stored.is_ok() { after } else { before };
            stored.inspect(|()| info!("broker {id} has {}", if is_live { "started" } else { "stopped" }))
        })
        .await
    }

    /// Gives each partition back to its first replica, if that is live.
    pub async fn prefer_leaders(&self) -> Result<(), AdminError> {
        let prefer = |partition: &mut StoredPartition, home| _ = elect(partition, home, Election::Preferred);
        self.in_turn(|change| change.commit(self.edit_all(self.brokers(), prefer))).await
    }

    pub async fn elect_leaders(
        &self,
        election: Election,
        named: &[Named<'_>],
    ) -> Vec<Result<(), AdminError>> {
        let items = named.iter().map(|named| (*named, ())).collect();
        self.edit_each(items, |partition, home, ()| elect(partition, home, election)).await
    }

    /// There is nothing to copy, so it is done at once. `None` would cancel one that is under way.
    pub async fn reassign(
        &self,
        moves: &[(Named<'_>, Option<Vec<i32>>)],
        may_change_factor: bool,
    ) -> Vec<Result<(), AdminError>> {
        self.edit_each(moves.iter().map(|(named, ids)| (*named, ids)).collect(), |partition, home, ids| {
            let slots = self.check_assignment(ids.as_ref().ok_or(AdminError::NoReassignment)?)?;
            let (old_slots, old_epoch) = (partition.slots(home), partition.epoch);
            if !may_change_factor && slots.len() != old_slots.len() {
                let problem =
                    format!("The replication factor is changed from {} to {}", old_slots.len(), slots.len());
                return Err(AdminError::InvalidReplicationFactor(problem));
            }
            let drops_one = old_slots.iter().any(|old| !slots.contains(old));
            partition.replicas = Replicas::Chosen(slots);
            partition.mend_leader(home);
            if drops_one {
                partition.epoch = old_epoch.next();
            }
            Ok(())
        })
        .await
    }

    /// The records of the topics that the edit changes.
    pub(super) fn edit_all(
        &self,
        brokers: Brokers,
        edit: impl Fn(&mut StoredPartition, Home),
    ) -> Vec<MetadataRecord> {
        let edited = self.topics().into_iter().filter_map(|topic| {
            let mut stored = topic.stored();
            for (index, partition) in stored.partitions.iter_mut().enumerate() {
                edit(partition, Home::of(&stored.name, index, brokers));
            }
            (stored.partitions != topic.stored_partitions)
                .then_some(MetadataRecord::Topic(topic.id, Some(stored)))
        });
        edited.collect()
    }

    /// Each succeeds or fails on its own, under one sync.
    async fn edit_each<T>(
        &self,
        items: Vec<(Named<'_>, T)>,
        edit: impl Fn(&mut StoredPartition, Home, T) -> Result<(), AdminError>,
    ) -> Vec<Result<(), AdminError>> {
        let count = items.len();
        let outcomes = self.in_turn(|change| {
            let (brokers, mut edited) = (self.brokers(), BTreeMap::new());
            let edit_one = |((name, index), item): (Named<'_>, T)| {
                let topic = self
                    .topic(name)
                    .filter(|topic| topic.partition(index).is_some())
                    .ok_or(AdminError::UnknownTopic)?;
                let (_, stored) = edited.entry(topic.id).or_insert_with(|| (topic.clone(), topic.stored()));
                let partition = stored.partitions.get_mut(index as usize).ok_or(AdminError::UnknownTopic)?;
                edit(partition, Home::of(name, index as usize, brokers), item)
            };
            let outcomes = Vec::from_iter(items.into_iter().map(edit_one));
            let changed =
                edited.into_values().filter(|(topic, stored)| stored.partitions != topic.stored_partitions);
            let stored = change.commit(
                changed.map(|(topic, stored)| MetadataRecord::Topic(topic.id, Some(stored))).collect(),
            );
            Ok(outcomes.into_iter().map(|outcome| outcome.and_then(|()| stored.clone())).collect())
        });
        outcomes.await.unwrap_or_else(|error| vec![Err(error); count])
    }
}

fn elect(partition: &mut StoredPartition, home: Home, election: Election) -> Result<(), AdminError> {
    let preferred = partition.slots(home).first().copied();
    match election {
        Election::Preferred if partition.leader == preferred => Err(AdminError::ElectionNotNeeded),
        Election::Preferred if partition.first_live(home) != preferred => {
            Err(AdminError::PreferredLeaderStopped)
        }
        Election::Preferred => {
            partition.elect(preferred);
            Ok(())
        }
        Election::Unclean if partition.leader.is_some() => Err(AdminError::ElectionNotNeeded),
        // Any live replica would be leading already.
        Election::Unclean => Err(AdminError::NoLiveReplica),
    }
}

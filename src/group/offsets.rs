//! Committed offsets: storing, deleting and expiring them.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::classic::State;
use super::{Caller, Committed, Group, GroupRecord, Groups};
use crate::cluster::Decision;
use crate::wire::{Now, Timestamp, own};

pub(crate) struct NewOffset {
    pub topic: StrBytes,
    pub partition: i32,
    pub committed: Committed,
}

#[derive(Default)]
pub(crate) struct Offsets(BTreeMap<StrBytes, BTreeMap<i32, Committed>>);

impl Offsets {
    pub fn get(&self, topic: &StrBytes, partition: i32) -> Option<&Committed> {
        self.0.get(topic)?.get(&partition)
    }

    /// Each topic, with the partitions that have an offset.
    pub fn partitions(&self) -> impl Iterator<Item = (StrBytes, Vec<i32>)> {
        self.0.iter().map(|(topic, partitions)| (topic.clone(), partitions.keys().copied().collect()))
    }

    pub(super) fn insert(&mut self, topic: &StrBytes, partition: i32, committed: Committed) {
        match self.0.get_mut(topic) {
            Some(partitions) => drop(partitions.insert(partition, committed)),
            None => drop(self.0.insert(own(topic), BTreeMap::from([(partition, committed)]))),
        }
    }

    pub(super) fn remove(&mut self, topic: &StrBytes, partition: i32) {
        if let Some(partitions) = self.0.get_mut(topic) {
            partitions.remove(&partition);
            if partitions.is_empty() {
                self.0.remove(topic);
            }
        }
    }

    fn count(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }

    pub(super) fn tombstones(
        &self,
        group: &StrBytes,
        goes: impl Fn(&StrBytes, i32, &Committed) -> bool,
    ) -> Vec<GroupRecord> {
        let all =
            self.0.iter().flat_map(|(topic, partitions)| partitions.iter().map(move |entry| (topic, entry)));
        all.filter(|(topic, (partition, committed))| goes(topic, **partition, committed))
            .map(|(topic, (partition, _))| tombstone(group, topic, *partition))
            .collect()
    }
}

fn tombstone(group: &StrBytes, topic: &StrBytes, partition: i32) -> GroupRecord {
    GroupRecord::Offset { group: group.clone(), topic: topic.clone(), partition, committed: None }
}

impl Groups {
    pub fn offsets(&self, id: &StrBytes) -> Option<&Offsets> {
        self.groups.get(id).map(|group| &group.offsets)
    }

    /// A commit from outside any generation creates the group if need be.
    pub fn commit(
        &mut self,
        id: &StrBytes,
        caller: Caller<'_>,
        offsets: Vec<NewOffset>,
        now: Now,
    ) -> Decision<GroupRecord, ()> {
        if caller.generation >= 0 && !self.groups.contains_key(id) {
            return Err(ResponseError::GroupIdNotFound);
        }
        self.get_or_create(id, now).members.admit_commit(caller, now)?;
        let record = |NewOffset { topic, partition, committed }: NewOffset| GroupRecord::Offset {
            group: id.clone(),
            topic,
            partition,
            committed: Some(committed),
        };
        Ok((offsets.into_iter().map(record).collect(), ()))
    }

    /// Answers with the topics whose offsets must stay, because the group is reading them.
    pub fn delete_offsets(
        &self,
        id: &StrBytes,
        partitions: &[(StrBytes, i32)],
    ) -> Decision<GroupRecord, Vec<StrBytes>> {
        let Group { members, offsets, .. } = self.groups.get(id).ok_or(ResponseError::GroupIdNotFound)?;
        if members.state != State::Empty && !members.has_consumers() {
            return Err(ResponseError::NonEmptyGroup);
        }
        let (in_use, free): (Vec<_>, Vec<_>) =
            partitions.iter().partition(|(topic, _)| members.is_subscribed_to(topic));
        let stored = free.into_iter().filter(|(topic, partition)| offsets.get(topic, *partition).is_some());
        let records = stored.map(|(topic, partition)| tombstone(id, topic, *partition)).collect();
        let mut in_use: Vec<StrBytes> = in_use.into_iter().map(|(topic, _)| topic.clone()).collect();
        in_use.dedup();
        Ok((records, in_use))
    }

    /// Drops the offsets of topics that have been deleted.
    pub fn forget_topics(&self, is_gone: impl Fn(&StrBytes, &Committed) -> bool) -> Vec<GroupRecord> {
        let tombstones = |(id, group): (&StrBytes, &Group)| {
            group.offsets.tombstones(id, |topic, _, committed| is_gone(topic, committed))
        };
        self.groups.iter().flat_map(tombstones).collect()
    }

    /// Drops the offsets that have outlived `offsets.retention.minutes`, and empty groups that have none.
    pub fn expire_offsets(&self, now: Timestamp) -> Vec<GroupRecord> {
        let mut records = Vec::new();
        for (id, Group { members, offsets, .. }) in &self.groups {
            let expired = offsets.tombstones(id, |topic, _, committed| {
                // While a group uses an offset, it never expires (KIP-211).
                let unused_since = match (&members.protocol_type, members.state) {
                    _ if members.is_subscribed_to(topic) => return false,
                    (None, _) => committed.committed_at,
                    (Some(_), State::Empty) => members.since,
                    (Some(_), State::Stable) if members.knows_subscriptions() => committed.committed_at,
                    (Some(_), _) => return false,
                };
                now >= committed.expires_at.unwrap_or(unused_since + self.config.offsets_retention_ms)
            });
            let is_spent = members.state == State::Empty && expired.len() == offsets.count();
            records.extend(expired);
            records.extend(is_spent.then(|| GroupRecord::Classic { group: id.clone(), stored: None }));
        }
        records
    }
}

//! Share groups' delivery (KIP-932): which member holds which record, and which records are done with.
//!
//! One shard holds all the partitions of a group. What became of a record is durable. Who holds it is soft
//! state, so after a restart it is free again, and that delivery does not count.

mod acknowledge;
mod acquire;
mod dead_letters;
mod delivery;
mod membership;
mod records;
mod service;
#[cfg(test)]
mod tests;
mod window;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

pub(crate) use acknowledge::{AcknowledgeError, Acknowledgement, Verdict};
pub(crate) use acquire::{Acquired, Demand, Span};
#[cfg(feature = "http")]
pub(crate) use dead_letters::Delay;
pub(crate) use delivery::ShareError;
pub(crate) use membership::{IdleGroupError, IfMissing};
pub(crate) use records::ShareRecord;
pub(crate) use service::ShareCoordinator;
use uuid::Uuid;
pub(crate) use window::{Cause, DeadLetter, Window};

use self::window::Lock;
use crate::clock::{Now, Timestamp};
use crate::config::ShareConfig;
use crate::coordinator::Machine;
use crate::protocol::{Offset, ResponseError, StrBytes};
use crate::storage::Origin;

/// One group's view of one partition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShareKey {
    pub group: StrBytes,
    pub topic: Uuid,
    pub index: i32,
}

#[derive(Clone, Debug)]
pub(crate) struct SharePartition {
    created: Timestamp,
    /// `None` until the first fetch, which starts where `share.auto.offset.reset` says.
    window: Option<Window>,
}

type Topics = BTreeMap<Uuid, BTreeMap<i32, SharePartition>>;

#[derive(Default)]
pub(crate) struct Shares {
    groups: HashMap<StrBytes, Topics>,
    /// The earliest lock of each partition that has one.
    locks: BTreeSet<(Instant, ShareKey)>,
    with_dead_letters: BTreeSet<ShareKey>,
}

impl Shares {
    fn get(&self, key: &ShareKey) -> Option<&SharePartition> {
        self.groups.get(&key.group)?.get(&key.topic)?.get(&key.index)
    }

    pub fn has(&self, key: &ShareKey) -> bool {
        self.get(key).is_some()
    }

    pub fn window(&self, key: &ShareKey) -> Option<&Window> {
        self.get(key)?.window.as_ref()
    }

    /// When the group took this partition up, if no member has fetched from it since.
    pub fn unread_since(&self, key: &ShareKey) -> Option<Timestamp> {
        self.get(key).filter(|partition| partition.window.is_none()).map(|partition| partition.created)
    }

    /// In how many of this topic's partitions the group has state.
    pub fn partition_count(&self, group: &StrBytes, topic: Uuid) -> usize {
        self.groups.get(group).and_then(|topics| topics.get(&topic)).map_or(0, BTreeMap::len)
    }

    pub fn keys_of<'a>(&'a self, group: &'a StrBytes) -> impl Iterator<Item = ShareKey> + 'a {
        self.groups.get(group).into_iter().flatten().flat_map(move |(topic, partitions)| {
            partitions.keys().map(move |index| ShareKey {
                group: group.clone(),
                topic: *topic,
                index: *index,
            })
        })
    }

    pub fn keys(&self) -> impl Iterator<Item = ShareKey> {
        self.groups.keys().flat_map(|group| self.keys_of(group))
    }

    pub fn with_dead_letters(&self) -> impl Iterator<Item = &ShareKey> {
        self.with_dead_letters.iter()
    }

    /// Takes up the partitions of a subscribed topic that are new to the group. Those that were added to a topic
    /// that it already reads start at 0, or it would miss what came before it heard of them.
    pub fn subscribe(&self, group: &StrBytes, topic: Uuid, partitions: i32, now: Now) -> Vec<ShareRecord> {
        let start = (self.partition_count(group, topic) > 0).then_some(Offset(0));
        let keys = (0..partitions).map(|index| ShareKey { group: group.clone(), topic, index });
        keys.filter(|key| !self.has(key)).map(|key| ShareRecord::starting_at(key, start, now)).collect()
    }

    /// The record that makes this the partition's window.
    pub fn record(&self, key: &ShareKey, window: Window, now: Now) -> ShareRecord {
        let created = self.get(key).map_or(now.wall, |partition| partition.created);
        let partition = Some(SharePartition { created, window: Some(window) });
        ShareRecord { key: key.clone(), partition, written: now.wall }
    }

    /// A change that a restart may undo.
    pub fn change<T>(&mut self, key: &ShareKey, change: impl FnOnce(&mut Window) -> T) -> Option<T> {
        let window =
            self.groups.get_mut(&key.group)?.get_mut(&key.topic)?.get_mut(&key.index)?.window.as_mut()?;
        let lock_before = window.first_expiry();
        let answer = change(window);
        self.reindex(key, lock_before);
        Some(answer)
    }

    /// Frees the records that this member holds. Like an expiry, it stands even if its record cannot be stored.
    pub fn release(
        &mut self,
        key: &ShareKey,
        member: &StrBytes,
        config: &ShareConfig,
        now: Now,
    ) -> Option<ShareRecord> {
        self.free(key, config, now, |lock| lock.member == *member)
    }

    /// The partitions in which a lock has run out.
    pub fn due(&self, now: Now) -> Vec<ShareKey> {
        self.locks
            .iter()
            .take_while(|(expiry, _)| *expiry <= now.instant)
            .map(|(_, key)| key.clone())
            .collect()
    }

    pub fn expire(&mut self, key: &ShareKey, config: &ShareConfig, now: Now) -> Option<ShareRecord> {
        self.free(key, config, now, |lock| lock.expiry <= now.instant)
    }

    fn free(
        &mut self,
        key: &ShareKey,
        config: &ShareConfig,
        now: Now,
        is_over: impl Fn(&Lock) -> bool,
    ) -> Option<ShareRecord> {
        let freed = self.change(key, |window| window.free(config, is_over).then(|| window.clone()));
        Some(self.record(key, freed??, now))
    }

    fn reindex(&mut self, key: &ShareKey, lock_before: Option<Instant>) {
        let window = self.window(key);
        let (lock, has_dead_letters) =
            (window.and_then(Window::first_expiry), window.is_some_and(Window::has_dead_letters));
        if lock != lock_before {
            lock_before.into_iter().for_each(|expiry| _ = self.locks.remove(&(expiry, key.clone())));
            self.locks.extend(lock.map(|expiry| (expiry, key.clone())));
        }
        if has_dead_letters {
            self.with_dead_letters.insert(key.clone());
        } else {
            self.with_dead_letters.remove(key);
        }
    }
}

impl Machine for Shares {
    type Record = ShareRecord;

    fn apply(&mut self, ShareRecord { key, partition, .. }: ShareRecord, _: Origin, _: Now) {
        let lock_before = self.window(&key).and_then(Window::first_expiry);
        let topics = self.groups.entry(key.group.clone()).or_default();
        let partitions = topics.entry(key.topic).or_default();
        match partition {
            Some(partition) => partitions.insert(key.index, partition),
            None => partitions.remove(&key.index),
        };
        if partitions.is_empty() {
            topics.remove(&key.topic);
        }
        if topics.is_empty() {
            self.groups.remove(&key.group);
            // A map keeps its largest size unless it is told. This moves its entries only once it is mostly empty.
            self.groups.shrink_to(2 * self.groups.len());
        }
        self.reindex(&key, lock_before);
    }

    /// Whoever decided on it gets the error from the write.
    fn abandon(&mut self, _: ShareRecord, _: ResponseError, _: Now) {}

    fn next_deadline(&self) -> Option<Instant> {
        self.locks.first().map(|(expiry, _)| *expiry)
    }
}

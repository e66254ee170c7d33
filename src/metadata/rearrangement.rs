//! Changes the metadata of a folder that nobody is serving between its two forms: that of a lone broker, and that of
//! `--brokers N`. The caller copies the logs first. Each change is then one batch, so a crash leaves one form or the other.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use uuid::Uuid;

use super::features::FeatureLevels;
use super::internal_topic_control::Granted;
use super::lone::{Replicas, StoredPartition};
use super::partition_registration::PartitionRegistration;
use super::records::{MetadataRecord, StoredTopic};
use super::topics::Partitions;
use super::{AdminError, BrokerRegistration, BrokerState, is_internal};
use crate::config::{Overrides, TopicReplication};
use crate::storage::{Journal, LastStop, METADATA_JOURNAL, Role, Store, complete_now};

/// Some of the brokers of one partition.
pub(crate) struct Copies<'a> {
    pub topic_id: Uuid,
    pub topic: &'a str,
    pub index: usize,
    pub brokers: Vec<i32>,
}

pub(crate) struct Rearrangement {
    journal: Journal<MetadataRecord>,
    topics: BTreeMap<Uuid, StoredTopic>,
    brokers: BTreeSet<i32>,
    broker_settings: BTreeMap<i32, Overrides>,
    features: FeatureLevels,
}

impl Rearrangement {
    /// The store's gate must have no runtime.
    pub fn open(store: &Arc<Store>, last_stop: LastStop) -> Result<Self, AdminError> {
        let journal = Journal::open(store, METADATA_JOURNAL, Role::Metadata, last_stop)?;
        let (mut topics, mut brokers) = (BTreeMap::new(), BTreeSet::new());
        let (mut broker_settings, mut features) = (BTreeMap::new(), FeatureLevels::default());
        journal.replay(|record| match record {
            MetadataRecord::Topic(id, Some(topic)) => _ = topics.insert(id, topic),
            MetadataRecord::Topic(id, None) => _ = topics.remove(&id),
            MetadataRecord::Broker(id, Some(_)) => _ = brokers.insert(id),
            MetadataRecord::Broker(id, None) => _ = brokers.remove(&id),
            MetadataRecord::BrokerSettings(Some(id), settings) => _ = broker_settings.insert(id, settings),
            MetadataRecord::Features(levels) => features = levels,
            _ => {}
        })?;
        Ok(Self { journal, topics, brokers, broker_settings, features })
    }

    /// The brokers that the partitions are spread over, or `None` in the form of a lone broker.
    pub fn brokers(&self) -> Option<RangeInclusive<i32>> {
        Some(*self.brokers.first()?..=*self.brokers.last()?)
    }

    /// Each partition's replicas that have all of its committed records, with the last leader first, and then the others.
    pub fn sources(&self) -> impl Iterator<Item = (Copies<'_>, &[i32])> {
        self.topics.iter().flat_map(|(id, topic)| {
            topic.partitions.replicated().iter().enumerate().map(|(index, partition)| {
                let PartitionRegistration { leader, sets, replicas, .. } = partition;
                let mut last_leaders = sets.last_known_eligible.clone();
                last_leaders.retain(|id| sets.eligible.is_empty() || sets.eligible.contains(id));
                let brokers = [leader.as_slice(), &last_leaders, &sets.in_sync, &sets.eligible].concat();
                (Copies { topic_id: *id, topic: &topic.name, index, brokers }, &replicas[..])
            })
        })
    }

    /// Stores the form of a lone broker, which leads each partition in a new epoch.
    pub fn gather(self) -> Result<(), AdminError> {
        let Some(brokers) = self.brokers() else { return Ok(()) };
        let mut records = Vec::from_iter(self.brokers.iter().map(|id| MetadataRecord::Broker(*id, None)));
        // A repair of the log may have brought back a record of the other form.
        for (id, topic) in self.topics.iter().filter(|(_, topic)| topic.partitions.lone().is_empty()) {
            let partitions = topic.partitions.replicated().iter().enumerate().map(|(index, partition)| {
                let replicas = Replicas::of(&partition.target_replicas(), (&topic.name, index), &brokers);
                StoredPartition {
                    epoch: partition.leader_epoch.next(),
                    replicas,
                    ..StoredPartition::default()
                }
            });
            let partitions = Partitions::Lone(partitions.collect());
            records.push(MetadataRecord::Topic(
                *id,
                Some(StoredTopic { partitions, granted: None, ..topic.clone() }),
            ));
        }
        self.commit(records)
    }

    /// The replicas that [`Self::spread`] gives each partition.
    pub fn targets(&self, brokers: &RangeInclusive<i32>) -> impl Iterator<Item = Copies<'_>> {
        self.topics.iter().flat_map(move |(id, topic)| {
            topic.partitions.lone().iter().enumerate().map(move |(index, partition)| Copies {
                topic_id: *id,
                topic: &topic.name,
                index,
                brokers: partition.replicas.among((&topic.name, index), brokers),
            })
        })
    }

    /// Stores the form of these brokers. Every replica has all the records, so any of them may lead.
    pub fn spread(self, brokers: &RangeInclusive<i32>) -> Result<(), AdminError> {
        let mut records = vec![MetadataRecord::Features(self.features.clone().for_cluster())];
        for id in brokers.clone() {
            let (state, settings) = (BrokerState::Fenced, Overrides::new());
            let broker =
                BrokerRegistration { id, epoch: 0, endpoints: Vec::new(), rack: None, state, settings };
            records.push(MetadataRecord::Broker(id, Some(broker)));
            // What was set for the lone broker goes on applying to all of its partitions.
            if let Some(settings) = self.broker_settings.get(brokers.start())
                && !self.broker_settings.contains_key(&id)
            {
                records.push(MetadataRecord::BrokerSettings(Some(id), settings.clone()));
            }
        }
        for (id, topic) in &self.topics {
            let partitions = topic.partitions.lone().iter().enumerate().map(|(index, partition)| {
                let replicas = partition.replicas.among((&topic.name, index), brokers);
                PartitionRegistration::awaiting(replicas, partition.epoch.next())
            });
            let partitions = Vec::from_iter(partitions);
            let granted = is_internal(&topic.name).then(|| Granted {
                factor: partitions.first().map_or(1, |first| first.replicas.len() as u16),
                min_in_sync: TopicReplication::new(&topic.overrides).min_in_sync.unwrap_or(1) as u16,
            });
            let partitions = Partitions::Replicated(partitions);
            records
                .push(MetadataRecord::Topic(*id, Some(StoredTopic { partitions, granted, ..topic.clone() })));
        }
        self.commit(records)
    }

    fn commit(&self, records: Vec<MetadataRecord>) -> Result<(), AdminError> {
        complete_now(self.journal.change(drop, |change| Ok(change.commit(records)?)))
    }
}

//! The topics of an image, and the rules for their names.

use std::borrow::Borrow;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;
use uuid::Uuid;

use super::internal_topic_control::Granted;
use super::lone::StoredPartition;
use super::partition_registration::PartitionRegistration;
use super::records::StoredTopic;
use super::{Brokers, Placement};
use crate::config::Overrides;
use crate::protocol::StrBytes;

pub(crate) const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub(crate) const TRANSACTIONS_TOPIC: &str = "__transaction_state";
pub(crate) const SHARE_STATE_TOPIC: &str = "__share_group_state";
pub(super) const INTERNAL_TOPICS: [&str; 3] = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC];
pub(crate) const MAX_NAME_LENGTH: usize = 249;

/// A topic's name, and a partition's index.
pub(crate) type TopicPartition<'a> = (&'a str, i32);

pub(crate) fn is_internal(name: &str) -> bool {
    INTERNAL_TOPICS.contains(&name)
}

/// Kafka's rule, which also keeps a name from reaching outside the data folder.
pub(crate) fn check_topic_name(name: &str) -> Result<(), &'static str> {
    if name.is_empty() {
        Err("the empty string is not allowed")
    } else if name == "." || name == ".." {
        Err("'.' and '..' are not allowed")
    } else if name.len() > MAX_NAME_LENGTH {
        Err("it is longer than 249 characters")
    } else if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte)) {
        Err("it has characters other than ASCII alphanumerics, '.', '_' and '-'")
    } else {
        Ok(())
    }
}

/// A topic's partitions, in the form of a lone node or in that of a cluster.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Partitions {
    Lone(Vec<StoredPartition>),
    Replicated(Vec<PartitionRegistration>),
}

/// Asked for the form that they do not have, they are empty.
impl Partitions {
    pub fn none(brokers: &Brokers) -> Self {
        if brokers.is_cluster() { Self::Replicated(Vec::new()) } else { Self::Lone(Vec::new()) }
    }

    pub fn len(&self) -> usize {
        self.lone().len() + self.replicated().len()
    }

    pub fn lone(&self) -> &[StoredPartition] {
        if let Self::Lone(partitions) = self { partitions } else { &[] }
    }

    pub fn lone_mut(&mut self) -> &mut [StoredPartition] {
        if let Self::Lone(partitions) = self { partitions } else { &mut [] }
    }

    pub fn replicated(&self) -> &[PartitionRegistration] {
        if let Self::Replicated(partitions) = self { partitions } else { &[] }
    }

    pub fn replicated_mut(&mut self) -> &mut [PartitionRegistration] {
        if let Self::Replicated(partitions) = self { partitions } else { &mut [] }
    }
}

pub(crate) struct TopicImage {
    pub id: Uuid,
    pub name: StrBytes,
    /// The settings that the topic has of its own.
    pub overrides: Overrides,
    pub(super) partitions: Partitions,
    pub(super) granted: Option<Granted>,
}

impl TopicImage {
    pub(super) fn new(id: Uuid, StoredTopic { name, overrides, partitions, granted }: StoredTopic) -> Self {
        Self { id, name: name.into(), overrides, partitions, granted }
    }

    pub fn partition_count(&self) -> usize {
        self.partitions.len()
    }

    /// Where each partition is, among these brokers.
    pub fn placements<'a>(&'a self, brokers: &Brokers) -> impl Iterator<Item = Placement> + use<'a> {
        let broker = brokers.lone;
        let lone = self.partitions.lone().iter().map(move |partition| partition.placement(broker));
        lone.chain(self.partitions.replicated().iter().map(PartitionRegistration::placement))
    }

    /// A copy to edit, which becomes the topic's next record.
    pub(super) fn stored(&self) -> StoredTopic {
        StoredTopic {
            name: self.name.to_string(),
            overrides: self.overrides.clone(),
            partitions: self.partitions.clone(),
            granted: self.granted,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct TopicsImage {
    /// Each topic is paired with the version that created it.
    by_id: RedBlackTreeMapSync<Uuid, (Arc<TopicImage>, u64)>,
    /// Kafka's metric names cannot tell '.' from '_', so it refuses a topic that differs only there from one that exists.
    /// Each key is a name with '_' for both, and then the name itself, since one request can create several such topics.
    by_metric_name: RedBlackTreeMapSync<(String, String), Uuid>,
    /// The names by the version that created them, so that a pattern need only look at the new ones.
    by_creation: RedBlackTreeMapSync<u64, StrBytes>,
    partition_count: usize,
    version: u64,
}

impl TopicsImage {
    pub fn by_id(&self, id: Uuid) -> Option<&TopicImage> {
        self.by_id.get(&id).map(|(topic, _)| &**topic)
    }

    pub fn by_name(&self, name: &str) -> Option<&TopicImage> {
        self.by_id(*self.by_metric_name.get(&name_key(name))?)
    }

    /// A topic that has this name, or one that differs from it only in '.' and '_'.
    pub(super) fn colliding_with(&self, name: &str) -> Option<&TopicImage> {
        let wanted = metric_name(name);
        let ((found, _), id) = self.by_metric_name.range((wanted.clone(), String::new())..).next()?;
        if *found == wanted { self.by_id(*id) } else { None }
    }

    pub fn iter(&self) -> impl Iterator<Item = &TopicImage> {
        self.by_id.values().map(|(topic, _)| topic.borrow())
    }

    /// A number that rises whenever a topic is created, grown or deleted. Its settings, leaders and sets do not count,
    /// so that a broker's failure does not make every group look at its topics again.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub(super) fn partition_count(&self) -> usize {
        self.partition_count
    }

    /// The topics that were created in this version or a later one, each with its version.
    pub(super) fn created_since(&self, version: u64) -> impl Iterator<Item = (u64, &StrBytes)> {
        self.by_creation.range(version..).map(|(created, name)| (*created, name))
    }

    /// The name of the topic that this version created, unless it has been deleted since.
    pub(super) fn created_in(&self, version: u64) -> Option<&StrBytes> {
        self.by_creation.get(&version)
    }

    pub(super) fn put(&mut self, topic: TopicImage) {
        if self.by_id(topic.id).map(TopicImage::partition_count) != Some(topic.partition_count()) {
            self.version += 1;
        }
        self.partition_count += topic.partitions.len();
        let created = match self.by_id.get(&topic.id) {
            Some((before, created)) => {
                self.partition_count -= before.partitions.len();
                *created
            }
            None => {
                self.by_metric_name.insert_mut(name_key(&topic.name), topic.id);
                self.by_creation.insert_mut(self.version, topic.name.clone());
                self.version
            }
        };
        self.by_id.insert_mut(topic.id, (topic.into(), created));
    }

    pub(super) fn remove(&mut self, id: Uuid) {
        let Some((topic, created)) = self.by_id.get(&id).cloned() else { return };
        self.version += 1;
        self.partition_count -= topic.partitions.len();
        self.by_id.remove_mut(&id);
        // A node that catches up from a snapshot may hear of a topic's successor first.
        let key = name_key(&topic.name);
        if self.by_metric_name.get(&key) == Some(&id) {
            self.by_metric_name.remove_mut(&key);
        }
        self.by_creation.remove_mut(&created);
    }
}

fn name_key(topic: &str) -> (String, String) {
    (metric_name(topic), topic.into())
}

fn metric_name(topic: &str) -> String {
    topic.replace('.', "_")
}

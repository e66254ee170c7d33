//! The topics, by name and by id.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use super::Partition;
use super::placement::StoredPartition;
use super::records::StoredTopic;
use crate::config::{Overrides, TopicConfig};

pub(crate) const OFFSETS_TOPIC: &str = "__consumer_offsets";
pub(crate) const TRANSACTIONS_TOPIC: &str = "__transaction_state";
pub(crate) const SHARE_STATE_TOPIC: &str = "__share_group_state";
const INTERNAL_TOPICS: [&str; 3] = [OFFSETS_TOPIC, TRANSACTIONS_TOPIC, SHARE_STATE_TOPIC];
pub(crate) const MAX_NAME_LENGTH: usize = 249;

/// Never changes: an altered topic is a new value that shares the partitions.
pub(crate) struct Topic {
    pub id: Uuid,
    pub name: TopicName,
    pub overrides: Overrides,
    pub config: Arc<TopicConfig>,
    pub partitions: Vec<Arc<Partition>>,
    pub(super) stored_partitions: Vec<StoredPartition>,
}

impl Topic {
    pub fn partition(&self, index: i32) -> Option<&Arc<Partition>> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub fn is_internal(&self) -> bool {
        is_internal(&self.name)
    }

    pub(super) fn stored(&self) -> StoredTopic {
        StoredTopic {
            name: self.name.to_string(),
            overrides: self.overrides.clone(),
            partitions: self.stored_partitions.clone(),
        }
    }
}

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

#[derive(Default)]
pub(super) struct Catalog {
    pub by_name: BTreeMap<String, Arc<Topic>>,
    pub by_id: HashMap<Uuid, Arc<Topic>>,
    /// Kafka's metric names cannot tell '.' from '_', so it refuses topics that differ only there.
    by_metric_name: HashMap<String, Uuid>,
    /// The topics' names by the `version` that created them, so that a pattern need only look at the new ones.
    pub by_creation: BTreeMap<u64, StrBytes>,
    creations: HashMap<Uuid, u64>,
    pub partition_count: usize,
    pub version: u64,
}

impl Catalog {
    pub fn insert(&mut self, topic: Arc<Topic>) {
        let created = self.creations.get(&topic.id).copied();
        self.remove(topic.id);
        self.version += 1;
        let created = created.unwrap_or(self.version);
        self.creations.insert(topic.id, created);
        self.by_creation.insert(created, topic.name.0.clone());
        self.partition_count += topic.partitions.len();
        self.by_metric_name.insert(metric_name(&topic.name), topic.id);
        self.by_name.insert(topic.name.to_string(), topic.clone());
        self.by_id.insert(topic.id, topic);
    }

    pub fn remove(&mut self, id: Uuid) -> Option<Arc<Topic>> {
        let topic = self.by_id.remove(&id)?;
        self.version += 1;
        if let Some(created) = self.creations.remove(&id) {
            self.by_creation.remove(&created);
        }
        self.partition_count -= topic.partitions.len();
        self.by_metric_name.remove(&metric_name(&topic.name));
        self.by_name.remove(topic.name.as_str());
        Some(topic)
    }

    pub fn colliding_with(&self, name: &str) -> Option<&Arc<Topic>> {
        self.by_id.get(self.by_metric_name.get(&metric_name(name))?)
    }
}

fn metric_name(topic: &str) -> String {
    topic.replace('.', "_")
}

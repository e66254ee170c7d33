//! What the coordinator reads of the rest of the broker.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use crate::cluster::Cluster;
use crate::config::GroupConfig;

pub(crate) trait ClusterView {
    /// Changes whenever a topic does.
    fn topics_version(&self) -> u64;
    /// The names that a subscription pattern matches, or else what is wrong with it.
    fn topics_matching(&self, pattern: &str) -> Result<BTreeSet<StrBytes>, String>;
    /// Its id, and how many partitions it has.
    fn find_topic(&self, name: &str) -> Option<(Uuid, i32)>;
    fn topic_name(&self, id: Uuid) -> Option<StrBytes>;
    fn group_config(&self, group_id: &str) -> Arc<GroupConfig>;
}

impl ClusterView for Cluster {
    fn topics_version(&self) -> u64 {
        self.topics_version()
    }

    fn topics_matching(&self, pattern: &str) -> Result<BTreeSet<StrBytes>, String> {
        self.topics_matching(pattern)
    }

    fn find_topic(&self, name: &str) -> Option<(Uuid, i32)> {
        self.topic(name).map(|topic| (topic.id, topic.partitions.len() as i32))
    }

    fn topic_name(&self, id: Uuid) -> Option<StrBytes> {
        self.topic_by_id(id).map(|topic| topic.name.0.clone())
    }

    fn group_config(&self, group_id: &str) -> Arc<GroupConfig> {
        self.group_config(group_id)
    }
}

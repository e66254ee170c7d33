//! Topics and group settings, without a disk.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use uuid::Uuid;

use crate::config::{GroupConfig, GroupValues, Layers, Overrides};
use crate::coordinator::group::ClusterView;
use crate::protocol::StrBytes;

pub(super) struct FakeCluster {
    topics: BTreeMap<&'static str, (Uuid, i32)>,
    version: u64,
    config: Arc<GroupConfig>,
}

impl FakeCluster {
    pub fn new(broker: &Layers) -> Self {
        let config = Arc::new(GroupConfig::new(GroupValues { overrides: &Overrides::new(), broker }));
        Self { topics: BTreeMap::new(), version: 0, config }
    }

    /// Creates the topic if need be.
    pub fn grow(&mut self, name: &'static str, partitions: i32) {
        self.version += 1;
        self.topics.entry(name).or_insert((Uuid::from_u128(self.version.into()), 0)).1 += partitions;
    }

    pub fn delete(&mut self, name: &str) {
        self.version += 1;
        self.topics.remove(name);
    }
}

impl ClusterView for FakeCluster {
    fn topics_version(&self) -> u64 {
        self.version
    }

    fn topics_matching(&self, pattern: &str) -> Result<BTreeSet<StrBytes>, String> {
        let regex = crate::protocol::whole_match(pattern).map_err(|error| error.to_string())?;
        Ok(self.topics.keys().filter(|name| regex.is_match(name)).map(|name| (*name).into()).collect())
    }

    fn find_topic(&self, name: &str) -> Option<(Uuid, i32)> {
        self.topics.get(name).copied()
    }

    fn topic_name(&self, id: Uuid) -> Option<StrBytes> {
        self.topics.iter().find(|(_, topic)| topic.0 == id).map(|(name, _)| (*name).into())
    }

    fn group_config(&self, _: &str) -> Arc<GroupConfig> {
        self.config.clone()
    }
}

//! The cluster as a group sees it during one request: a pattern matches only what the caller may describe.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::protocol::StrBytes;
use uuid::Uuid;

use crate::api::Context;
use crate::auth::{Operation, Resource};
use crate::config::GroupConfig;
use crate::group::ClusterView;

impl ClusterView for Context<'_> {
    /// Both only rise, so the sum changes with either.
    fn topics_version(&self) -> u64 {
        self.cluster().topics_version() + self.node().authorizer.version()
    }

    fn topics_matching(&self, pattern: &str) -> Result<BTreeSet<StrBytes>, String> {
        let mut names = self.cluster().topics_matching(pattern)?;
        names.retain(|name| self.allows(Operation::Describe, Resource::Topic(name)));
        Ok(names)
    }

    fn find_topic(&self, name: &str) -> Option<(Uuid, i32)> {
        self.cluster().find_topic(name)
    }

    fn topic_name(&self, id: Uuid) -> Option<StrBytes> {
        self.cluster().topic_name(id)
    }

    fn group_config(&self, group_id: &str) -> Arc<GroupConfig> {
        self.cluster().group_config(group_id)
    }
}

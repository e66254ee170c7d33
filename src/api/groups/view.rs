//! The cluster as a group sees it during one request: a pattern matches only what the caller may describe.

use std::collections::BTreeSet;
use std::sync::Arc;

use uuid::Uuid;

use crate::api::Context;
use crate::config::GroupConfig;
use crate::coordinator::group::ClusterView;
use crate::protocol::StrBytes;
use crate::security::{Operation, Resource};

impl ClusterView for Context<'_> {
    /// Both versions only rise, so their sum changes whenever the topics or the ACLs do.
    fn topics_version(&self) -> u64 {
        self.metadata().topics_version() + self.authorizer().version()
    }

    fn topics_matching(&self, pattern: &str) -> Result<BTreeSet<StrBytes>, String> {
        let mut names = self.metadata().topics_matching(pattern)?;
        names.retain(|name| self.allows(Operation::Describe, Resource::Topic(name)));
        Ok(names)
    }

    fn find_topic(&self, name: &str) -> Option<(Uuid, i32)> {
        self.metadata().find_topic(name)
    }

    fn topic_name(&self, id: Uuid) -> Option<StrBytes> {
        self.metadata().topic_name(id)
    }

    fn group_config(&self, group_id: &str) -> Arc<GroupConfig> {
        self.metadata().group_config(group_id)
    }
}

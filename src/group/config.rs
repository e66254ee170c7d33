//! The broker's settings that hold for every group, and that only a restart changes.

use std::ops::RangeInclusive;

use super::Kind;
use super::assignors::Assignor;
use crate::config::Values;

/// Whatever the settings say.
pub(super) const MAX_MEMBERS: usize = 10_000;

#[derive(Clone, Debug)]
pub(crate) struct CoordinatorConfig {
    pub(super) session_timeouts_ms: RangeInclusive<i32>,
    pub(super) initial_delay_ms: i32,
    pub(super) max_classic_size: usize,
    max_consumer_size: usize,
    max_share_size: usize,
    /// No consumer or share group's session timeout is shorter.
    pub(super) least_session_timeout_ms: i32,
    /// The default first.
    pub(super) assignors: Vec<Assignor>,
    pub(super) may_upgrade: bool,
    pub(super) may_downgrade: bool,
    pub(super) offsets_retention_ms: i64,
}

impl CoordinatorConfig {
    pub fn new(settings: &impl Values) -> Self {
        let size = |name: &str| (settings.integer(name) as usize).min(MAX_MEMBERS);
        let migration = settings.text("group.consumer.migration.policy").unwrap_or_default().to_lowercase();
        let assignor = |name: &String| {
            if name.to_lowercase().contains("range") { Assignor::Range } else { Assignor::Uniform }
        };
        Self {
            session_timeouts_ms: settings.int("group.min.session.timeout.ms")
                ..=settings.int("group.max.session.timeout.ms"),
            initial_delay_ms: settings.int("group.initial.rebalance.delay.ms"),
            max_classic_size: size("group.max.size"),
            max_consumer_size: size("group.consumer.max.size"),
            max_share_size: size("group.share.max.size"),
            least_session_timeout_ms: settings
                .int("group.consumer.min.session.timeout.ms")
                .min(settings.int("group.share.min.session.timeout.ms")),
            assignors: settings.list("group.consumer.assignors").iter().map(assignor).collect(),
            may_upgrade: ["bidirectional", "upgrade"].contains(&migration.as_str()),
            may_downgrade: ["bidirectional", "downgrade"].contains(&migration.as_str()),
            offsets_retention_ms: settings.integer("offsets.retention.minutes") * 60_000,
        }
    }

    pub(super) fn max_size(&self, kind: Kind) -> usize {
        match kind {
            Kind::Consumer => self.max_consumer_size,
            Kind::Share => self.max_share_size,
        }
    }

    pub(super) fn find_assignor(&self, name: &str) -> Option<Assignor> {
        self.assignors.iter().copied().find(|assignor| assignor.name() == name)
    }
}

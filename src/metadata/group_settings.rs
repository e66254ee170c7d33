//! The settings of groups. They belong to a group id, whether or not such a group exists.

use std::net::IpAddr;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;

use crate::config::{GroupConfig, GroupValues, Layers, Overrides};

/// The user who made a setting, and the address that the request came from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Setter {
    pub user: String,
    pub address: IpAddr,
}

/// Who last made a group's two dead-letter settings. The letters are sent with their rights.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct DeadLetterSetters {
    pub topic: Option<Setter>,
    pub copy: Option<Setter>,
}

/// Where a group's dead letters go and who asked for that, as of one moment.
pub(crate) struct DeadLetterRoute {
    pub topic: String,
    pub copies_records: bool,
    pub setters: DeadLetterSetters,
}

/// What is stored for one group.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct OwnSettings {
    pub overrides: Overrides,
    pub setters: DeadLetterSetters,
}

#[derive(Clone)]
pub(crate) struct GroupSettings {
    by_group: RedBlackTreeMapSync<String, (OwnSettings, Arc<GroupConfig>)>,
    default: Arc<GroupConfig>,
}

impl GroupSettings {
    pub(super) fn new(broker: &Layers) -> Self {
        Self { by_group: RedBlackTreeMapSync::new_sync(), default: config_of(&Overrides::new(), broker) }
    }

    /// The group's own settings over the broker's.
    pub fn config(&self, group_id: &str) -> Arc<GroupConfig> {
        self.by_group.get(group_id).map_or(&self.default, |(_, config)| config).clone()
    }

    pub fn own(&self, group_id: &str) -> OwnSettings {
        self.by_group.get(group_id).map(|(own, _)| own.clone()).unwrap_or_default()
    }

    /// The groups that have settings of their own, in order.
    pub fn group_ids(&self) -> Vec<String> {
        self.by_group.keys().cloned().collect()
    }

    pub fn dead_letter_route(&self, group_id: &str) -> Option<DeadLetterRoute> {
        let (own, config) = self.by_group.get(group_id)?;
        Some(DeadLetterRoute {
            topic: config.share.dead_letter_topic.clone()?,
            copies_records: config.share.copies_dead_letters,
            setters: own.setters.clone(),
        })
    }

    pub(super) fn len(&self) -> usize {
        self.by_group.size()
    }

    pub(super) fn put(&mut self, group_id: String, own: OwnSettings, broker: &Layers) {
        if own.overrides.is_empty() {
            self.by_group.remove_mut(&group_id);
        } else {
            let config = config_of(&own.overrides, broker);
            self.by_group.insert_mut(group_id, (own, config));
        }
    }

    /// The same groups' own settings, over the broker's new ones.
    pub(super) fn over(&self, broker: &Layers) -> Self {
        let mut settings = Self::new(broker);
        for (id, (own, _)) in &self.by_group {
            settings.put(id.clone(), own.clone(), broker);
        }
        settings
    }
}

fn config_of(overrides: &Overrides, broker: &Layers) -> Arc<GroupConfig> {
    Arc::new(GroupConfig::new(GroupValues { overrides, broker }))
}

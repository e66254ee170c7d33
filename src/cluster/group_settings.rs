//! The settings of groups. They belong to a group id, whether or not such a group exists.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use tracing::warn;

use super::records::MetadataRecord;
use super::{AdminError, Cluster};
use crate::config::{GROUP_SETTINGS, GroupConfig, GroupValues, Layers, Overrides};

const MAX_CONFIGURED_GROUPS: usize = 100_000;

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

pub(super) struct GroupSettings {
    by_group: BTreeMap<String, (OwnSettings, Arc<GroupConfig>)>,
    default: Arc<GroupConfig>,
}

impl GroupSettings {
    pub fn new(broker: &Layers) -> Self {
        Self { by_group: BTreeMap::new(), default: config_of(&Overrides::new(), broker) }
    }

    pub fn put(&mut self, group_id: String, own: OwnSettings, broker: &Layers) {
        if own.overrides.is_empty() {
            self.by_group.remove(&group_id);
        } else {
            let config = config_of(&own.overrides, broker);
            self.by_group.insert(group_id, (own, config));
        }
    }

    /// The same groups' own settings, over the broker's new ones.
    pub fn over(&self, broker: &Layers) -> Self {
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

impl Cluster {
    pub fn group_config(&self, group_id: &str) -> Arc<GroupConfig> {
        let settings = self.group_settings.read();
        settings.by_group.get(group_id).map_or(&settings.default, |(_, config)| config).clone()
    }

    pub fn dead_letter_route(&self, group_id: &str) -> Option<DeadLetterRoute> {
        let settings = self.group_settings.read();
        let (own, config) = settings.by_group.get(group_id)?;
        Some(DeadLetterRoute {
            topic: config.share.dead_letter_topic.clone()?,
            copies_records: config.share.copies_dead_letters,
            setters: own.setters.clone(),
        })
    }

    pub fn group_overrides(&self, group_id: &str) -> Overrides {
        self.own_group_settings(group_id).overrides
    }

    fn own_group_settings(&self, group_id: &str) -> OwnSettings {
        self.group_settings.read().by_group.get(group_id).map(|(own, _)| own.clone()).unwrap_or_default()
    }

    pub fn configured_groups(&self) -> Vec<String> {
        self.group_settings.read().by_group.keys().cloned().collect()
    }

    pub async fn configure_group(
        &self,
        group_id: &str,
        validate_only: bool,
        edit: impl FnOnce(&mut OwnSettings) -> Result<(), AdminError>,
    ) -> Result<(), AdminError> {
        self.change(validate_only, || {
            let mut own = self.own_group_settings(group_id);
            let before = own.overrides.clone();
            if before.is_empty() && self.group_settings.read().by_group.len() >= MAX_CONFIGURED_GROUPS {
                let problem =
                    format!("At most {MAX_CONFIGURED_GROUPS} groups can have settings of their own.");
                return Err(AdminError::InvalidConfig(problem));
            }
            edit(&mut own)?;
            GroupValues { overrides: &own.overrides, broker: &self.config().layers }.check()?;
            let without_effect = GROUP_SETTINGS.changed_without_effect(&before, &own.overrides);
            if !without_effect.is_empty() && !validate_only {
                warn!("these group settings have no effect in ottla: {without_effect:?}");
            }
            Ok(MetadataRecord::GroupSettings(group_id.into(), own))
        })
        .await
    }
}

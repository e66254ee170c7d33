//! The settings of groups. They belong to a group id, whether or not such a group exists.

use std::collections::BTreeMap;
use std::sync::Arc;

use tracing::warn;

use super::records::MetadataRecord;
use super::{AdminError, Cluster};
use crate::config::{GROUP_SETTINGS, GroupConfig, GroupValues, Layers, Overrides};

const MAX_CONFIGURED_GROUPS: usize = 100_000;

pub(super) struct GroupSettings {
    by_group: BTreeMap<String, (Overrides, Arc<GroupConfig>)>,
    default: Arc<GroupConfig>,
}

impl GroupSettings {
    pub fn new(broker: &Layers) -> Self {
        Self { by_group: BTreeMap::new(), default: config_of(&Overrides::new(), broker) }
    }

    pub fn put(&mut self, group_id: String, overrides: Overrides, broker: &Layers) {
        if overrides.is_empty() {
            self.by_group.remove(&group_id);
        } else {
            let config = config_of(&overrides, broker);
            self.by_group.insert(group_id, (overrides, config));
        }
    }

    /// The same groups' own settings, over the broker's new ones.
    pub fn over(&self, broker: &Layers) -> Self {
        let mut settings = Self::new(broker);
        self.by_group
            .iter()
            .for_each(|(id, (overrides, _))| settings.put(id.clone(), overrides.clone(), broker));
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

    pub fn group_overrides(&self, group_id: &str) -> Overrides {
        self.group_settings.read().by_group.get(group_id).map(|(own, _)| own.clone()).unwrap_or_default()
    }

    pub fn configured_groups(&self) -> Vec<String> {
        self.group_settings.read().by_group.keys().cloned().collect()
    }

    pub fn configure_group(
        &self,
        group_id: &str,
        validate_only: bool,
        edit: impl FnOnce(&mut Overrides) -> Result<(), AdminError>,
    ) -> Result<(), AdminError> {
        self.change(validate_only, || {
            let before = self.group_overrides(group_id);
            if before.is_empty() && self.group_settings.read().by_group.len() >= MAX_CONFIGURED_GROUPS {
                let problem =
                    format!("At most {MAX_CONFIGURED_GROUPS} groups can have settings of their own.");
                return Err(AdminError::InvalidConfig(problem));
            }
            let mut overrides = before.clone();
            edit(&mut overrides)?;
            GroupValues { overrides: &overrides, broker: &self.config().layers }.check()?;
            let without_effect = GROUP_SETTINGS.changed_without_effect(&before, &overrides);
            if !without_effect.is_empty() && !validate_only {
                warn!("these group settings have no effect in ottla: {without_effect:?}");
            }
            Ok(MetadataRecord::GroupSettings(group_id.into(), overrides))
        })
    }
}

//! Settings: one table of Kafka's names, the layers that give them values, and typed views for hot paths.

mod broker;
mod connections;
mod file;
mod group;
mod listeners;
mod providers;
mod schemas;
mod scope;
mod security;
mod setting;
mod table;
mod topic;
mod topology;

use std::collections::BTreeMap;

pub(crate) use broker::{BrokerConfig, Layers, Source, Synonym, require_known, without_secrets};
pub(crate) use file::read_properties;
pub(crate) use group::{GroupConfig, GroupValues, OffsetReset, ShareConfig, Timing, parse_duration};
pub(crate) use listeners::{Address, HttpPort, Listener};
pub(crate) use schemas::{SchemaRules, SubjectStrategy};
pub(crate) use scope::Scoped;
pub(crate) use security::{ListenerValues, Protocol, super_users};
pub(crate) use setting::{Effect, InvalidValue, Kind, Setting, Table, Values};
pub(crate) use table::{BROKER_SETTINGS, GROUP_SETTINGS, MAX_BROKERS, TOPIC_SETTINGS};
pub(crate) use topic::{TopicConfig, TopicValues};
pub(crate) use topology::CLUSTER_SETTINGS;

/// Values by name, as the user typed them.
pub(crate) type Overrides = BTreeMap<String, String>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error("Unknown setting {name:?}: did you mean {nearest}?")]
    Unknown { name: String, nearest: &'static str },
    #[error(transparent)]
    Invalid(#[from] InvalidValue),
    #[error("{0}")]
    Other(String),
}

impl Table {
    pub fn require(self, name: &str) -> Result<&'static Setting, ConfigError> {
        self.find(name).ok_or_else(|| ConfigError::Unknown {
            name: name.chars().take(200).collect(),
            nearest: self.nearest(name),
        })
    }
}

#[cfg(test)]
mod tests;

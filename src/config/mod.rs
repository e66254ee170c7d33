//! Settings: one table of Kafka's names, the layers that give them values, and typed views of those values.
//!
//! Only this module reads a setting by its name. The rest of the broker reads a field of [`BrokerConfig`],
//! [`TopicConfig`], [`GroupConfig`] or the like, so that a mistyped name cannot get past the compiler.
//!
//! The typed views are immutable, and a dynamic change builds new ones, so this module has no locks.

mod broker;
mod broker_config;
#[cfg(feature = "cli")]
mod client;
mod client_ssl;
mod cluster;
mod cluster_option;
mod connections;
mod coordinators;
mod file;
mod group;
mod in_process;
mod listeners;
mod oauth;
mod peers;
mod providers;
mod quotas;
mod replication;
mod schemas;
mod scope;
mod security;
mod setting;
mod ssl;
mod subscription;
mod table;
mod throttled_replicas;
mod tokens;
mod topic;
mod topology;

use std::collections::BTreeMap;

#[cfg(feature = "cli")]
pub(crate) use broker::require_known;
pub(crate) use broker::{Layers, Source, Synonym, without_secrets};
pub(crate) use broker_config::BrokerConfig;
#[cfg(feature = "cli")]
pub(crate) use client::{ClientOAuth, ClientSasl, CommandConfig};
pub(crate) use client_ssl::ClientSsl;
pub(crate) use cluster::ClusterConfig;
#[cfg(feature = "cluster")]
pub(crate) use cluster::ControllerAddress;
pub(crate) use cluster_option::CLUSTER;
pub(crate) use coordinators::{Assignor, GroupCoordinatorConfig, MAX_GROUP_MEMBERS};
pub(crate) use file::read_properties;
#[cfg(feature = "cli")]
pub(crate) use group::parse_duration;
pub(crate) use group::{GroupConfig, GroupValues, OffsetReset, ShareConfig, Timing};
pub(crate) use in_process::{CONTROLLER_ID, IN_PROCESS_LISTENER};
pub(crate) use listeners::{Address, HttpPort, Listener, ListenerRole};
pub(crate) use oauth::TokenHandler;
#[cfg(feature = "http")]
pub(crate) use oauth::{JwksRefresh, ListenerOAuth};
#[cfg(feature = "tls")]
pub(crate) use peers::PeerTls;
pub(crate) use peers::{PeerKind, PeerSasl, PeerSecurity};
pub(crate) use quotas::QuotaWindows;
pub(crate) use replication::{InternalReplication, ReplicationConfig, TopicReplication};
pub(crate) use schemas::{SchemaRules, SubjectStrategy};
pub(crate) use scope::Scoped;
pub(crate) use security::{AuthorizerConfig, ListenerSasl, Protocol};
#[cfg(feature = "tls")]
pub(crate) use security::{ClientAuth, ListenerTls};
pub(crate) use setting::{Effect, InvalidValue, Kind, Setting, Table};
pub(crate) use ssl::SslConfig;
pub(crate) use subscription::{Subscription, SubscriptionError};
pub(crate) use table::{
    BROKER_SETTINGS, CLIENT_METRICS_SETTINGS, GROUP_SETTINGS, MAX_BROKERS, TOPIC_SETTINGS,
};
pub(crate) use throttled_replicas::ThrottledReplicas;
pub(crate) use tokens::DelegationTokenConfig;
pub(crate) use topic::{TopicConfig, TopicValues};
#[cfg(feature = "cli")]
pub(crate) use topology::CLUSTER_SETTINGS;

use self::security::ListenerValues;
use self::setting::Values;

/// Settings by name, with their values as the user typed them.
pub(crate) type Overrides = BTreeMap<String, String>;

/// Why settings are refused, like Kafka's `ConfigException`.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error("Unknown setting {name:?}{}", nearest.map(|it| format!(": did you mean {it}?")).unwrap_or_default())]
    Unknown { name: String, nearest: Option<&'static str> },
    #[error(transparent)]
    Invalid(#[from] InvalidValue),
    #[error("{0}")]
    Other(String),
}

impl Table {
    /// Finds a setting. The error suggests a similar name, if there is one.
    pub fn require(self, name: &str) -> Result<&'static Setting, ConfigError> {
        self.find(name).ok_or_else(|| ConfigError::Unknown {
            name: name.chars().take(200).collect(),
            nearest: self.nearest(name),
        })
    }
}

#[cfg(test)]
mod tests;

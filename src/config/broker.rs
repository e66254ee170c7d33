//! The layers of the broker's settings, and their validation. What the admin APIs set overrides the start-up settings,
//! which override the defaults. Kafka's counterpart is `DynamicBrokerConfig`.

use std::path::PathBuf;

use super::cluster::check_cluster;
use super::connections::{ResolvedOverrides, check_connection_limits};
use super::group::check_group_defaults;
use super::peers::check_peer_security;
use super::providers::PROVIDER_PREFIX;
use super::scope::LISTENER_PREFIX;
use super::security::check_super_users;
use super::setting::Value;
use super::topology::refuse_zookeeper_cluster;
use super::{
    BROKER_SETTINGS, ConfigError, Effect, HttpPort, Kind, Listener, Overrides, Scoped, Setting,
    TOPIC_SETTINGS, TopicValues, Values,
};

const GROUP_PROTOCOLS: &str = "group.coordinator.rebalance.protocols";
/// The prefixes of the settings that Kafka can change while it runs, but that ottla reads only at start-up.
const READ_AT_START_UP: [&str; 4] = ["config.providers", "listener", "ssl.", "sasl."];

/// Kafka's defaults for the settings whose defaults are quicker in ottla.
const KAFKAS_TIMING: [(&str, &str); 8] = [
    ("group.initial.rebalance.delay.ms", "3000"),
    ("group.consumer.heartbeat.interval.ms", "5000"),
    ("group.consumer.assignment.interval.ms", "1000"),
    ("group.share.heartbeat.interval.ms", "5000"),
    ("group.share.assignment.interval.ms", "1000"),
    ("group.streams.initial.rebalance.delay.ms", "3000"),
    ("group.streams.heartbeat.interval.ms", "5000"),
    ("group.streams.assignment.interval.ms", "1000"),
];

/// Where a value comes from, like Kafka's `ConfigSource`. The numbers are those of DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic = 1,
    ThisBroker = 2,
    AllBrokers = 3,
    StartUp = 4,
    Default = 5,
    ClientMetrics = 7,
    Group = 8,
}

/// One value that could apply to a setting, as DescribeConfigs lists it among the synonyms.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Synonym<'a> {
    pub name: &'a str,
    pub value: &'a str,
    pub source: Source,
}

impl Synonym<'_> {
    pub(super) fn is_explicit(&self) -> bool {
        self.source != Source::Default
    }
}

/// The broker's settings as text, from the strongest layer to the weakest.
#[derive(Clone, Default)]
pub(crate) struct Layers {
    /// The dynamic settings for this broker alone.
    pub this_broker: Overrides,
    /// The dynamic defaults for the whole cluster.
    pub all_brokers: Overrides,
    /// The static settings, which the broker was started with.
    pub start_up: Overrides,
    /// Not a layer, but the DNS answers that the next `BrokerConfig` built from a clone of these layers can reuse.
    pub resolved_overrides: ResolvedOverrides,
    /// Not a layer either, but what came of `ottla.http`: the URL with the host and the port that were bound.
    pub bound_http_url: Option<String>,
    /// Not a layer either, but under `--brokers N` the id of the node that these settings are for.
    pub in_process_node: Option<i32>,
}

impl std::fmt::Debug for Layers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        [&self.this_broker, &self.all_brokers, &self.start_up].map(without_secrets).fmt(f)
    }
}

/// Returns broker settings that are safe to print. The value of an unknown name is hidden too, as it may be a secret.
pub(crate) fn without_secrets(settings: &Overrides) -> Overrides {
    let is_plain = |name| BROKER_SETTINGS.find(name).is_some_and(|setting| setting.kind != Kind::Password);
    let shown = settings.iter().map(|(name, value)| (name, if is_plain(name) { value } else { "[hidden]" }));
    shown.map(|(name, value)| (name.clone(), value.into())).collect()
}

impl Layers {
    /// Every value that any of `names` has, from the strongest layer to the weakest.
    pub fn synonyms<'a>(&'a self, names: &'a [&'a str]) -> impl Iterator<Item = Synonym<'a>> {
        let layers = [
            (Source::ThisBroker, &self.this_broker),
            (Source::AllBrokers, &self.all_brokers),
            (Source::StartUp, &self.start_up),
        ];
        let set = layers.into_iter().flat_map(move |(source, layer)| {
            names.iter().filter_map(move |name| Some(Synonym { name, value: layer.get(*name)?, source }))
        });
        let defaults = names.iter().filter_map(|name| {
            Some(Synonym { name, value: BROKER_SETTINGS.find(name)?.default?, source: Source::Default })
        });
        set.chain(defaults)
    }

    /// The value that a broker setting has, as DescribeConfigs shows it.
    pub fn display_value(&self, setting: &Setting) -> Option<String> {
        self.text(setting.name)
    }

    /// Returns the synonyms of `name`, itself included, such as `log.retention.ms` and `log.retention.hours`.
    pub fn synonym_names(name: &str) -> Option<&'static [&'static str]> {
        // The flush scheduler's interval stands in for the flush interval, but not the reverse.
        let is_member =
            |family: &&[&str]| family.contains(&name) && name != "log.flush.scheduler.interval.ms";
        TOPIC_SETTINGS.iter().map(|setting| setting.inherits).find(is_member)
    }

    /// Under `ottla.strict`, gives Kafka's timing to the settings that the user has not set.
    pub fn apply_strict_defaults(&mut self) {
        if self.is_on("ottla.strict") {
            for (name, value) in KAFKAS_TIMING {
                self.start_up.entry(name.into()).or_insert_with(|| value.into());
            }
        }
    }

    /// Checks what the broker is started with, and returns warnings that name the settings which do nothing.
    pub fn check_start_up(&self) -> Result<Vec<String>, ConfigError> {
        refuse_zookeeper_cluster(self)?;
        let listeners = Listener::in_use(self)?;
        let (mut without_effect, mut unused) = (Vec::new(), Vec::new());
        for (name, value) in &self.start_up {
            if name.starts_with(PROVIDER_PREFIX) {
                continue;
            }
            if is_for_zookeeper(name) {
                without_effect.push(name.as_str());
                continue;
            }
            let scoped = Scoped::parse(name)?;
            if scoped.effect() == Effect::None || self.lacks_peers_for(scoped.setting.name) {
                if scoped.listener.is_none() {
                    scoped.setting.parse(value)?;
                }
                without_effect.push(name);
            } else if scoped.is_in_use(self, &listeners) {
                scoped.setting.parse(value)?;
            } else {
                unused.push(name.as_str());
            }
        }
        self.check_consistency()?;
        check_cluster(self, &listeners)?;
        check_peer_security(self, &listeners)?;

        let mut warnings = Vec::new();
        if !without_effect.is_empty() {
            warnings.push(format!("these settings have no effect in ottla: {}", without_effect.join(", ")));
        }
        if !unused.is_empty() {
            warnings.push(format!(
                "no listener for clients has the name, protocol or mechanism that these settings are for: {}",
                unused.join(", ")
            ));
        }
        Ok(warnings)
    }

    /// Checks what the admin APIs have set. Kafka stores names that it does not know, for plug-ins.
    pub fn check_dynamic(&self) -> Result<(), ConfigError> {
        for (name, value) in self.this_broker.iter().chain(&self.all_brokers) {
            if !name.starts_with(LISTENER_PREFIX) && BROKER_SETTINGS.find(name).is_none() {
                continue;
            }
            let scoped = Scoped::parse(name)?;
            let setting = scoped.setting;
            let is_read_once = scoped.effect() != Effect::None
                && !self.lacks_peers_for(setting.name)
                && READ_AT_START_UP.iter().any(|prefix| setting.name.starts_with(prefix));
            if !setting.is_dynamic || is_read_once {
                return Err(ConfigError::Other(format!(
                    "Cannot update {name} dynamically: set it at start-up"
                )));
            }
            setting.parse(value)?;
        }
        self.check_consistency()
    }

    /// The folders that the settings name for the data, if any.
    pub fn data_dirs(&self) -> Result<Vec<PathBuf>, ConfigError> {
        let Some(name) = ["log.dirs", "log.dir"].into_iter().find(|name| self.start_up.contains_key(*name))
        else {
            return Ok(Vec::new());
        };
        let folders = Vec::from_iter(self.entries(name).into_iter().map(PathBuf::from));
        if folders.is_empty() {
            return Err(ConfigError::Other(format!("{name} must name a folder")));
        }
        Ok(folders)
    }

    pub(super) fn has_group_protocol(&self, protocol: &str) -> bool {
        self.list(GROUP_PROTOCOLS).iter().any(|name| name.eq_ignore_ascii_case(protocol))
    }

    /// Checks the rules that validating each value alone does not cover.
    fn check_consistency(&self) -> Result<(), ConfigError> {
        let (min, max) = ("group.min.session.timeout.ms", "group.max.session.timeout.ms");
        if self.integer(min) > self.integer(max) {
            return Err(ConfigError::Other(format!("{min} must not be greater than {max}")));
        }
        if self.optional_integer("log.retention.ms").is_none()
            && TopicValues::defaults(self).integer("retention.ms") == 0
        {
            return Err(ConfigError::Other(
                "The log retention time must be unlimited (-1) or at least 1".into(),
            ));
        }
        if let Some(name) = ["group.consumer.assignors", "group.share.assignors"]
            .into_iter()
            .find(|name| self.list(name).is_empty())
        {
            return Err(ConfigError::Other(format!("{name} must not be empty")));
        }
        if !self.has_group_protocol("classic") {
            return Err(ConfigError::Other(format!("{GROUP_PROTOCOLS} must include classic")));
        }
        let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_.+/=".contains(character);
        if self
            .text("ottla.cluster.id")
            .is_some_and(|id| !(1..=255).contains(&id.len()) || !id.chars().all(is_plain))
        {
            return Err(ConfigError::Other(
                "ottla.cluster.id must be 1 to 255 letters, digits or -_.+/=".into(),
            ));
        }
        if self.is_on("ottla.faults") && HttpPort::of(self)? == HttpPort::Off {
            return Err(ConfigError::Other("--faults needs the HTTP port, so leave out --http off".into()));
        }
        if self.int("node.id").max(self.int("broker.id")).checked_add(self.int("ottla.brokers") - 1).is_none()
        {
            return Err(ConfigError::Other(
                "node.id is too great to number the other brokers from it".into(),
            ));
        }
        check_connection_limits(self)?;
        check_super_users(self)?;
        check_group_defaults(self)?;
        TopicValues::defaults(self).check()
    }
}

/// Fails unless the broker can be started with a setting of this name. The error suggests a similar name, if there is one.
#[cfg(feature = "cli")]
pub(crate) fn require_known(name: &str) -> Result<(), ConfigError> {
    if is_for_zookeeper(name) || name.starts_with(PROVIDER_PREFIX) {
        Ok(())
    } else {
        Scoped::parse(name).map(drop)
    }
}

/// Whether this is a setting of the ZooKeeper era. Kafka 4 has dropped these, but older set-ups still have them.
fn is_for_zookeeper(name: &str) -> bool {
    let others = [
        "broker.id.generation.enable",
        "control.plane.listener.name",
        "inter.broker.protocol.version",
        "reserved.broker.max.id",
    ];
    name.starts_with("zookeeper.") || others.contains(&name)
}

impl Values for Layers {
    fn value(&self, name: &str) -> Option<Value> {
        let setting: &Setting =
            BROKER_SETTINGS.find(name).unwrap_or_else(|| panic!("{name} is not a setting"));
        self.synonyms(&[name]).find_map(|synonym| setting.parse(synonym.value).ok())
    }
}

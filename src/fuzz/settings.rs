//! The files and texts that configure a broker or a tool.

use std::io::Write;

use tempfile::NamedTempFile;

use super::{OUTSIDE_SETTINGS, Parser, layers_of, pick};
use crate::config::{
    BrokerConfig, ConfigError, GroupConfig, GroupValues, HttpPort, Layers, Overrides, Subscription,
    TopicConfig, TopicValues, read_properties,
};
use crate::security::LoginSettings;

pub(super) const PARSERS: &[Parser] = &[
    ("broker", |input| properties(input).is_some_and(|settings| at_start_up(settings).is_ok())),
    ("dynamic", |input| properties(input).is_some_and(dynamic)),
    ("topic", |input| properties(input).is_some_and(topic)),
    ("group", |input| properties(input).is_some_and(group)),
    ("subscription", |input| properties(input).is_some_and(|settings| Subscription::new(settings).is_ok())),
    ("jaas file", |input| logins("ottla.jaas.file", &file_of(input).path().to_string_lossy())),
    ("jaas setting", |input| logins("sasl.jaas.config", &String::from_utf8_lossy(input))),
    ("users", |input| logins("ottla.users", &String::from_utf8_lossy(input))),
    #[cfg(feature = "tls")]
    ("key store", key_store),
    #[cfg(feature = "cli")]
    ("client", |input| properties(input).is_some_and(|it| crate::config::CommandConfig::of(&it).is_ok())),
];

/// Reads and checks settings. Those that pass their check must then be usable.
pub fn settings(input: &[u8]) {
    pick(PARSERS, input);
}

fn file_of(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().expect("make a temporary file");
    file.write_all(bytes).expect("write a temporary file");
    file
}

fn properties(input: &[u8]) -> Option<Overrides> {
    let mut settings = read_properties(file_of(input).path()).ok()?;
    settings.retain(|name, _| !OUTSIDE_SETTINGS.contains(&name.as_str()));
    Some(settings)
}

/// Takes the steps of a start, except filling in placeholders, which reads files and the environment.
fn at_start_up(start_up: Overrides) -> Result<(), ConfigError> {
    let mut layers = Layers { start_up, ..Layers::default() };
    layers.apply_cluster_option()?;
    layers.apply_in_process_defaults();
    layers.apply_strict_defaults();
    layers.apply_oauth_defaults();
    layers.check_start_up()?;
    LoginSettings::read(&layers)?;
    HttpPort::of(&layers)?;
    TopicConfig::new(TopicValues::defaults(&layers));
    BrokerConfig::new(layers);
    Ok(())
}

fn dynamic(this_broker: Overrides) -> bool {
    let layers = Layers { this_broker, ..Layers::default() };
    layers.check_dynamic().map(|()| BrokerConfig::new(layers)).is_ok()
}

fn topic(overrides: Overrides) -> bool {
    let values = TopicValues { overrides: &overrides, broker: &Layers::default() };
    values.check().map(|()| TopicConfig::new(values)).is_ok()
}

fn group(overrides: Overrides) -> bool {
    let values = GroupValues { overrides: &overrides, broker: &Layers::default() };
    values.check().map(|()| GroupConfig::new(values)).is_ok()
}

/// Reads the users of a listener with SASL from this setting.
fn logins(name: &str, value: &str) -> bool {
    let listener = ("listeners", "SASL_PLAINTEXT://localhost:9092");
    LoginSettings::read(&layers_of(&[listener, ("sasl.enabled.mechanisms", "PLAIN"), (name, value)])).is_ok()
}

/// Reads JKS or PEM. PKCS12 and encrypted PEM keys are left out: other crates parse them, and they name a number of
/// iterations, which the fuzzer would raise until it timed out.
#[cfg(feature = "tls")]
fn key_store(input: &[u8]) -> bool {
    use crate::security::tls::{read_key_store, read_trust_store};

    const START_OF_PKCS12: u8 = 0x30;
    if input.first() == Some(&START_OF_PKCS12) {
        return false;
    }
    let file = file_of(input);
    let ssl = crate::config::SslConfig::read(|name| match name {
        "ssl.keystore.location" | "ssl.truststore.location" => Some(file.path().to_string_lossy().into()),
        "ssl.keystore.password" => Some("sample-secret".into()),
        _ => None,
    });
    let (keys, trusted) = (read_key_store(&ssl), read_trust_store(&ssl));
    keys.is_ok() || trusted.is_ok()
}

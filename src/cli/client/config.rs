//! `--command-config`: a file of settings for Kafka's Java client. A value may be a secret, so none is shown.

use std::path::Path;
use std::sync::Arc;

use rustls::ClientConfig;

use super::{Attempt, Failure};
use crate::auth::Login;
use crate::auth::tls::{CLIENT_SETTINGS, client_config};
use crate::config::{Overrides, Protocol, read_properties};

const PROTOCOL: &str = "security.protocol";
const MECHANISM: &str = "sasl.mechanism";
const JAAS: &str = "sasl.jaas.config";

#[derive(Default)]
pub(super) struct CommandConfig {
    pub bootstrap_servers: Option<String>,
    pub client_id: Option<String>,
    pub timeout_ms: Option<u32>,
    pub tls: Option<Arc<ClientConfig>>,
    pub login: Option<Login>,
}

impl CommandConfig {
    pub fn read(path: &Path) -> Attempt<Self> {
        let properties = read_properties(path).map_err(|error| Failure::Usage(error.to_string()))?;
        Self::of(&properties).map_err(|why| Failure::Usage(format!("--command-config: {why}")))
    }

    /// Whatever else is there is for producers and consumers, or tunes what a tool does not have.
    fn of(properties: &Overrides) -> Result<Self, String> {
        let get = |name: &str| properties.get(name).map(String::as_str);
        let unknown = format!("{PROTOCOL} must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL");
        let protocol = get(PROTOCOL).map(|name| Protocol::parse(name).ok_or(unknown)).transpose()?;
        for (name, _) in properties.iter().filter(|(_, value)| !value.is_empty()) {
            check(name, protocol).map_err(|why| format!("{name} {why}"))?;
        }
        let Protocol { has_tls, has_sasl } = protocol.unwrap_or_default();
        let tls = has_tls.then(|| client_config(&|name| properties.get(name).cloned()));
        let timeout_ms = get("default.api.timeout.ms").map(str::parse).transpose();
        Ok(Self {
            bootstrap_servers: get("bootstrap.servers").map(Into::into),
            client_id: get("client.id").map(Into::into),
            timeout_ms: timeout_ms.or(Err("default.api.timeout.ms must be milliseconds"))?,
            tls: tls.transpose().map_err(|error| error.to_string())?,
            login: has_sasl.then(|| Login::read(get(MECHANISM), get(JAAS))).transpose()?,
        })
    }
}

/// As in Kafka, a protocol that is named decides whether the `ssl.` and `sasl.` settings apply.
fn check(name: &str, protocol: Option<Protocol>) -> Result<(), &'static str> {
    let (applies, is_known) = match name.split_once('.') {
        Some(("ssl", _)) => (protocol.map(|it| it.has_tls), CLIENT_SETTINGS.contains(&name)),
        Some(("sasl", _)) => (protocol.map(|it| it.has_sasl), [MECHANISM, JAAS].contains(&name)),
        Some(("security", _) | ("config", "providers")) => (Some(true), name == PROTOCOL),
        _ => return Ok(()),
    };
    match (applies, is_known) {
        (None, _) => Err("has no effect unless security.protocol is set"),
        (Some(true), false) => Err(match name {
            "ssl.ca.location" => "is librdkafka's: use Java's ssl.truststore.location",
            "sasl.mechanisms" => "is librdkafka's: use Java's sasl.mechanism",
            "sasl.username" | "sasl.password" => "is librdkafka's: use Java's sasl.jaas.config",
            _ => "is not supported",
        }),
        _ => Ok(()),
    }
}

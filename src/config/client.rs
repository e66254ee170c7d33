//! `--command-config`: a file of settings for Kafka's Java client. A value may be a secret, so no error quotes one.

use super::{Overrides, Protocol, SslConfig};

/// The `ssl.` settings that the tools honour.
const SSL_SETTINGS: [&str; 14] = [
    "ssl.cipher.suites",
    "ssl.enabled.protocols",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.password",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.keystore.location",
    "ssl.keystore.password",
    "ssl.keystore.type",
    "ssl.protocol",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.password",
    "ssl.truststore.type",
];
const PROTOCOL: &str = "security.protocol";
const MECHANISM: &str = "sasl.mechanism";
const JAAS: &str = "sasl.jaas.config";

/// The settings in the file that ottla's tools use.
#[derive(Default)]
pub(crate) struct CommandConfig {
    pub bootstrap_servers: Option<String>,
    pub client_id: Option<String>,
    pub timeout_ms: Option<u32>,
    /// `None` unless `security.protocol` has TLS.
    pub ssl: Option<ClientSsl>,
    /// `None` unless `security.protocol` has SASL.
    pub sasl: Option<ClientSasl>,
}

pub(crate) struct ClientSsl {
    pub ssl: SslConfig,
    pub checks_host_name: bool,
    pub is_tls_1_2_only: bool,
}

pub(crate) struct ClientSasl {
    pub mechanism: Option<String>,
    pub jaas: Option<String>,
}

impl ClientSsl {
    fn of(properties: &Overrides) -> Result<Self, String> {
        // Returns the index of the setting's value among the choices. The first choice is the default.
        let choose = |name: &str, choices: &[&str]| {
            let Some(value) = properties.get(name) else { return Ok(0) };
            let chosen = choices.iter().position(|choice| choice.eq_ignore_ascii_case(value));
            chosen.ok_or_else(|| format!("{name} must be one of {choices:?}"))
        };
        for store_type in ["ssl.keystore.type", "ssl.truststore.type"] {
            choose(store_type, &["JKS", "PKCS12", "PEM"])?;
        }
        Ok(Self {
            ssl: SslConfig::read(|name| properties.get(name).cloned()),
            checks_host_name: choose("ssl.endpoint.identification.algorithm", &["https", ""])? == 0,
            is_tls_1_2_only: choose("ssl.protocol", &["TLSv1.3", "TLS", "TLSv1.2"])? == 2,
        })
    }
}

impl CommandConfig {
    /// Reads the settings that the tools use. Any others, apart from security settings, are ignored: they are for
    /// producers and consumers, or tune something that the tools do not have.
    pub fn of(properties: &Overrides) -> Result<Self, String> {
        let get = |name: &str| properties.get(name).map(String::as_str);
        let unknown = format!("{PROTOCOL} must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL");
        let protocol = get(PROTOCOL).map(|name| Protocol::parse(name).ok_or(unknown)).transpose()?;
        for (name, _) in properties.iter().filter(|(_, value)| !value.is_empty()) {
            check(name, protocol).map_err(|why| format!("{name} {why}"))?;
        }
        let Protocol { has_tls, has_sasl } = protocol.unwrap_or_default();
        let timeout_ms = get("default.api.timeout.ms").map(str::parse).transpose();
        Ok(Self {
            bootstrap_servers: get("bootstrap.servers").map(Into::into),
            client_id: get("client.id").map(Into::into),
            timeout_ms: timeout_ms.or(Err("default.api.timeout.ms must be milliseconds"))?,
            ssl: has_tls.then(|| ClientSsl::of(properties)).transpose()?,
            sasl: has_sasl.then(|| ClientSasl {
                mechanism: get(MECHANISM).map(Into::into),
                jaas: get(JAAS).map(Into::into),
            }),
        })
    }
}

/// Refuses a security setting that the tools would otherwise silently ignore. As in Kafka, `security.protocol` decides
/// whether the `ssl.` and `sasl.` settings apply.
fn check(name: &str, protocol: Option<Protocol>) -> Result<(), &'static str> {
    let (applies, is_known) = match name.split_once('.') {
        Some(("ssl", _)) => (protocol.map(|it| it.has_tls), SSL_SETTINGS.contains(&name)),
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

//! Which listeners use TLS and SASL, and the settings that each may have for itself.

use std::time::Duration;

use super::scope::LISTENER_PREFIX;
use super::setting::Value;
use super::{BROKER_SETTINGS, ConfigError, Layers, SslConfig, Values};

/// One of Kafka's four security protocols.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Protocol {
    pub has_tls: bool,
    pub has_sasl: bool,
}

impl Protocol {
    pub fn parse(name: &str) -> Option<Self> {
        let all = [(false, false), (true, false), (false, true), (true, true)];
        let mut all = all.into_iter().map(|(has_tls, has_sasl)| Self { has_tls, has_sasl });
        all.find(|protocol| protocol.name().eq_ignore_ascii_case(name))
    }

    pub fn name(self) -> &'static str {
        match (self.has_tls, self.has_sasl) {
            (false, false) => "PLAINTEXT",
            (true, false) => "SSL",
            (false, true) => "SASL_PLAINTEXT",
            (true, true) => "SASL_SSL",
        }
    }
}

/// Reads a listener's `listener.name.NAME.*` settings, and falls back to the broker's.
#[derive(Clone, Copy)]
pub(super) struct ListenerValues<'a> {
    pub layers: &'a Layers,
    pub listener: &'a str,
    /// A SASL mechanism, whose own settings override the listener's.
    pub mechanism: Option<&'a str>,
}

impl Values for ListenerValues<'_> {
    fn value(&self, name: &str) -> Option<Value> {
        let scopes = self.mechanism.map(|mechanism| format!("{}.{mechanism}", self.listener));
        let own = scopes.into_iter().chain([self.listener.into()]).find_map(|scope| {
            let full_name = format!("{LISTENER_PREFIX}{scope}.{name}");
            self.layers.start_up.iter().find(|(set, _)| set.eq_ignore_ascii_case(&full_name))
        });
        own.and_then(|(_, text)| BROKER_SETTINGS.find(name)?.parse(text).ok())
            .or_else(|| self.layers.value(name))
    }
}

impl ListenerValues<'_> {
    /// Whether the listener has this setting for itself, and not only from the broker.
    pub fn has_own(self, setting: &str) -> bool {
        let own = format!("{LISTENER_PREFIX}{}.{setting}", self.listener);
        self.layers.start_up.keys().any(|name| name.eq_ignore_ascii_case(&own))
    }
}

/// `ssl.client.auth`: whether a listener asks its clients for certificates.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ClientAuth {
    None,
    Requested,
    Required,
}

/// One listener's settings for TLS.
#[cfg_attr(not(feature = "tls"), expect(dead_code, reason = "only TLS reads these"))]
pub(crate) struct ListenerTls {
    pub ssl: SslConfig,
    /// Whether `--tls` may make a certificate for a listener that has no key store.
    pub may_use_own_ca: bool,
    pub client_auth: ClientAuth,
    /// A SASL_SSL listener heeds only an `ssl.client.auth` of its own (KIP-684).
    pub has_own_client_auth: bool,
    pub principal_mapping_rules: String,
}

impl ListenerTls {
    #[cfg_attr(not(feature = "tls"), expect(dead_code, reason = "only TLS reads these"))]
    pub fn read(layers: &Layers, listener: &str) -> Self {
        let values = ListenerValues { layers, listener, mechanism: None };
        Self {
            ssl: SslConfig::read(|name| values.text(name)),
            may_use_own_ca: layers.is_on("ottla.tls"),
            client_auth: match values.text("ssl.client.auth").unwrap_or_default().to_lowercase().as_str() {
                "required" => ClientAuth::Required,
                "requested" => ClientAuth::Requested,
                _ => ClientAuth::None,
            },
            has_own_client_auth: values.has_own("ssl.client.auth"),
            principal_mapping_rules: values.text("ssl.principal.mapping.rules").unwrap_or_default(),
        }
    }
}

/// One listener's settings for SASL.
pub(crate) struct ListenerSasl {
    /// The names of the enabled mechanisms, each with the lifetime of its sessions, or `None` if they do not expire.
    pub mechanisms: Vec<(String, Option<Duration>)>,
    /// The `sasl.jaas.config` that applies to PLAIN.
    pub plain_jaas: Option<String>,
    /// The path of the JAAS file. As in Kafka, a listener with its own `plain.sasl.jaas.config` ignores the file.
    pub jaas_file: Option<String>,
    pub max_frame_bytes: usize,
    pub failure_delay: Duration,
}

impl ListenerSasl {
    pub fn read(layers: &Layers, listener: &str) -> Self {
        let values = ListenerValues { layers, listener, mechanism: None };
        let with_lifetime = |name: String| {
            let lifetime =
                ListenerValues { mechanism: Some(&name), ..values }.duration("connections.max.reauth.ms");
            (name, (!lifetime.is_zero()).then_some(lifetime))
        };
        let has_own_jaas = values.has_own("plain.sasl.jaas.config");
        Self {
            mechanisms: values.list("sasl.enabled.mechanisms").into_iter().map(with_lifetime).collect(),
            plain_jaas: ListenerValues { mechanism: Some("plain"), ..values }.text("sasl.jaas.config"),
            jaas_file: layers.text("ottla.jaas.file").filter(|path| !has_own_jaas && !path.is_empty()),
            max_frame_bytes: values.integer("sasl.server.max.receive.size") as usize,
            failure_delay: layers.duration("connection.failed.authentication.delay.ms"),
        }
    }
}

impl Layers {
    /// The list of names and passwords that `--user` or the container image's variables give.
    pub fn start_up_users(&self) -> Option<String> {
        self.text("ottla.users").or_else(|| self.text("ottla.client.users"))
    }
}

#[derive(Debug)]
pub(crate) struct AuthorizerConfig {
    pub is_on: bool,
    pub super_users: Vec<String>,
    /// Whether a resource that has no ACL is open to everyone.
    pub allows_by_default: bool,
}

impl AuthorizerConfig {
    pub(super) fn new(layers: &Layers) -> Self {
        Self {
            is_on: layers.text("authorizer.class.name").is_some_and(|name| !name.is_empty()),
            super_users: super_users(layers),
            allows_by_default: layers.is_on("allow.everyone.if.no.acl.found"),
        }
    }
}

/// Parses `super.users`. Semicolons separate the names, since a certificate's subject contains commas.
fn super_users(values: &impl Values) -> Vec<String> {
    let text = values.text("super.users").unwrap_or_default();
    text.split(';').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

pub(super) fn check_super_users(values: &impl Values) -> Result<(), ConfigError> {
    // Only the authorizer and the HTTP routes that inject faults ask who is a super user.
    if values.text("authorizer.class.name").unwrap_or_default().is_empty() && !values.is_on("ottla.faults") {
        return Ok(());
    }
    let is_malformed = |name: &String| !name.contains(':') || name.replace(' ', "").contains(",User:");
    if let Some(name) = super_users(values).into_iter().find(is_malformed) {
        return Err(ConfigError::Other(format!("super.users has {name:?}: write it as User:NAME;User:NAME")));
    }
    Ok(())
}

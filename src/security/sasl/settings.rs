//! Reads the SASL settings of every listener. A setting that is in use and cannot be honoured is an error.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::OnceCell;

use super::jaas::LoginModule;
use super::{Mechanism, jaas_file};
use crate::config::{ConfigError, Layers, Listener, ListenerRole, ListenerSasl, Scoped, TokenHandler};
#[cfg(feature = "http")]
use crate::config::{ListenerOAuth, Overrides};
use crate::security::users::{Credential, Passwords, ScramHash};

const JAAS: &str = "sasl.jaas.config";
const MECHANISMS: &str = "sasl.enabled.mechanisms";
pub(super) const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
pub(super) const SCRAM_MODULE: &str = "org.apache.kafka.common.security.scram.ScramLoginModule";
pub(super) const OAUTH_MODULE: &str = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule";
/// The name and the mechanism with which nodes prove to each other that they have the secret of `--cluster-secret`.
/// SCRAM never sends the secret, and shows each side that the other has it.
pub(super) const NODE_NAME: &str = "ottla-node";
pub(super) const NODE_MECHANISM: ScramHash = ScramHash::Sha256;

pub(crate) struct LoginSettings {
    /// The start-up users, from `--user`.
    pub(in crate::security) users: Passwords,
    /// The listeners that have SASL, in the order of the setting `listeners`.
    pub(in crate::security) listeners: Vec<ListenerLogins>,
    is_on_every_listener: bool,
}

/// How clients log in on one SASL listener.
pub(crate) struct ListenerLogins {
    pub(in crate::security) name: String,
    /// The enabled mechanisms, each with the lifetime of its sessions (KIP-368), or `None` if they do not expire.
    pub mechanisms: Vec<(Mechanism, Option<Duration>)>,
    /// The PLAIN users from this listener's JAAS setting, or from the JAAS file.
    pub(in crate::security) users: Passwords,
    /// Whether it takes OAuth tokens from elsewhere, whose users the broker need not know.
    has_outside_users: bool,
    pub max_frame_bytes: usize,
    pub failure_delay: Duration,
    /// Set on the listener of `--cluster`, if the nodes share a secret. That listener then takes no other login.
    pub(super) secret: Option<ClusterSecret>,
}

pub(super) struct ClusterSecret {
    pub text: String,
    /// Derived by the first login.
    pub credential: OnceCell<Credential>,
}

impl LoginSettings {
    pub fn read(layers: &Layers) -> Result<Self, ConfigError> {
        let list = layers.start_up_users();
        let users = list.map(|list| Passwords::from_list(&list)).transpose().map_err(|fault| {
            ConfigError::Other(format!(
                "Cannot read OTTLA_USER or ottla.users: {fault}. Write a list as in alice:secret,bob:\"a,b\""
            ))
        })?;
        let (users, all) = (users.unwrap_or_default(), Listener::all(layers)?);
        let with_sasl = Vec::from_iter(all.iter().filter(|listener| listener.protocol.has_sasl));
        for (name, value) in &layers.start_up {
            if let Ok(scoped) = Scoped::parse(name)
                && scoped.is_in_use(layers, &all)
            {
                check(scoped, value)
                    .map_err(|cause| ConfigError::Other(format!("Cannot use {name}: {cause}")))?;
            }
        }
        let listeners = with_sasl.iter().map(|listener| ListenerLogins::read(layers, &listener.name, &users));
        Ok(Self {
            listeners: listeners.collect::<Result<_, _>>()?,
            is_on_every_listener: all
                .iter()
                .all(|listener| listener.protocol.has_sasl || listener.role != ListenerRole::Clients),
            users,
        })
    }

    /// Returns the settings of the listener with this name, or `None` if it has no SASL.
    pub fn of(&self, listener: &str) -> Option<&ListenerLogins> {
        self.listeners.iter().find(|logins| logins.name == listener)
    }

    /// Whether every listener needs SASL and the settings name no user, so that only a stored user could log in.
    pub(in crate::security) fn admits_only_stored_users(&self) -> bool {
        self.is_on_every_listener
            && self.users.is_empty()
            && self.listeners.iter().all(|listener| listener.users.is_empty() && !listener.has_outside_users)
    }
}

impl ListenerLogins {
    /// Whether all who log in here are nodes of the cluster.
    pub fn is_for_nodes(&self) -> bool {
        self.secret.is_some()
    }

    fn read(layers: &Layers, listener: &str, start_up_users: &Passwords) -> Result<Self, ConfigError> {
        let config = ListenerSasl::read(layers, listener);
        if let Some(text) = layers.secret_of(listener) {
            return Ok(Self {
                name: listener.into(),
                mechanisms: vec![(Mechanism::Scram(NODE_MECHANISM), None)],
                users: Passwords::default(),
                has_outside_users: false,
                max_frame_bytes: config.max_frame_bytes,
                failure_delay: config.failure_delay,
                secret: Some(ClusterSecret { text, credential: OnceCell::new() }),
            });
        }
        let mut mechanisms = Vec::new();
        for mechanism in Mechanism::ALL {
            if let Some((_, lifetime)) = config.mechanisms.iter().find(|(name, _)| name == mechanism.name()) {
                mechanisms.push((mechanism, *lifetime));
            }
        }
        let enabled = Vec::from_iter(mechanisms.iter().map(|(mechanism, _)| *mechanism));
        let users = if enabled.contains(&Mechanism::Plain) {
            jaas_users(&config, listener)?
        } else {
            Passwords::default()
        };
        if enabled
            .iter()
            .all(|mechanism| *mechanism == Mechanism::Plain && users.is_empty() && start_up_users.is_empty())
        {
            let advice = if enabled.is_empty() {
                "name one in sasl.enabled.mechanisms"
            } else {
                "PLAIN needs a --user, or a user_NAME in the KafkaServer section of a JAAS file"
            };
            return Err(ConfigError::Other(format!(
                "The listener {listener} has no usable SASL mechanism: {advice}"
            )));
        }
        let ListenerSasl { max_frame_bytes, failure_delay, .. } = config;
        let has_outside_users = TokenHandler::of(layers, listener).is_some();
        Ok(Self {
            name: listener.into(),
            mechanisms,
            users,
            has_outside_users,
            max_frame_bytes,
            failure_delay,
            secret: None,
        })
    }
}

/// Checks a setting that a listener with SASL uses.
fn check(scoped: Scoped<'_>, value: &str) -> Result<(), &'static str> {
    let is_known = |name: &str| name.is_empty() || Mechanism::from_name(name).is_some();
    let is_for_scram = scoped.mechanism.is_some_and(|name| name.to_lowercase().starts_with("scram-"));
    let is_for_passwords = scoped.mechanism.is_some_and(|name| !name.eq_ignore_ascii_case("oauthbearer"));
    match scoped.setting.name {
        "sasl.server.callback.handler.class" if is_for_passwords && !value.is_empty() => {
            Err("that handler is for OAUTHBEARER, so set it for that mechanism")
        }
        JAAS if !users_of_setting(value)?.is_empty() && is_for_scram => {
            Err("its users are for PLAIN, so set it for that mechanism")
        }
        MECHANISMS if !value.split(',').map(str::trim).all(is_known) => Err(
            "the SASL mechanisms are PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER, with no Kerberos (GSSAPI)",
        ),
        _ => Ok(()),
    }
}

/// The PLAIN users of a listener. As in Kafka, its own setting for that mechanism comes before the file.
fn jaas_users(config: &ListenerSasl, listener: &str) -> Result<Passwords, ConfigError> {
    if let Some(path) = &config.jaas_file
        && let Some(modules) = jaas_file::modules_for(path, listener)?
    {
        return plain_users(modules)
            .map_err(|cause| ConfigError::Other(format!("Cannot use the JAAS file {path}: {cause}")));
    }
    let Some(setting) = &config.plain_jaas else { return Ok(Passwords::default()) };
    users_of_setting(setting).map_err(|cause| ConfigError::Other(format!("Cannot use {JAAS}: {cause}")))
}

/// The options of a listener's `OAuthBearerLoginModule`, if it has one. They are found as its PLAIN users are.
#[cfg(feature = "http")]
pub(in crate::security) fn oauth_options(
    config: &ListenerOAuth,
    listener: &str,
) -> Result<Overrides, ConfigError> {
    let modules =
        jaas_file::modules_or_setting(config.jaas_file.as_deref(), config.jaas.as_deref(), listener)?;
    let module = modules.into_iter().find(|module| module.class == OAUTH_MODULE);
    Ok(module.into_iter().flat_map(|module| module.options).collect())
}

fn users_of_setting(setting: &str) -> Result<Passwords, &'static str> {
    plain_users(vec![LoginModule::parse(setting)?])
}

/// Collects the `user_NAME` options of the PLAIN modules. A module's `username` and `password` are what one broker
/// presents to another, and so define no user. Modules of other classes may stand beside Kafka's, for mechanisms that
/// this listener does not have.
fn plain_users(modules: Vec<LoginModule>) -> Result<Passwords, &'static str> {
    if !modules
        .iter()
        .any(|module| [PLAIN_MODULE, SCRAM_MODULE, OAUTH_MODULE].contains(&module.class.as_str()))
    {
        return Err(
            "the login modules are Kafka's PlainLoginModule, ScramLoginModule and OAuthBearerLoginModule, with no \
             Kerberos or plug-ins",
        );
    }
    let mut users = BTreeMap::new();
    // Go in reverse, since Kafka takes a user's password from the first module that has one.
    for module in modules.into_iter().rev().filter(|module| module.class == PLAIN_MODULE) {
        for (key, password) in module.options {
            if let Some(name) = key.strip_prefix("user_") {
                users.insert(name.to_owned(), password);
            }
        }
    }
    Ok(users.into_iter().filter(|(_, password)| !password.is_empty()).collect())
}

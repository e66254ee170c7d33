//! Which listeners use TLS and SASL, and the settings that each may have for itself.

use super::setting::Value;
use super::{BROKER_SETTINGS, ConfigError, Layers, Setting, Values};

const LISTENER_PREFIX: &str = "listener.name.";
const PER_LISTENER: [&str; 4] = ["ssl.", "sasl.", "connections.max.reauth.ms", "principal.builder.class"];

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

/// A listener's own settings over the broker's.
#[derive(Clone, Copy)]
pub(crate) struct ListenerValues<'a> {
    pub layers: &'a Layers,
    pub listener: &'a str,
    /// A SASL mechanism, which may have settings of its own in turn.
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

/// The setting behind `listener.name.LISTENER[.MECHANISM].SETTING`, if the name has that prefix.
pub(super) fn listener_setting(name: &str) -> Option<Result<&'static Setting, ConfigError>> {
    let rest = name.strip_prefix(LISTENER_PREFIX)?;
    let tails = rest.match_indices('.').take(2).map(|(dot, _)| &rest[dot + 1..]);
    let mut known = tails.filter_map(|tail| BROKER_SETTINGS.find(tail));
    let setting = known.find(|setting| PER_LISTENER.iter().any(|start| setting.name.starts_with(start)));
    Some(setting.ok_or_else(|| {
        ConfigError::Other(format!(
            "A listener can have only TLS and SASL settings of its own, so remove {name:?}"
        ))
    }))
}

/// Semicolons part them, since a certificate's name has commas.
pub(crate) fn super_users(values: &impl Values) -> Vec<String> {
    let text = values.text("super.users").unwrap_or_default();
    text.split(';').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

pub(super) fn check_super_users(values: &impl Values) -> Result<(), ConfigError> {
    let is_malformed = |name: &String| !name.contains(':') || name.replace(' ', "").contains(",User:");
    super_users(values).into_iter().find(is_malformed).map_or(Ok(()), |name| {
        Err(ConfigError::Other(format!("super.users has {name:?}: write it as User:NAME;User:NAME")))
    })
}

/// A setting for a listener that is not there would secure nothing.
pub(crate) fn refuse_unknown_listeners(
    layers: &Layers,
    listeners: &[super::Listener],
) -> Result<(), ConfigError> {
    for name in layers.start_up.keys() {
        let Some(owner) = name.strip_prefix(LISTENER_PREFIX).and_then(|rest| rest.split('.').next()) else {
            continue;
        };
        let controllers = layers.list("controller.listener.names");
        if !listeners
            .iter()
            .map(|listener| &listener.name)
            .chain(&controllers)
            .any(|known| known.eq_ignore_ascii_case(owner))
        {
            return Err(ConfigError::Other(format!("Cannot use {name}: there is no listener {owner}")));
        }
    }
    Ok(())
}

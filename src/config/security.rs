//! Which listeners use TLS and SASL, and the settings that each may have for itself.

use super::scope::LISTENER_PREFIX;
use super::setting::Value;
use super::{BROKER_SETTINGS, ConfigError, Layers, Values};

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

/// Semicolons part them, since a certificate's name has commas.
pub(crate) fn super_users(values: &impl Values) -> Vec<String> {
    let text = values.text("super.users").unwrap_or_default();
    text.split(';').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

pub(super) fn check_super_users(values: &impl Values) -> Result<(), ConfigError> {
    // Only the authorizer and the routes for faults ask who is a super user.
    if values.text("authorizer.class.name").unwrap_or_default().is_empty() && !values.is_on("ottla.faults") {
        return Ok(());
    }
    let is_malformed = |name: &String| !name.contains(':') || name.replace(' ', "").contains(",User:");
    super_users(values).into_iter().find(is_malformed).map_or(Ok(()), |name| {
        Err(ConfigError::Other(format!("super.users has {name:?}: write it as User:NAME;User:NAME")))
    })
}

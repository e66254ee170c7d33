//! Which listeners a broker setting is for, and whether any of them would use it.
//!
//! Kafka starts with settings that nothing uses, such as a key store where no listener has TLS, and so must we.
//! Only a setting that is in use can ask for something that ottla lacks.

use super::{BROKER_SETTINGS, ConfigError, Effect, Layers, Listener, ListenerValues, Setting, Values};

pub(super) const LISTENER_PREFIX: &str = "listener.name.";
const MECHANISMS: &str = "sasl.enabled.mechanisms";

/// A setting's name, taken apart as in `listener.name.LISTENER.MECHANISM.SETTING`. Both prefixes are optional.
#[derive(Clone, Copy)]
pub(crate) struct Scoped<'a> {
    pub listener: Option<&'a str>,
    pub mechanism: Option<&'a str>,
    pub setting: &'static Setting,
}

/// What a listener must have for a setting to mean anything to it.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    Tls,
    Sasl,
    TlsOrSasl,
}

impl<'a> Scoped<'a> {
    pub fn parse(name: &'a str) -> Result<Self, ConfigError> {
        let Some((listener, rest)) = name.strip_prefix(LISTENER_PREFIX).and_then(|rest| rest.split_once('.'))
        else {
            return Ok(Self { listener: None, mechanism: None, setting: BROKER_SETTINGS.require(name)? });
        };
        let listener = Some(listener);
        if let Some(setting) = BROKER_SETTINGS.find(rest) {
            return Ok(Self { listener, mechanism: None, setting });
        }
        if let Some((mechanism, rest)) = rest.split_once('.')
            && let Some(setting) = BROKER_SETTINGS.find(rest)
        {
            return Ok(Self { listener, mechanism: Some(mechanism), setting });
        }
        Err(ConfigError::Unknown {
            name: name.chars().take(200).collect(),
            nearest: BROKER_SETTINGS.nearest(rest),
        })
    }

    /// A prefix takes the effect from a setting that a listener or a mechanism cannot have for itself.
    pub fn effect(self) -> Effect {
        let fits_its_prefix = match (self.listener, self.mechanism) {
            (None, _) => true,
            (Some(_), None) => {
                self.setting.name.starts_with("ssl.")
                    || self.is_for_logins()
                    || ["max.connections", "principal.builder.class"].contains(&self.setting.name)
            }
            (Some(_), Some(_)) => self.is_for_logins(),
        };
        if fits_its_prefix { self.setting.effect } else { Effect::None }
    }

    /// `listeners` are those for clients, so a setting for the controller's listener alone is not in use.
    pub fn is_in_use(self, layers: &Layers, listeners: &[Listener]) -> bool {
        if self.listener.is_none() && self.needs() == Needs::Nothing {
            return true;
        }
        listeners.iter().any(|listener| self.applies_to(layers, listener))
    }

    fn applies_to(self, layers: &Layers, listener: &Listener) -> bool {
        let has_own = |setting: &str| {
            let own = format!("{LISTENER_PREFIX}{}.{setting}", listener.name);
            layers.start_up.keys().any(|name| name.eq_ignore_ascii_case(&own))
        };
        let is_for_it = match self.listener {
            Some(name) => name.eq_ignore_ascii_case(&listener.name),
            None => !has_own(self.setting.name),
        };
        let has_protocol = match self.needs() {
            Needs::Nothing => true,
            Needs::Tls => listener.protocol.has_tls,
            Needs::Sasl => listener.protocol.has_sasl,
            Needs::TlsOrSasl => listener.protocol.has_tls || listener.protocol.has_sasl,
        };
        let has_mechanism = self.mechanism.is_none_or(|mechanism| {
            let mut enabled =
                ListenerValues { layers, listener: &listener.name, mechanism: None }.list(MECHANISMS);
            // Kafka's default is Kerberos, so whoever names no mechanism may be counting on that one.
            if !has_own(MECHANISMS) && !layers.start_up.contains_key(MECHANISMS) {
                enabled.push("GSSAPI".into());
            }
            enabled.iter().any(|name| name.eq_ignore_ascii_case(mechanism))
        });
        is_for_it && has_protocol && has_mechanism
    }

    fn is_for_logins(self) -> bool {
        self.setting.name.starts_with("sasl.") || self.setting.name == "connections.max.reauth.ms"
    }

    fn needs(self) -> Needs {
        match self.setting.name {
            name if name.starts_with("ssl.") => Needs::Tls,
            _ if self.is_for_logins() => Needs::Sasl,
            "delegation.token.secret.key" | "ottla.client.users" | "ottla.jaas.file" => Needs::Sasl,
            "security.providers" => Needs::TlsOrSasl,
            _ => Needs::Nothing,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::layers_of;

    #[test]
    fn a_setting_that_nothing_would_use_is_named_and_stops_nothing() {
        for (others, setting) in [
            ("", "ssl.keystore.location=missing.jks"),
            ("", "ssl.keystore.type=BCFKS"),
            ("", "ssl.engine.factory.class=a.B"),
            ("", "security.providers=a.B"),
            ("", "sasl.enabled.mechanisms=GSSAPI"),
            ("", "sasl.server.callback.handler.class=a.B"),
            ("", "delegation.token.secret.key=k"),
            ("", "listener.name.controller.principal.builder.class=a.B"),
            ("", "listener.name.plaintext.max.connection.creation.rate=5"),
            ("", "listener.name.plaintext.num.partitions=5"),
            ("ottla.tls=true", "listener.name.other.ssl.client.auth=required"),
            ("ottla.users=a:b", "sasl.kerberos.service.name=kafka"),
            ("ottla.users=a:b", "sasl.oauthbearer.expected.issuer=me"),
            ("ottla.users=a:b", "sasl.login.class=a.B"),
            ("ottla.users=a:b", "listener.name.plaintext.oauthbearer.sasl.server.callback.handler.class=a.B"),
            (
                "ottla.users=a:b listener.name.plaintext.sasl.enabled.mechanisms=PLAIN",
                "sasl.enabled.mechanisms=GSSAPI",
            ),
        ] {
            let warnings = layers_of(&format!("{others} {setting}")).check_start_up().expect(setting);
            let (name, _) = setting.split_once('=').unwrap();
            assert!(matches!(&warnings[..], [only] if only.ends_with(&format!(": {name}"))), "{warnings:?}");
        }
    }

    #[test]
    fn the_same_settings_are_refused_where_a_listener_would_use_them() {
        for settings in [
            "ottla.tls=true ssl.keystore.type=BCFKS",
            "ottla.tls=true listener.name.PLAINTEXT.ssl.engine.factory.class=a.B",
            "ottla.tls=true security.providers=a.B",
            "ottla.users=a:b delegation.token.secret.key=k",
            "ottla.users=a:b listener.name.plaintext.plain.sasl.server.callback.handler.class=a.B",
            "listener.name.plaintext.principal.builder.class=a.B",
        ] {
            let message = layers_of(settings).check_start_up().expect_err(settings).to_string();
            assert!(message.starts_with("Invalid value"), "{settings}: {message}");
        }
    }

    #[test]
    fn super_users_are_checked_only_where_they_count() {
        let starts =
            |others| layers_of(&format!("super.users=User:a,User:b {others}")).check_start_up().is_ok();
        assert!(starts(""));
        assert!(!starts("authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer"));
    }
}

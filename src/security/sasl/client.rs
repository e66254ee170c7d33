//! The client's side of SASL, for the command-line tools. No error quotes a password or a token.

use std::sync::Arc;
use std::time::Duration;

use super::jaas::LoginModule;
use super::oauthbearer::{SEPARATOR, is_well_formed};
use super::settings::OAUTH_MODULE;
use super::{Mechanism, PasswordLogin};
use crate::config::{ClientSasl, Overrides};
use crate::security::TokenRetriever;

/// The mechanism and credentials that a tool logs in with.
#[derive(Clone)]
pub(crate) struct Login {
    pub mechanism: Mechanism,
    secret: Secret,
}

#[derive(Clone)]
enum Secret {
    Password(PasswordLogin),
    /// `extensions` has each `KEY=VALUE`, with a separator after it.
    Bearer {
        tokens: Arc<TokenRetriever>,
        extensions: String,
    },
}

impl Login {
    pub fn read(config: &ClientSasl) -> Result<Self, String> {
        let mechanism = config.mechanism.as_deref().and_then(Mechanism::from_name);
        let mechanism =
            mechanism.ok_or("sasl.mechanism must be PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER")?;
        let module = config.jaas.as_deref().and_then(|jaas| LoginModule::parse(jaas).ok());
        let (class, options) =
            module.map(|module| (module.class, Overrides::from_iter(module.options))).unwrap_or_default();
        let secret = match mechanism {
            Mechanism::OAuthBearer if class == OAUTH_MODULE => Secret::Bearer {
                tokens: TokenRetriever::new(&config.oauth, &options)?.into(),
                extensions: extensions(&options)?,
            },
            Mechanism::OAuthBearer => {
                return Err(format!("sasl.jaas.config must be {OAUTH_MODULE} required;"));
            }
            Mechanism::Plain | Mechanism::Scram(_) => {
                Secret::Password(PasswordLogin::read(mechanism, &class, &options)?)
            }
        };
        Ok(Self { mechanism, secret })
    }

    /// Returns the `NAME:PASSWORD` with which the same user logs in to ottla's HTTP port, if the user has one.
    pub fn for_basic_authentication(&self) -> Option<String> {
        match &self.secret {
            Secret::Password(PasswordLogin { name, password, is_delegation_token: false, .. }) => {
                Some(format!("{name}:{password}"))
            }
            Secret::Password(_) | Secret::Bearer { .. } => None,
        }
    }

    /// Returns the source of the tokens with which the same user logs in to ottla's HTTP port, under OAUTHBEARER.
    pub fn bearer_tokens(&self) -> Option<Arc<TokenRetriever>> {
        if let Secret::Bearer { tokens, .. } = &self.secret { Some(tokens.clone()) } else { None }
    }

    /// Logs in. `exchange` sends a token to the broker, and returns the broker's answer. `time_limit` is for an OAuth
    /// issuer's answer.
    pub fn authenticate(
        &self,
        time_limit: Duration,
        mut exchange: impl FnMut(String) -> Result<Vec<u8>, String>,
    ) -> Result<(), String> {
        match &self.secret {
            Secret::Password(login) => {
                let (mut conversation, mut token) = login.begin()?;
                while let Some(next) = conversation.answer(&exchange(token)?)? {
                    token = next;
                }
                Ok(())
            }
            Secret::Bearer { tokens, extensions } => {
                let token = tokens.retrieve(time_limit)?;
                let first = format!("n,,{SEPARATOR}auth=Bearer {token}{SEPARATOR}{extensions}{SEPARATOR}");
                if exchange(first)?.is_empty() {
                    return Ok(());
                }
                // The broker fails the login, with its reason, once we have acknowledged the refusal.
                exchange(SEPARATOR.into())?;
                Err("it refused the token".into())
            }
        }
    }
}

/// Collects the login module's `extension_KEY="VALUE"` options (KIP-342).
fn extensions(options: &Overrides) -> Result<String, String> {
    let given = options.iter().filter_map(|(name, value)| Some((name.strip_prefix("extension_")?, value)));
    let write = |(key, value): (&str, &String)| {
        if key == "auth" || !is_well_formed(key, value) {
            return Err(format!("the extension {key:?} must have a name of letters, and a value in ASCII"));
        }
        Ok(format!("{key}={value}{SEPARATOR}"))
    };
    given.map(write).collect()
}

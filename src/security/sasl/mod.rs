//! The SASL mechanisms PLAIN, SCRAM and OAUTHBEARER, and their settings.
//!
//! A [`SaslExchange`] takes the client's tokens, and returns the broker's tokens and finally an [`Identity`]. It knows
//! nothing of sockets or of how tokens are framed.

#[cfg(feature = "cli")]
mod client;
mod jaas;
mod jaas_file;
mod oauthbearer;
mod password_login;
mod plain;
mod scram;
mod settings;

use std::fmt;

#[cfg(feature = "cli")]
pub(crate) use client::Login;
pub(crate) use password_login::PasswordLogin;
#[cfg(feature = "http")]
pub(super) use settings::oauth_options;
pub(crate) use settings::{ListenerLogins, LoginSettings};

use super::OAuth;
use super::users::{ScramHash, Users};
use crate::clock::{Clock, Timestamp};
use crate::storage::DiskGate;

const AUTHORIZATION_ID_MISMATCH: &str =
    "Authentication failed: Client requested an authorization id that is different from username";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mechanism {
    Plain,
    Scram(ScramHash),
    OAuthBearer,
}

impl Mechanism {
    /// Every supported mechanism, in the order in which Kafka lists them.
    const ALL: [Self; 4] =
        [Self::Plain, Self::Scram(ScramHash::Sha512), Self::Scram(ScramHash::Sha256), Self::OAuthBearer];

    fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(ScramHash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(ScramHash::Sha512) => "SCRAM-SHA-512",
            Self::OAuthBearer => "OAUTHBEARER",
        }
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Why a login failed. Apart from the user's name, neither field quotes any part of a token.
#[derive(Debug)]
pub(crate) struct Rejection {
    /// The reason for the broker's log. It is never sent to the client.
    pub cause: String,
    /// The message for the client, in the cases where Kafka says more than that the credentials are invalid.
    pub message: Option<String>,
}

impl Rejection {
    fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), message: None }
    }

    fn bad_credentials(mechanism: Mechanism, name: &str, is_known: bool) -> Self {
        Self::new(if is_known {
            format!("the {mechanism} password for {} is wrong", Quoted(name))
        } else {
            format!("there is no {mechanism} user {}", Quoted(name))
        })
    }

    fn authorization_id_mismatch(name: &str) -> Self {
        Self::new(format!("{} asked to act as another user", Quoted(name)))
            .with_message(AUTHORIZATION_ID_MISMATCH)
    }

    fn with_message(self, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..self }
    }
}

/// Prints a client's text safely in the log: quoted, escaped and cut to 100 characters.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", String::from_iter(self.0.chars().take(100)))
    }
}

/// Who has logged in.
pub(crate) struct Identity {
    pub user: String,
    /// When the credential expires, and with it the session.
    pub expires_at: Option<Timestamp>,
    pub is_by_delegation_token: bool,
}

impl Identity {
    pub(super) fn of(user: &str) -> Self {
        Self { user: user.into(), expires_at: None, is_by_delegation_token: false }
    }
}

/// What a login needs of a delegation token.
pub(crate) struct TokenLogin {
    pub owner: String,
    pub hmac: Vec<u8>,
    pub expires_at: Timestamp,
}

/// All that a client's credentials are checked against.
pub(crate) struct Authorities<'a> {
    pub listener: &'a ListenerLogins,
    pub users: &'a Users,
    pub oauth: &'a OAuth,
    /// Finds a delegation token by its id, unless it has expired.
    pub find_token: &'a (dyn Fn(&str) -> Option<TokenLogin> + Sync),
    pub gate: &'a DiskGate,
    pub clock: &'a Clock,
}

/// One login, from its first token to its last, like Java's `SaslServer`.
pub(crate) struct SaslExchange {
    pub mechanism: Mechanism,
    challenge: Option<scram::Challenge>,
    /// An OAUTHBEARER refusal that the client has been told of, and has yet to acknowledge.
    pub refusal: Option<Rejection>,
}

/// The broker's answer to one of the client's tokens.
pub(crate) struct Step {
    pub token: Vec<u8>,
    /// Set if this was the last step.
    pub identity: Option<Identity>,
}

impl SaslExchange {
    pub fn new(mechanism: Mechanism) -> Self {
        Self { mechanism, challenge: None, refusal: None }
    }

    pub async fn step(&mut self, token: &[u8], authorities: &Authorities<'_>) -> Result<Step, Rejection> {
        let token = str::from_utf8(token).map_err(|_| Rejection::new("its token is not UTF-8"))?;
        match (self.mechanism, self.challenge.take()) {
            (Mechanism::Plain, _) => plain::check(token, authorities.users, authorities.listener),
            (Mechanism::Scram(_), Some(challenge)) => challenge.check(token),
            (Mechanism::Scram(hash), None) => {
                let challenge = scram::ClientFirst::parse(token)?.challenge(hash, authorities).await?;
                Ok(Step {
                    token: self.challenge.insert(challenge).server_first.clone().into(),
                    identity: None,
                })
            }
            (Mechanism::OAuthBearer, _) => self.check_bearer(token, authorities).await,
        }
    }

    async fn check_bearer(
        &mut self,
        message: &str,
        authorities: &Authorities<'_>,
    ) -> Result<Step, Rejection> {
        // As in Kafka, a client may try another token in place of acknowledging a refusal.
        if let Some(refusal) = self.refusal.take().filter(|_| message == oauthbearer::SEPARATOR) {
            return Err(refusal);
        }
        let first = oauthbearer::ClientFirst::parse(message)?;
        match authorities.oauth.validate(&authorities.listener.name, first.token, authorities.clock).await {
            Ok(identity) => {
                first.check_authorization_id(&identity)?;
                Ok(Step { token: Vec::new(), identity: Some(identity) })
            }
            Err(refusal) => {
                let error = oauthbearer::error_message(&refusal);
                self.refusal = Some(Rejection::new(refusal.cause).with_message(&error));
                Ok(Step { token: error.into(), identity: None })
            }
        }
    }
}

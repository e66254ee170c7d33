//! The SASL mechanisms PLAIN and SCRAM, and their settings.
//!
//! A [`SaslExchange`] takes the client's tokens, and returns the broker's tokens and finally the user's name. It knows
//! nothing of sockets or of how tokens are framed.

#[cfg(feature = "cli")]
mod client;
mod jaas;
mod jaas_file;
mod plain;
mod scram;
mod settings;

use std::fmt;

#[cfg(feature = "cli")]
pub(crate) use client::Login;
pub(crate) use settings::{ListenerLogins, LoginSettings};

use super::users::{ScramHash, Users};
use crate::storage::DiskGate;

const AUTHORIZATION_ID_MISMATCH: &str =
    "Authentication failed: Client requested an authorization id that is different from username";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mechanism {
    Plain,
    Scram(ScramHash),
}

impl Mechanism {
    /// Every supported mechanism, in the order in which Kafka lists them.
    const ALL: [Self; 3] = [Self::Plain, Self::Scram(ScramHash::Sha512), Self::Scram(ScramHash::Sha256)];

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(ScramHash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(ScramHash::Sha512) => "SCRAM-SHA-512",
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

/// One login, from its first token to its last, like Java's `SaslServer`.
pub(crate) struct SaslExchange {
    pub mechanism: Mechanism,
    challenge: Option<scram::Challenge>,
}

/// The broker's answer to one of the client's tokens.
pub(crate) struct Step {
    pub token: Vec<u8>,
    /// Who has logged in, if this was the last step.
    pub user: Option<String>,
}

impl SaslExchange {
    pub fn new(mechanism: Mechanism) -> Self {
        Self { mechanism, challenge: None }
    }

    pub async fn step(
        &mut self,
        token: &[u8],
        users: &Users,
        listener: &ListenerLogins,
        gate: &DiskGate,
    ) -> Result<Step, Rejection> {
        let token = str::from_utf8(token).map_err(|_| Rejection::new("its token is not UTF-8"))?;
        match (self.mechanism, self.challenge.take()) {
            (Mechanism::Plain, _) => plain::check(token, users, listener),
            (Mechanism::Scram(_), Some(challenge)) => challenge.check(token),
            (Mechanism::Scram(hash), None) => {
                let first = scram::ClientFirst::parse(token)?;
                let (credential, is_known) = users.credential(&first.name, hash, gate).await;
                let challenge = self.challenge.insert(first.challenge(credential, is_known)?);
                Ok(Step { token: challenge.server_first.clone().into(), user: None })
            }
        }
    }
}

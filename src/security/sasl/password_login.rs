//! The client's side of PLAIN and SCRAM, for the tools and for a node's logins to its peers. It knows nothing of
//! sockets, and no error quotes a password.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use super::settings::{NODE_MECHANISM, NODE_NAME, PLAIN_MODULE, SCRAM_MODULE};
use super::{Mechanism, Quoted, jaas_file};
use crate::config::{ConfigError, Overrides, PeerSasl};
use crate::security::users::{ScramHash, random_bytes};

/// The SCRAM iterations that a broker may ask for. Fewer would make a stolen proof cheap to crack, and more would let a
/// broker keep its client busy.
const ITERATIONS: RangeInclusive<u32> = 4096..=100_000;

#[derive(Clone)]
pub(crate) struct PasswordLogin {
    /// `None` for PLAIN.
    scram: Option<ScramHash>,
    pub(super) name: String,
    pub(super) password: String,
    /// Whether the two are the id and the HMAC of a delegation token.
    pub(super) is_delegation_token: bool,
}

/// One login, between the token that was sent last and the broker's answer to it.
pub(crate) struct Conversation<'a> {
    login: &'a PasswordLogin,
    awaited: Awaited,
}

enum Awaited {
    /// The acceptance of a PLAIN token.
    Acceptance,
    Challenge {
        hash: ScramHash,
        first: String,
        nonce: String,
    },
    /// SCRAM's server-final message, which must be this.
    Signature(String),
}

impl PasswordLogin {
    /// Reads the `username` and `password` of a login module.
    pub(super) fn read(mechanism: Mechanism, class: &str, options: &Overrides) -> Result<Self, &'static str> {
        let scram = if let Mechanism::Scram(hash) = mechanism { Some(hash) } else { None };
        let is_delegation_token =
            options.get("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        if is_delegation_token && scram.is_none() {
            return Err("sasl.jaas.config holds a delegation token, which needs a SCRAM mechanism");
        }
        match (class, options.get("username").cloned(), options.get("password").cloned()) {
            (PLAIN_MODULE | SCRAM_MODULE, Some(name), Some(password)) => {
                Ok(Self { scram, name, password, is_delegation_token })
            }
            _ => Err("sasl.jaas.config must be Kafka's PlainLoginModule or ScramLoginModule, followed by \
                      required username=\"NAME\" password=\"PASSWORD\";"),
        }
    }

    /// Finds the login with which this node connects to its peers on this listener.
    pub fn for_peers(config: &PeerSasl, listener: &str) -> Result<Self, ConfigError> {
        let (name, mechanism_setting, setting, file) = match config {
            PeerSasl::Secret(secret) => {
                let (name, password) = (NODE_NAME.into(), secret.clone());
                return Ok(Self { scram: Some(NODE_MECHANISM), name, password, is_delegation_token: false });
            }
            PeerSasl::Jaas { mechanism, mechanism_setting, setting, file } => {
                (mechanism, mechanism_setting, setting, file)
            }
        };
        let Some(mechanism @ (Mechanism::Plain | Mechanism::Scram(_))) = Mechanism::from_name(name) else {
            return Err(ConfigError::Other(format!(
                "It has SASL, and nodes do not log in with {}: set {mechanism_setting} to PLAIN, SCRAM-SHA-256 or \
                 SCRAM-SHA-512",
                Quoted(name)
            )));
        };
        let mut modules = jaas_file::modules_or_setting(file.as_deref(), setting.as_deref(), listener)?;
        // A section may have a module for each mechanism, and each its own user.
        let own_class = if mechanism == Mechanism::Plain { PLAIN_MODULE } else { SCRAM_MODULE };
        modules.sort_by_key(|module| module.class != own_class);
        let mut logins = modules
            .into_iter()
            .flat_map(|module| Self::read(mechanism, &module.class, &Overrides::from_iter(module.options)));
        logins.next().ok_or_else(|| {
            ConfigError::Other(format!(
                "It has SASL, so this node needs a login of its own: set listener.name.{}.{}.sasl.jaas.config to \
                 {own_class} required username=\"NAME\" password=\"PASSWORD\"; or put those two in the JAAS file",
                listener.to_lowercase(),
                name.to_lowercase()
            ))
        })
    }

    pub fn mechanism(&self) -> Mechanism {
        self.scram.map_or(Mechanism::Plain, Mechanism::Scram)
    }

    /// What a message calls this login.
    pub fn source(&self) -> String {
        if self.name == NODE_NAME {
            "the cluster's secret".into()
        } else {
            format!("the user {}", Quoted(&self.name))
        }
    }

    /// Starts a login, and returns the first token to send.
    pub fn begin(&self) -> Result<(Conversation<'_>, String), &'static str> {
        let Self { name, password, .. } = self;
        let Some(hash) = self.scram else {
            return Ok((
                Conversation { login: self, awaited: Awaited::Acceptance },
                format!("\0{name}\0{password}"),
            ));
        };
        let nonce = URL_SAFE_NO_PAD.encode(random_bytes().ok_or("the system gives no random numbers")?);
        let extension = if self.is_delegation_token { ",tokenauth=true" } else { "" };
        let first = format!("n={},r={nonce}{extension}", name.replace('=', "=3D").replace(',', "=2C"));
        let token = format!("n,,{first}");
        Ok((Conversation { login: self, awaited: Awaited::Challenge { hash, first, nonce } }, token))
    }

    /// Returns SCRAM's client-final message, and the server-final message that the broker must answer with.
    fn prove(&self, hash: ScramHash, first: &str, nonce: &str, challenge: &[u8]) -> Option<(String, String)> {
        let challenge = str::from_utf8(challenge).ok()?;
        let mut fields = challenge.split(',');
        let mut field = |key| fields.next()?.strip_prefix(key);
        let both_nonces = field("r=").filter(|both| both.starts_with(nonce))?;
        let salt = STANDARD.decode(field("s=")?).ok()?;
        let iterations = field("i=")?.parse().ok().filter(|count| ITERATIONS.contains(count))?;
        let without_proof = format!("c=biws,r={both_nonces}");
        let auth_message = format!("{first},{challenge},{without_proof}");
        let (proof, signature) =
            hash.prove(&salt, NonZeroU32::new(iterations)?, &self.password, &auth_message);
        Some((
            format!("{without_proof},p={}", STANDARD.encode(proof)),
            format!("v={}", STANDARD.encode(signature)),
        ))
    }
}

impl Conversation<'_> {
    /// Takes the broker's token. Returns the next token to send, or `None` once the login is complete.
    pub fn answer(&mut self, token: &[u8]) -> Result<Option<String>, &'static str> {
        match &self.awaited {
            Awaited::Acceptance => Ok(None),
            Awaited::Challenge { hash, first, nonce } => {
                let proven = self.login.prove(*hash, first, nonce, token);
                let (last, signature) = proven.ok_or("its SCRAM challenge is malformed or weak")?;
                self.awaited = Awaited::Signature(signature);
                Ok(Some(last))
            }
            Awaited::Signature(signature) => {
                if token.split(|byte| *byte == b',').next() != Some(signature.as_bytes()) {
                    return Err("its SCRAM signature is wrong, so it does not know the password");
                }
                Ok(None)
            }
        }
    }
}

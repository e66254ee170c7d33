//! SCRAM (RFC 5802) as Kafka's clients speak it: with no channel binding, and no SASLprep. Kafka's counterpart is
//! `ScramSaslServer`.
//!
//! An unknown user is challenged like any other, and fails where a wrong password does.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

use super::{Mechanism, Rejection, Step};
use crate::security::users::{Credential, random_bytes};

fn malformed() -> Rejection {
    Rejection::new("its SCRAM message is malformed")
}

/// The client-first message: `n,[a=NAME],n=NAME,r=NONCE[,KEY=VALUE]...`
pub(super) struct ClientFirst<'a> {
    pub name: String,
    nonce: &'a str,
    /// The message from `n=NAME` on, which the RFC calls `client-first-message-bare`.
    bare: &'a str,
}

impl<'a> ClientFirst<'a> {
    pub fn parse(message: &'a str) -> Result<Self, Rejection> {
        let (authorization_id, bare) =
            message.strip_prefix("n,").and_then(|rest| rest.split_once(',')).ok_or_else(malformed)?;
        let mut fields = bare.split(',');
        let mut field = |key| fields.next().and_then(|field| field.strip_prefix(key)).ok_or_else(malformed);
        let (name, nonce) = (unescape(field("n=")?)?, field("r=")?);
        if nonce.is_empty() || !nonce.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(malformed());
        }
        for extension in fields {
            let (key, value) = extension.split_once('=').ok_or_else(malformed)?;
            if key == "tokenauth" && value.eq_ignore_ascii_case("true") {
                return Err(Rejection::new("it offered a delegation token, and ottla has none"));
            }
        }
        if !authorization_id.is_empty()
            && unescape(authorization_id.strip_prefix("a=").ok_or_else(malformed)?)? != name
        {
            return Err(Rejection::authorization_id_mismatch(&name));
        }
        Ok(Self { name, nonce, bare })
    }

    pub fn challenge(self, credential: Credential, is_known: bool) -> Result<Challenge, Rejection> {
        let random = random_bytes().ok_or_else(|| Rejection::new("the system gives no random numbers"))?;
        let nonce = format!("{}{}", self.nonce, URL_SAFE_NO_PAD.encode(random));
        Ok(Challenge {
            server_first: format!(
                "r={nonce},s={},i={}",
                STANDARD.encode(&credential.salt),
                credential.iterations
            ),
            client_first: self.bare.into(),
            client_nonce: self.nonce.into(),
            name: self.name,
            nonce,
            credential,
            is_known,
        })
    }
}

fn unescape(name: &str) -> Result<String, Rejection> {
    let is_escaped = name.split('=').skip(1).all(|rest| rest.starts_with("2C") || rest.starts_with("3D"));
    (is_escaped && !name.is_empty())
        .then(|| name.replace("=2C", ",").replace("=3D", "="))
        .ok_or_else(malformed)
}

/// The server-first message, with all that is needed to check the client's answer to it.
pub(super) struct Challenge {
    pub server_first: String,
    client_first: String,
    client_nonce: String,
    name: String,
    /// The client's nonce followed by the broker's.
    nonce: String,
    credential: Credential,
    is_known: bool,
}

impl Challenge {
    /// Checks the client-final message: `c=BINDING,r=NONCE[,KEY=VALUE]...,p=PROOF`
    pub fn check(self, message: &str) -> Result<Step, Rejection> {
        let (signed, proof) = message.rsplit_once(",p=").ok_or_else(malformed)?;
        let proof = STANDARD.decode(proof).map_err(|_| malformed())?;
        let nonce = signed.strip_prefix("c=").and_then(|rest| rest.split(',').nth(1)?.strip_prefix("r="));
        let nonce = nonce.ok_or_else(malformed)?;
        // Older librdkafka, which Debian's kcat has, repeats its own nonce before the combined one.
        if nonce != self.nonce && nonce.strip_prefix(&self.client_nonce) != Some(&self.nonce) {
            return Err(Rejection::new("its SCRAM proof is for another nonce"));
        }
        let auth_message = format!("{},{},{signed}", self.client_first, self.server_first);
        match self.credential.verify_proof(&auth_message, &proof).filter(|_| self.is_known) {
            Some(signature) => {
                Ok(Step { token: format!("v={}", STANDARD.encode(signature)).into(), user: Some(self.name) })
            }
            None => Err(Rejection::bad_credentials(
                Mechanism::Scram(self.credential.hash),
                &self.name,
                self.is_known,
            )),
        }
    }
}

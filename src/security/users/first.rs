//! The first SCRAM users of a data folder, written as for `kafka-storage format --add-scram`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::alter::{MAX_BYTES, MAX_ITERATIONS};
use super::record::UserRecord;
use super::{Credential, ITERATIONS, ScramHash, Users, printable_salt, random_bytes};
use crate::storage::JournalError;

const SHAPE: &str = "expected SCRAM-SHA-256=[name=NAME,password=PASSWORD], or the same with SCRAM-SHA-512";

/// A user from one `--add-scram` option.
pub(crate) struct InitialUser {
    name: String,
    credential: Credential,
}

impl InitialUser {
    /// Parses an `--add-scram` value. No error quotes any of the text, since it holds a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let (hash, fields) = match text.trim().split_once('=') {
            Some(("SCRAM-SHA-256", fields)) => (ScramHash::Sha256, fields),
            Some(("SCRAM-SHA-512", fields)) => (ScramHash::Sha512, fields),
            _ => return Err(SHAPE),
        };
        let mut fields = parse_fields(fields).ok_or(SHAPE)?;
        let decode =
            |text: &str| BASE64_STANDARD.decode(text).or(Err("salt and saltedpassword must be Base64"));

        let name = fields.remove("name").ok_or(SHAPE)?;
        let salt = fields.remove("salt").map(decode).transpose()?;
        if name.len().max(salt.as_ref().map_or(0, Vec::len)) > MAX_BYTES {
            return Err("a name or salt must not exceed 1024 bytes");
        }
        let iterations = parse_iterations(fields.remove("iterations"))?;
        let secret = (fields.remove("password"), fields.remove("saltedpassword"));
        if !fields.is_empty() {
            return Err("the fields are name, password, iterations, salt and saltedpassword");
        }

        let credential = match (secret, salt) {
            ((Some(password), _), Some(salt)) => Credential::derive(hash, salt, iterations, password),
            ((Some(password), _), None) => Credential::derive(hash, random_salt()?, iterations, password),
            ((None, Some(salted)), Some(salt)) => Credential::new(hash, salt, iterations, &decode(salted)?),
            ((None, _), _) => return Err("expected a password, or a salt and a saltedpassword"),
        };
        Ok(Self { name: name.into(), credential })
    }
}

/// Reads `[KEY=VALUE,KEY="VALUE"]`. As in Kafka, not even a value in quotes can hold a comma.
fn parse_fields(text: &str) -> Option<BTreeMap<&str, &str>> {
    let mut fields = BTreeMap::new();
    for field in text.strip_prefix('[')?.strip_suffix(']')?.split(',') {
        let (key, value) = field.split_once('=')?;
        let value = value.strip_prefix('"').and_then(|value| value.strip_suffix('"')).unwrap_or(value);
        if value.is_empty() {
            return None;
        }
        fields.insert(key.trim(), value);
    }
    Some(fields)
}

/// Parses a count of SCRAM iterations that Kafka would accept. The default is the least.
pub(crate) fn parse_iterations(count: Option<&str>) -> Result<NonZeroU32, &'static str> {
    let iterations = count.map_or(Ok(ITERATIONS), str::parse::<NonZeroU32>);
    let iterations = iterations.ok().filter(|count| *count >= ITERATIONS && count.get() <= MAX_ITERATIONS);
    iterations.ok_or("iterations must be from 4096 to 16384")
}

pub(crate) fn random_salt() -> Result<Vec<u8>, &'static str> {
    Ok(printable_salt(&random_bytes().ok_or("the system gives no random numbers")?))
}

impl Users {
    /// Stores all these users, unless the folder has ever stored a user, and returns whether it did. Start scripts ask
    /// for this at every start, which must not bring back a deleted user or an old password.
    pub async fn store_initial_users(&self, users: Vec<InitialUser>) -> Result<bool, JournalError> {
        let mut records = vec![UserRecord::SaltKey(self.own_salts.key)];
        for InitialUser { name, credential } in users {
            records.push(UserRecord::Credential(name, credential.hash, Some(credential)));
        }
        self.store_unless_any_ever_was(records).await
    }
}

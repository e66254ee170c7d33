//! The records of the `users` log, and the state that replaying them builds.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use super::{Credential, ScramHash};
use crate::protocol::{Malformed, Reader, StringTooLong, Writer};
use crate::storage::StoredRecord;

const CREDENTIAL: i16 = 0;
const SALT_KEY: i16 = 1;

pub(super) enum UserRecord {
    /// Sets a user's credential for one hash, or deletes it if there is `None`.
    Credential(String, ScramHash, Option<Credential>),
    /// The key from which the salts of start-up users and unknown names are derived (see `salts`).
    SaltKey([u8; 32]),
}

#[derive(Default)]
pub(super) struct StoredUsers {
    pub users: BTreeMap<String, BTreeMap<ScramHash, Credential>>,
    pub salt_key: Option<[u8; 32]>,
}

impl StoredUsers {
    pub fn apply(&mut self, record: UserRecord) {
        match record {
            UserRecord::Credential(name, hash, Some(credential)) => {
                self.users.entry(name).or_default().insert(hash, credential);
            }
            UserRecord::Credential(name, hash, None) => {
                let Some(credentials) = self.users.get_mut(&name) else { return };
                credentials.remove(&hash);
                if credentials.is_empty() {
                    self.users.remove(&name);
                }
            }
            UserRecord::SaltKey(key) => self.salt_key = Some(key),
        }
    }

    pub fn credential(&self, name: &str, hash: ScramHash) -> Option<&Credential> {
        self.users.get(name)?.get(&hash)
    }
}

impl StoredRecord for UserRecord {
    fn encode(&self) -> Result<(Vec<u8>, Option<Vec<u8>>), StringTooLong> {
        let (mut key, mut value) = (Writer::new(), Writer::new());
        value.i16(0);
        match self {
            Self::Credential(name, hash, credential) => {
                key.i16(CREDENTIAL).string(name).i16(*hash as i16);
                let Some(credential) = credential else { return Ok((key.finish()?, None)) };
                value.i32(credential.iterations.get() as i32).bytes(&credential.salt);
                value.bytes(&credential.stored_key).bytes(&credential.server_key);
            }
            Self::SaltKey(salt_key) => {
                key.i16(SALT_KEY);
                value.raw(salt_key);
            }
        }
        Ok((key.finish()?, Some(value.finish()?)))
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, Malformed> {
        let (mut key, mut value) = (Reader::new(key), value.map(Reader::new));
        if value.as_mut().is_some_and(|value| value.i16() != Ok(0)) {
            return Err(Malformed);
        }
        match key.i16()? {
            CREDENTIAL => {
                let name = key.string()?.into();
                let hash = key.i16()?.try_into().ok().and_then(ScramHash::from_code).ok_or(Malformed)?;
                let read = |mut value: Reader<'_>| {
                    Ok(Credential {
                        hash,
                        iterations: NonZeroU32::new(value.u32()?).ok_or(Malformed)?,
                        salt: value.bytes()?.into(),
                        stored_key: value.bytes()?.into(),
                        server_key: value.bytes()?.into(),
                    })
                };
                Ok(Self::Credential(name, hash, value.map(read).transpose()?))
            }
            SALT_KEY => Ok(Self::SaltKey(value.ok_or(Malformed)?.fixed()?)),
            _ => Err(Malformed),
        }
    }
}

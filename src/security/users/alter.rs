//! Stores and deletes SCRAM credentials for AlterUserScramCredentials (KIP-554), by the rules of Kafka's
//! `ScramControlManager`.

use std::num::NonZeroU32;

use indexmap::IndexMap;

use super::record::{StoredUsers, UserRecord};
use super::{Credential, ITERATIONS, ScramHash, Users};
use crate::storage::JournalError;

pub(super) const MAX_ITERATIONS: u32 = 16_384;
const MAX_USERS: usize = 10_000;
/// The longest name, and the longest salt.
pub(super) const MAX_BYTES: usize = 1024;

/// One upsertion or deletion of a user's credential.
pub(crate) struct ScramAlteration<'a> {
    pub name: &'a str,
    pub mechanism: i8,
    /// The new secret, or `None` to delete the credential.
    pub secret: Option<SaltedPassword<'a>>,
}

pub(crate) struct SaltedPassword<'a> {
    pub salt: &'a [u8],
    pub iterations: i32,
    pub bytes: &'a [u8],
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum AlterError {
    #[error("A user credential cannot be altered twice in the same request")]
    Twice,
    #[error("{0}")]
    Unacceptable(&'static str),
    #[error("Unknown SCRAM mechanism")]
    UnknownMechanism,
    #[error("Attempt to delete a user credential that does not exist")]
    NotFound,
    #[error("This user comes from --user or ottla.users: change it there, and restart")]
    FromStartUp,
    #[error("The broker stores at most {MAX_USERS} users")]
    TooMany,
}

type Outcomes<'a, T> = IndexMap<&'a str, Result<T, AlterError>>;

impl Users {
    /// Applies the alterations, and waits until they are on disk. Each user name succeeds or fails on its own.
    pub async fn alter<'a>(
        &self,
        alterations: &[ScramAlteration<'a>],
    ) -> Result<Outcomes<'a, ()>, JournalError> {
        self.journal
            .change(
                |record| self.stored.write().apply(record),
                |change| {
                    let stored = self.stored.read();
                    let mut decided = Outcomes::new();
                    for alteration in alterations {
                        let decision = match decided.get(alteration.name) {
                            None => self.decide(&stored, alteration),
                            Some(Ok(_)) => Err(AlterError::Twice),
                            Some(Err(_)) => continue,
                        };
                        decided.insert(alteration.name, decision);
                    }
                    let (mut records, mut outcomes, mut count) =
                        (Vec::new(), Outcomes::new(), stored.users.len());
                    for (name, decision) in decided {
                        let is_new = decision.is_ok() && !stored.users.contains_key(name);
                        count += usize::from(is_new);
                        let outcome = match decision {
                            Ok(_) if is_new && count > MAX_USERS => Err(AlterError::TooMany),
                            Ok(record) => {
                                records.push(record);
                                Ok(())
                            }
                            Err(error) => Err(error),
                        };
                        outcomes.insert(name, outcome);
                    }
                    if !records.is_empty() && stored.salt_key.is_none() {
                        records.push(UserRecord::SaltKey(self.own_salts.key));
                    }
                    drop(stored);
                    change.commit(records)?;
                    Ok(outcomes)
                },
            )
            .await
    }

    /// Validates one alteration, and returns the record that carries it out.
    fn decide(
        &self,
        stored: &StoredUsers,
        alteration: &ScramAlteration<'_>,
    ) -> Result<UserRecord, AlterError> {
        let name = alteration.name;
        if name.is_empty() {
            return Err(AlterError::Unacceptable("Username must not be empty"));
        }
        let hash = ScramHash::from_code(alteration.mechanism).ok_or(AlterError::UnknownMechanism)?;
        let credential = match &alteration.secret {
            // A stored credential can be deleted even while a start-up user hides it. Otherwise it would come back when
            // that user is removed.
            None if stored.credential(name, hash).is_some() => None,
            _ if self.settings.users.has(name) => return Err(AlterError::FromStartUp),
            None => return Err(AlterError::NotFound),
            Some(secret) if name.len().max(secret.salt.len()) > MAX_BYTES => {
                return Err(AlterError::Unacceptable("A username or salt must not exceed 1024 bytes"));
            }
            Some(secret) => Some(secret.to_credential(hash)?),
        };
        Ok(UserRecord::Credential(name.into(), hash, credential))
    }
}

impl SaltedPassword<'_> {
    fn to_credential(&self, hash: ScramHash) -> Result<Credential, AlterError> {
        let iterations = u32::try_from(self.iterations).ok().and_then(NonZeroU32::new);
        match iterations.filter(|iterations| *iterations >= ITERATIONS) {
            None => Err(AlterError::Unacceptable("Too few iterations")),
            Some(many) if many.get() > MAX_ITERATIONS => Err(AlterError::Unacceptable("Too many iterations")),
            Some(_) if self.bytes.is_empty() => {
                Err(AlterError::Unacceptable("Salted password must not be empty"))
            }
            Some(iterations) => Ok(Credential::new(hash, self.salt.into(), iterations, self.bytes)),
        }
    }
}

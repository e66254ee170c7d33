//! Who may log in: the users of `--user`, of each listener's JAAS setting, and of the `users` log.
//!
//! A start-up user (from `--user`) has every mechanism, and hides a stored user of the same name. As in Kafka, a JAAS
//! user has PLAIN on its own listener, and a stored user has SCRAM. No check takes a shorter path for an unknown name,
//! so that timing does not reveal which users exist.
//!
//! The lock order is: the journal, then the stored users.

mod alter;
#[cfg(feature = "http")]
mod console;
mod credential;
#[cfg(feature = "cli")]
mod first;
mod passwords;
mod record;
mod salts;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

pub(crate) use alter::{AlterError, SaltedPassword, ScramAlteration};
pub(crate) use credential::{Credential, ScramHash};
#[cfg(feature = "cli")]
pub(crate) use first::{InitialUser, parse_iterations, random_salt};
use parking_lot::RwLock;
pub(crate) use passwords::Passwords;
use ring::rand::SystemRandom;
use tracing::warn;

use self::record::{StoredUsers, UserRecord};
use self::salts::Salts;
use super::sasl::{ListenerLogins, LoginSettings};
use crate::config::{ConfigError, Layers};
use crate::storage::{
    DiskGate, Journal, JournalError, LastStop, LogError, RawRecord, Role, Store, StoredRecord, USERS_JOURNAL,
};

/// The fewest SCRAM iterations that Kafka allows, which is also the default of its tools.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

#[derive(Debug, thiserror::Error)]
pub(crate) enum UsersError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("Cannot load the users: {0}")]
    Log(#[from] LogError),
    #[error("Every listener needs a SASL login, and there is no user: add one with --user NAME:PASSWORD")]
    NoUsers,
    #[error("Cannot start: the system gives no random numbers")]
    NoRandomness,
}

/// Every user's credentials. For SCRAM, Kafka's counterpart is `CredentialCache`.
pub(crate) struct Users {
    pub settings: Arc<LoginSettings>,
    journal: Journal<UserRecord>,
    stored: RwLock<StoredUsers>,
    /// The key that was stored when this node started, or else a random one, which it stores with the first user.
    own_salts: Salts,
    /// The key that another node of the cluster has stored since. A stored key never changes.
    adopted_salts: OnceLock<Salts>,
}

impl Users {
    pub fn open(store: &Arc<Store>, last_stop: LastStop, layers: &Layers) -> Result<Self, UsersError> {
        let settings = LoginSettings::read(layers)?;
        let journal = Journal::open(store, USERS_JOURNAL, Role::Metadata, last_stop)?;
        let mut stored = StoredUsers::default();
        journal.replay(|record| stored.apply(record))?;
        // A new node of a cluster gets its users when it has joined.
        if stored.users.is_empty() && settings.admits_only_stored_users() && !store.is_replicated() {
            return Err(UsersError::NoUsers);
        }
        for name in stored.users.keys().filter(|name| settings.users.has(name)) {
            warn!(
                "the stored credentials of {name:?} do not count while --user or ottla.users names that user"
            );
        }
        let salt_key = stored.salt_key.or_else(random_bytes).ok_or(UsersError::NoRandomness)?;
        Ok(Self {
            settings: settings.into(),
            journal,
            stored: RwLock::new(stored),
            own_salts: Salts::new(salt_key),
            adopted_salts: OnceLock::new(),
        })
    }

    /// Gives a cluster the users of a formatted folder, unless it has ever stored a user, and returns whether it did.
    pub async fn store_first_records(&self, records: &[RawRecord]) -> Result<bool, JournalError> {
        let records = records.iter().map(|raw| UserRecord::decode(&raw.key, raw.value.as_deref()));
        let damaged = |_| LogError::Damaged { path: USERS_JOURNAL.into(), position: 0 };
        self.store_unless_any_ever_was(records.collect::<Result<_, _>>().map_err(damaged)?).await
    }

    async fn store_unless_any_ever_was(&self, records: Vec<UserRecord>) -> Result<bool, JournalError> {
        let apply = |record| self.stored.write().apply(record);
        let stored = self.journal.change(apply, |change| {
            // The salt key is stored with the first user, and never deleted.
            if self.stored.read().salt_key.is_some() {
                return Ok(false);
            }
            change.commit(records)?;
            Ok(true)
        });
        stored.await
    }

    /// In a cluster, applies the changes that other nodes make.
    pub async fn follow(&self) {
        self.journal.follow(|record| self.stored.write().apply(record)).await;
    }

    /// Waits until this node has every change that any node has made so far.
    pub async fn catch_up(&self) -> Result<(), JournalError> {
        self.journal.catch_up(|record| self.stored.write().apply(record)).await
    }

    /// Checks a password for HTTP, where every kind of user logs in with one. The JAAS users are those of the first
    /// SASL listener. It takes milliseconds, unless it is given the right password of a user that the settings name.
    #[cfg(feature = "http")]
    pub fn verify(&self, name: &str, password: &str) -> Option<super::Principal> {
        let matches_stored = |hash| {
            let stored = self.stored.read().credential(name, hash).cloned();
            stored
                .filter(|_| !self.settings.users.has(name))
                .unwrap_or_else(|| self.salts().decoy(name, hash))
                .matches_password(password)
        };
        let is_plain =
            self.settings.listeners.first().is_some_and(|first| self.accepts_plain(first, name, password));
        let for_users = || self.settings.listeners.iter().filter(|listener| !listener.is_for_nodes());
        let mechanisms = || for_users().flat_map(|listener| &listener.mechanisms);
        let is_enabled = |hash: &ScramHash| {
            mechanisms().any(|(mechanism, _)| *mechanism == super::Mechanism::Scram(*hash))
        };
        (is_plain || ScramHash::ALL.into_iter().filter(is_enabled).any(matches_stored))
            .then(|| super::Principal::user(name))
    }

    pub(super) fn accepts_plain(&self, listener: &ListenerLogins, name: &str, password: &str) -> bool {
        // `|` does not short-circuit, so both lists are always checked.
        self.settings.users.accepts(name, password) | listener.users.accepts(name, password)
    }

    /// Returns the SCRAM credential to challenge this name with, and whether it is a real user's rather than a decoy.
    pub(super) async fn credential(
        &self,
        name: &str,
        hash: ScramHash,
        gate: &DiskGate,
    ) -> (Credential, bool) {
        let salts = self.salts();
        let start_up = salts.start_up_credentials(&self.settings.users, hash, gate).await;
        let (decoy, stored) = (salts.decoy(name, hash), self.stored.read());
        let real = start_up.get(name).or(stored.credential(name, hash));
        (real.unwrap_or(&decoy).clone(), real.is_some())
    }

    /// Derives a SCRAM credential for a password that is not stored, which takes milliseconds.
    pub(super) fn derive(&self, name: &str, hash: ScramHash, password: &str) -> Credential {
        self.salts().derive(name, hash, password)
    }

    /// The salts of the stored key, or of this node's own while none is stored. It locks the stored users.
    fn salts(&self) -> &Salts {
        let stored_key = self.stored.read().salt_key;
        match stored_key {
            Some(key) if key != self.own_salts.key => self.adopted_salts.get_or_init(|| Salts::new(key)),
            _ => &self.own_salts,
        }
    }

    /// The names of all users that have a SCRAM credential.
    pub fn scram_names(&self) -> BTreeSet<String> {
        let from_start_up = self.settings.users.iter().map(|(name, _)| name.to_owned());
        from_start_up.chain(self.stored.read().users.keys().cloned()).collect()
    }

    /// The iterations of each of a user's SCRAM credentials.
    pub fn describe(&self, name: &str) -> Vec<(ScramHash, NonZeroU32)> {
        if self.settings.users.has(name) {
            return ScramHash::ALL.map(|hash| (hash, ITERATIONS)).into();
        }
        let stored = self.stored.read();
        let credentials = stored.users.get(name).into_iter().flatten();
        credentials.map(|(hash, credential)| (*hash, credential.iterations)).collect()
    }
}

/// Turns random bytes into a salt like those that Kafka's tools make, so that a salt does not reveal the kind of user.
fn printable_salt(random: &[u8]) -> Vec<u8> {
    random
        .iter()
        .take(25)
        .map(|byte| b"0123456789abcdefghijklmnopqrstuvwxyz"[usize::from(byte % 36)])
        .collect()
}

pub(crate) fn random_bytes() -> Option<[u8; 32]> {
    ring::rand::generate(&SystemRandom::new()).ok().map(|random| random.expose())
}

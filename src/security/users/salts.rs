//! The salts that SCRAM's challenge shows for names with no stored credential: start-up users and unknown names.
//!
//! A stored user has the same salt at each login, on each node and after a restart. If these salts did not too, a client
//! could tell which users are stored. So they are derived from a key, which is stored with the first user.

use std::collections::BTreeMap;

use ring::hmac;
use tokio::sync::OnceCell;

use super::{Credential, ITERATIONS, Passwords, ScramHash, printable_salt};
use crate::storage::DiskGate;

/// One salt key, and the credentials that have been derived with it.
pub(super) struct Salts {
    pub key: [u8; 32],
    /// The credentials of the start-up users, for each hash.
    start_up: [OnceCell<BTreeMap<String, Credential>>; 2],
}

impl Salts {
    pub fn new(key: [u8; 32]) -> Self {
        Self { key, start_up: Default::default() }
    }

    /// The first login derives the credentials of all start-up users, so that the time it takes does not reveal whether
    /// its name is among them.
    pub async fn start_up_credentials(
        &self,
        users: &Passwords,
        hash: ScramHash,
        gate: &DiskGate,
    ) -> &BTreeMap<String, Credential> {
        let derive = |(name, password): (&str, &str)| (name.to_owned(), self.derive(name, hash, password));
        let derive_all = || gate.compute(|| users.iter().map(derive).collect());
        self.start_up[hash as usize - 1].get_or_init(derive_all).await
    }

    pub fn derive(&self, name: &str, hash: ScramHash, password: &str) -> Credential {
        Credential::derive(hash, self.salt(name, hash), ITERATIONS, password)
    }

    pub fn decoy(&self, name: &str, hash: ScramHash) -> Credential {
        Credential::decoy(hash, self.salt(name, hash), ITERATIONS)
    }

    fn salt(&self, name: &str, hash: ScramHash) -> Vec<u8> {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &self.key);
        let tag = hmac::sign(&key, &[&[hash as u8], name.as_bytes()].concat());
        printable_salt(tag.as_ref())
    }
}

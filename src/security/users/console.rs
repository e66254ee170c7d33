//! What the console needs in order to list users, set their passwords and keep them logged in.

use ring::digest::{Context, SHA256};

use super::{
    AlterError, ITERATIONS, SaltedPassword, ScramAlteration, ScramHash, Users, printable_salt, random_bytes,
};
use crate::storage::JournalError;

impl Users {
    pub fn is_from_start_up(&self, name: &str) -> bool {
        self.settings.users.has(name)
    }

    /// Returns a value that changes whenever a user's stored credentials do. The users that the settings name cannot
    /// change while the broker runs.
    pub fn fingerprint(&self, name: &str) -> Vec<u8> {
        let mut digest = Context::new(&SHA256);
        for credential in self.stored.read().users.get(name).into_iter().flat_map(|by_hash| by_hash.values())
        {
            digest.update(&credential.stored_key);
        }
        digest.finish().as_ref().into()
    }

    /// Gives a user this password under each SCRAM mechanism, or with `None` deletes the user.
    pub async fn set_password(
        &self,
        name: &str,
        password: Option<&str>,
    ) -> Result<Result<(), AlterError>, JournalError> {
        let mut outcome = Err(AlterError::NotFound);
        // One request may not alter a user twice.
        for hash in ScramHash::ALL {
            // An unknown name shows another salt under each mechanism, so one salt for both would reveal this user.
            let Some(salt) = random_bytes().map(|random| printable_salt(&random)) else {
                return Ok(Err(AlterError::Unacceptable("The system gives no random numbers")));
            };
            let salt_password = || password.map(|password| hash.salt_password(&salt, ITERATIONS, password));
            let salted = self.journal.gate().compute(salt_password).await;
            let iterations = ITERATIONS.get() as i32;
            let secret = salted.as_deref().map(|bytes| SaltedPassword { salt: &salt, iterations, bytes });
            let alteration = ScramAlteration { name, mechanism: hash as i8, secret };
            match self.alter(&[alteration]).await?.swap_remove(name) {
                // A user who is being deleted may have had only the other mechanism.
                Some(Err(AlterError::NotFound)) | None => {}
                Some(Err(error)) => return Ok(Err(error)),
                Some(Ok(())) => outcome = Ok(()),
            }
        }
        Ok(outcome)
    }
}

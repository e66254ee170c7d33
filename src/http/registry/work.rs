//! Where the registry's requests run, so that those of serializers never wait behind large ones.
//!
//! Reading one stored schema takes no turn. Compiling a small schema takes one of a few turns that are kept for that.
//! Listings and large schemas share the HTTP port's turns. Changes go one at a time, and are compiled before their turn.

use tokio::sync::{Mutex, Semaphore};

use super::shapes::Parameters;
use crate::http::{Refusal, Visitor};
use crate::schema::{Decision, Registration, RegistryError, Schemas, StoredSchema, Vetted};

const MAX_SMALL_BYTES: usize = 16 << 10;
const MAX_SMALL_AT_ONCE: usize = 2;
/// After so many tries that other changes to its subjects have overtaken, a registration is vetted in its turn.
const MAX_EARLY_TRIES: usize = 4;

pub(in crate::http) struct Turns {
    small: Semaphore,
    /// Changes wait here, where they hold no thread and take no turn from readers.
    changing: Mutex<()>,
}

impl Default for Turns {
    fn default() -> Self {
        Self { small: Semaphore::new(MAX_SMALL_AT_ONCE), changing: Mutex::default() }
    }
}

impl Visitor {
    /// For work that grows with the registry.
    pub(super) async fn read<T>(
        &self,
        read: impl FnOnce(&Schemas) -> Result<T, RegistryError>,
    ) -> Result<T, Refusal> {
        Ok(self.work(|services| read(&services.registry.snapshot())).await?)
    }

    /// For looking up a setting or one stored schema, without compiling it.
    pub(super) fn peek<T>(
        &self,
        read: impl FnOnce(&Schemas) -> Result<T, RegistryError>,
    ) -> Result<T, Refusal> {
        Ok(read(&self.state.services.registry.snapshot())?)
    }

    /// For showing one stored schema in the format that was asked for.
    pub(super) async fn read_one<T>(
        &self,
        asked: &Parameters,
        read: impl FnOnce(&Schemas) -> Result<T, RegistryError>,
    ) -> Result<T, Refusal> {
        if asked.wants_serialized() { self.read(read).await } else { self.peek(read) }
    }

    /// For work on a schema of `size` bytes that the client has sent.
    pub(super) async fn compile<T>(
        &self,
        size: usize,
        compile: impl FnOnce(&Schemas) -> Result<T, RegistryError>,
    ) -> Result<T, Refusal> {
        if size > MAX_SMALL_BYTES {
            return self.read(compile).await;
        }
        let _turn = self.state.registry_turns.small.acquire().await;
        self.state.services.replicas.gate().blocking(|| self.peek(compile)).await
    }

    pub(super) async fn change<T>(
        &self,
        decide: impl FnOnce(&Schemas) -> Result<Decision<T>, RegistryError>,
    ) -> Result<T, Refusal> {
        let _turn = self.state.registry_turns.changing.lock().await;
        Ok(self.state.services.registry.change(decide).await?)
    }

    /// Gives the version that has the schema, and that as it is stored. One that is known already waits for no change.
    pub(super) async fn register(
        &self,
        subject: &str,
        asked: &Registration,
    ) -> Result<(i32, StoredSchema), Refusal> {
        for _ in 0..MAX_EARLY_TRIES {
            let vet = |schemas: &Schemas| Ok((schemas.vet(subject, asked)?, schemas.clone()));
            let (vetted, earlier) = self.compile(asked.definition.size(), vet).await?;
            if let Vetted::Known(version, stored) = vetted {
                return Ok((version, stored));
            }
            let register = |schemas: &Schemas| schemas.register_vetted_on(&earlier, subject, asked, vetted);
            if let Some(registered) = self.change(register).await? {
                return Ok(registered);
            }
        }
        self.change(|schemas| schemas.register(subject, asked, schemas.vet(subject, asked)?)).await
    }
}

//! The schema registry, with the behaviour of Confluent's. Its state is records in a private, synced log.
//!
//! Readers work on a snapshot, so nobody holds a lock while a schema is compiled or a payload checked.

mod compatibility;
mod compile;
mod delete;
mod error;
mod formats;
mod records;
mod register;
mod repair;
mod schemas;
mod settings;
#[cfg(test)]
mod tests;
mod validator;

use std::sync::Arc;

pub(crate) use error::{LoadError, RegistryError};
pub(crate) use formats::Format;
pub(crate) use register::{MAX_SCHEMA_BYTES, Registration, Vetted};
pub(crate) use schemas::{Definition, Entry, Reference, Schemas, StoredSchema, VersionChoice, Visible};
pub(crate) use settings::{Config, Level, Mode};
pub(crate) use validator::{Validator, split_schema_id};

use self::records::RegistryRecord;
use self::repair::History;
use crate::published::Published;
use crate::storage::{Journal, LastStop, Role, Store};

/// The records to store, and what to answer once they are.
pub(crate) struct Decision<T>(Vec<RegistryRecord>, T);

pub(crate) struct Registry {
    journal: Journal<RegistryRecord>,
    schemas: Published<Schemas>,
}

impl Registry {
    pub fn open(store: &Arc<Store>, last_stop: LastStop) -> Result<Self, LoadError> {
        let (mut journal, mut history) =
            (Journal::open(store, "schemas", Role::State, last_stop)?, History::default());
        journal.replay(|record| history.apply(record))?;
        let (schemas, repairs) = history.finish();
        journal.store_at_start(&repairs)?;
        Ok(Self { journal, schemas: Published::new(schemas) })
    }

    pub fn snapshot(&self) -> Arc<Schemas> {
        self.schemas.snapshot()
    }

    /// Decides, stores and applies. It waits for a sync.
    pub async fn change<T>(
        &self,
        decide: impl FnOnce(&Schemas) -> Result<Decision<T>, RegistryError>,
    ) -> Result<T, RegistryError> {
        let apply = |record| self.schemas.update(|schemas| schemas.apply(record));
        self.journal
            .change(apply, |change| {
                let Decision(records, answer) = decide(&self.snapshot())?;
                change.commit(records)?;
                Ok(answer)
            })
            .await
    }
}

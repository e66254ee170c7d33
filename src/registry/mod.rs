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
mod schemas;
mod settings;
mod validator;

use std::sync::Arc;

pub(crate) use error::RegistryError;
pub(crate) use formats::Format;
use parking_lot::RwLock;
pub(crate) use register::{MAX_SCHEMA_BYTES, Registration};
pub(crate) use schemas::{Definition, Entry, Reference, Schemas, StoredSchema, VersionChoice, Visible};
pub(crate) use settings::{Config, Level, Mode};
pub(crate) use validator::{Validator, split_schema_id};

use self::records::RegistryRecord;
use crate::cluster::{Journal, Partition};
use crate::log::LogError;

/// The records to store, and what to answer once they are.
pub(crate) struct Decision<T>(Vec<RegistryRecord>, T);

pub(crate) struct Registry {
    journal: Journal<RegistryRecord>,
    schemas: RwLock<Arc<Schemas>>,
}

impl Registry {
    pub fn open(partition: Arc<Partition>) -> Result<Self, LogError> {
        let (journal, mut schemas) = (Journal::new(partition), Schemas::default());
        journal.replay(|record| schemas.apply(record))?;
        Ok(Self { journal, schemas: RwLock::new(Arc::new(schemas)) })
    }

    pub fn snapshot(&self) -> Arc<Schemas> {
        self.schemas.read().clone()
    }

    /// Decides, stores and applies. It waits for a sync.
    pub fn change<T>(
        &self,
        decide: impl FnOnce(&Schemas) -> Result<Decision<T>, RegistryError>,
    ) -> Result<T, RegistryError> {
        let mut change =
            self.journal.begin(|record| Arc::make_mut(&mut self.schemas.write()).apply(record))?;
        let Decision(records, answer) = decide(&self.snapshot())?;
        change.commit(records)?;
        Ok(answer)
    }
}

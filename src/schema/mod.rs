//! The schema registry, which behaves like Confluent Schema Registry. It owns the schemas, the subjects with their
//! versions, and the configs and modes. That state is stored as records in a private log.
//!
//! Changes run one at a time. Each is decided on the current state, then appended and synced, and only then applied.
//! Readers work on an immutable snapshot, so they hold no lock while they compile a schema or check a payload.
//!
//! A change holds the journal's lock throughout. Inside it, the locks of the published snapshot and of the cache of
//! compiled schemas are taken only briefly.

mod compatibility;
mod compile;
mod contexts;
mod contract;
mod definition;
mod delete;
mod error;
pub(crate) mod formats;
mod lookup;
mod records;
mod register;
mod repair;
mod schemas;
mod settings;
#[cfg(test)]
mod tests;
mod transfer;
mod validator;
mod wire;

use std::sync::Arc;

pub(crate) use contexts::{ContextId, DEFAULT_CONTEXT, context_of, qualify, split_context};
pub(crate) use contract::{Metadata, RuleSet};
pub(crate) use definition::{Definition, Reference};
pub(crate) use error::{LoadError, RegistryError};
#[cfg(feature = "cli")]
pub(crate) use formats::has_other_message_indexes;
pub(crate) use formats::{
    Decoded, Format, InvalidPayload, Json, Members, Schema, SchemaTags, TagEdit, quote,
};
pub(crate) use lookup::MAX_SCHEMA_BYTES;
pub(crate) use register::{CheckedRegistration, Registered, Registration};
pub(crate) use schemas::{Entry, LookupFilter, Schemas, StoredSchema, VersionId};
pub(crate) use settings::{CompatibilityLevel, Config, Mode};
pub(crate) use transfer::{Compatibility, SubjectVersion};
pub(crate) use validator::Validator;
pub(crate) use wire::SchemaId;

use self::records::RegistryRecord;
use self::repair::History;
use crate::published::Published;
use crate::storage::{Journal, JournalError, LastStop, Role, SCHEMAS_JOURNAL, Store};

/// The outcome of deciding a change: the records to store, and the answer to give once they are stored.
pub(crate) struct Decision<T>(Vec<RegistryRecord>, T);

/// The registry's log and its current state.
pub(crate) struct Registry {
    journal: Journal<RegistryRecord>,
    schemas: Published<Schemas>,
}

impl Registry {
    /// Replays the log, and stores any repairs that it needs (see `repair`).
    pub fn open(store: &Arc<Store>, last_stop: LastStop) -> Result<Self, LoadError> {
        let mut journal = Journal::open(store, SCHEMAS_JOURNAL, Role::State, last_stop)?;
        let mut history = History::default();
        journal.replay(|record| history.apply(record))?;
        let (schemas, repairs) = history.finish();
        journal.store_at_start(&repairs)?;
        Ok(Self { journal, schemas: Published::new(schemas) })
    }

    /// Keeps the ids that `former` gave out before a reset resolving. It must come before any change.
    pub fn inherit(&self, former: &Self) {
        self.schemas.update(|schemas| schemas.inherit(&former.snapshot()));
    }

    pub fn snapshot(&self) -> Arc<Schemas> {
        self.schemas.snapshot()
    }

    /// Runs `decide` on the current state, then stores and applies its records. Returns after they are synced.
    pub async fn change<T>(
        &self,
        decide: impl FnOnce(&Schemas) -> Result<Decision<T>, RegistryError>,
    ) -> Result<T, RegistryError> {
        self.journal
            .change(
                |record| self.apply(record),
                |change| {
                    let Decision(records, answer) = decide(&self.snapshot())?;
                    change.commit(records)?;
                    Ok(answer)
                },
            )
            .await
    }

    /// In a cluster, applies the changes that other nodes make.
    pub async fn follow(&self) {
        self.journal.follow(|record| self.apply(record)).await;
    }

    /// Waits until this node has every change that any node has made so far.
    pub async fn catch_up(&self) -> Result<(), JournalError> {
        self.journal.catch_up(|record| self.apply(record)).await
    }

    fn apply(&self, record: RegistryRecord) {
        self.schemas.update(|schemas| schemas.apply(record));
    }
}

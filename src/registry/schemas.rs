//! All that the registry holds: schemas by id, subjects with their versions, and settings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::compile::Cache;
use super::records::RegistryRecord;
use super::settings::Settings;
use super::{Format, RegistryError};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reference {
    pub name: String,
    pub subject: String,
    pub version: i32,
}

/// All that makes a schema the one that it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    pub format: Format,
    pub text: String,
    pub references: Vec<Reference>,
}

impl Definition {
    pub(super) fn guid(&self) -> Uuid {
        let hash = digest(&SHA256, &serde_json::to_vec(self).unwrap_or_default());
        Uuid::from_slice(&hash.as_ref()[..16]).unwrap_or_default()
    }

    pub(super) fn size(&self) -> usize {
        let references =
            self.references.iter().map(|reference| reference.name.len() + reference.subject.len());
        self.text.len() + references.sum::<usize>()
    }
}

#[derive(Clone)]
pub(crate) struct StoredSchema {
    pub id: i32,
    /// Follows from the definition alone.
    pub guid: Uuid,
    pub definition: Definition,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Version {
    pub id: i32,
    #[serde(rename = "deleted")]
    pub is_deleted: bool,
}

/// One version of a subject.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub subject: &'a str,
    pub version: i32,
    pub is_deleted: bool,
    pub schema: &'a StoredSchema,
}

/// Which versions count.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Visible {
    Live,
    Deleted,
    All,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum VersionChoice {
    Latest,
    Number(i32),
}

#[derive(Clone, Default)]
pub(crate) struct Schemas {
    by_id: BTreeMap<i32, Arc<StoredSchema>>,
    /// An import can give one definition several ids.
    by_guid: BTreeSet<(Uuid, i32)>,
    subjects: BTreeMap<Arc<str>, BTreeMap<i32, Version>>,
    /// Each id with each subject and version that has it.
    uses: BTreeSet<(i32, Arc<str>, i32)>,
    /// The global ones are under `None`.
    pub(super) settings: BTreeMap<Option<String>, Settings>,
    /// No greater id has ever been given out.
    pub(super) last_id: i32,
    pub(super) stored_bytes: usize,
    pub(super) compiled: Arc<Cache>,
}

impl Schemas {
    /// Runs after each sync, and for each record at start.
    pub(super) fn apply(&mut self, record: RegistryRecord) {
        match record {
            RegistryRecord::Schema(id, definition) => self.put_schema(id, definition),
            RegistryRecord::Version(subject, number, version) => {
                self.put_version(subject.into(), number, version)
            }
            RegistryRecord::Settings(subject, settings) if settings == Settings::default() => {
                self.settings.remove(&subject);
            }
            RegistryRecord::Settings(subject, settings) => drop(self.settings.insert(subject, settings)),
            RegistryRecord::LastId(id) => self.last_id = self.last_id.max(id),
        }
    }

    fn put_schema(&mut self, id: i32, definition: Option<Definition>) {
        if let Some(old) = self.by_id.remove(&id) {
            self.by_guid.remove(&(old.guid, id));
            self.stored_bytes -= old.definition.size();
        }
        if let Some(definition) = definition {
            let guid = definition.guid();
            self.last_id = self.last_id.max(id);
            self.stored_bytes += definition.size();
            self.by_guid.insert((guid, id));
            self.by_id.insert(id, Arc::new(StoredSchema { id, guid, definition }));
        }
    }

    fn put_version(&mut self, subject: Arc<str>, number: i32, version: Option<Version>) {
        let versions = self.subjects.entry(subject.clone()).or_default();
        if let Some(old) = versions.remove(&number) {
            self.uses.remove(&(old.id, subject.clone(), number));
        }
        if let Some(version) = version {
            versions.insert(number, version);
            self.uses.insert((version.id, subject, number));
            return;
        }
        // Another schema may now take this version's place, and change what references to it mean.
        self.compiled = Arc::default();
        if versions.is_empty() {
            self.subjects.remove(&subject);
        }
    }

    pub fn by_id(&self, id: i32) -> Result<&StoredSchema, RegistryError> {
        self.by_id.get(&id).map(Arc::as_ref).ok_or_else(|| RegistryError::UnknownId(id.to_string()))
    }

    pub fn by_guid(&self, guid: Uuid) -> Option<&StoredSchema> {
        let (_, id) = self.by_guid.range((guid, i32::MIN)..=(guid, i32::MAX)).next()?;
        self.by_id(*id).ok()
    }

    pub fn max_id(&self) -> i32 {
        self.last_id
    }

    pub(super) fn version_count(&self) -> usize {
        self.uses.len()
    }

    /// In name order.
    pub fn subjects(&self, visible: Visible) -> impl Iterator<Item = &str> {
        let names = self.subjects.keys().map(Arc::as_ref);
        names.filter(move |subject| match visible {
            Visible::Deleted => !self.has_subject(subject, Visible::Live),
            _ => self.has_subject(subject, visible),
        })
    }

    pub fn has_subject(&self, subject: &str, visible: Visible) -> bool {
        self.versions(subject, visible).next().is_some()
    }

    pub fn require_subject(&self, subject: &str, visible: Visible) -> Result<(), RegistryError> {
        self.has_subject(subject, visible)
            .then_some(())
            .ok_or_else(|| RegistryError::UnknownSubject(subject.into()))
    }

    /// The oldest first.
    pub fn versions<'a>(
        &'a self,
        subject: &str,
        visible: Visible,
    ) -> impl DoubleEndedIterator<Item = Entry<'a>> + use<'a> {
        let versions = self.subjects.get_key_value(subject).into_iter();
        versions.flat_map(move |(subject, versions)| {
            versions.keys().filter_map(move |number| self.entry(subject, *number, visible))
        })
    }

    pub(super) fn entry(&self, subject: &str, number: i32, visible: Visible) -> Option<Entry<'_>> {
        let (subject, versions) = self.subjects.get_key_value(subject)?;
        let Version { id, is_deleted } = *versions.get(&number)?;
        let entry = Entry { subject, version: number, is_deleted, schema: self.by_id.get(&id)? };
        (visible == Visible::All || is_deleted == (visible == Visible::Deleted)).then_some(entry)
    }

    pub fn version(
        &self,
        subject: &str,
        choice: VersionChoice,
        visible: Visible,
    ) -> Result<Entry<'_>, RegistryError> {
        self.require_subject(subject, visible)?;
        match choice {
            VersionChoice::Latest => self.versions(subject, visible).next_back().ok_or(-1),
            VersionChoice::Number(number) => self.entry(subject, number, visible).ok_or(number),
        }
        .map_err(RegistryError::UnknownVersion)
    }

    /// The versions that have this id.
    pub fn uses_of(&self, id: i32, visible: Visible) -> impl Iterator<Item = Entry<'_>> {
        let uses =
            self.uses.range((id, Arc::default(), i32::MIN)..).take_while(move |(used, ..)| *used == id);
        uses.filter_map(move |(_, subject, number)| self.entry(subject, *number, visible))
    }

    pub(super) fn is_live_under(&self, subject: &str, id: i32) -> bool {
        let Some((subject, _)) = self.subjects.get_key_value(subject) else { return false };
        let mut uses = self.uses.range((id, subject.clone(), i32::MIN)..=(id, subject.clone(), i32::MAX));
        uses.any(|(_, subject, number)| self.entry(subject, *number, Visible::Live).is_some())
    }

    /// The live schemas that refer to this subject, each with the version that it names. In order of their ids.
    pub fn referrers(&self, subject: &str) -> impl Iterator<Item = (i32, i32)> {
        let references = self.by_id.values().flat_map(move |schema| {
            let references =
                schema.definition.references.iter().filter(move |reference| reference.subject == subject);
            references.map(|reference| (schema.id, reference.version))
        });
        references.filter(|(id, _)| self.uses_of(*id, Visible::Live).next().is_some())
    }
}

//! Registering a schema under a subject, and finding one there.

use super::compile::MAX_REFERENCES;
use super::formats::Schema;
use super::records::RegistryRecord;
use super::schemas::Version;
use super::{Decision, Definition, Entry, Mode, RegistryError, Schemas, StoredSchema, Visible};

pub(crate) const MAX_SCHEMA_BYTES: usize = 1 << 20;
const MAX_SUBJECT_BYTES: usize = 1024;
const MAX_VERSIONS: usize = 100_000;
const MAX_STORED_BYTES: usize = 256 << 20;

pub(crate) struct Registration {
    pub definition: Definition,
    pub normalize: bool,
    /// Only an import chooses its own.
    pub id: Option<i32>,
    pub version: Option<i32>,
}

/// What the costly part of a registration has found.
pub(crate) enum Vetted {
    /// The subject has the schema already, as this version.
    Known(i32, StoredSchema),
    /// The subject may take it, in this form.
    New(Definition),
}

pub(super) fn check_subject(subject: &str) -> Result<(), RegistryError> {
    let problem = if subject.len() > MAX_SUBJECT_BYTES {
        format!("it is longer than {MAX_SUBJECT_BYTES} bytes")
    } else if subject.is_empty() || subject.contains(char::is_control) {
        "it is empty, or has a control character".into()
    } else if ["__GLOBAL", "__EMPTY"].contains(&subject) {
        format!("{subject} is reserved")
    } else if subject.starts_with(":.") {
        "it names a context, and ottla has none".into()
    } else {
        return Ok(());
    };
    Err(RegistryError::InvalidSubject(problem))
}

impl Schemas {
    /// The definition as it would be stored, and compiled.
    pub(super) fn prepare(
        &self,
        subject: &str,
        mut definition: Definition,
        normalize: bool,
        visible: Visible,
    ) -> Result<(Definition, Schema), RegistryError> {
        check_size(&definition)?;
        if definition.text.trim().is_empty() {
            return Err(RegistryError::invalid("Empty schema"));
        }
        for reference in definition.references.iter_mut().filter(|reference| reference.version == -1) {
            let latest = self.versions(&reference.subject, Visible::Live).next_back();
            reference.version = latest.map_or(-1, |entry| entry.version);
        }
        let (mut schema, _) = self.compile_with(&definition, visible)?;
        if normalize || self.config(Some(subject)).normalize == Some(true) {
            schema.check_defaults()?;
            definition.references.sort_by(|one, other| one.name.cmp(&other.name));
            definition.references.dedup();
            definition.text = schema.normalized();
            // What is checked must be what is stored.
            (schema, _) = self.compile_with(&definition, visible)?;
        } else {
            definition.text = schema.canonical();
        }
        check_size(&definition).map(|()| (definition, schema))
    }

    pub fn look_up(
        &self,
        subject: &str,
        definition: Definition,
        normalize: bool,
        visible: Visible,
    ) -> Result<Entry<'_>, RegistryError> {
        self.require_subject(subject, visible)?;
        let (definition, schema) = self.prepare(subject, definition, normalize, Visible::All)?;
        self.find(&Vec::from_iter(self.versions(subject, visible)), &definition, &schema)
            .ok_or(RegistryError::UnknownSchema)
    }

    /// The newest that is this schema. Java's generated classes send theirs with its references written out.
    fn find<'a>(&self, entries: &[Entry<'a>], definition: &Definition, schema: &Schema) -> Option<Entry<'a>> {
        let guid = definition.guid();
        let found = entries.iter().rfind(|entry| entry.schema.guid == guid).or_else(|| {
            let whole = definition.references.is_empty().then(|| schema.written_out())??;
            let mut referring = entries.iter().filter(|entry| !entry.schema.definition.references.is_empty());
            referring.rfind(|entry| {
                self.compiled(entry.schema).is_ok_and(|other| other.written_out().as_ref() == Some(&whole))
            })
        });
        found.copied()
    }

    /// Compiles the schema and holds it against the subject's versions. This is the part of a registration that can take
    /// long, so it runs on a snapshot while others change the registry.
    pub fn vet(&self, subject: &str, asked: &Registration) -> Result<Vetted, RegistryError> {
        check_subject(subject)?;
        let (definition, schema) =
            self.prepare(subject, asked.definition.clone(), asked.normalize, Visible::Live)?;
        let live = Vec::from_iter(self.versions(subject, Visible::Live));
        let is_meant = |entry: &Entry<'_>| {
            asked.id.is_none_or(|id| id == entry.schema.id)
                && asked.version.is_none_or(|version| version == entry.version)
        };
        if let Some(entry) =
            self.find(&Vec::from_iter(live.iter().copied().filter(is_meant)), &definition, &schema)
        {
            return Ok(Vetted::Known(entry.version, entry.schema.clone()));
        }

        self.check_mode(subject, asked.id.is_some())?;
        if asked.id.is_none() {
            let reasons = self.incompatibilities(subject, &schema, &live)?;
            if !reasons.is_empty() {
                return Err(RegistryError::Incompatible { subject: subject.into(), reasons });
            }
        }
        Ok(Vetted::New(definition))
    }

    /// Whether all that [`Self::vet`] reads is as it was in an earlier snapshot, so that its finding there still holds.
    pub(super) fn vets_like(&self, earlier: &Self, subject: &str, asked: &Registration) -> bool {
        // The versions that are referred to indirectly cannot change while the direct ones stay.
        let referred_to = asked.definition.references.iter().map(|reference| reference.subject.as_str());
        self.config(Some(subject)) == earlier.config(Some(subject))
            && self.mode(Some(subject)) == earlier.mode(Some(subject))
            && referred_to.chain([subject]).all(|subject| self.has_same_versions(earlier, subject))
    }

    /// Like [`Self::register`] for what was vetted on an earlier snapshot. Answers with `None` if that must be done again.
    pub fn register_vetted_on(
        &self,
        earlier: &Self,
        subject: &str,
        asked: &Registration,
        vetted: Vetted,
    ) -> Result<Decision<Option<(i32, StoredSchema)>>, RegistryError> {
        if !self.vets_like(earlier, subject, asked) {
            return Ok(Decision(Vec::new(), None));
        }
        let Decision(records, registered) = self.register(subject, asked, vetted)?;
        Ok(Decision(records, Some(registered)))
    }

    /// Answers with the version that has the schema, and with that as it is stored.
    pub fn register(
        &self,
        subject: &str,
        asked: &Registration,
        vetted: Vetted,
    ) -> Result<Decision<(i32, StoredSchema)>, RegistryError> {
        let definition = match vetted {
            Vetted::Known(version, stored) => return Ok(Decision(Vec::new(), (version, stored))),
            Vetted::New(definition) => definition,
        };
        let guid = definition.guid();
        let id = match asked.id.or(self.by_guid(guid).map(|known| known.id)) {
            Some(id) => id,
            None => self.last_id.checked_add(1).ok_or_else(|| not_permitted("Every id has been used"))?,
        };
        let number = self.choose_version(subject, asked.version, asked.id)?;
        let mut records = self.store_schema(id, definition.clone())?;
        records.push(RegistryRecord::Version(
            subject.into(),
            number,
            Some(Version { id, is_deleted: false }),
        ));
        // A schema that comes back leaves its deleted places, except those that other schemas refer to.
        let left = self
            .versions(subject, Visible::Deleted)
            .filter(|entry| entry.schema.id == id && entry.version < number)
            .filter(|entry| !self.is_referred_to(subject, entry.version));
        records.extend(left.map(|entry| RegistryRecord::Version(subject.into(), entry.version, None)));
        Ok(Decision(records, (number, StoredSchema { id, guid, definition })))
    }

    fn check_mode(&self, subject: &str, is_import: bool) -> Result<(), RegistryError> {
        self.require_writable(Some(subject))?;
        if (self.mode(Some(subject)) == Mode::Import) == is_import {
            return Ok(());
        }
        let needed = if is_import { "import" } else { "read-write" };
        Err(not_permitted(format!("Subject {subject} is not in {needed} mode")))
    }

    fn choose_version(
        &self,
        subject: &str,
        asked: Option<i32>,
        imported_id: Option<i32>,
    ) -> Result<i32, RegistryError> {
        if self.version_count() >= MAX_VERSIONS {
            return Err(not_permitted(format!(
                "The registry holds {MAX_VERSIONS} versions: delete some permanently"
            )));
        }
        let next = self.next_version(subject);
        match (asked, imported_id) {
            (Some(number), Some(id)) => match self.entry(subject, number, Visible::All) {
                Some(entry) if entry.schema.id != id => {
                    Err(not_permitted(format!("Version {number} of {subject} has another schema already")))
                }
                None if self.is_referred_to(subject, number) => Err(not_permitted(format!(
                    "Version {number} of {subject} had another schema, which the schemas with ids {:?} refer to",
                    Vec::from_iter(self.referrers(subject, number, Visible::All))
                ))),
                _ => Ok(number),
            },
            (Some(number), None) if Some(number) != next => {
                Err(RegistryError::invalid("Version is not one more than previous version"))
            }
            _ => next.ok_or_else(|| not_permitted("Every version has been used")),
        }
    }

    fn store_schema(&self, id: i32, definition: Definition) -> Result<Vec<RegistryRecord>, RegistryError> {
        match self.by_id(id) {
            Ok(known) if known.definition == definition => Ok(Vec::new()),
            Ok(_) => Err(not_permitted(format!("Overwrite new schema with id {id} is not permitted."))),
            Err(_) if self.stored_bytes + definition.size() > MAX_STORED_BYTES => Err(not_permitted(
                format!("The registry holds {MAX_STORED_BYTES} bytes of schemas: delete some permanently"),
            )),
            Err(_) => Ok(vec![
                RegistryRecord::LastId(self.last_id.max(id)),
                RegistryRecord::Schema(id, Some(definition)),
            ]),
        }
    }
}

fn check_size(definition: &Definition) -> Result<(), RegistryError> {
    if definition.size() > MAX_SCHEMA_BYTES {
        return Err(RegistryError::TooLarge(format!(
            "The schema is too large: the limit is {MAX_SCHEMA_BYTES} bytes"
        )));
    }
    if definition.references.len() > MAX_REFERENCES {
        return Err(RegistryError::invalid(format!("it has more than {MAX_REFERENCES} references")));
    }
    Ok(())
}

fn not_permitted(reason: impl Into<String>) -> RegistryError {
    RegistryError::NotPermitted(reason.into())
}

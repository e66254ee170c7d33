//! Deleting versions and subjects: softly, which hides them, and after that for good.

use std::collections::{BTreeMap, BTreeSet};

use super::records::RegistryRecord;
use super::schemas::Version;
use super::settings::Settings;
use super::{Decision, Entry, RegistryError, Schemas, VersionChoice, Visible};

impl Schemas {
    /// Answers with the version's number.
    pub fn delete_version(
        &self,
        subject: &str,
        choice: VersionChoice,
        is_permanent: bool,
    ) -> Result<Decision<i32>, RegistryError> {
        let visible =
            if choice == VersionChoice::Latest && !is_permanent { Visible::Live } else { Visible::All };
        let entry = self.version(subject, choice, visible)?;
        if entry.is_deleted && !is_permanent {
            return Err(RegistryError::VersionSoftDeleted(subject.into(), entry.version));
        }
        self.check_deletable(subject, &[entry])?;
        if is_permanent && !entry.is_deleted {
            return Err(RegistryError::VersionNotSoftDeleted(subject.into(), entry.version));
        }
        let records = if is_permanent { self.erase(&[entry])? } else { self.hide(subject, &[entry]) };
        Ok(Decision(records, entry.version))
    }

    /// Answers with its versions' numbers.
    pub fn delete_subject(
        &self,
        subject: &str,
        is_permanent: bool,
    ) -> Result<Decision<Vec<i32>>, RegistryError> {
        self.require_subject(subject, Visible::All)?;
        let entries =
            Vec::from_iter(self.versions(subject, if is_permanent { Visible::All } else { Visible::Live }));
        if entries.is_empty() {
            return Err(RegistryError::SubjectSoftDeleted(subject.into()));
        }
        self.check_deletable(subject, &entries)?;
        if is_permanent && self.has_subject(subject, Visible::Live) {
            return Err(RegistryError::SubjectNotSoftDeleted(subject.into()));
        }
        let records = if is_permanent { self.erase(&entries)? } else { self.hide(subject, &entries) };
        Ok(Decision(records, entries.iter().map(|entry| entry.version).collect()))
    }

    fn check_deletable(&self, subject: &str, entries: &[Entry<'_>]) -> Result<(), RegistryError> {
        self.require_writable(Some(subject))?;
        for entry in entries {
            refuse_referrers(entry, self.referrers(subject, entry.version, Visible::Live))?;
        }
        Ok(())
    }

    fn hide(&self, subject: &str, entries: &[Entry<'_>]) -> Vec<RegistryRecord> {
        let hide = |entry: &Entry<'_>| {
            RegistryRecord::Version(
                subject.into(),
                entry.version,
                Some(Version { id: entry.schema.id, is_deleted: true }),
            )
        };
        let is_emptied = self.versions(subject, Visible::Live).count() == entries.len();
        let forget = is_emptied.then(|| RegistryRecord::Settings(Some(subject.into()), Settings::default()));
        entries.iter().map(hide).chain(forget).collect()
    }

    /// Tombstones for these versions, and for the schemas that no other version has.
    ///
    /// It is refused if a schema that would stay refers to one of them, even if that schema is soft-deleted.
    pub(super) fn erase(&self, entries: &[Entry<'_>]) -> Result<Vec<RegistryRecord>, RegistryError> {
        let mut erased_uses = BTreeMap::<i32, usize>::new();
        for entry in entries {
            *erased_uses.entry(entry.schema.id).or_default() += 1;
        }
        erased_uses.retain(|id, count| self.uses_of(*id, Visible::All).nth(*count).is_none());
        let erased_ids = BTreeSet::from_iter(erased_uses.into_keys());
        for entry in entries {
            let referrers = self.referrers(entry.subject, entry.version, Visible::All);
            refuse_referrers(entry, referrers.filter(|id| !erased_ids.contains(id)))?;
        }
        let versions =
            entries.iter().map(|entry| RegistryRecord::Version(entry.subject.into(), entry.version, None));
        Ok(versions.chain(erased_ids.into_iter().map(|id| RegistryRecord::Schema(id, None))).collect())
    }
}

fn refuse_referrers(entry: &Entry<'_>, referrers: impl Iterator<Item = i32>) -> Result<(), RegistryError> {
    let ids = Vec::from_iter(referrers);
    if ids.is_empty() {
        return Ok(());
    }
    Err(RegistryError::Referenced { subject: entry.subject.into(), version: entry.version, ids })
}

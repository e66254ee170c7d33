//! Deleting versions and subjects: softly, which hides them, and after that for good.

use std::collections::BTreeMap;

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
        let records = self.delete(subject, &[entry], is_permanent)?;
        if is_permanent && !entry.is_deleted {
            return Err(RegistryError::VersionNotSoftDeleted(subject.into(), entry.version));
        }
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
        let records = self.delete(subject, &entries, is_permanent)?;
        if is_permanent && self.has_subject(subject, Visible::Live) {
            return Err(RegistryError::SubjectNotSoftDeleted(subject.into()));
        }
        Ok(Decision(records, entries.iter().map(|entry| entry.version).collect()))
    }

    /// The entries are in order.
    fn delete(
        &self,
        subject: &str,
        entries: &[Entry<'_>],
        is_permanent: bool,
    ) -> Result<Vec<RegistryRecord>, RegistryError> {
        self.require_writable(Some(subject))?;
        let is_doomed = |version: &i32| entries.binary_search_by_key(version, |entry| entry.version).is_ok();
        if let Some((_, version)) = self.referrers(subject).find(|(_, version)| is_doomed(version)) {
            let ids = self.referenced_by(subject, version);
            return Err(RegistryError::Referenced { subject: subject.into(), version, ids });
        }
        if is_permanent {
            return Ok(self.erase(entries));
        }
        let hide = |entry: &Entry<'_>| {
            RegistryRecord::Version(
                subject.into(),
                entry.version,
                Some(Version { id: entry.schema.id, is_deleted: true }),
            )
        };
        let is_emptied = self.versions(subject, Visible::Live).count() == entries.len();
        let forget = is_emptied.then(|| RegistryRecord::Settings(Some(subject.into()), Settings::default()));
        Ok(entries.iter().map(hide).chain(forget).collect())
    }

    /// Tombstones for these versions, and for the schemas that no other version has.
    pub(super) fn erase(&self, entries: &[Entry<'_>]) -> Vec<RegistryRecord> {
        let mut erased_uses = BTreeMap::<i32, usize>::new();
        entries.iter().for_each(|entry| *erased_uses.entry(entry.schema.id).or_default() += 1);
        erased_uses.retain(|id, count| self.uses_of(*id, Visible::All).count() == *count);
        let versions =
            entries.iter().map(|entry| RegistryRecord::Version(entry.subject.into(), entry.version, None));
        versions.chain(erased_uses.into_keys().map(|id| RegistryRecord::Schema(id, None))).collect()
    }

    pub fn referenced_by(&self, subject: &str, version: i32) -> Vec<i32> {
        let referrers = self.referrers(subject).filter(|(_, named)| *named == version);
        let mut ids = Vec::from_iter(referrers.map(|(id, _)| id));
        ids.dedup();
        ids
    }
}

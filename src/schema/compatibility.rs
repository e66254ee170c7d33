//! Checks a new schema against a subject's versions, at the subject's compatibility level. Confluent's counterpart is
//! `CompatibilityChecker`.

use super::formats::{Roles, Schema};
use super::{CompatibilityLevel, Definition, Entry, LookupFilter, RegistryError, Schemas, VersionId};

impl Schemas {
    /// Lists the reasons why the subject would refuse this schema. It is checked against one version or, if `against`
    /// is `None`, against the versions that a registration would check.
    pub fn test(
        &self,
        subject: &str,
        against: Option<VersionId>,
        definition: Definition,
        normalize: bool,
    ) -> Result<Vec<String>, RegistryError> {
        let versions = match against {
            None => self.versions(subject, LookupFilter::Live).collect(),
            Some(VersionId::Latest) => Vec::from_iter(self.latest_version(subject, LookupFilter::Live)),
            Some(VersionId::Number(number)) => {
                vec![
                    self.entry(subject, number, LookupFilter::Live)
                        .ok_or(RegistryError::UnknownVersion(number))?,
                ]
            }
        };
        let (_, schema) = self.canonicalize(subject, definition, normalize, LookupFilter::Live)?;
        self.incompatibilities(subject, &schema, &versions)
    }

    /// Lists the incompatibilities with the newest of `versions` that has any, in the format of Confluent's messages.
    pub(super) fn incompatibilities(
        &self,
        subject: &str,
        new: &Schema,
        versions: &[Entry<'_>],
    ) -> Result<Vec<String>, RegistryError> {
        use CompatibilityLevel::*;
        let level = self.config(Some(subject)).compatibility.unwrap_or_default();
        let depth = match level {
            None => 0,
            Backward | Forward | Full => 1,
            BackwardTransitive | ForwardTransitive | FullTransitive => usize::MAX,
        };
        for entry in versions.iter().rev().take(depth) {
            let (old, mut incompatibilities) = (self.compiled(entry.schema)?, Vec::new());
            if !matches!(level, Forward | ForwardTransitive) {
                incompatibilities
                    .extend(new.incompatibilities_reading(&old, Roles { reader: "new", writer: "old" }));
            }
            if !matches!(level, Backward | BackwardTransitive) {
                incompatibilities
                    .extend(old.incompatibilities_reading(new, Roles { reader: "old", writer: "new" }));
            }
            if incompatibilities.is_empty() {
                continue;
            }
            let level = serde_json::json!(level);
            let incompatibilities = incompatibilities
                .iter()
                .map(|found| format!("{{errorType:'{}', description:'{}'}}", found.kind, found.description));
            let context = [
                format!("{{oldSchemaVersion: {}}}", entry.version),
                format!("{{compatibility: '{}'}}", level.as_str().unwrap_or_default()),
            ];
            return Ok(incompatibilities.chain(context).collect());
        }
        Ok(Vec::new())
    }
}

//! Holds a new schema against a subject's versions, at the subject's level.

use super::formats::{Roles, Schema};
use super::{Definition, Entry, Level, RegistryError, Schemas, VersionChoice, Visible};

impl Schemas {
    /// Why the subject would refuse this schema: against one version, or with `None` as a registration would.
    pub fn test(
        &self,
        subject: &str,
        against: Option<VersionChoice>,
        definition: Definition,
        normalize: bool,
    ) -> Result<Vec<String>, RegistryError> {
        let versions = match against {
            None => self.versions(subject, Visible::Live).collect(),
            Some(VersionChoice::Latest) => Vec::from_iter(self.versions(subject, Visible::Live).next_back()),
            Some(VersionChoice::Number(number)) => {
                vec![
                    self.entry(subject, number, Visible::Live)
                        .ok_or(RegistryError::UnknownVersion(number))?,
                ]
            }
        };
        let (_, schema) = self.prepare(subject, definition, normalize, Visible::Live)?;
        self.incompatibilities(subject, &schema, &versions)
    }

    /// Those with the newest version that has any, in the shape of Confluent's messages.
    pub(super) fn incompatibilities(
        &self,
        subject: &str,
        new: &Schema,
        versions: &[Entry<'_>],
    ) -> Result<Vec<String>, RegistryError> {
        use Level::*;
        let level = self.config(Some(subject)).compatibility.unwrap_or_default();
        let depth = match level {
            None => 0,
            Backward | Forward | Full => 1,
            BackwardTransitive | ForwardTransitive | FullTransitive => usize::MAX,
        };
        for entry in versions.iter().rev().take(depth) {
            let (old, mut faults) = (self.compiled(entry.schema)?, Vec::new());
            if !matches!(level, Forward | ForwardTransitive) {
                faults.extend(new.faults_reading(&old, Roles { reader: "new", writer: "old" }));
            }
            if !matches!(level, Backward | BackwardTransitive) {
                faults.extend(old.faults_reading(new, Roles { reader: "old", writer: "new" }));
            }
            if faults.is_empty() {
                continue;
            }
            let level = serde_json::json!(level);
            let faults = faults
                .iter()
                .map(|fault| format!("{{errorType:'{}', description:'{}'}}", fault.kind, fault.description));
            let context = [
                format!("{{oldSchemaVersion: {}}}", entry.version),
                format!("{{compatibility: '{}'}}", level.as_str().unwrap_or_default()),
            ];
            return Ok(faults.chain(context).collect());
        }
        Ok(Vec::new())
    }
}

//! Holds a produced batch against its topic's schemas.

use crate::config::{SchemaRules, SubjectStrategy};
use crate::record::{Batch, BatchError, RecordFault};

/// A refusal lists no more faulty records than this.
const MAX_FAULTS: usize = 100;

/// The schema registry, as far as a partition needs it.
pub(crate) struct SchemaValidator {
    #[cfg(feature = "http")]
    pub registry: std::sync::Arc<crate::schema::Registry>,
}

impl SchemaValidator {
    pub(super) fn validate(
        &self,
        topic: &str,
        rules: &SchemaRules,
        batch: &Batch,
        inflate_limit: usize,
    ) -> Result<(), BatchError> {
        let mut check = self.validator(topic, rules.checks_payload);
        let mut faults = Vec::new();
        for (index, record) in (0..).zip(batch.records_within(inflate_limit)?.iter()) {
            let record = record?;
            let parts = [("key", rules.key, record.key), ("value", rules.value, record.value)];
            let fault = parts.into_iter().find_map(|(part, strategy, bytes)| {
                let reason = check(part, strategy?, bytes?).err()?;
                Some(RecordFault::Schema(format!("the {part} of record {index} {reason}")))
            });
            faults.extend(fault.map(|fault| (index, fault)));
            if faults.len() == MAX_FAULTS {
                break;
            }
        }
        if faults.is_empty() { Ok(()) } else { Err(BatchError::Faults(faults)) }
    }

    #[cfg(feature = "http")]
    fn validator(
        &self,
        topic: &str,
        checks_payload: bool,
    ) -> impl FnMut(&'static str, SubjectStrategy, &[u8]) -> Result<(), String> {
        let mut validator = crate::schema::Validator::new(self.registry.snapshot(), topic, checks_payload);
        move |part, strategy, bytes| validator.check(part, strategy, bytes)
    }

    /// The setting can come from a data folder that another build has used.
    #[cfg(not(feature = "http"))]
    fn validator(
        &self,
        _: &str,
        _: bool,
    ) -> impl FnMut(&'static str, SubjectStrategy, &[u8]) -> Result<(), String> {
        |_, _, _| Err("cannot be validated, as this ottla was built without its schema registry".into())
    }
}

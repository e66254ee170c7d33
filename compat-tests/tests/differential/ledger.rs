//! What a run has exercised, by the reference's answers.

use std::collections::{BTreeMap, BTreeSet};

use crate::compare::Asked;
use crate::compare::tree::Value;

#[derive(Default)]
pub struct Ledger {
    /// By API key and version.
    pub versions: BTreeMap<(i16, i16), Seen>,
    /// The deliberate differences that occurred.
    pub deliberate: BTreeSet<&'static str>,
    /// The APIs that were asked with no rights, and with just those that they need.
    pub rights: BTreeSet<i16>,
}

#[derive(Default)]
pub struct Seen {
    pub requests: usize,
    pub succeeded: bool,
    pub closed: bool,
    pub error_codes: BTreeSet<i64>,
}

impl Ledger {
    pub fn count(&mut self, asked: &Asked, answer: &Value, closed: bool) {
        let mut errors = answer.numbers("error_code");
        errors.extend(answer.numbers("partition_error_code"));
        errors.extend(answer.numbers("acknowledge_error_code"));
        errors.retain(|code| *code != 0);
        let succeeded = !closed && errors.is_empty();
        let seen = Seen { requests: 1, succeeded, closed, error_codes: errors.into_iter().collect() };
        self.add((asked.api as i16, asked.version), seen);
    }

    pub fn merge(&mut self, other: Self) {
        other.versions.into_iter().for_each(|(version, seen)| self.add(version, seen));
        self.deliberate.extend(other.deliberate);
        self.rights.extend(other.rights);
    }

    pub fn requests(&self) -> usize {
        self.versions.values().map(|seen| seen.requests).sum()
    }

    fn add(&mut self, version: (i16, i16), more: Seen) {
        let seen = self.versions.entry(version).or_default();
        seen.requests += more.requests;
        seen.succeeded |= more.succeeded;
        seen.closed |= more.closed;
        seen.error_codes.extend(more.error_codes);
    }
}

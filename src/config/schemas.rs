//! What a topic demands of its records' schemas.

use super::table::SUBJECT_STRATEGIES;
use super::{TopicValues, Values};

/// Which subject a schema must be registered under.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SubjectStrategy {
    Topic,
    Record,
    TopicAndRecord,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SchemaRules {
    /// `None` if keys are not validated.
    pub key: Option<SubjectStrategy>,
    pub value: Option<SubjectStrategy>,
    pub checks_payload: bool,
}

impl SchemaRules {
    pub(super) fn of(values: TopicValues<'_>) -> Option<Self> {
        let strategy = |setting: &str| match values.text(setting) {
            Some(class) if class == SUBJECT_STRATEGIES[1] => SubjectStrategy::Record,
            Some(class) if class == SUBJECT_STRATEGIES[2] => SubjectStrategy::TopicAndRecord,
            _ => SubjectStrategy::Topic,
        };
        let checks_payload = values.is_on("ottla.schema.validation.payload");
        let checks_key = values.is_on("confluent.key.schema.validation");
        // Set alone, the payload check would otherwise do nothing.
        let checks_value = values.is_on("confluent.value.schema.validation")
            || checks_payload
                && !checks_key
                && !values.overrides.contains_key("confluent.value.schema.validation");
        (checks_key || checks_value).then(|| Self {
            key: checks_key.then(|| strategy("confluent.key.subject.name.strategy")),
            value: checks_value.then(|| strategy("confluent.value.subject.name.strategy")),
            checks_payload,
        })
    }

    /// Whether it takes more than looking an id up.
    pub fn compiles(&self) -> bool {
        self.checks_payload
            || self.key.iter().chain(&self.value).any(|strategy| *strategy != SubjectStrategy::Topic)
    }
}

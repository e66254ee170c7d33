//! The one list of deliberate differences from Apache Kafka. A difference that is not here fails
//! the run, and so does an entry that no scenario brings out. `docs/compatibility.md` prints it.

use kafka_protocol::messages::ApiKey;

use crate::compare::Difference;
use crate::compare::tree::Value;

pub struct Deliberate {
    pub what: &'static str,
    pub why: &'static str,
    shows_as: Sign,
}

enum Sign {
    /// ottla gives at once the answer that Kafka gives when it is asked again.
    EarlyAnswer(ApiKey),
    Field(fn(&Difference) -> bool),
}

pub const LIST: &[Deliberate] = &[
    Deliberate {
        what: "A topic that Metadata auto-creates is usable in that same answer.",
        why: "Kafka creates it in the background and has the client ask again, which costs a retry back-off.",
        shows_as: Sign::EarlyAnswer(ApiKey::Metadata),
    },
    Deliberate {
        what: "The first FindCoordinator succeeds.",
        why: "Kafka answers COORDINATOR_NOT_AVAILABLE while it creates `__consumer_offsets`. ottla creates \
              the topic before it answers.",
        shows_as: Sign::EarlyAnswer(ApiKey::FindCoordinator),
    },
    Deliberate {
        what: "`group.initial.rebalance.delay.ms` is 0 by default, not 3000.",
        why: "A test or a laptop should not wait three seconds for every new group.",
        shows_as: Sign::Field(|difference| {
            is_about_setting(difference, &["group.initial.rebalance.delay.ms"])
        }),
    },
    Deliberate {
        what: "The replication factor and minimum ISR of internal topics are capped at the number of brokers.",
        why: "With its defaults of 3 and 2, a single Kafka node cannot create these topics. The reference \
              has to set them to 1; ottla works with the defaults.",
        shows_as: Sign::Field(|difference| {
            is_about_setting(
                difference,
                &[
                    "offsets.topic.replication.factor",
                    "transaction.state.log.replication.factor",
                    "transaction.state.log.min.isr",
                    "share.coordinator.state.topic.replication.factor",
                    "share.coordinator.state.topic.min.isr",
                ],
            )
        }),
    },
    Deliberate {
        what: "ApiVersions lists only the APIs in the table above, up to their Kafka 4.1 versions.",
        why: "ottla advertises only what it serves, and its message definitions are Kafka 4.1's. Newer \
              clients negotiate down.",
        shows_as: Sign::Field(is_a_narrower_api_list),
    },
    Deliberate {
        what: "DescribeConfigs gives no documentation text.",
        why: "The text is Apache Kafka's manual, and describes its implementation.",
        shows_as: Sign::Field(|difference| {
            difference.shape() == "results.configs.documentation" && difference.subject == Some(Value::Null)
        }),
    },
];

pub fn covering(difference: &Difference) -> Option<&'static Deliberate> {
    LIST.iter().find(|listed| matches!(listed.shows_as, Sign::Field(covers) if covers(difference)))
}

pub fn answered_early(api: ApiKey) -> Option<&'static Deliberate> {
    LIST.iter().find(|listed| matches!(listed.shows_as, Sign::EarlyAnswer(early) if early == api))
}

/// The setting's value or where it comes from; its presence, type and flags must still agree.
fn is_about_setting(difference: &Difference, names: &[&str]) -> bool {
    let shape = difference.shape();
    let field = shape.strip_prefix("results.configs.").unwrap_or_default();
    difference.label_in("configs").is_some_and(|name| names.contains(&name))
        && (matches!(field, "value" | "config_source") || field.starts_with("synonyms"))
}

fn is_a_narrower_api_list(difference: &Difference) -> bool {
    let newest_known = || {
        let api = ApiKey::try_from(difference.label_in("api_keys")?.parse::<i16>().ok()?).ok()?;
        Some(Value::word(crate::requests::newest_version(api)))
    };
    match difference.shape().as_str() {
        "api_keys" => difference.subject.is_none(),
        "api_keys.max_version" => difference.subject == newest_known(),
        _ => false,
    }
}

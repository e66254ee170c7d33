//! One fault rule: which requests it matches, what it does to them, and how often.

use std::num::NonZeroU64;
use std::time::Duration;

use regex_lite::Regex;

use crate::protocol::{ResponseError, StrBytes};

/// Stands for the schema registry where a Kafka API has its key.
pub(crate) const REGISTRY_API_KEY: i16 = -1;

/// The longest delay or throttle time that a rule may set, which is longer than any client's default timeout.
pub(crate) const MAX_DELAY: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(crate) struct Rule {
    pub filter: Filter,
    pub action: Action,
    /// This many matching requests pass before the rule begins to fire.
    pub after: u64,
    /// The rule stops firing after this many hits.
    pub times: Option<NonZeroU64>,
    pub chance: Option<Chance>,
}

/// Selects requests. A request must match every field that is set.
#[derive(Clone, Default)]
pub(crate) struct Filter {
    /// Without it, the filter selects every Kafka API, but not the registry.
    pub api_key: Option<i16>,
    pub topic: Option<TopicFilter>,
    pub partition: Option<i32>,
    pub group: Option<StrBytes>,
    pub client_id: Option<StrBytes>,
    pub broker: Option<i32>,
}

/// One topic's name, or a pattern for several.
#[derive(Clone)]
pub(crate) struct TopicFilter {
    pub text: StrBytes,
    pub pattern: Option<Regex>,
}

impl TopicFilter {
    pub fn named(name: StrBytes) -> Self {
        Self { text: name, pattern: None }
    }

    fn matches(&self, topic: &str) -> bool {
        match &self.pattern {
            // No topic has a longer name, and a client's could make the pattern slow.
            Some(pattern) => topic.len() <= 249 && pattern.is_match(topic),
            None => self.text.as_str() == topic,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    /// The request is answered with this error, and has no effect.
    Error(ResponseError),
    /// The request waits this long before it is handled.
    Delay(Duration),
    /// The request is handled and gets this throttle time, for which its connection is then muted.
    Throttle(Duration),
    /// The connection is closed before the request is handled.
    Disconnect,
    /// The request takes effect, and then its connection is closed.
    LoseReply,
    /// The request's groups rebalance before it is handled, or all groups if it names none.
    Rebalance,
    /// Each replicated partition of a user's topic gets another leader before the request is handled.
    MoveLeaders,
    /// The broker handles the request while its followers cannot reach it. It is then killed, and starts again.
    Crash,
    /// A request to the registry is answered with this HTTP status, and has no effect.
    Status(u16),
}

/// Makes a rule fire for a random share of the requests that match it.
#[derive(Clone, Copy)]
pub(crate) struct Chance {
    pub probability: f64,
    pub seed: u64,
}

/// The parts of a request that a filter can match.
pub(crate) struct RequestInfo<'a> {
    pub api_key: i16,
    pub version: i16,
    pub broker: i32,
    pub client_id: &'a str,
    /// The topics that the request names, each with a partition unless the request is about the whole topic.
    pub topics: &'a [(StrBytes, Option<i32>)],
    pub groups: &'a [StrBytes],
    /// Whether it is a write that does not wait for the replicas, as with `acks=1`.
    pub skips_replicas: bool,
    /// Whether it is a write with the first batch of an idempotent producer for some partition.
    pub opens_sequence: bool,
}

impl Filter {
    pub(super) fn matches(&self, request: &RequestInfo<'_>) -> bool {
        self.api_key.map_or(request.api_key != REGISTRY_API_KEY, |key| key == request.api_key)
            && self.broker.is_none_or(|id| id == request.broker)
            && self.client_id.as_deref().is_none_or(|id| id == request.client_id)
            && self.group.as_ref().is_none_or(|group| request.groups.contains(group))
            && (!self.picks_partitions()
                || request.topics.iter().any(|(topic, index)| self.picks(topic, *index)))
    }

    pub fn picks_partitions(&self) -> bool {
        self.topic.is_some() || self.partition.is_some()
    }

    pub fn picks(&self, topic: &str, partition: Option<i32>) -> bool {
        self.topic.as_ref().is_none_or(|picked| picked.matches(topic))
            && self.partition.is_none_or(|picked| Some(picked) == partition)
    }
}

/// A kind of resource that a request can name, and that a rule can therefore filter by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subject {
    Topic,
    Partition,
    Group,
}

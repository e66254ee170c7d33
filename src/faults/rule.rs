//! One rule: which requests it is for, what it does to them, and how often.

use std::num::NonZeroU64;
use std::time::Duration;

use crate::protocol::{ResponseError, StrBytes};

/// Longer than any client's default timeout.
pub(crate) const MAX_DELAY: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub(crate) struct Rule {
    pub filter: Filter,
    pub action: Action,
    /// It is spent after this many hits.
    pub times: Option<NonZeroU64>,
    pub chance: Option<Chance>,
}

/// A request must match all that is given.
#[derive(Clone)]
pub(crate) struct Filter {
    pub api_key: Option<i16>,
    pub topic: Option<StrBytes>,
    pub partition: Option<i32>,
    pub group: Option<StrBytes>,
    pub client_id: Option<StrBytes>,
    pub broker: Option<i32>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    /// The request has no effect.
    Error(ResponseError),
    /// Before it is handled.
    Delay(Duration),
    /// Before it is handled.
    Disconnect,
    /// The request takes effect, and then its connection is closed.
    LoseReply,
}

#[derive(Clone, Copy)]
pub(crate) struct Chance {
    pub probability: f64,
    pub seed: u64,
}

/// What a rule can know of a request.
pub(crate) struct Facts<'a> {
    pub api_key: i16,
    pub broker: i32,
    pub client_id: &'a str,
    /// Each with a partition, unless the request is about the whole topic.
    pub topics: &'a [(StrBytes, Option<i32>)],
    pub groups: &'a [StrBytes],
}

impl Filter {
    pub(super) fn matches(&self, facts: &Facts<'_>) -> bool {
        self.api_key.is_none_or(|key| key == facts.api_key)
            && self.broker.is_none_or(|id| id == facts.broker)
            && self.client_id.as_deref().is_none_or(|id| id == facts.client_id)
            && self.group.as_ref().is_none_or(|group| facts.groups.contains(group))
            && (!self.picks_partitions()
                || facts.topics.iter().any(|(topic, index)| self.picks(topic, *index)))
    }

    pub fn picks_partitions(&self) -> bool {
        self.topic.is_some() || self.partition.is_some()
    }

    pub fn picks(&self, topic: &str, partition: Option<i32>) -> bool {
        self.topic.as_deref().is_none_or(|picked| picked == topic)
            && self.partition.is_none_or(|picked| Some(picked) == partition)
    }
}

/// What a request can name, and a rule can therefore pick it by.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subject {
    Topic,
    Partition,
    Group,
}

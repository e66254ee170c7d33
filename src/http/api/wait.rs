//! `/api/groups/G/wait`: answers once a group has committed all that was in its topics when the request came.
//!
//! A wait looks at the group every few milliseconds, so commits pay nothing for it. It holds a work permit only while
//! it looks.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;
use uuid::Uuid;

use super::listing::NoQuery;
use crate::http::cluster::logs::FindPosition;
use crate::http::extract::{JsonBody, Path};
use crate::http::shortfall::{Behind, DEFAULT_WAIT_MS, Shortfall};
use crate::http::{HttpContext, HttpError, Services};
use crate::metadata::check_topic_name;
use crate::protocol::Offset;
use crate::replica::Topic;
use crate::security::{Operation, Resource};

pub(in crate::http) const MAX_WAITS: usize = 256;
const MAX_TIMEOUT_MS: u64 = 600_000;
const MIN_PAUSE: Duration = Duration::from_millis(5);
/// A wait pauses for this many times as long as its last look took, so a group with very many partitions is looked at
/// less often.
const PAUSE_FACTOR: u32 = 20;
/// In a cluster a look may be slow only because a broker did not answer, which is no reason for a long pause.
const MAX_PAUSE_IN_CLUSTER: Duration = Duration::from_secs(1);
const MAX_PARTITIONS_IN_MESSAGE: usize = 10;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a JSON object")]
struct Options {
    topic: Option<String>,
    timeout_ms: Option<u64>,
}

pub(super) async fn wait(
    cx: HttpContext,
    Path(group): Path<String>,
    _: NoQuery,
    body: Bytes,
) -> Result<Response, HttpError> {
    let options: Options = JsonBody::parse(&body)?.unwrap_or_default();
    let timeout_ms = options.timeout_ms.unwrap_or(DEFAULT_WAIT_MS);
    if timeout_ms > MAX_TIMEOUT_MS {
        return Err(HttpError::new(422, format!("\"timeout_ms\" may be at most {MAX_TIMEOUT_MS}")));
    }
    cx.authorize(Operation::Describe, Resource::Group(&group))?;
    if let Some(topic) = &options.topic {
        check_topic_name(topic)
            .map_err(|problem| HttpError::new(422, format!("No topic can be named {topic:?}: {problem}")))?;
        cx.authorize(Operation::Describe, Resource::Topic(topic))?;
    }
    let busy = |_| HttpError::new(503, format!("{MAX_WAITS} requests are waiting for groups already"));
    let _permit = cx.state.group_wait_permits.try_acquire().map_err(busy)?;

    let began = cx.clock().real_instant();
    let mut wait = cx.work(|services| Wait::new(services, group.clone(), options.topic)).await;
    loop {
        let look = |services: &Services| {
            let started = cx.clock().real_instant();
            (wait.shortfall(&cx, services), cx.clock().real_elapsed(started))
        };
        let (Some(shortfall), took) = cx.work(look).await else {
            return Ok(Json(json!({"group": group})).into_response());
        };
        let time_left = Duration::from_millis(timeout_ms).saturating_sub(cx.clock().real_elapsed(began));
        if time_left.is_zero() {
            return Ok(timed_out(&shortfall, &group, timeout_ms));
        }
        let max_pause = if cx.state.services.is_cluster() { MAX_PAUSE_IN_CLUSTER } else { Duration::MAX };
        tokio::time::sleep((took * PAUSE_FACTOR).clamp(MIN_PAUSE, max_pause).min(time_left)).await;
    }
}

struct Wait {
    group: String,
    /// The topic that was asked for, or else every topic that the group has had since the wait began. None is dropped,
    /// or a consumer that died before its first commit would end the wait.
    topics: BTreeSet<String>,
    has_named_topic: bool,
    /// The ends of each topic's partitions, by topic id. A log that was out of service has none yet.
    ends: HashMap<Uuid, Vec<Option<Offset>>>,
    /// For each partition, where the last search for a record began and how far it got. A search is bounded, so a long
    /// run of aborted records takes several.
    searches: HashMap<(Uuid, i32), (Offset, Offset)>,
}

impl Wait {
    /// Without a topic it notes the ends of all topics, because the group may not have said yet which it reads.
    fn new(services: &Services, group: String, topic: Option<String>) -> Self {
        let topics = match &topic {
            Some(name) => Vec::from_iter(services.replicas.topic(name)),
            None => services.replicas.topics(),
        };
        Self {
            group,
            has_named_topic: topic.is_some(),
            topics: topic.into_iter().collect(),
            ends: topics.iter().map(|topic| topic.id).zip(ends_of(services, &topics)).collect(),
            searches: HashMap::new(),
        }
    }

    /// Returns `None` if the group is caught up. It may read logs, so it can block.
    fn shortfall(&mut self, cx: &HttpContext, services: &Services) -> Option<Shortfall> {
        let commits = match services.commits(&self.group) {
            Ok(commits) => commits,
            Err(error) => return Some(Shortfall { reasons: vec![error.to_string()], behind: Vec::new() }),
        };
        let (exists, commits) = (commits.is_some(), commits.unwrap_or_default());
        if !self.has_named_topic {
            let named = commits.subscribed.iter().chain(commits.topics.keys());
            self.topics.extend(named.filter(|name| cx.can_describe_topic(name)).cloned());
        }
        let mut shortfall = Shortfall::of_group(exists, !self.topics.is_empty());
        let skips_aborted = services.skips_aborted(&self.group, &commits);
        for name in &self.topics {
            let Some(topic) = services.replicas.topic(name) else {
                shortfall.note_missing_topic(name);
                continue;
            };
            // A topic that was created during the wait counts as it was when first seen.
            let ends = self.ends.entry(topic.id);
            let ends = ends.or_insert_with(|| ends_of(services, std::slice::from_ref(&topic)).remove(0));
            let committed = |index: i32| commits.topics.get(name)?.get(&index)?.offset;
            let questions = (0..).zip(ends.iter()).map(|(index, end)| {
                let start = committed(index).unwrap_or_default();
                let search = self.searches.get(&(topic.id, index)).filter(|(began, _)| *began == start);
                let from = Some(search.map_or(start, |(_, reached)| *reached));
                (
                    &*topic,
                    index,
                    FindPosition { from, searches: end.is_none_or(|end| start < end), skips_aborted },
                )
            });
            let positions = services.ask_leaders(questions);
            for ((index, end), position) in (0..).zip(ends).zip(positions) {
                if let Ok((bounds, next)) = position {
                    self.searches.insert((topic.id, index), (committed(index).unwrap_or_default(), next));
                    if next >= *end.get_or_insert(bounds.high_watermark) {
                        continue;
                    }
                }
                shortfall.behind.push(Behind {
                    topic: name.clone(),
                    partition: index,
                    committed: committed(index).map(|offset| offset.0),
                    end: end.map(|offset| offset.0),
                });
            }
        }
        let mut all_commits = commits.topics.values().flat_map(|partitions| partitions.values());
        shortfall.require_a_commit(all_commits.any(|commit| commit.offset.is_some()));
        (!shortfall.is_empty()).then_some(shortfall)
    }
}

fn ends_of(services: &Services, topics: &[Arc<Topic>]) -> Vec<Vec<Option<Offset>>> {
    let answers = services.ask_about_topics(topics, FindPosition::END).into_iter();
    answers.map(|partitions| partitions.into_iter().map(|answer| Some(answer?.1)).collect()).collect()
}

fn timed_out(shortfall: &Shortfall, group: &str, timeout_ms: u64) -> Response {
    let error = HttpError::new(408, shortfall.message(group, timeout_ms, MAX_PARTITIONS_IN_MESSAGE));
    let body = json!({"error_code": 408, "message": error.message, "behind": shortfall.behind});
    (StatusCode::REQUEST_TIMEOUT, Json(body)).into_response()
}

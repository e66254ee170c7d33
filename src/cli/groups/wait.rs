//! `--wait`: returns once a group has committed all that was in its topics when the command began. It has the rules of
//! `POST /api/groups/G/wait`, but uses only Kafka's protocol.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::time::Duration;

use uuid::Uuid;

use super::Groups;
use super::progress::Progress;
use crate::cli::print::say;
use crate::client::{
    ApiError, Client, Cursor, EARLIEST, Fetcher, LATEST, ToolError, ToolResult, TopicPartition,
};
use crate::http::{Behind, DEFAULT_WAIT_MS, Shortfall};
use crate::metadata::check_topic_name;
use crate::protocol::messages::metadata_response::MetadataResponseTopic;
use crate::protocol::{Offset, ResponseError, own};

/// The pause between looks grows with the time already waited, so a short wait is prompt and a long one is light.
const MIN_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_millis(250);
/// The most fetches that one look spends on a partition.
const MAX_SEARCH_FETCHES: usize = 16;

impl Groups {
    pub(super) fn wait(&self) -> ToolResult {
        for name in &self.topic {
            check_topic_name(name)
                .map_err(|problem| ToolError::Usage(format!("No topic can be named {name:?}: {problem}")))?;
        }
        let (group, timeout_ms) = (&self.group[0], self.target.timeout.map_or(DEFAULT_WAIT_MS, u64::from));
        let client = &mut self.target.connect_for_wait()?;
        let (began, timeout) = (client.clock().real_instant(), Duration::from_millis(timeout_ms));
        let mut wait = Wait {
            group,
            topics: self.topic.iter().cloned().collect(),
            has_named_topics: !self.topic.is_empty(),
            knows_subscriptions: !self.topic.is_empty(),
            ends: BTreeMap::new(),
            searches: BTreeMap::new(),
        };
        client.retry_reconnecting(|client| wait.note_first_ends(client))?;
        loop {
            let waited = client.clock().real_elapsed(began);
            let is_last = waited >= timeout;
            let shortfall = client.retry_reconnecting(|client| wait.shortfall(client, is_last))?;
            if shortfall.is_empty() {
                say(format!("Group {group} has caught up."));
                return Ok(());
            }
            if is_last {
                return Err(ToolError::Impossible(shortfall.message(group, timeout_ms, usize::MAX)));
            }
            std::thread::sleep((waited / 10).clamp(MIN_PAUSE, MAX_PAUSE).min(timeout - waited));
        }
    }
}

struct Wait<'a> {
    group: &'a str,
    /// The topics that were asked for, or else every topic that the group has had since the wait began.
    topics: BTreeSet<String>,
    has_named_topics: bool,
    /// A classic group does not say what it subscribes to while it rebalances.
    knows_subscriptions: bool,
    /// Each topic's id, and the ends of the partitions that it had when first seen. One without a leader has none yet.
    ends: BTreeMap<String, (Uuid, BTreeMap<TopicPartition, Option<Offset>>)>,
    /// For each partition, where the last search for a record began and how far it got.
    searches: BTreeMap<TopicPartition, (Offset, Offset)>,
}

impl Wait<'_> {
    /// Without named topics it notes the ends of all, because the group may not have said yet which it reads.
    fn note_first_ends(&mut self, client: &mut Client) -> ToolResult {
        let names = Vec::from_iter(self.topics.iter().map(String::as_str));
        let topics = client.topics(self.has_named_topics.then_some(&names))?;
        self.note_ends(client, &topics)
    }

    /// Notes the ends that are not known yet, and forgets those of a topic that has been deleted.
    fn note_ends(
        &mut self,
        client: &mut Client,
        topics: &BTreeMap<String, MetadataResponseTopic>,
    ) -> ToolResult {
        let mut unknown = BTreeSet::new();
        for (name, topic) in topics {
            let is_missing = topic.error_code == ResponseError::UnknownTopicOrPartition.code();
            if is_missing || self.ends.get(name).is_some_and(|(id, _)| *id != topic.topic_id) {
                self.ends.remove(name);
                self.searches.retain(|partition, _| partition.topic.as_str() != name);
            }
            if is_missing {
                continue;
            }
            ApiError::check(topic.error_code, None)?;
            let (_, ends) = self.ends.entry(name.clone()).or_insert_with(|| {
                let (name, indexes) =
                    (own(name).into(), topic.partitions.iter().map(|it| it.partition_index));
                (topic.topic_id, indexes.map(|index| (TopicPartition::new(&name, index), None)).collect())
            });
            unknown
                .extend(ends.iter().filter(|(_, end)| end.is_none()).map(|(partition, _)| partition.clone()));
        }
        if unknown.is_empty() {
            return Ok(());
        }
        client.reads_committed = false;
        for (partition, end) in client.offsets_at(&unknown, LATEST)? {
            if let Some((_, ends)) = self.ends.get_mut(partition.topic.as_str()) {
                ends.insert(partition, Some(end));
            }
        }
        Ok(())
    }

    /// Says why the group is not caught up. Unless it `wants_all`, it stops at the first reason.
    fn shortfall(&mut self, client: &mut Client, wants_all: bool) -> ToolResult<Shortfall> {
        let progress = Progress::fetch(client, self.group)?;
        if !self.has_named_topics {
            self.topics.extend(progress.topics.iter().cloned());
            self.knows_subscriptions |= progress.exists && !progress.hides_subscriptions;
        }
        let mut shortfall =
            Shortfall::of_group(progress.exists, !self.topics.is_empty() || progress.hides_subscriptions);
        if progress.hides_subscriptions && !self.knows_subscriptions {
            shortfall.reasons.push("it is rebalancing".into());
        }
        let topics = client.topics(Some(&Vec::from_iter(self.topics.iter().map(String::as_str))))?;
        self.note_ends(client, &topics)?;
        for name in &self.topics {
            let Some((_, ends)) = self.ends.get(name) else {
                shortfall.note_missing_topic(name);
                continue;
            };
            for (partition, end) in ends {
                if !wants_all && !shortfall.is_empty() {
                    return Ok(shortfall);
                }
                let committed = progress.offsets.get(partition).copied();
                if let Some(end) = *end {
                    let start = committed.unwrap_or_default();
                    let search = self.searches.get(partition).filter(|(began, _)| *began == start);
                    let resume_at = search.map_or(start, |(_, reached)| *reached);
                    let next = next_record(client, partition, resume_at, end, progress.skips_aborted)?;
                    self.searches.insert(partition.clone(), (start, next));
                    if next >= end {
                        continue;
                    }
                }
                shortfall.behind.push(Behind {
                    topic: name.clone(),
                    partition: partition.index,
                    committed: committed.map(|offset| offset.0),
                    end: end.map(|offset| offset.0),
                });
            }
        }
        shortfall.require_a_commit(!progress.offsets.is_empty());
        Ok(shortfall)
    }
}

/// Returns an offset from `position` on, before which a consumer would be handed nothing. It is `end` if no record is
/// left before that, unless the search has used up its fetches.
fn next_record(
    client: &mut Client,
    partition: &TopicPartition,
    mut position: Offset,
    end: Offset,
    skips_aborted: bool,
) -> ToolResult<Offset> {
    client.reads_committed = skips_aborted;
    for _ in 0..MAX_SEARCH_FETCHES {
        if position >= end {
            break;
        }
        let (mut fetcher, mut found) = (Fetcher::default(), None);
        fetcher.cursors.insert(partition.clone(), Cursor { next: position, end: Some(end) });
        let polled = fetcher.poll(client, Duration::ZERO, &mut |_, _, record| {
            found = record.offset.map(Offset);
            Ok(ControlFlow::Break(()))
        });
        if let Err(ToolError::Refused(ApiError { error: ResponseError::TopicAuthorizationFailed, .. })) =
            polled
        {
            // Without the right to read, only the records that retention has removed can be ruled out.
            let starts = client.offsets_at(&BTreeSet::from([partition.clone()]), EARLIEST)?;
            return Ok(starts.get(partition).map_or(position, |start| position.max(*start)));
        }
        if polled?.is_break() {
            return Ok(found.unwrap_or(position));
        }
        let reached = fetcher.cursors[partition].next;
        // A read of committed records stops at an open transaction, and there may be only markers beyond that.
        if reached <= position && !std::mem::take(&mut client.reads_committed) {
            break;
        }
        position = position.max(reached);
    }
    Ok(position)
}

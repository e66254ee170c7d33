//! The findings about share groups' dead letters that are waiting or were dropped. Each says where the original records
//! still are.

use std::ops::Range;

use super::{Finding, Severity, Subject, record_link};
use crate::clock::Timestamp;
use crate::coordinator::share::{Delay, ShareKey};
use crate::http::cluster::logs::FindPosition;
use crate::http::view::show::{Counted, Span};
use crate::http::{HttpContext, Services};
use crate::protocol::Offset;
use crate::security::{Operation, Resource};

/// The limit applies separately to waiting and to dropped dead letters.
const MAX_FINDINGS: usize = 20;

/// Returns the findings about one group or, with `None`, about every group that the caller may describe.
pub(super) fn find(
    services: &Services,
    cx: &HttpContext,
    group: Option<&str>,
    now: Timestamp,
) -> Vec<Finding> {
    let source_of = |key: &ShareKey| {
        let is_wanted = group.is_none_or(|group| group == key.group.as_str());
        cx.share_partition_topic(key).filter(|_| is_wanted)
    };
    // A cause names the dead-letter topic or the user who set it. Those are group configs, so showing the cause needs
    // the right to describe them.
    let explain = |key: &ShareKey, cause: &dyn ToString| {
        if cx.allows(Operation::DescribeConfigs, Resource::Group(&key.group)) {
            format!("The cause: {}.", cause.to_string().trim_end_matches('.'))
        } else {
            "The broker's log has the cause.".into()
        }
    };
    let undelivered = services.coordinators.shares.undelivered.snapshot();

    let waiting = undelivered.waiting.iter().filter_map(|(key, waiting)| {
        let source = source_of(key)?;
        let (topic, index, first) = (source.name.as_str(), key.index, waiting.first);
        Some(Finding {
            kind: "waiting-dead-letters".into(),
            identity: format!("{topic} {index} {}", key.group.as_str()),
            severity: Severity::Error,
            subject: Subject::group(&key.group).at(topic, index, Some(first.0)),
            title: format!("Dead letters of group {:.200} are waiting", key.group.as_str()),
            evidence: format!(
                "The first is for offset {first} of {topic}, partition {index}, and has waited for {}. {}",
                Span(now - waiting.since),
                explain(key, &waiting.cause)
            ),
            advice: match waiting.cause {
                Delay::Denied { .. } => {
                    "Grant that right, or have a user who has it make the group's dead-letter settings again. \
                     Until then the group gets no further than share.partition.max.record.locks past that offset."
                }
                Delay::Storage | Delay::Replicas | Delay::Unanswered(_) | Delay::NotCreated(..) => {
                    "The broker tries again every second. \
                     Until then the group gets no further than share.partition.max.record.locks past that offset."
                }
            }.into(),
            links: vec![record_link(topic, index, first.0)],
        })
    });

    let dropped = undelivered.dropped.iter().filter_map(|(key, dropped)| {
        let source = source_of(key)?;
        let (topic, index) = (source.name.as_str(), key.index);
        // Once retention has removed the records, there is nothing left to fetch.
        let log_start = services.ask_leader(&source, index, FindPosition::END).ok()?.0.log_start_offset;
        let runs = dropped.runs.iter().map(|run| run.start.max(log_start)..run.end);
        let runs = Vec::from_iter(runs.filter(|run| !run.is_empty()));
        let last = runs.last()?.end.0 - 1;
        Some(Finding {
            kind: "dropped-dead-letters".into(),
            identity: format!("{topic} {index} {}", key.group.as_str()),
            severity: Severity::Error,
            subject: Subject::group(&key.group).at(topic, index, Some(last)),
            title: format!(
                "Group {:.200} has dropped {}",
                key.group.as_str(),
                Counted(dropped.count as usize, "dead letter")
            ),
            evidence: format!(
                "The latest records are still in {topic}, partition {index}, at these offsets: {}. The last drop was {} ago. {}",
                Vec::from_iter(runs.iter().map(spell)).join(", "),
                Span(now - dropped.last_time),
                explain(key, &dropped.last_cause)
            ),
            advice: "The group will not get these records again. Mend the cause, and send them again from their pages.".into(),
            links: vec![record_link(topic, index, last)],
        })
    });
    waiting.take(MAX_FINDINGS).chain(dropped.take(MAX_FINDINGS)).collect()
}

fn spell(run: &Range<Offset>) -> String {
    let (first, last) = (run.start.0, run.end.0 - 1);
    if first == last { first.to_string() } else { format!("{first} to {last}") }
}

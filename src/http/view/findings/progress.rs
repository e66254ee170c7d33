//! The findings about a group that does not get on: it is stuck on a record, or it has stopped. `stuck` has the rules
//! for the first, and this file gathers their facts and words the result.

use std::collections::HashMap;

use super::stuck::{Commit, Facts, Stuck, Symptom, patience_ms};
use super::{Finding, MAX_PER_KIND_AND_GROUP, Severity, Subject, record_link};
use crate::clock::Timestamp;
use crate::coordinator::group::{Cause, MemberLabel, Rebalance, RebalanceCause};
use crate::http::cluster::clients::{ListReadings, Reading};
use crate::http::history::Stall;
use crate::http::lag::{GroupReport, Lag};
use crate::http::view::groups::holders;
use crate::http::view::links;
use crate::http::view::show::{Count, Counted, Span};
use crate::http::{HttpContext, Services};
use crate::security::{Operation, Resource};

/// A group has stopped once it has been without members, and records have been waiting, for this long.
const STOPPED_MS: i64 = 10_000;
/// How long a consumer that is no member may take to commit, if nothing tells its pace. Flink's can take minutes.
const UNKNOWN_PACE_MS: i64 = 10 * 60_000;

/// When a member went, who it was, and how.
type Departure<'a> = (Timestamp, &'a MemberLabel, RebalanceCause);

/// What is known about one of the group's partitions.
struct Place<'a> {
    lag: &'a Lag,
    stall: Option<Stall>,
    readings: Vec<Reading>,
}

pub(super) fn find(
    services: &Services,
    cx: &HttpContext,
    report: &GroupReport,
    rebalances: &[Rebalance],
    now: Timestamp,
) -> Vec<Finding> {
    let (description, places) = (&report.description, places(services, report));
    let holders = holders(description);
    let settled_ms = rebalances.first().map_or(i64::MAX, |last| now - last.ended.unwrap_or(now));
    let mut last_commits = HashMap::new();
    for lag in &report.lags {
        let members = holders.get(&(&lag.topic, lag.partition)).into_iter().flatten();
        for (member, at) in members.zip(lag.committed_at) {
            last_commits.entry(&member.id).and_modify(|last| *last = at.max(*last)).or_insert(at);
        }
    }
    // A commit after the last member has gone is from a tool, or from a consumer that assigns its own partitions.
    let last_commit = report.lags.iter().filter_map(|lag| lag.committed_at).max();
    let departure = departures(rebalances).next().filter(|(at, ..)| last_commit <= Some(*at));

    let stuck = places.iter().filter_map(|Place { lag, stall, readings }| {
        // A reader of committed records has to wait here, and the transaction has a finding of its own.
        let stall = stall.filter(|_| lag.position < lag.bounds.last_stable_offset);
        let holder = holders.get(&(&lag.topic, lag.partition)).and_then(|members| members.first());
        let departures =
            departures(rebalances).filter(|(at, ..)| stall.is_some_and(|stall| *at >= stall.since));
        let facts = Facts {
            position: lag.position,
            commit: lag.committed.map(|offset| Commit {
                offset,
                age_ms: lag.committed_at.map_or(i64::MAX, |at| now - at),
                step: lag.pace.step(),
                interval_ms: lag.pace.interval_ms(),
            }),
            stall_ms: stall.map(|stall| now - stall.since),
            is_without_members: description.members.is_empty() && departure.is_none(),
            holder: holder.map(|member| (&member.who, settled_ms)),
            activity_ms: holder.and_then(|member| last_commits.get(&member.id)).map(|at| now - *at),
            departed: departures.map(|(_, who, _)| who).collect(),
            commits_slowly: ["share", "streams"].contains(&description.kind)
                || description.assignor.as_str() == "stream",
            readings,
        };
        Some((*lag, facts.diagnose()?))
    });
    // A member that is held up in one partition stands still in all, so one that is seen to retry explains the others.
    let (retried, waiting): (Vec<_>, Vec<_>) = stuck.partition(|(_, stuck)| {
        matches!(stuck.symptom, Symptom::Refetches { .. } | Symptom::Restarts { .. })
    });
    let others = if retried.is_empty() { waiting.len().saturating_sub(1) } else { 0 };
    let shown = if retried.is_empty() { waiting } else { retried }.into_iter().take(MAX_PER_KIND_AND_GROUP);
    let mut findings =
        Vec::from_iter(shown.map(|(lag, stuck)| describe_stuck(cx, report, lag, &stuck, others)));
    if findings.is_empty() && description.members.is_empty() && settled_ms >= STOPPED_MS {
        findings.extend(stopped(report, &places, departure, now));
    }
    findings
}

fn places<'a>(services: &Services, report: &'a GroupReport) -> Vec<Place<'a>> {
    let is_running = !report.description.members.is_empty();
    let lags = report.lags.iter().filter(|lag| is_running || lag.unread() > 0);
    let lags = Vec::from_iter(lags.filter_map(|lag| Some((lag, services.replicas.topic(&lag.topic)?))));
    let readings =
        services.ask_leaders(lags.iter().map(|(lag, topic)| (&**topic, lag.partition, ListReadings)));
    let stalls = services.history.stalls.lock();
    let places = lags.iter().zip(readings).map(|((lag, _), readings)| {
        let stall = stalls.get(&(report.id.clone(), lag.topic.clone(), lag.partition)).copied();
        Place {
            lag,
            stall: stall.filter(|stall| stall.position == lag.position && lag.unread() > 0),
            // The members of a share group fetch in another way, so none of these can be theirs.
            readings: readings.ok().filter(|_| report.description.kind != "share").unwrap_or_default(),
        }
    });
    places.collect()
}

/// The members that have left or been evicted, the latest first.
fn departures(rebalances: &[Rebalance]) -> impl Iterator<Item = Departure<'_>> {
    rebalances.iter().flat_map(|rebalance| {
        rebalance.causes.iter().rev().filter_map(|cause| match cause {
            Cause::Member(who, how @ (RebalanceCause::Left | RebalanceCause::Evicted(_))) => {
                Some((rebalance.began, who, *how))
            }
            _ => None,
        })
    })
}

/// `others` is the number of other partitions that could as well hold the cause.
fn describe_stuck(
    cx: &HttpContext,
    report: &GroupReport,
    lag: &Lag,
    stuck: &Stuck,
    others: usize,
) -> Finding {
    let (group, topic, partition) = (report.id.as_str(), lag.topic.as_str(), lag.partition);
    let Stuck { first, last, .. } = *stuck;
    let (mut evidence, advice) = match stuck.symptom {
        Symptom::Refetches { times, for_ms } => (
            format!(
                "Its consumer keeps going back to offset {first}, and has fetched it {} times in {}.",
                Count(times.into()),
                Span(for_ms)
            ),
            "It fails there, and seeks back to try again. Look in its log for the error.",
        ),
        Symptom::Restarts { times } => (
            format!(
                "{} in a row were given offset {first}, and went without committing it.",
                Counted(times, "member")
            ),
            "The application may be crashing on that record. Look in its log for the error.",
        ),
        Symptom::Silent { for_ms } => (
            format!("Its consumer was given offset {first}, and has not fetched for {}.", Span(for_ms)),
            "It has stopped polling, or has paused. It may be retrying, or waiting for something else.",
        ),
        Symptom::Overdue { for_ms, usual_ms } => (
            format!(
                "It has not moved past offset {first} for {}, and it usually commits within {}.",
                Span(for_ms),
                Span(usual_ms.max(1000))
            ),
            "Its consumer may be retrying a record, or may have paused or stopped committing.",
        ),
        Symptom::Uncommitted { for_ms } => (
            format!("It has not committed past offset {first} in {}.", Span(for_ms)),
            "Its consumer may be retrying a record. If it commits rarely or never, nothing is wrong.",
        ),
    };
    if stuck.is_batch {
        evidence += &format!(
            " It commits several records at a time, so the cause may be any from {first} to {last}."
        );
    } else if last > first {
        evidence += &format!(" If it works in batches, the cause may be any record from {first} to {last}.");
    }
    if stuck.has_namesakes && lag.committed.is_none() {
        evidence +=
            " Another consumer there has the same client.id, so give each its own to be sure of the group.";
    }
    if others > 0 {
        evidence += &format!(
            " It stands still in {} too, where the cause may be.",
            Counted(others, "other partition")
        );
    }
    let mut links = vec![record_link(topic, partition, first.0)];
    if last > first {
        links.push((
            format!("See the records from offset {first}"),
            links::records_from(topic, partition, first.0),
        ));
    }
    let is_waiting = matches!(stuck.symptom, Symptom::Overdue { .. } | Symptom::Uncommitted { .. });
    let may_commit_by_timer = lag.pace.interval_ms().is_none_or(|interval_ms| interval_ms >= 1000);
    if is_waiting && may_commit_by_timer && lag.committed_at.is_some() && first > lag.bounds.log_start_offset
    {
        evidence += " librdkafka's automatic commit passes the record that is being worked on, so with that it is the one before.";
        links.push(record_link(topic, partition, first.0 - 1));
    }
    if cx.allows(Operation::Read, Resource::Group(group))
        && cx.allows(Operation::Read, Resource::Topic(topic))
    {
        let skip = |text: String, skipped: i64| (text, links::reset_to(group, topic, partition, skipped + 1));
        links.push(skip(format!("Skip offset {first}"), first.0));
        links.extend(stuck.is_batch.then(|| skip(format!("Skip offsets {first} to {last}"), last.0)));
    }
    let place =
        if stuck.is_batch { format!("on offsets {first} to {last}") } else { format!("at offset {first}") };
    Finding {
        kind: "stuck-group".into(),
        identity: format!("{topic} {partition} {first} {group}"),
        severity: if stuck.is_certain { Severity::Error } else { Severity::Warning },
        subject: Subject {
            last_offset: Some(last.0),
            ..Subject::group(group).at(topic, partition, Some(first.0))
        },
        title: format!(
            "Group {group:.200} {} stuck {place} of {topic}, partition {partition}",
            if stuck.is_certain { "is" } else { "may be" }
        ),
        evidence,
        advice: advice.into(),
        links,
    }
}

/// Reports a group without members whose topics are still being written to.
fn stopped(
    report: &GroupReport,
    places: &[Place<'_>],
    departure: Option<Departure<'_>>,
    now: Timestamp,
) -> Option<Finding> {
    let is_left_behind = |Place { lag, stall, readings }: &&Place<'_>| {
        let may_be_read = departure.is_none()
            && readings
                .iter()
                .any(|it| !it.is_closed && it.given.is_some_and(|given| given.end > lag.position));
        let wait_ms = if may_be_read {
            lag.pace.interval_ms().map_or(UNKNOWN_PACE_MS, patience_ms)
        } else {
            STOPPED_MS
        };
        stall.and_then(|stall| stall.grew_at).is_some_and(|grew_at| now - grew_at >= wait_ms)
    };
    let lag = places.iter().find(is_left_behind)?.lag;
    let history = match departure {
        Some((at, who, how)) => {
            format!("Its last member, {who}, {} ({} ago).", how.describe(), Span(now - at))
        }
        None => "It has no members, and does not commit.".into(),
    };
    let unread = report.lags.iter().map(Lag::unread).fold(0, i64::saturating_add);
    Some(Finding {
        kind: "stopped-group".into(),
        identity: report.id.to_string(),
        severity: Severity::Warning,
        subject: Subject { topic: Some(lag.topic.to_string()), ..Subject::group(&report.id) },
        title: format!("Group {:.200} has stopped, and records keep coming", report.id.as_str()),
        evidence: format!("{history} Its lag has grown to {}.", Count(unread)),
        advice: "Start its consumers again. If it is no longer needed, delete it.".into(),
        links: Vec::new(),
    })
}

//! The findings about a group's members: those that keep dropping out, and those that have nothing to do.

use std::collections::{BTreeMap, BTreeSet};

use super::{Connection, Finding, MAX_FINDINGS, MAX_PER_KIND_AND_GROUP, Severity, Subject};
use crate::clock::Timestamp;
use crate::coordinator::group::{Cause, MemberDescription, Rebalance, RebalanceCause};
use crate::http::lag::GroupReport;
use crate::http::view::links;
use crate::http::view::show::{Counted, Span};
use crate::http::{HttpContext, Services};
use crate::protocol::StrBytes;
use crate::security::{Operation, Resource};

const EVICTIONS: usize = 3;
/// It leaves room for three overruns of the default `max.poll.interval.ms`, which is 5 minutes.
const EVICTIONS_WITHIN_MS: i64 = 30 * 60_000;
const MAX_NAMED_MEMBERS: usize = 5;
const POLL_ADVICE: &str = "Each time, the group rebalances and uncommitted records are read again. \
                           Do less work between two polls, or raise max.poll.interval.ms.";

fn repeated_eviction(
    group: &str,
    (name, host): (&str, &str),
    evidence: String,
    advice: &'static str,
) -> Finding {
    Finding {
        kind: "repeated-eviction".into(),
        identity: format!("{name:?} {host} {group}"),
        severity: Severity::Error,
        subject: Subject::group(group),
        title: format!("{name} keeps being evicted from group {group:.200}"),
        evidence,
        advice: advice.into(),
        links: Vec::new(),
    }
}

/// Finds the members that have been evicted repeatedly of late.
pub(super) fn evictions(report: &GroupReport, rebalances: &[Rebalance], now: Timestamp) -> Vec<Finding> {
    // An evicted member rejoins under a new id, so it is identified by its name and host.
    let mut members = BTreeMap::<_, Vec<(Timestamp, RebalanceCause)>>::new();
    for rebalance in rebalances.iter().filter(|rebalance| now - rebalance.began <= EVICTIONS_WITHIN_MS) {
        for cause in &rebalance.causes {
            if let Cause::Member(who, how @ RebalanceCause::Evicted(_)) = cause {
                members.entry((&*who.name, &*who.host)).or_default().push((rebalance.began, *how));
            }
        }
    }
    // Members with the same name and host that are evicted in the same rebalance count as one eviction.
    members.values_mut().for_each(|times| times.dedup_by_key(|(began, _)| *began));
    members.retain(|_, times| times.len() >= EVICTIONS);
    let findings = members.into_iter().map(|(who, times)| {
        let ((_, how), (first, _)) = (times[0], times[times.len() - 1]);
        let evidence = format!(
            "A member of that name at {} was evicted {} times in the last {}. The last time, it {}.",
            who.1,
            times.len(),
            Span(now - first),
            how.describe()
        );
        let advice = if how == RebalanceCause::STOPPED_POLLING {
            POLL_ADVICE
        } else {
            "Each eviction rebalances the group. Look for crashes, long pauses between polls, or a session timeout that is too short."
        };
        repeated_eviction(&report.id, who, evidence, advice)
    });
    findings.take(MAX_PER_KIND_AND_GROUP).collect()
}

/// Finds the connected clients that keep overrunning `max.poll.interval.ms` without saying so, in one group or in any.
pub(super) fn overruns(
    services: &Services,
    cx: &HttpContext,
    connections: &[Connection],
    wanted: Option<&str>,
) -> Vec<Finding> {
    let findings = connections.iter().filter_map(|Connection { client, observed }| {
        let ages = observed.overruns.iter().map(|at| services.age_ms(*at));
        let ages = Vec::from_iter(ages.filter(|age_ms| *age_ms <= EVICTIONS_WITHIN_MS));
        let group = observed.group.as_deref().filter(|_| ages.len() >= EVICTIONS)?;
        if wanted.is_some_and(|wanted| wanted != group)
            || !cx.allows(Operation::Describe, Resource::Group(group))
        {
            return None;
        }
        let evidence = format!(
            "It has left and come back on the same connection {} times in the last {}, as a consumer does that \
             did not poll within max.poll.interval.ms.",
            ages.len(),
            Span(ages[0])
        );
        let who = (client.client_id.as_str(), &*client.address.to_string());
        let mut finding = repeated_eviction(group, who, evidence, POLL_ADVICE);
        if wanted.is_none() {
            finding.links.push(("See the group".into(), links::group(group)));
        }
        Some(finding)
    });
    findings.take(MAX_FINDINGS).collect()
}

/// Reports the members that have been given nothing, and says why. One whose topics do not exist has its own finding.
pub(super) fn idle(services: &Services, report: &GroupReport) -> Option<Finding> {
    let (description, group) = (&report.description, report.id.as_str());
    if description.kind == "share" || description.not_ready.is_some() || report.hides_subscriptions {
        return None;
    }
    let size = |name: &StrBytes| services.replicas.topic(name).map_or(0, |topic| topic.partitions.len());
    let has_topic = |member: &&MemberDescription| member.topics.iter().any(|name| size(name) > 0);
    let is_reported =
        |member: &&MemberDescription| member.is_idle && (member.topics.is_empty() || has_topic(member));
    let idle = Vec::from_iter(description.members.iter().filter(is_reported));
    let first = *idle.first()?;
    let rivals = description.members.iter().filter(|member| !member.topics.is_disjoint(&first.topics));
    let topics = BTreeSet::from_iter(first.topics.iter().filter(|name| size(name) > 0));
    let (rivals, partitions) = (rivals.count(), topics.iter().map(|name| size(name)).sum::<usize>());
    let largest = topics.iter().map(|name| size(name)).max().unwrap_or(0);
    let counts = format!("It has {} for {}", Counted(rivals, "consumer"), Counted(partitions, "partition"));

    let (title, cause, advice) = if topics.is_empty() {
        (
            "a consumer without a topic",
            "A subscription matches no topic".into(),
            "Check the names or the pattern that the consumer subscribes to.",
        )
    } else if rivals > partitions {
        (
            "more consumers than partitions",
            counts,
            "A partition goes to one consumer. To use them all, add partitions, or use a share group.",
        )
    } else if description.assignor.as_str() == "range" && rivals > largest {
        (
            "idle consumers, because of the range assignor",
            format!("{counts}, but range divides each topic on its own, and the largest has {largest}"),
            "To spread all the partitions, use the assignor cooperative-sticky or roundrobin, \
             or uniform under group.protocol=consumer.",
        )
    } else {
        (
            "idle consumers",
            format!("{counts}, but the assignor {:.40} has not used them all", description.assignor.as_str()),
            "The members may subscribe to different topics, or the assignor may keep partitions together on purpose.",
        )
    };
    let names = Vec::from_iter(idle.iter().take(MAX_NAMED_MEMBERS).map(|member| member.who.to_string()));
    let others = if idle.len() > MAX_NAMED_MEMBERS { " and others" } else { "" };
    Some(Finding {
        kind: "idle-consumers".into(),
        identity: group.into(),
        severity: Severity::Warning,
        subject: Subject::group(group),
        title: format!("Group {group:.200} has {title}"),
        evidence: format!("{cause}, which leaves {} idle: {}{others}.", idle.len(), names.join(", ")),
        advice: advice.into(),
        links: Vec::new(),
    })
}

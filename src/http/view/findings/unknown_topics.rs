//! The findings about clients that wait for a topic which nobody has made, most often because its name is misspelt.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Connection, Finding, MAX_PER_KIND_AND_GROUP, Severity, Subject};
use crate::http::cluster::logs::FindPosition;
use crate::http::lag::GroupReport;
use crate::http::view::links;
use crate::http::{HttpContext, Services};
use crate::metrics::ASKS_AGAIN_WITHIN;
use crate::replica::Topic;
use crate::security::{Operation, Resource};

/// A program may look for a topic, and create it a moment later.
const MISSING_MS: i64 = 10_000;
const MAX_TYPOS: usize = 2;
/// Each one is compared with the name of every topic.
const MAX_MISSING_TOPICS: usize = 20;

/// Returns the topic that a name may be a misspelling of. Names that differ only in their numbers are meant to.
fn nearest(services: &Services, cx: &HttpContext, name: &str) -> Option<String> {
    let letters = |name: &str| name.replace(|char: char| char.is_ascii_digit(), "");
    let topics = cx.topics(services);
    let others = topics.iter().map(|topic| topic.name.as_str());
    let others = others
        .filter(|other| other.len().abs_diff(name.len()) <= MAX_TYPOS && letters(other) != letters(name));
    let distances =
        others.map(|other| (strsim::osa_distance(&other.to_lowercase(), &name.to_lowercase()), other));
    let (distance, nearest) = distances.min()?;
    (distance <= MAX_TYPOS.min(name.len() / 3)).then(|| nearest.into())
}

fn finding(
    subject: Subject,
    topic: &str,
    title: String,
    mut evidence: String,
    nearest: Option<String>,
) -> Finding {
    if let Some(nearest) = &nearest {
        evidence += &format!(" The nearest name is {nearest}.");
    }
    Finding {
        kind: "unknown-topic".into(),
        identity: topic.into(),
        severity: Severity::Warning,
        subject: Subject { topic: Some(topic.into()), ..subject },
        title,
        evidence,
        advice: "Check the spelling in the client. If it is right, the topic's producer has yet to start."
            .into(),
        links: Vec::from_iter(nearest.map(|name| (format!("See {name}"), links::topic(&name)))),
    }
}

/// Finds the topics that a group's members subscribe to in vain.
pub(super) fn of_group(services: &Services, cx: &HttpContext, report: &GroupReport) -> Vec<Finding> {
    if report.description.kind == "streams" {
        return Vec::new();
    }
    let members = &report.description.members;
    let subscribers = BTreeMap::from_iter(
        members.iter().flat_map(|it| it.topics.iter().map(move |topic| (topic.as_str(), &it.who))),
    );
    let missing = subscribers.keys().filter(|name| services.replicas.topic(name).is_none());
    // Java's consumer has a missing topic created, and then waits on it for ever.
    let created = subscribers.keys().filter(|name| services.metrics.was_auto_created(name));
    let unwritten =
        never_written(services, created.filter_map(|name| services.replicas.topic(name)).collect());
    // A topic that does not exist is certain to be a finding, so those come first.
    let suspects = missing.map(|name| (*name, false));
    let suspects = suspects.chain(unwritten.iter().map(|topic| (topic.name.as_str(), true)));
    let findings = suspects.take(MAX_MISSING_TOPICS).filter_map(|(name, exists)| {
        let nearest = nearest(services, cx, name).filter(|other| !subscribers.contains_key(other.as_str()));
        let (problem, evidence) = if exists {
            nearest.as_ref()?;
            (
                "may be misspelt",
                "The topic was created only because a client asked for it, and it has never had a record."
                    .into(),
            )
        } else {
            ("does not exist", format!("The member {} gets nothing from it.", subscribers[name]))
        };
        let title = format!("Group {:.200} subscribes to {name:.249}, which {problem}", report.id.as_str());
        Some(finding(Subject::group(&report.id), name, title, evidence, nearest))
    });
    findings.take(MAX_PER_KIND_AND_GROUP).collect()
}

/// Keeps the topics that have never had a record. A partition whose leader does not answer may have had some.
fn never_written(services: &Services, topics: Vec<Arc<Topic>>) -> Vec<Arc<Topic>> {
    let ends = services.ask_about_topics(&topics, FindPosition::END);
    let are_empty = ends.iter().map(|ends| ends.iter().all(|end| end.is_some_and(|(_, end)| end.0 == 0)));
    topics.into_iter().zip(are_empty).filter_map(|(topic, is_empty)| is_empty.then_some(topic)).collect()
}

/// Finds the topics that connected clients have asked for in vain. librdkafka leaves such a topic out of its subscription,
/// and does not join its group at all if it has no other.
pub(super) fn of_clients(services: &Services, cx: &HttpContext, connections: &[Connection]) -> Vec<Finding> {
    let mut missing = BTreeMap::new();
    for Connection { client, observed } in connections {
        for (name, first, last) in &observed.missing_topics {
            let is_wanted = last > first && services.age_ms(*last) < ASKS_AGAIN_WITHIN.as_millis() as i64;
            let is_missing =
                is_wanted && services.age_ms(*first) >= MISSING_MS && services.replicas.topic(name).is_none();
            if is_missing && missing.len() < MAX_MISSING_TOPICS && cx.can_describe_topic(name) {
                missing.insert(name.as_str(), (observed, client));
            }
        }
    }
    let findings = missing.into_iter().filter_map(|(name, (observed, client))| {
        let (id, nearest) = (&client.client_id, nearest(services, cx, name));
        // A client has several connections, and any of them may have looked for its group.
        let is_consumer = connections.iter().any(|Connection { client: other, observed }| {
            observed.group.is_some() && other.client_id == *id && other.address == client.address
        });
        // An admin client may ask only to learn that a topic is not there.
        if !is_consumer && nearest.is_none() {
            return None;
        }
        if !cx.allows(Operation::Describe, Resource::Cluster) {
            let title = format!("A client asks for {name}, which does not exist");
            return Some(finding(Subject::default(), name, title, "It is still connected.".into(), nearest));
        }
        let group =
            observed.group.as_deref().filter(|group| cx.allows(Operation::Describe, Resource::Group(group)));
        let subject =
            Subject { client_id: Some(id.clone()), group: group.map(String::from), ..Subject::default() };
        let title = format!("Client {id} asks for {name}, which does not exist");
        Some(finding(subject, name, title, format!("It is connected from {}.", client.address), nearest))
    });
    findings.collect()
}

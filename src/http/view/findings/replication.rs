//! The findings about a cluster: partitions that lack replicas or a leader, and nodes that do not answer. The latter
//! also say what the other findings may be missing.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Finding, MAX_FINDINGS, Severity, Subject};
use crate::http::Services;
use crate::http::cluster::gather::Gathered;
use crate::http::view::links;
use crate::http::view::show::{Counted, first_ids, ids};
use crate::http::view::topics::Health;
use crate::replica::Topic;

/// One broker that is down can ail every topic, and that must leave room for other findings.
const MAX_PER_KIND: usize = MAX_FINDINGS / 5;

pub(super) fn find<A>(services: &Services, topics: &[Arc<Topic>], gathered: &Gathered<A>) -> Vec<Finding> {
    if !services.is_cluster() {
        return Vec::new();
    }
    let mut findings = Vec::new();
    if services.quorum.is_some() && services.active_controller().is_none() {
        findings.push(about_cluster(
            "no-controller",
            format!("Node {} is in touch with no active controller", services.metadata.config().node_id),
            "What it shows of brokers, leaders and in-sync replicas may be out of date.".into(),
            "Most of the controllers must be running, and reach each other. Until then no leader is replaced, \
             and no topic, schema, ACL or user can be changed.",
        ));
    }
    for (id, problem) in &gathered.failures {
        findings.push(about_cluster(
            "silent-broker",
            format!("Broker {id} cannot be asked"),
            format!("Findings about its groups and transactions are missing: {problem}."),
            "If it is down, the controller soon gives its partitions to others. If not, look at the network and its log.",
        ));
    }
    if let Some(missing) = &gathered.missing_groups {
        findings.push(about_cluster(
            "unavailable-groups",
            "Some groups have no coordinator that answers".into(),
            missing.clone(),
            "This passes in seconds if a coordinator is only moving. If not, start the brokers that are down.",
        ));
    }
    for health in [Health::Offline, Health::UnderMinimum, Health::UnderReplicated] {
        findings.extend(topics.iter().filter_map(|topic| about_topic(topic, health)).take(MAX_PER_KIND));
    }
    findings
}

/// Reports that none of this process's brokers serves clients, which only a test's orders can bring about.
pub(super) fn stopped_brokers(services: &Services) -> Option<Finding> {
    let serves = |id| services.is_running(id) && !services.faults.links.is_paused(id);
    if services.quorum.is_some() || services.metadata.brokers().ids().any(serves) {
        return None;
    }
    let finding = about_cluster(
        "stopped-brokers",
        "No broker is running".into(),
        "Every broker has been stopped, killed or paused, so no client gets an answer.".into(),
        "Start or resume one.",
    );
    Some(Finding { links: vec![("See the brokers".into(), links::FAULTS.into())], ..finding })
}

fn about_cluster(kind: &'static str, title: String, evidence: String, advice: &'static str) -> Finding {
    Finding {
        kind: kind.into(),
        identity: title.clone(),
        severity: Severity::Error,
        subject: Subject::default(),
        title,
        evidence,
        advice: advice.into(),
        links: Vec::new(),
    }
}

/// Reports all of a topic's partitions that have this health, if there are any.
fn about_topic(topic: &Topic, health: Health) -> Option<Finding> {
    let (kind, severity, ailment, advice) = match health {
        Health::Good => return None,
        Health::Offline => (
            "offline-partitions",
            Severity::Error,
            "without a leader",
            "Nobody can read or write there until a broker with all of their records is back.",
        ),
        Health::UnderMinimum => (
            "under-min-in-sync",
            Severity::Error,
            "with fewer replicas in sync than min.insync.replicas",
            "Writes with acks=all are refused there, and no new record can be read. Bring those brokers back.",
        ),
        Health::UnderReplicated => (
            "under-replicated",
            Severity::Warning,
            "with a replica out of sync",
            "Clients still work, but with fewer copies. Those brokers are down, or are still catching up.",
        ),
    };
    let (mut indexes, mut absent) = (Vec::new(), BTreeSet::new());
    for (index, partition) in (0..).zip(&topic.partitions) {
        if Health::of(topic, partition) == health {
            let in_sync = if health == Health::Offline { Vec::new() } else { partition.in_sync_replicas() };
            absent.extend(partition.placement().replicas.into_iter().filter(|id| !in_sync.contains(id)));
            indexes.push(index);
        }
    }
    let (name, first) = (topic.name.as_str(), *indexes.first()?);
    Some(Finding {
        kind: kind.into(),
        identity: name.into(),
        severity,
        subject: Subject::default().at(name, first, None),
        title: format!("{name} has {} {ailment}", Counted(indexes.len(), "partition")),
        evidence: format!(
            "The partitions: {}. The brokers that are missing: {}.",
            first_ids(&indexes),
            ids(&Vec::from_iter(absent))
        ),
        advice: advice.into(),
        links: vec![("See the topic".into(), links::topic(name))],
    })
}

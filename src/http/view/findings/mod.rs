//! Detects common problems, and explains each with its evidence. Each module has the rules for one kind of subject, and
//! docs/console.md states them.

mod dead_letters;
mod members;
mod progress;
mod replication;
mod stuck;
mod transactions;
mod unknown_topics;
mod writes;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::links;
use crate::clock::Timestamp;
use crate::coordinator::group::Rebalance;
use crate::http::cluster::Kind;
use crate::http::cluster::gather::BrokerQuestion;
use crate::http::cluster::logs::DescribeLog;
use crate::http::lag::GroupReport;
use crate::http::{HttpContext, Services};
use crate::metrics::{ClientActivity, Observed};

/// The most findings of one kind that are shown about one group.
const MAX_PER_KIND_AND_GROUP: usize = 3;
const MAX_FINDINGS: usize = 100;

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::http) enum Severity {
    /// Records are not being read, or are not stored as they were meant.
    Error,
    /// It may be as it was meant to be, or it only costs capacity: a group has stopped, or a copy is behind.
    Warning,
}

#[derive(Serialize, Deserialize)]
pub(in crate::http) struct Finding {
    /// A name for programs, which `openapi.json` lists.
    pub kind: Cow<'static, str>,
    /// What tells this finding from others of its kind. It does not change while the problem lasts.
    identity: String,
    pub severity: Severity,
    pub subject: Subject,
    pub title: String,
    pub evidence: String,
    pub advice: Cow<'static, str>,
    /// Each link's text and address.
    pub links: Vec<(String, String)>,
}

/// What a finding is about, for programs, which should not have to read its sentences.
#[derive(Default, Serialize, Deserialize)]
pub(in crate::http) struct Subject {
    pub group: Option<String>,
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
    /// The last of the records from `offset` on that may be the cause.
    pub last_offset: Option<i64>,
    pub transactional_id: Option<String>,
    pub client_id: Option<String>,
    /// Where the record at `offset` was stored again.
    pub duplicate_offset: Option<i64>,
}

impl Subject {
    fn group(id: &str) -> Self {
        Self { group: Some(id.into()), ..Self::default() }
    }

    fn at(self, topic: &str, partition: i32, offset: Option<i64>) -> Self {
        Self { topic: Some(topic.into()), partition: Some(partition), offset, ..self }
    }
}

impl Finding {
    /// Returns an id that is safe in a URL, whatever names the clients chose.
    pub fn id(&self) -> String {
        format!("{}-{:016x}", self.kind, XxHash3_128::oneshot(self.identity.as_bytes()) as u64)
    }
}

/// An open connection, with a copy of what its requests have shown so far.
struct Connection {
    client: Arc<ClientActivity>,
    observed: Observed,
}

fn connections(services: &Services) -> Vec<Connection> {
    let clients = services.metrics.activities().into_iter();
    clients.map(|client| Connection { observed: client.observed(), client }).collect()
}

/// Returns the text and the address of a link to one record.
fn record_link(topic: &str, partition: i32, offset: i64) -> (String, String) {
    (format!("See the record at offset {offset}"), links::record(topic, partition, offset))
}

/// Returns the findings about all that the caller may describe, the most severe first.
pub(in crate::http) async fn all(cx: &HttpContext) -> Vec<Finding> {
    let gathered = cx.ask_every_broker(&ListFindings::All).await;
    let of_cluster = |services: &Services| {
        let (now, mut topics) = (services.replicas.clock().timestamp(), cx.topics(services));
        let mut findings = Vec::from_iter(replication::stopped_brokers(services));
        findings.extend(replication::find(services, &topics, &gathered));
        findings.extend(gathered.answers.into_iter().flatten());
        topics.retain(|topic| !services.is_cluster() || services.history.has_steady_leaders(topic, now));
        let logs = services.ask_about_topics(&topics, DescribeLog { counts_records: false });
        let hot = topics.iter().zip(logs).filter_map(|(topic, logs)| writes::hot_partition(topic, &logs));
        findings.extend(hot.take(MAX_FINDINGS));
        findings
    };
    ranked(cx.work(of_cluster).await)
}

/// Puts the most severe first, and keeps the first of each that was found in two ways, or by two brokers.
pub(in crate::http) fn ranked(mut findings: Vec<Finding>) -> Vec<Finding> {
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.id()));
    findings.sort_by_key(|finding| finding.severity);
    findings.truncate(MAX_FINDINGS);
    findings
}

/// Asks a broker for the findings about the groups and transactions that it coordinates.
#[derive(Serialize, Deserialize)]
pub(in crate::http) enum ListFindings {
    All,
    /// Only what a group's coordinator may not know itself: its dead letters, and what its clients' connections show.
    Of(String),
}

impl BrokerQuestion for ListFindings {
    type Answer = Vec<Finding>;
    const KIND: Kind = Kind::ListFindings;

    fn answer(&self, cx: &HttpContext, services: &Services) -> Vec<Finding> {
        let now = services.replicas.clock().timestamp();
        let connections = connections(services);
        if let Self::Of(group) = self {
            let mut findings = dead_letters::find(services, cx, Some(group), now);
            findings.extend(members::overruns(services, cx, &connections, Some(group)));
            return findings;
        }
        let (ids, topics) = (cx.group_ids(), cx.topics(services));
        let reports = ids.iter().filter_map(|id| cx.group_report(services, id));
        let of_groups = reports.flat_map(|report| {
            let mut findings = of_group(services, cx, &report, &cx.rebalances(services, &report.id), now);
            for finding in &mut findings {
                finding.links.push(("See the group".into(), links::group(&report.id)));
            }
            findings
        });
        let mut findings = transactions::find(services, cx, now);
        findings.extend(dead_letters::find(services, cx, None, now));
        findings.extend(topics.iter().flat_map(|topic| writes::stored_twice(topic)).take(MAX_FINDINGS));
        findings.extend(of_groups.take(MAX_FINDINGS));
        findings.extend(members::overruns(services, cx, &connections, None));
        findings.extend(unknown_topics::of_clients(services, cx, &connections));
        findings
    }
}

pub(in crate::http) fn of_group(
    services: &Services,
    cx: &HttpContext,
    report: &GroupReport,
    rebalances: &[Rebalance],
    now: Timestamp,
) -> Vec<Finding> {
    let mut findings = progress::find(services, cx, report, rebalances, now);
    findings.extend(members::evictions(report, rebalances, now));
    findings.extend(unknown_topics::of_group(services, cx, report));
    findings.extend(members::idle(services, report));
    findings
}

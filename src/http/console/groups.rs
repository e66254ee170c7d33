//! The list of groups, and one group: who holds what, how far behind it is, and why it rebalanced.

use std::collections::HashMap;

use askama::Template;
use serde::Deserialize;

use super::chart::{Chart, MAX_LINES};
use super::findings::{self, Finding};
use super::page::{Form, Page, Problem, Section};
use super::pager::{Listing, Pager};
use super::show::{self, Count, Counted, Span, Time};
use super::{letter_findings, links};
use crate::clock::Timestamp;
use crate::coordinator::group::{Cause, Rebalance, RebalanceCause, Who};
use crate::http::lag::{GroupReport, Lag};
use crate::http::{Services, Visitor};
use crate::protocol::StrBytes;
use crate::security::{Operation, Resource};

const MAX_MEMBERS: usize = 200;
/// For one member.
const MAX_TOPICS: usize = 8;
const MAX_PARTITIONS: usize = 32;
const MAX_REBALANCES: usize = 25;

struct Summary {
    report: GroupReport,
    idle: usize,
    lag: Option<Count>,
    topics: Vec<StrBytes>,
}

impl Summary {
    fn of(report: GroupReport) -> Self {
        let mut topics = Vec::from_iter(report.lags.iter().map(|lag| lag.topic.clone()));
        topics.dedup();
        Self {
            idle: report.description.members.iter().filter(|member| member.is_idle).count(),
            lag: report.lags.iter().map(Lag::unread).reduce(i64::saturating_add).map(Count),
            topics,
            report,
        }
    }

    fn tone(&self) -> &'static str {
        match self.report.description.state {
            "Stable" => "good",
            "Empty" => "",
            _ => "warn",
        }
    }
}

#[derive(Template)]
#[template(path = "groups.html")]
struct Groups<'a> {
    listing: &'a Listing,
    rows: Vec<Summary>,
    pager: Pager,
}

pub(super) async fn list(visitor: Visitor, Form(listing): Form<Listing>) -> Page {
    let list = |services: &Services| {
        let mut ids = visitor.group_ids();
        ids.retain(|id| listing.matches(id));
        let (shown, pager) = listing.page(&ids, "/console/groups", &[]);
        let rows = shown.iter().filter_map(|id| visitor.report_on(services, id)).map(Summary::of).collect();
        visitor.page(Section::Groups, "Groups", &Groups { listing: &listing, rows, pager })
    };
    visitor.work(list).await
}

#[derive(Deserialize)]
pub(super) struct Asked {
    id: String,
    #[serde(default)]
    skip: usize,
}

#[derive(Template)]
#[template(path = "group.html")]
struct Group<'a> {
    summary: &'a Summary,
    findings: Vec<Finding>,
    chart: Chart,
    /// Each with the members that hold it.
    lags: Vec<(&'a Lag, Vec<&'a Who>)>,
    pager: Pager,
    rebalances: Vec<Rebalance>,
    now: Timestamp,
}

impl Visitor {
    /// The right comes before the lookup, so that a refusal does not reveal which groups exist.
    pub(super) fn group(
        &self,
        services: &Services,
        id: &str,
        operation: Operation,
    ) -> Result<GroupReport, Problem> {
        self.authorize(operation, Resource::Group(id))?;
        self.report_on(services, &id.to_owned().into())
            .ok_or_else(|| Problem::not_found(format!("There is no group {id}.")))
    }
}

pub(super) async fn show(visitor: Visitor, Form(asked): Form<Asked>) -> Page {
    let show = |services: &Services| {
        let summary = Summary::of(visitor.group(services, &asked.id, Operation::Describe)?);
        let (report, now) = (&summary.report, services.replicas.clock().timestamp());
        let mut holders = HashMap::<_, Vec<&Who>>::new();
        for member in &report.description.members {
            for (topic, indexes) in &member.held {
                indexes
                    .iter()
                    .for_each(|index| holders.entry((topic, *index)).or_default().push(&member.who));
            }
        }
        let (shown, pager) =
            Listing::from(asked.skip).page(&report.lags, "/console/group", &[("id", &asked.id)]);
        let lags =
            shown.iter().map(|lag| (lag, holders.remove(&(&lag.topic, lag.partition)).unwrap_or_default()));
        let mut rebalances = visitor.rebalances(services, &report.id);
        let mut findings = letter_findings::find(services, &visitor, Some(&asked.id), now);
        findings.extend(findings::of_group(services, report, &rebalances, now));
        rebalances.truncate(MAX_REBALANCES);
        let body = Group {
            summary: &summary,
            findings,
            chart: chart(services, &summary),
            lags: lags.collect(),
            pager,
            rebalances,
            now,
        };
        visitor.page(Section::Groups, &asked.id, &body)
    };
    visitor.work(show).await
}

/// A topic has one colour on the page.
fn colour(summary: &Summary, topic: &StrBytes) -> usize {
    summary.topics.binary_search(topic).unwrap_or(0) % MAX_LINES
}

/// Of the topics that it is furthest behind in.
fn chart(services: &Services, summary: &Summary) -> Chart {
    let history = services.history.lags.lock();
    let mut series = Vec::from_iter(
        summary
            .topics
            .iter()
            .filter_map(|topic| Some((topic, history.get(&(summary.report.id.clone(), topic.clone()))?))),
    );
    series.sort_by_key(|(_, points)| std::cmp::Reverse(points.back().map(|(_, lag)| *lag)));
    series.truncate(MAX_LINES);
    series.sort_by_key(|(topic, _)| *topic);
    let lines = series.into_iter().map(|(topic, points)| {
        (topic.to_string(), points.iter().map(|(time, lag)| (*time, *lag as f64)).collect())
    });
    Chart::new("Lag over time", lines.collect(), show::rounded)
}

impl Visitor {
    /// Without what they tell of topics that the visitor may not describe.
    pub(super) fn rebalances(&self, services: &Services, id: &StrBytes) -> Vec<Rebalance> {
        let groups = services.coordinators.groups.runtime.shard(id).and_then(|shard| shard.machine().ok());
        let mut rebalances =
            groups.map(|mut groups| groups.rebalances(id, &*services.metadata)).unwrap_or_default();
        for rebalance in &mut rebalances {
            let hidden = rebalance.moves.extract_if(.., |moved| !self.sees_topic(&moved.topic));
            rebalance.moved_count =
                rebalance.moved_count.saturating_sub(hidden.map(|moved| moved.count).sum());
            rebalance
                .causes
                .retain(|cause| !matches!(cause, Cause::Topic(topic, ..) if !self.sees_topic(topic)));
        }
        rebalances
    }
}

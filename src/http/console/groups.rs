//! The list of groups, and the page of one group, which shows its assignment, its lag and why it rebalanced.

use std::collections::HashMap;

use askama::Template;
use serde::Deserialize;

use super::chart::{Chart, MAX_LINES};
use super::findings::{self, Finding};
use super::page::{ErrorPage, Form, Page, Section};
use super::pager::{Listing, Pager};
use super::show::{self, Count, Counted, Span, Time};
use super::{dead_letter_findings, links};
use crate::clock::Timestamp;
use crate::coordinator::group::{Cause, MemberLabel, Rebalance, RebalanceCause};
use crate::http::lag::{GroupReport, Lag};
use crate::http::{HttpContext, Services};
use crate::protocol::StrBytes;
use crate::security::{Operation, Resource};

const MAX_MEMBERS: usize = 200;
/// The most topics that are shown for one member.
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

    fn badge_class(&self) -> &'static str {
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

pub(super) async fn list(cx: HttpContext, Form(listing): Form<Listing>) -> Page {
    let list = |services: &Services| {
        let mut ids = cx.group_ids();
        ids.retain(|id| listing.matches(id));
        let (shown, pager) = listing.page(&ids, "/console/groups", &[]);
        let rows = shown.iter().filter_map(|id| cx.group_report(services, id)).map(Summary::of).collect();
        cx.page(Section::Groups, "Groups", &Groups { listing: &listing, rows, pager })
    };
    cx.work(list).await
}

#[derive(Deserialize)]
pub(super) struct GroupQuery {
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
    /// Each partition's lag, with the members that the partition is assigned to.
    lags: Vec<(&'a Lag, Vec<&'a MemberLabel>)>,
    pager: Pager,
    rebalances: Vec<Rebalance>,
    now: Timestamp,
}

impl HttpContext {
    /// Returns a group's report. It authorizes before the lookup, so that a refusal does not reveal which groups exist.
    pub(super) fn group(
        &self,
        services: &Services,
        id: &str,
        operation: Operation,
    ) -> Result<GroupReport, ErrorPage> {
        self.authorize(operation, Resource::Group(id))?;
        self.group_report(services, &id.to_owned().into())
            .ok_or_else(|| ErrorPage::not_found(format!("There is no group {id}.")))
    }
}

pub(super) async fn show(cx: HttpContext, Form(query): Form<GroupQuery>) -> Page {
    let show = |services: &Services| {
        let summary = Summary::of(cx.group(services, &query.id, Operation::Describe)?);
        let (report, now) = (&summary.report, services.replicas.clock().timestamp());
        let mut holders = HashMap::<_, Vec<&MemberLabel>>::new();
        for member in &report.description.members {
            for (topic, indexes) in &member.held {
                for index in indexes {
                    holders.entry((topic, *index)).or_default().push(&member.who);
                }
            }
        }
        let (shown, pager) =
            Listing::from(query.skip).page(&report.lags, "/console/group", &[("id", &query.id)]);
        let lags =
            shown.iter().map(|lag| (lag, holders.remove(&(&lag.topic, lag.partition)).unwrap_or_default()));
        let mut rebalances = cx.rebalances(services, &report.id);
        let mut findings = dead_letter_findings::find(services, &cx, Some(&query.id), now);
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
        cx.page(Section::Groups, &query.id, &body)
    };
    cx.work(show).await
}

/// Returns the index of a topic's colour, so that the topic looks the same throughout the page.
fn colour(summary: &Summary, topic: &StrBytes) -> usize {
    summary.topics.binary_search(topic).unwrap_or(0) % MAX_LINES
}

/// Charts the group's lag in the topics where it is furthest behind.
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

impl HttpContext {
    /// Returns a group's recent rebalances, without the moves and causes in topics that the caller may not describe.
    pub(super) fn rebalances(&self, services: &Services, id: &StrBytes) -> Vec<Rebalance> {
        let groups = services.coordinators.groups.runtime.shard(id).and_then(|shard| shard.machine().ok());
        let mut rebalances =
            groups.map(|mut groups| groups.rebalances(id, &*services.metadata)).unwrap_or_default();
        for rebalance in &mut rebalances {
            let hidden = rebalance.moves.extract_if(.., |moved| !self.can_describe_topic(&moved.topic));
            rebalance.moved_count =
                rebalance.moved_count.saturating_sub(hidden.map(|moved| moved.count).sum());
            rebalance
                .causes
                .retain(|cause| !matches!(cause, Cause::Topic(topic, ..) if !self.can_describe_topic(topic)));
        }
        rebalances
    }
}

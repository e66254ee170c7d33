//! The page of one group, which shows its assignment, its lag and why it rebalanced. Its forms reset or delete the group.

use std::collections::BTreeMap;

use askama::Template;
use axum::response::Response;
use serde::Deserialize;

use super::chart::{Chart, MAX_LINES};
use super::form::{Done, Draft, FormResult, Typed, answer, no_such_form};
use super::groups::badge_class;
use super::links;
use super::page::{ErrorPage, Page, Query, Section};
use super::pager::{Listing, Pager};
use super::reset::{self, Plan, ResetQuery};
use super::show::{self, Count, Counted, Span, Time};
use crate::clock::Timestamp;
use crate::coordinator::group::{Cause, MemberDescription, Rebalance, RebalanceCause};
use crate::http::lag::Lag;
use crate::http::view::findings::{self, Finding, ListFindings, Severity};
use crate::http::view::groups::{Summary, holders};
use crate::http::{HttpContext, Services};
use crate::protocol::{ResponseError, StrBytes, own};
use crate::security::{Operation, Resource};

const MAX_MEMBERS: usize = 200;
/// The most topics that are shown for one member.
const MAX_TOPICS: usize = 8;
const MAX_PARTITIONS: usize = 32;
const MAX_REBALANCES: usize = 25;
/// The most topics that the reset form suggests, and the most partitions that its preview lists.
const MAX_IN_RESET: usize = 500;

/// Names tasks as Kafka Streams does in its logs: `1_3` is partition 3 of subtopology 1.
fn task_names(tasks: &BTreeMap<StrBytes, Vec<i32>>) -> Vec<String> {
    let names = tasks
        .iter()
        .flat_map(|(id, indexes)| indexes.iter().map(|index| format!("{:.40}_{index}", id.as_str())));
    names.collect()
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
    lags: Vec<(&'a Lag, Vec<&'a MemberDescription>)>,
    pager: Pager,
    rebalances: Vec<Rebalance>,
    now: Timestamp,
    is_limited: bool,
    draft: &'a Draft,
    /// The topics that the caller could reset, or `None` without the right to reset this group.
    resettable: Option<Vec<String>>,
    reset_query: &'a ResetQuery,
    plan: Option<Result<Plan, ErrorPage>>,
    can_delete: bool,
}

pub(super) async fn show(
    cx: HttpContext,
    Query(query): Query<GroupQuery>,
    Query(reset_query): Query<ResetQuery>,
    draft: Draft,
) -> Page {
    let from_elsewhere = cx.ask_every_broker(&ListFindings::Of(query.id.clone())).await.answers;
    let show = |services: &Services| {
        let summary = Summary::of(cx.group(services, &query.id, Operation::Describe)?);
        let (report, now) = (&summary.report, services.replicas.clock().timestamp());
        let mut holders = holders(&report.description);
        let (shown, pager) =
            Listing::from(query.skip).page(&report.lags, "/console/group", &[("id", &query.id)]);
        let lags =
            shown.iter().map(|lag| (lag, holders.remove(&(&lag.topic, lag.partition)).unwrap_or_default()));
        let mut rebalances = cx.rebalances(services, &report.id);
        let mut findings = findings::of_group(services, &cx, report, &rebalances, now);
        findings.extend(from_elsewhere.into_iter().flatten());
        rebalances.truncate(MAX_REBALANCES);
        let can_reset = cx.allows(Operation::Read, Resource::Group(&query.id))
            && cx.allows_on_some_topic(Operation::Read);
        let has_preview = can_reset && reset_query.is_given() && !draft.of("reset").is_sent();
        let body = Group {
            summary: &summary,
            findings: findings::ranked(findings),
            chart: chart(services, &summary),
            lags: lags.collect(),
            pager,
            rebalances,
            now,
            is_limited: cx.is_limited(),
            draft: &draft,
            resettable: can_reset.then(|| readable_topics(&cx, services, &summary)),
            reset_query: &reset_query,
            plan: has_preview.then(|| reset_query.plan(&cx, services, &summary)),
            can_delete: cx.allows(Operation::Delete, Resource::Group(&query.id)),
        };
        cx.page(Section::Groups, &query.id, &body)
    };
    cx.work(show).await
}

/// Lists the topics that the caller may read, with the group's own first.
fn readable_topics(cx: &HttpContext, services: &Services, summary: &Summary) -> Vec<String> {
    let mut topics = cx.topics(services);
    topics.retain(|topic| !topic.is_internal() && cx.allows(Operation::Read, Resource::Topic(&topic.name)));
    topics.sort_by_key(|topic| summary.topics.binary_search(&topic.name).is_err());
    topics.iter().take(MAX_IN_RESET).map(|topic| topic.name.to_string()).collect()
}

pub(super) async fn submit(
    cx: HttpContext,
    query: Query<GroupQuery>,
    reset_query: Query<ResetQuery>,
    typed: Typed,
) -> Response {
    let id = &query.0.id;
    let result = match typed.text("form") {
        "reset" => reset::preview(&cx, id, &typed).await,
        "apply" => reset::apply(&cx, id, &typed).await,
        "delete" => delete(&cx, id, &typed).await,
        _ => no_such_form(),
    };
    answer(typed, result, |draft| show(cx, query, reset_query, draft)).await
}

async fn delete(cx: &HttpContext, id: &str, typed: &Typed) -> FormResult {
    cx.authorize(Operation::Delete, Resource::Group(id))?;
    if !typed.is_filled("confirm") {
        return Err(ErrorPage::refused("Nothing was deleted. Tick the box to confirm."));
    }
    let coordinators = &cx.state.services.coordinators;
    let deleted = async {
        let shard = coordinators.groups.runtime.shard(id).ok_or(ResponseError::GroupIdNotFound)?.tenure()?;
        coordinators.shares.delete_group(&own(id), cx.clock().now()).await?;
        shard.synced().await
    };
    match deleted.await {
        Ok(()) | Err(ResponseError::GroupIdNotFound) => Ok(Done::Go("/console/groups".into())),
        Err(ResponseError::NonEmptyGroup) => {
            Err(ErrorPage::refused("The group has members. Stop them first."))
        }
        Err(error) => {
            Err(ErrorPage::unavailable(format!("The group's coordinator cannot delete it now ({error}).")))
        }
    }
}

/// Returns the index of a topic's colour, so that the topic looks the same throughout the page. The topics that the
/// chart lacks take the colours after its lines. `topics` must be sorted.
fn colour(topics: &[StrBytes], chart: &Chart, topic: &StrBytes) -> usize {
    chart.line_names().position(|line| line == topic.as_str()).unwrap_or_else(|| {
        let topics_before = topics.partition_point(|other| other < topic);
        let lines_before = chart.line_names().filter(|line| *line < topic.as_str()).count();
        (chart.line_names().count() + topics_before - lines_before) % MAX_LINES
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_has_the_colour_of_its_line_or_one_that_follows_the_lines() {
        let topics = ["a", "b", "c", "d", "e", "f", "g"].map(own);
        let lines = ["b", "d"].map(|topic| (topic.into(), vec![(Timestamp(0), 1.0)]));
        let chart = Chart::new("Lag", lines.into(), show::rounded);

        assert_eq!(topics.each_ref().map(|topic| colour(&topics, &chart, topic)), [2, 0, 3, 1, 4, 5, 0]);
        assert_eq!(colour(&topics, &chart, &own("c-since-left")), 4);
    }
}

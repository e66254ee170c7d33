//! Moving the offsets of a group that has no members.

use axum::response::Redirect;
use serde::Deserialize;

use super::links;
use super::page::{Done, Form, Problem, number, time};
use crate::coordinator::share::IdleGroupError;
use crate::http::extract::Query;
use crate::http::{Services, Visitor};
use crate::protocol::Offset;
use crate::security::Operation;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Goal {
    Earliest,
    Latest,
    Offset,
    Time,
}

#[derive(Deserialize)]
pub(super) struct Group {
    id: String,
}

#[derive(Deserialize)]
pub(super) struct Reset {
    to: Goal,
    /// Blank for all that the group has offsets in, as is the partition.
    #[serde(default)]
    topic: String,
    #[serde(default)]
    partition: String,
    #[serde(default)]
    at: String,
}

pub(super) async fn reset(
    visitor: Visitor,
    Query(Group { id }): Query<Group>,
    Form(asked): Form<Reset>,
) -> Done {
    let partition: Option<i32> = number("The partition", &asked.partition)?;
    let since = (asked.to == Goal::Time).then(|| time(&asked.at)).transpose()?;
    let offset = match asked.to {
        Goal::Earliest => 0,
        Goal::Latest | Goal::Time => i64::MAX,
        Goal::Offset => {
            number("The offset", &asked.at)?.ok_or_else(|| Problem::refused("Give the offset to go to."))?
        }
    };
    let plan = |services: &Services| {
        let report = visitor.group(services, &id, Operation::Read)?;
        let mut names = Vec::from_iter(report.lags.iter().map(|lag| lag.topic.as_str()));
        names.dedup();
        names.retain(|name| asked.topic.is_empty() || asked.topic == *name);
        let topics =
            names.iter().map(|name| visitor.topic(name, Operation::Read)).collect::<Result<Vec<_>, _>>()?;
        let mut offsets = Vec::new();
        for topic in &topics {
            for (index, meant) in (0..)
                .zip(&topic.partitions)
                .filter(|(index, _)| partition.is_none_or(|meant| meant == *index))
            {
                let found = since.map(|since| meant.blocking().find_by_time(since)).transpose()?.flatten();
                let (goal, bounds) = (found.map_or(Offset(offset), |found| found.offset), meant.bounds()?);
                offsets.push((
                    topic.clone(),
                    index,
                    goal.min(bounds.high_watermark).max(bounds.log_start_offset),
                ));
            }
        }
        if offsets.is_empty() {
            return Err(Problem::refused("The group has no offsets in that topic and partition."));
        }
        Ok((report, offsets))
    };
    let (report, offsets) = visitor.work(plan).await?;
    visitor.state.services.reset_offsets(&report, &offsets, visitor.clock().now()).await.map_err(
        |error| match error {
            IdleGroupError::NotEmpty => Problem::refused(
                "The group has members, which would commit over the new offsets. Stop them first.",
            ),
            error => Problem::refused(error),
        },
    )?;
    Ok(Redirect::to(&links::group(&id)))
}

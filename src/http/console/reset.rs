//! Resets the offsets of a group that has no members, in two steps. A preview works out each new offset, and the second
//! form then sets just the offsets that were shown.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;

use super::form::{Done, FormResult, Typed, number, time};
use super::links;
use super::page::ErrorPage;
use super::show::{Counted, Time};
use crate::clock::Now;
use crate::coordinator::group::{Caller, Committed, NewOffset};
use crate::coordinator::share::{IdleGroupError, IfMissing, ShareKey, ShareRecord};
use crate::http::cluster::logs::{FindByTime, FindPosition, ReadError};
use crate::http::lag::GroupReport;
use crate::http::view::groups::Summary;
use crate::http::{HttpContext, Services};
use crate::protocol::{LeaderEpoch, Offset, ResponseError, StrBytes};
use crate::replica::Topic;
use crate::security::Operation;
use crate::storage::Bounds;

/// What the first form asks for. It is in the page's query, so that a finding can link to a preview.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ResetQuery {
    /// A blank topic means every topic of the group, and a blank partition means every partition.
    pub topic: String,
    pub partition: String,
    /// "earliest", "latest", "offset" or "time".
    pub to: String,
    /// The offset or the time, if `to` needs one.
    pub at: String,
}

pub(super) struct Plan {
    /// The time that was asked for, as it was understood.
    pub time: Option<Time>,
    pub moves: Vec<Move>,
}

pub(super) struct Move {
    pub topic: Arc<Topic>,
    pub partition: i32,
    pub old: Option<Offset>,
    pub new: Offset,
    end: Offset,
}

impl Move {
    pub fn effect(&self) -> String {
        let count = |offsets: i64| Counted(offsets.unsigned_abs() as usize, "offset");
        match self.old.map(|old| self.new - old) {
            None => format!("starts with {} to read", count(self.end - self.new)),
            Some(0) => "no change".into(),
            Some(ahead @ 1..) => format!("skips {}", count(ahead)),
            Some(back) => format!("reads {} again", count(back)),
        }
    }
}

impl Plan {
    /// Writes the new offsets for the second form, as in `orders:0:17 orders:1:4`.
    pub fn offsets(&self) -> String {
        let entries =
            self.moves.iter().map(|it| format!("{}:{}:{}", it.topic.name.as_str(), it.partition, it.new));
        Vec::from_iter(entries).join(" ")
    }
}

impl ResetQuery {
    pub fn is_given(&self) -> bool {
        !self.to.is_empty()
    }

    /// It blocks.
    pub fn plan(&self, cx: &HttpContext, services: &Services, summary: &Summary) -> Result<Plan, ErrorPage> {
        if let Some(cause) = &summary.report.missing_offsets {
            return Err(ReadError::Unavailable(cause.clone()).into());
        }
        let places = self.places(cx, summary)?;
        let since = (self.to == "time").then(|| time(&self.at)).transpose()?;
        let found = since.map_or_else(Vec::new, |since| {
            services.ask_leaders(places.iter().map(|(topic, index)| (&**topic, *index, FindByTime(since.0))))
        });
        let mut found = found.into_iter();
        let lags = summary.report.lags.iter();
        let commits =
            HashMap::<_, _>::from_iter(lags.map(|lag| ((lag.topic.as_str(), lag.partition), lag.committed)));
        let mut moves = Vec::new();
        for ((topic, partition), bounds) in places.iter().cloned().zip(bounds_of(services, &places)?) {
            let new = match self.to.as_str() {
                "earliest" => bounds.log_start_offset,
                "latest" => bounds.high_watermark,
                "time" => found.next().transpose()?.flatten().unwrap_or(bounds.high_watermark),
                "offset" => {
                    let offset = number("The offset", &self.at)?.map(Offset);
                    offset.ok_or_else(|| ErrorPage::refused("Give the offset to go to."))?
                }
                _ => return Err(ErrorPage::refused("Choose where to go to.")),
            };
            require_within(&topic, partition, bounds, new)?;
            let old = commits.get(&(topic.name.as_str(), partition)).copied().flatten();
            moves.push(Move { topic, partition, old, new, end: bounds.high_watermark });
        }
        Ok(Plan { time: since.map(Time), moves })
    }

    fn places(&self, cx: &HttpContext, summary: &Summary) -> Result<Vec<(Arc<Topic>, i32)>, ErrorPage> {
        let names = match self.topic.trim() {
            "" => summary.topics.iter().map(|name| name.as_str()).collect(),
            name => vec![name],
        };
        if names.is_empty() {
            return Err(ErrorPage::refused("The group has no offsets to go by, so name a topic."));
        }
        let is_for_all = self.partition.trim().eq_ignore_ascii_case("all");
        let wanted: Option<i32> = if is_for_all { None } else { number("The partition", &self.partition)? };
        let mut places = Vec::new();
        for name in names {
            let topic = cx.topic(name, Operation::Read)?;
            let indexes =
                (0..topic.partitions.len() as i32).filter(|index| wanted.is_none_or(|it| it == *index));
            places.extend(indexes.map(|index| (topic.clone(), index)));
        }
        if places.is_empty() {
            return Err(ErrorPage::refused(format!("There is no partition {}.", self.partition.trim())));
        }
        if self.to == "offset" && places.len() > 1 && !is_for_all {
            return Err(ErrorPage::refused(
                "An offset belongs to one partition. Name the topic and the partition, or give all as the partition.",
            ));
        }
        Ok(places)
    }
}

fn bounds_of(services: &Services, places: &[(Arc<Topic>, i32)]) -> Result<Vec<Bounds>, ReadError> {
    let ends =
        services.ask_leaders(places.iter().map(|(topic, index)| (&**topic, *index, FindPosition::END)));
    ends.into_iter().map(|end| Ok(end?.0)).collect()
}

fn require_within(topic: &Topic, index: i32, bounds: Bounds, offset: Offset) -> Result<(), ErrorPage> {
    let Bounds { log_start_offset: start, high_watermark: end, .. } = bounds;
    if (start..=end).contains(&offset) {
        return Ok(());
    }
    let name = topic.name.as_str();
    Err(ErrorPage::refused(format!(
        "Partition {index} of {name} goes from offset {start} to {end}, and has no {offset}."
    )))
}

pub(super) async fn preview(cx: &HttpContext, id: &str, typed: &Typed) -> FormResult {
    let fields = ["topic", "partition", "to", "at"].map(|name| (name, typed.text(name)));
    let [topic, partition, to, at] = fields.map(|(_, text)| text.to_owned());
    let reset_query = ResetQuery { topic, partition, to, at };
    let check = |services: &Services| {
        reset_query.plan(cx, services, &Summary::of(cx.group(services, id, Operation::Read)?))
    };
    cx.work(check).await?;
    Ok(Done::Go(links::reset(id, &fields)))
}

pub(super) async fn apply(cx: &HttpContext, id: &str, typed: &Typed) -> FormResult {
    let check = |services: &Services| {
        let report = cx.group(services, id, Operation::Read)?;
        let (mut places, mut offsets) = (Vec::new(), Vec::new());
        for entry in typed.text("offsets").split(' ') {
            let malformed = || ErrorPage::refused("Preview the reset first.");
            let [name, index, offset] = Vec::from_iter(entry.split(':'))[..] else { return Err(malformed()) };
            let (topic, index) = (cx.topic(name, Operation::Read)?, index.parse().map_err(|_| malformed())?);
            topic.partition(index).ok_or_else(malformed)?;
            places.push((topic.clone(), index));
            offsets.push((topic, index, Offset(offset.parse().map_err(|_| malformed())?)));
        }
        for ((topic, index, offset), bounds) in offsets.iter().zip(bounds_of(services, &places)?) {
            require_within(topic, *index, bounds, *offset)?;
        }
        Ok((report, offsets))
    };
    let (report, offsets) = cx.work(check).await?;
    match store(&cx.state.services, &report, &offsets, cx.clock().now()).await {
        Ok(()) => Ok(Done::Go(links::group(id))),
        Err(IdleGroupError::NotEmpty) => Err(ErrorPage::refused(
            "The group has members, which would commit over the new offsets. Stop them first.",
        )),
        Err(error) => Err(ErrorPage::refused(error)),
    }
}

/// Sets the offsets of a group that has no members, and waits until the change is as durable as the broker
/// promises.
async fn store(
    services: &Services,
    report: &GroupReport,
    offsets: &[(Arc<Topic>, i32, Offset)],
    now: Now,
) -> Result<(), IdleGroupError> {
    let (id, unavailable) = (&report.id, ResponseError::CoordinatorNotAvailable);
    if report.description.kind == "share" {
        let records = offsets.iter().map(|(topic, index, offset)| {
            ShareRecord::starting_at(
                ShareKey { group: id.clone(), topic: topic.id, index: *index },
                Some(*offset),
                now,
            )
        });
        let records = records.collect();
        services.coordinators.shares.change_idle_share_group(id, IfMissing::Refuse, now, |_| records).await?;
        return Ok(());
    }
    let offsets = offsets.iter().map(|(topic, partition, offset)| NewOffset {
        topic: topic.name.0.clone(),
        partition: *partition,
        committed: Committed {
            offset: *offset,
            leader_epoch: LeaderEpoch::NONE,
            metadata: StrBytes::new(),
            committed_at: now.wall,
            expires_at: None,
            topic_id: topic.id,
        },
    });
    let nobody = Caller { member_id: &StrBytes::new(), instance_id: None, generation: -1 };
    let (shard, offsets) =
        (services.coordinators.groups.runtime.shard(id).ok_or(unavailable)?.tenure()?, offsets.collect());
    match shard.write(now, |groups| groups.commit(id, nobody, true, offsets, now)).await {
        Err(ResponseError::UnknownMemberId) => Err(IdleGroupError::NotEmpty),
        Err(error) => Err(error.into()),
        Ok(()) => Ok(shard.synced().await?),
    }
}

//! `--reset-offsets`: works out each group's new offsets, and commits them if asked to.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;

use super::group::Group;
use super::plan_file::{self, Plan};
use super::{Groups, say_error};
use crate::cli::print::Width::{AtLeast, Fixed};
use crate::cli::print::{joined, say, table, warn};
use crate::client::{ApiError, Client, EARLIEST, LATEST, Offsets, ToolError, ToolResult, TopicPartition};
use crate::clock::{Clock, Timestamp};
use crate::config::parse_duration;
use crate::protocol::{Offset, ResponseError};

#[derive(Args)]
#[group(multiple = false)]
pub(super) struct Strategy {
    /// Reset to the first record
    #[arg(long)]
    to_earliest: bool,

    /// Reset to the end
    #[arg(long)]
    to_latest: bool,

    /// Keep each offset, and reset to the end where there is none
    #[arg(long)]
    to_current: bool,

    /// Reset to this offset
    #[arg(long, value_name = "OFFSET", allow_negative_numbers = true)]
    to_offset: Option<i64>,

    /// Move each offset by this many records, backwards if negative
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    shift_by: Option<i64>,

    /// Reset to a time such as 2026-01-31T09:00:00.000, which is in UTC unless it ends like +01:00
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to_datetime: Option<Timestamp>,

    /// Reset to this long ago, such as PT15M or P1DT12H
    #[arg(long, value_name = "DURATION", value_parser = parse_time_ago)]
    by_duration: Option<Timestamp>,

    /// Reset to the offsets in a file that --export wrote
    #[arg(long, value_name = "FILE")]
    pub from_file: Option<PathBuf>,
}

impl Strategy {
    pub fn flag(&self) -> Option<&'static str> {
        let flags = [
            ("--to-earliest", self.to_earliest),
            ("--to-latest", self.to_latest),
            ("--to-current", self.to_current),
            ("--to-offset", self.to_offset.is_some()),
            ("--shift-by", self.shift_by.is_some()),
            ("--to-datetime", self.to_datetime.is_some()),
            ("--by-duration", self.by_duration.is_some()),
            ("--from-file", self.from_file.is_some()),
        ];
        flags.into_iter().find(|(_, given)| *given).map(|(flag, _)| flag)
    }

    fn offsets(
        &self,
        client: &mut Client,
        group: &str,
        partitions: &BTreeSet<TopicPartition>,
    ) -> ToolResult<Offsets> {
        if let Some(offset) = self.to_offset {
            return within_logs(client, partitions.iter().map(|it| (it.clone(), Offset(offset))).collect());
        }
        if let Some(shift) = self.shift_by {
            let commits = client.committed(group)?;
            let shifted = partitions.iter().map(|partition| match commits.get(partition) {
                Some(commit) => Ok((partition.clone(), commit.offset + shift)),
                None => Err(ToolError::Usage(format!(
                    "Cannot shift offset for partition {partition} since there is no current committed offset"
                ))),
            });
            return within_logs(client, shifted.collect::<ToolResult<_>>()?);
        }
        let mut offsets = bounds(client, partitions, if self.to_earliest { EARLIEST } else { LATEST })?;
        if self.to_current {
            let commits = client.committed(group)?.into_iter().filter(|(it, _)| partitions.contains(it));
            offsets.extend(commits.map(|(partition, commit)| (partition, commit.offset)));
        }
        if let Some(time) = self.to_datetime.or(self.by_duration) {
            let found = client.offsets_at(partitions, time)?;
            for TopicPartition { topic, index } in partitions.iter().filter(|it| !found.contains_key(it)) {
                let topic = topic.as_str();
                say("");
                say(format!(
                    "Warn: Partition {index} from topic {topic} is empty. Falling back to latest known offset."
                ));
            }
            offsets.extend(found);
        }
        Ok(offsets)
    }
}

impl Groups {
    pub(super) fn reset_offsets(&self, client: &mut Client) -> ToolResult {
        let only_group = if let [group] = &self.group[..] { Some(group.as_str()) } else { None };
        let file =
            self.strategy.from_file.as_ref().map(|path| plan_file::read(path, only_group)).transpose()?;
        let mut plan = Plan::new();
        for group in self.chosen_groups(client)? {
            let offsets = self.new_offsets(client, &group, file.as_ref())?;
            if self.execute && !offsets.is_empty() {
                client.commit(&group, &offsets)?;
            }
            plan.insert(group, offsets);
        }
        if self.export {
            plan_file::print(&plan, only_group.is_none());
        } else {
            print_table(&plan);
        }
        Ok(())
    }

    fn new_offsets(&self, client: &mut Client, group: &str, file: Option<&Plan>) -> ToolResult<Offsets> {
        match Group::fetch(client, group).map(|group| group.state) {
            Ok(state) if state != "Empty" && state != "Dead" => {
                say_error(format!(
                    "Assignments can only be reset if the group '{group}' is inactive, but the current state is {state}."
                ));
                return Ok(Offsets::new());
            }
            Ok(_) | Err(ToolError::Refused(ApiError { error: ResponseError::GroupIdNotFound, .. })) => {}
            Err(failure) => return Err(failure),
        }
        if let Some(file) = file {
            let Some(offsets) = file.get(group) else {
                say_error(format!("No reset plan for group {group} found."));
                return Ok(Offsets::new());
            };
            require_leaders(client, &offsets.keys().cloned().collect())?;
            return within_logs(client, offsets.clone());
        }
        let partitions = if self.all_topics {
            client.committed(group)?.into_keys().collect()
        } else {
            let (partitions, mut refused) = self.chosen_partitions(client)?;
            if let Some((_, refusal)) = refused.pop() {
                return Err(ToolError::Impossible(refusal.message));
            }
            partitions
        };
        require_leaders(client, &partitions)?;
        self.strategy.offsets(client, group, &partitions)
    }
}

fn print_table(plan: &Plan) {
    say("");
    if plan.is_empty() {
        return;
    }
    let rows = plan.iter().flat_map(|(group, offsets)| {
        offsets.iter().map(|(it, offset)| {
            [group.clone(), it.topic.to_string(), it.index.to_string(), offset.to_string()]
        })
    });
    let longest = plan.keys().map(|group| group.chars().count()).fold(15, usize::max);
    table(
        [
            ("GROUP", AtLeast(longest)),
            ("TOPIC", AtLeast(15)),
            ("PARTITION", Fixed(10)),
            ("NEW-OFFSET", Fixed(0)),
        ],
        rows,
    );
}

fn require_leaders(client: &mut Client, partitions: &BTreeSet<TopicPartition>) -> ToolResult {
    let leaders = client.leaders(partitions)?;
    for (leader, fault) in [(None, "do not exist"), (Some(&None), "have no leader")] {
        let names = joined(partitions.iter().filter(|partition| leaders.get(partition) == leader), ",");
        if !names.is_empty() {
            return Err(ToolError::Impossible(format!("The partitions \"{names}\" {fault}")));
        }
    }
    Ok(())
}

/// Returns the `EARLIEST` or `LATEST` offset of every one of these partitions, and fails if one is missing.
fn bounds(
    client: &mut Client,
    partitions: &BTreeSet<TopicPartition>,
    which: Timestamp,
) -> ToolResult<Offsets> {
    let offsets = client.offsets_at(partitions, which)?;
    let missing = partitions.iter().find(|partition| !offsets.contains_key(partition));
    missing.map_or(Ok(offsets), |partition| Err(ToolError::missing_from_response(partition)))
}

/// Clamps each offset between its log's start and end, and warns of each that it changes.
fn within_logs(client: &mut Client, mut offsets: Offsets) -> ToolResult<Offsets> {
    let partitions = offsets.keys().cloned().collect();
    let (starts, ends) = (bounds(client, &partitions, EARLIEST)?, bounds(client, &partitions, LATEST)?);
    for (partition, offset) in &mut offsets {
        let nearest = (*offset).max(starts[partition]).min(ends[partition]);
        if nearest != *offset {
            warn(format!("WARN: {partition} has no offset {offset}, so it is reset to {nearest}."));
            *offset = nearest;
        }
    }
    Ok(offsets)
}

/// Parses `--to-datetime`. Times before 1970 become 1970, because ListOffsets gives negative timestamps other meanings.
fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let time = text.parse().or_else(|_| format!("{text}Z").parse::<jiff::Timestamp>());
    let time = time.or(Err("expected a time such as 2026-01-31T09:00:00.000"))?;
    Ok(Timestamp(time.as_millisecond().max(0)))
}

fn parse_time_ago(text: &str) -> Result<Timestamp, &'static str> {
    let age = parse_duration(text).ok_or("expected a duration such as PT15M or P1DT12H")?;
    Ok(Clock::system().timestamp().earlier_by(age).max(Timestamp(0)))
}

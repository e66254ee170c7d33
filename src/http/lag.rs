//! Computes the lag of groups of every type.

use std::ops::ControlFlow;

use super::cluster::logs::{FindPosition, ReadError};
use crate::clock::Timestamp;
use crate::config::OffsetReset;
use crate::coordinator::group::{CommitPace, GroupDescription};
use crate::http::Services;
use crate::protocol::{Offset, StrBytes};
use crate::record::BatchHeader;
use crate::replica::BlockingReader;
use crate::storage::{Bounds, Isolation, ReadLimit};

/// These two limits bound the search for a group's next record. Offsets beyond the search count as lag.
const MAX_SEARCH_READS: usize = 16;
const SEARCH_READ_BYTES: u64 = 1 << 20;

/// A group's position in one partition.
pub(crate) struct Lag {
    pub topic: StrBytes,
    pub partition: i32,
    /// The committed offset. For a share group it is the start offset, the first that the group has not finished with.
    pub committed: Option<Offset>,
    pub committed_at: Option<Timestamp>,
    pub pace: CommitPace,
    /// The offset of the group's next record, or the partition's end if there is no such record.
    pub position: Offset,
    pub bounds: Bounds,
    /// How many records a share group has yet to finish. It finishes them in any order.
    unfinished: Option<i64>,
}

impl Lag {
    pub fn unread(&self) -> i64 {
        (self.bounds.high_watermark - self.position).min(self.unfinished.unwrap_or(i64::MAX)).max(0)
    }
}

pub(crate) struct GroupReport {
    pub id: StrBytes,
    pub description: GroupDescription,
    /// One entry for each partition that the group has an offset in, is assigned or subscribes to, sorted by topic and
    /// partition.
    pub lags: Vec<Lag>,
    /// The partitions that `lags` lacks because their leaders in a cluster give no answer.
    pub unknown_lags: Vec<UnknownLag>,
    /// Why the offsets of a share group in a cluster cannot be had, if that is so. There are then no lags.
    pub missing_offsets: Option<String>,
    /// Whether a member subscribes to a topic that has been left out, because the caller may not describe it.
    pub hides_subscriptions: bool,
}

pub(crate) struct UnknownLag {
    pub topic: StrBytes,
    pub partition: i32,
    pub committed: Option<Offset>,
    pub cause: String,
}

impl GroupReport {
    /// Says why some of the lag is not known, if that is so.
    pub fn gap(&self) -> Option<&str> {
        self.missing_offsets.as_deref().or(self.unknown_lags.first().map(|unknown| unknown.cause.as_str()))
    }
}

impl Services {
    /// Returns the ids of all the groups that this process coordinates, sorted.
    pub fn group_ids(&self) -> Vec<StrBytes> {
        let mut ids = Vec::new();
        for groups in
            self.coordinators.groups.runtime.shards().iter().filter_map(|shard| shard.machine().ok())
        {
            ids.extend(groups.ids().cloned());
        }
        ids.sort();
        ids
    }

    /// Describes a group that this process coordinates, and computes its lag. It may read logs, so it can block.
    pub(super) fn group_report(&self, id: &StrBytes) -> Result<Option<GroupReport>, ReadError> {
        let Some((description, mut commits)) = self.own_group(id)? else { return Ok(None) };
        let missing_offsets = self.complete_commits(id, &mut commits).err().map(|error| error.to_string());
        if missing_offsets.is_some() {
            commits.topics.clear();
        }
        // Only a share group tells the broker where it starts.
        let starts_at_end =
            commits.is_share && self.metadata.group_config(id).share.offset_reset == OffsetReset::Latest;
        let skips_aborted = self.skips_aborted(id, &commits);
        let has_transactions = !self.coordinators.transactions.runtime.shards().is_empty();
        let topics =
            commits.topics.iter().filter_map(|(name, commits)| Some((self.replicas.topic(name)?, commits)));
        let topics = Vec::from_iter(topics);
        let partitions = topics.iter().flat_map(|(topic, commits)| {
            let existing = commits.iter().filter(|(index, _)| topic.partition(**index).is_some());
            existing.map(move |(index, commit)| (&**topic, *index, *commit))
        });
        let positions = self.ask_leaders(partitions.clone().map(|(topic, index, commit)| {
            let from = commit.offset.or((!starts_at_end).then_some(Offset(0)));
            let searches = has_transactions || topic.config.compacts;
            (topic, index, FindPosition { from, searches, skips_aborted })
        }));
        let (mut lags, mut unknown_lags) = (Vec::new(), Vec::new());
        for ((topic, partition, commit), position) in partitions.zip(positions) {
            let (topic, committed) = (topic.name.0.clone(), commit.offset);
            match position {
                Ok((bounds, position)) => {
                    let unfinished = commit.finished.map(|finished| bounds.high_watermark - Offset(finished));
                    let (committed_at, pace) = (commit.at.map(Timestamp), commit.pace);
                    lags.push(Lag {
                        topic,
                        partition,
                        committed,
                        committed_at,
                        pace,
                        position,
                        bounds,
                        unfinished,
                    });
                }
                Err(error) if self.is_cluster() => {
                    unknown_lags.push(UnknownLag { topic, partition, committed, cause: error.to_string() })
                }
                Err(_) => {}
            }
        }
        Ok(Some(GroupReport {
            id: id.clone(),
            description,
            lags,
            unknown_lags,
            missing_offsets,
            hides_subscriptions: false,
        }))
    }
}

/// Returns the first offset from `position` on that is not a transaction marker, a record that compaction has removed
/// or, with `skips_aborted`, an aborted record. A consumer is never handed those, so most clients never commit past them.
pub(super) fn next_record(
    log: BlockingReader<'_>,
    bounds: Bounds,
    mut position: Offset,
    skips_aborted: bool,
) -> Offset {
    // The first batch nearly always has a record, so the first read asks for that batch alone.
    let mut max_bytes = 1;
    for _ in 0..MAX_SEARCH_READS {
        if position >= bounds.high_watermark {
            break;
        }
        let isolation = if skips_aborted && position < bounds.last_stable_offset {
            Isolation::ReadCommitted
        } else {
            Isolation::ReadUncommitted
        };
        // A read error ends the search. The log's consumers meet the same error, and report it.
        let limit = ReadLimit { max_bytes, at_least_one_batch: true, isolation };
        let Ok(batches) = log.read_batches(position, i64::MAX, limit) else { break };
        if batches.is_empty() {
            position = bounds.readable_end(isolation);
        }
        for batch in batches {
            if !batch.header.is_control()
                && !batch.is_aborted
                && let Some(offset) = first_record_in(log, &batch.header, position)
            {
                return offset;
            }
            position = batch.header.next_offset();
        }
        max_bytes = SEARCH_READ_BYTES;
    }
    position
}

/// Returns the offset of a batch's first record from `position` on. Only a compacted batch has to be read for that.
fn first_record_in(log: BlockingReader<'_>, header: &BatchHeader, position: Offset) -> Option<Offset> {
    let start = position.max(header.base_offset);
    if header.record_count == 0 {
        return None;
    }
    if i64::from(header.record_count) == header.next_offset() - header.base_offset {
        return Some(start);
    }
    // If the batch cannot be read, it is taken to have a record there.
    let mut first = Some(start);
    let _ = log.scan(start, |batch| {
        if batch.header.base_offset == header.base_offset
            && let Ok(records) = batch.records_within(SEARCH_READ_BYTES as usize)
        {
            first = records
                .iter()
                .map(|record| record.map_or(start, |record| record.offset))
                .find(|offset| *offset >= start);
        }
        Ok::<_, ()>(ControlFlow::Break(()))
    });
    first
}

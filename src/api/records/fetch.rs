//! Fetch (key 1). Version 7 adds sessions, and 13 names topics by id.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use tokio::time::{Instant, timeout_at};

use super::fetch_response::{Fetched, Records, encode};
use super::fetch_session::{TopicRef, Wanted, named_partitions};
use super::{isolation, reported};
use crate::api::context::check_leader_epoch;
use crate::api::reply::Framed;
use crate::api::{Context, Reply};
use crate::cluster::{Partition, Watch};
use crate::log::{FileSlice, Isolation, ReadLimit};
use crate::wire::LeaderEpoch;

/// Below this, copying costs less than a system call of its own.
pub(in crate::api) const COPY_BELOW_BYTES: u64 = 16 * 1024;
/// What one response may hold of the broker's memory, and of its open files. The rest waits for the next.
pub(in crate::api) const MAX_COPIED_BYTES: u64 = 1 << 20;
pub(in crate::api) const MAX_PINNED_FILES: usize = 64;

type Target = (Wanted, Result<Arc<Partition>, ResponseError>);

pub(in crate::api) async fn handle(cx: &Context<'_>, request: FetchRequest) -> Framed {
    let sessions = &cx.service.fetch_sessions;
    let isolation = match isolation(request.isolation_level) {
        Ok(isolation) => isolation,
        Err(error) => return refuse(cx, &request, error),
    };
    let (turn, wanted) = match sessions.begin(&request, cx.version) {
        Ok(begun) => begun,
        Err(error) => return Framed(encode(cx, error.code(), 0, Vec::new()).map(Reply::Now)),
    };
    let fetched = wait_for_records(cx, &request, isolation, &resolve(cx, wanted)).await;
    let frame = match sessions.finish(turn, fetched, cx.cluster().config().max_fetch_sessions) {
        Ok((session_id, fetched)) => encode(cx, 0, session_id, fetched),
        Err(error) => encode(cx, error.code(), request.session_id, Vec::new()),
    };
    Framed(frame.map(Reply::Now))
}

/// Older clients look for the error in each partition, and not at the top.
fn refuse(cx: &Context<'_>, request: &FetchRequest, error: ResponseError) -> Framed {
    let named = if cx.version < 13 { named_partitions(request, false) } else { Vec::new() };
    let refused = |wanted| Fetched { error: Some(error), aborted: Some(Vec::new()), ..Fetched::new(wanted) };
    Framed(
        encode(cx, error.code(), request.session_id, named.into_iter().map(refused).collect())
            .map(Reply::Now),
    )
}

/// Looks the partitions up. As in Kafka, unknown ids go to the back, and unknown partitions behind them.
fn resolve(cx: &Context<'_>, wanted: Vec<Wanted>) -> Vec<Target> {
    let mut targets = Vec::with_capacity(wanted.len());
    for same_topic in wanted.chunk_by(|one, next| one.topic == next.topic) {
        let topic = match &same_topic[0].topic {
            TopicRef::Name(name) => cx.cluster().topic(name),
            TopicRef::Id(id) => cx.cluster().topic_by_id(*id),
        };
        targets.extend(same_topic.iter().cloned().map(|mut wanted| {
            let partition = match &topic {
                Some(topic) => {
                    wanted.known_as.get_or_insert_with(|| topic.name.0.clone());
                    topic.partition(wanted.index).cloned().ok_or(ResponseError::UnknownTopicOrPartition)
                }
                None => Err(missing_topic(cx, &wanted)),
            };
            (wanted, partition)
        }));
    }
    targets.sort_by_key(|(_, partition): &Target| match partition {
        Err(ResponseError::UnknownTopicId) => 1,
        Err(ResponseError::UnknownTopicOrPartition) => 2,
        _ => 0,
    });
    targets
}

fn missing_topic(cx: &Context<'_>, wanted: &Wanted) -> ResponseError {
    match (&wanted.topic, &wanted.known_as) {
        (TopicRef::Id(_), None) => ResponseError::UnknownTopicId,
        (TopicRef::Id(_), Some(name)) if cx.partition(name, wanted.index).is_ok() => {
            ResponseError::InconsistentTopicId
        }
        _ => ResponseError::UnknownTopicOrPartition,
    }
}

async fn wait_for_records(
    cx: &Context<'_>,
    request: &FetchRequest,
    isolation: Isolation,
    targets: &[Target],
) -> Vec<Fetched> {
    let max_bytes = (request.max_bytes.max(0) as u64).min(cx.cluster().config().max_fetch_bytes);
    let min_bytes = (request.min_bytes.max(0) as u64).min(max_bytes);
    let known: Vec<Arc<Partition>> =
        targets.iter().filter_map(|(_, partition)| partition.clone().ok()).collect();
    let watch = (request.max_wait_ms > 0 && !known.is_empty()).then(|| Watch::new(known));
    let deadline = Instant::now() + Duration::from_millis(request.max_wait_ms.max(0) as u64);
    loop {
        let mut round = Round {
            cx,
            isolation,
            is_from_replica: request.replica_id.0 >= 0 || request.replica_state.replica_id.0 >= 0,
            bytes_left: max_bytes,
            bytes: 0,
            copied_bytes: 0,
            pinned_files: 0,
            is_final: false,
        };
        let fetched: Vec<Fetched> =
            cx.gate().quick(|| targets.iter().map(|target| round.fetch(target)).collect()).await;
        let Some(watch) = watch.as_ref().filter(|_| round.bytes < min_bytes && !round.is_final) else {
            return fetched;
        };
        if timeout_at(deadline, watch.news()).await.is_err() || Instant::now() >= deadline {
            return fetched;
        }
    }
}

/// One read of all the partitions, under the response's limits.
struct Round<'a> {
    cx: &'a Context<'a>,
    isolation: Isolation,
    /// No partition has a follower, so a fetch that claims to be one is refused.
    is_from_replica: bool,
    bytes_left: u64,
    bytes: u64,
    copied_bytes: u64,
    pinned_files: usize,
    /// Whether waiting would be wrong, or in vain.
    is_final: bool,
}

impl Round<'_> {
    fn fetch(&mut self, (wanted, partition): &Target) -> Fetched {
        let mut fetched = Fetched::new(wanted.clone());
        match partition {
            Ok(partition) => {
                fetched.error = self.read(partition, &mut fetched).err();
                if fetched.error.is_some() {
                    self.is_final = true;
                    fetched = Fetched { error: fetched.error, ..Fetched::new(wanted.clone()) };
                }
                if fetched.error == Some(ResponseError::FencedLeaderEpoch) {
                    fetched.leader_epoch = Some(partition.leader_epoch());
                }
            }
            Err(ResponseError::InconsistentTopicId) => {
                (fetched.error, self.is_final) = (Some(ResponseError::InconsistentTopicId), true);
            }
            Err(error) => (fetched.error, fetched.aborted) = (Some(*error), Some(Vec::new())),
        }
        fetched
    }

    fn read(&mut self, partition: &Partition, fetched: &mut Fetched) -> Result<(), ResponseError> {
        let (log, wanted) = (&partition.log, &fetched.wanted);
        check_leader_epoch(partition, wanted.current_leader_epoch)?;
        if self.is_from_replica {
            return Err(ResponseError::NotLeaderOrFollower);
        }
        if wanted.last_fetched_epoch >= 0 {
            let last_fetched = LeaderEpoch(wanted.last_fetched_epoch);
            let bounds = log.bounds().map_err(reported(partition))?;
            let end = log.end_of_epoch(last_fetched).map_err(reported(partition))?;
            let (epoch, end) = end
                .filter(|_| wanted.offset >= bounds.log_start_offset)
                .ok_or(ResponseError::OffsetOutOfRange)?;
            if epoch < last_fetched || end < wanted.offset {
                (fetched.bounds, fetched.diverging_epoch, self.is_final) =
                    (Some(bounds), Some((epoch, end)), true);
                return Ok(());
            }
        }
        let limit = ReadLimit {
            max_bytes: self.bytes_left.min(wanted.max_bytes.max(0) as u64),
            // However small the limits, or a consumer would never get past a large batch.
            at_least_one_batch: self.bytes == 0,
            isolation: self.isolation,
        };
        let offset = wanted.offset;
        let read = log.read(offset, limit).map_err(reported(partition))?;
        self.is_final |= read.is_behind;
        fetched.bounds = Some(read.bounds);
        fetched.records = read.records.map_or(Ok(Records::None), |slice| self.take(slice))?;
        let has_records = fetched.records.size() > 0;
        // Kafka gives no list, rather than an empty one, when the next batch does not fit.
        let is_too_large =
            !has_records && limit.max_bytes > 0 && offset < read.bounds.readable_end(self.isolation);
        fetched.aborted = (self.isolation == Isolation::ReadCommitted && !is_too_large)
            .then(|| if has_records { read.aborted } else { Vec::new() });
        Ok(())
    }

    fn take(&mut self, slice: FileSlice) -> Result<Records, ResponseError> {
        let size = slice.size;
        let can_copy = self.copied_bytes + size <= MAX_COPIED_BYTES;
        let can_pin = self.pinned_files < MAX_PINNED_FILES && self.cx.cluster().store.can_pin_file();
        let records = if can_copy && (size < COPY_BELOW_BYTES || !can_pin) {
            self.copied_bytes += size;
            Records::Copied(slice.read().map_err(|_| ResponseError::KafkaStorageError)?)
        } else if can_pin || self.bytes == 0 {
            self.pinned_files += 1;
            Records::InFile(slice)
        } else {
            (self.bytes_left, self.is_final) = (0, true);
            return Ok(Records::None);
        };
        self.bytes += size;
        self.bytes_left = self.bytes_left.saturating_sub(size);
        Ok(records)
    }
}

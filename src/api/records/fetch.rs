//! Fetch (key 1). Version 7 adds sessions, and 13 names topics by id.

use std::time::{Duration, Instant};

use tokio::time::timeout_at;

use super::fetch_partition::{Target, TopicRef, resolve};
use super::fetch_response::{Fetched, Records, encode};
use super::fetch_session::Terms;
use super::fetch_sessions::{Begun, NO_SESSION, Turn};
use super::{isolation, reported};
use crate::api::errors::error_code;
use crate::api::leaders::LeaderHint;
use crate::api::refusals::{Named, refuse};
use crate::api::reply::Framed;
use crate::api::{Context, Reply};
use crate::protocol::messages::FetchRequest;
use crate::protocol::{LeaderEpoch, ResponseError};
use crate::replica::{Partition, Watch};
use crate::storage::{FileSlice, Isolation, ReadLimit};

/// Below this, copying costs less than a system call of its own.
pub(in crate::api) const COPY_BELOW_BYTES: u64 = 16 * 1024;
/// What one response may hold of the broker's memory, and of its open files. The rest waits for the next.
pub(in crate::api) const MAX_COPIED_BYTES: u64 = 1 << 20;
pub(in crate::api) const MAX_PINNED_FILES: usize = 64;

pub(in crate::api) async fn handle(cx: &Context<'_>, request: FetchRequest) -> Framed {
    let (sessions, uses_ids, config) = (&cx.shared.fetch_sessions, cx.version >= 13, cx.config());
    let is_from_replica = request.replica_id.0 >= 0 || request.replica_state.replica_id.0 >= 0;
    let terms = match isolation(request.isolation_level) {
        Ok(isolation) => Terms { isolation, is_from_replica, acls_version: cx.authorizer().version() },
        Err(error) => return Framed(refuse(cx, &request, error)),
    };
    let max_bytes = (request.max_bytes.max(0) as u64).min(config.max_fetch_bytes);
    let fetch = Fetch {
        cx,
        terms,
        max_bytes,
        min_bytes: (request.min_bytes.max(0) as u64).min(max_bytes),
        deadline: cx.clock().real_instant() + Duration::from_millis(request.max_wait_ms.max(0) as u64),
    };
    let frame = match sessions.begin(&request, uses_ids, terms, cx.began) {
        Err(error) => encode(cx, error.code(), NO_SESSION, Vec::new()),
        Ok(Begun::Full { wanted, opens_session }) => {
            let fetched = fetch.full(&resolve(cx, wanted, is_from_replica)).await;
            let id = opens_session
                .then(|| sessions.open(&fetched, uses_ids, terms, config.max_fetch_sessions, cx.began));
            encode(cx, 0, id.unwrap_or(NO_SESSION), fetched)
        }
        Ok(Begun::Incremental(turn)) => {
            let fetched = fetch.incremental(&turn).await;
            encode(cx, error_code(&fetched), request.session_id, fetched.unwrap_or_default())
        }
    };
    Framed(frame.map(Reply::Now))
}

/// What the request asks for, by itself or through its session.
pub(in crate::api) fn name_fetched(cx: &Context<'_>, request: &FetchRequest, named: &mut Named) {
    for (topic, index) in cx.shared.fetch_sessions.foresee(request, cx.version >= 13) {
        match topic {
            TopicRef::Name(name) => named.partitions(&name, [index]),
            TopicRef::Id(id) => named.partitions_by_id(cx, id, [index]),
        }
    }
}

struct Fetch<'a> {
    cx: &'a Context<'a>,
    terms: Terms,
    max_bytes: u64,
    min_bytes: u64,
    deadline: Instant,
}

impl Fetch<'_> {
    async fn full(&self, targets: &[Target]) -> Vec<Fetched> {
        let known = Vec::from_iter(targets.iter().filter_map(|(_, partition)| partition.clone().ok()));
        if known.is_empty() || self.is_overdue() {
            return counted(targets, self.read(targets).await.0);
        }
        let watch = Watch::new(known);
        loop {
            let (fetched, is_enough) = self.read(targets).await;
            if is_enough || !self.is_in_time(watch.news()).await {
                return counted(targets, fetched);
            }
        }
    }

    async fn incremental(&self, turn: &Turn) -> Result<Vec<Fetched>, ResponseError> {
        let sessions = &self.cx.shared.fetch_sessions;
        loop {
            let news = turn.news.arrived.notified();
            let targets = sessions.due(turn, self.cx)?;
            let has_none =
                targets.len() == turn.partition_count && targets.iter().all(|(_, found)| found.is_err());
            let (fetched, is_enough) = self.read(&targets).await;
            if is_enough || has_none || !self.is_in_time(news).await {
                let mut fetched = counted(&targets, fetched);
                return sessions.tell(turn, &mut fetched).map(|()| fetched);
            }
        }
    }

    fn is_overdue(&self) -> bool {
        self.cx.clock().real_instant() >= self.deadline
    }

    async fn is_in_time(&self, news: impl Future<Output = ()>) -> bool {
        !self.is_overdue()
            && self.cx.park(timeout_at(self.deadline.into(), news)).await.is_ok()
            && !self.is_overdue()
    }

    /// Also tells whether to answer now.
    async fn read(&self, targets: &[Target]) -> (Vec<Fetched>, bool) {
        let Terms { isolation, is_from_replica, .. } = self.terms;
        let mut round = Round {
            cx: self.cx,
            isolation,
            is_from_replica,
            bytes_left: self.max_bytes,
            bytes: 0,
            copied_bytes: 0,
            pinned_files: 0,
            is_final: false,
        };
        let mut fetched = Vec::with_capacity(targets.len());
        for target in targets {
            fetched.push(round.fetch(target).await);
        }
        (fetched, round.bytes >= self.min_bytes || round.is_final)
    }
}

/// For the read that is answered with. Those before it are thrown away.
fn counted(targets: &[Target], fetched: Vec<Fetched>) -> Vec<Fetched> {
    for ((_, partition), fetched) in targets.iter().zip(&fetched) {
        partition.iter().for_each(|partition| partition.traffic.count_out(fetched.records.size()));
    }
    fetched
}

/// One read of all the partitions, under the response's limits.
struct Round<'a> {
    cx: &'a Context<'a>,
    isolation: Isolation,
    is_from_replica: bool,
    bytes_left: u64,
    bytes: u64,
    copied_bytes: u64,
    pinned_files: usize,
    /// Whether waiting would be wrong, or in vain.
    is_final: bool,
}

impl Round<'_> {
    async fn fetch(&mut self, (wanted, partition): &Target) -> Fetched {
        let mut fetched = Fetched::new(wanted.clone());
        match partition {
            Ok(partition) => {
                fetched.error = self.read(partition, &mut fetched).await.err();
                if fetched.error.is_some() {
                    self.is_final = true;
                    fetched = Fetched { error: fetched.error, ..Fetched::new(wanted.clone()) };
                }
                fetched.leader = fetched.error.and_then(|error| LeaderHint::after(error, partition));
            }
            Err(ResponseError::InconsistentTopicId) => {
                (fetched.error, self.is_final) = (Some(ResponseError::InconsistentTopicId), true);
            }
            Err(error) => (fetched.error, fetched.aborted) = (Some(*error), Some(Vec::new())),
        }
        fetched
    }

    async fn read(&mut self, partition: &Partition, fetched: &mut Fetched) -> Result<(), ResponseError> {
        let wanted = &fetched.wanted;
        self.cx.require_leader_in(partition, wanted.current_leader_epoch)?;
        if self.is_from_replica {
            return Err(ResponseError::NotLeaderOrFollower);
        }
        if wanted.last_fetched_epoch >= 0 {
            let last_fetched = LeaderEpoch(wanted.last_fetched_epoch);
            let bounds = partition.bounds().map_err(reported(partition))?;
            let end = partition.end_of_epoch(last_fetched).await.map_err(reported(partition))?;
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
        let read = partition.read(offset, limit).await.map_err(reported(partition))?;
        self.is_final |= read.is_behind;
        fetched.bounds = Some(read.bounds);
        if let Some(slice) = read.records {
            fetched.records = self.take(partition, slice).await?;
        }
        let has_records = fetched.records.size() > 0;
        // Kafka gives no list, rather than an empty one, when the next batch does not fit.
        let is_too_large =
            !has_records && limit.max_bytes > 0 && offset < read.bounds.readable_end(self.isolation);
        fetched.aborted = (self.isolation == Isolation::ReadCommitted && !is_too_large)
            .then(|| if has_records { read.aborted } else { Vec::new() });
        Ok(())
    }

    async fn take(&mut self, partition: &Partition, slice: FileSlice) -> Result<Records, ResponseError> {
        let size = slice.size;
        let can_copy = self.copied_bytes + size <= MAX_COPIED_BYTES;
        let can_pin = self.pinned_files < MAX_PINNED_FILES && self.cx.replicas().store.can_pin_file();
        let records = if can_copy && (size < COPY_BELOW_BYTES || !can_pin) {
            self.copied_bytes += size;
            Records::Copied(partition.copy(&slice).await.map_err(|_| ResponseError::KafkaStorageError)?)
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

//! Fetch (key 1). Reads record batches from the requested partitions. Kafka's counterparts are
//! `KafkaApis.handleFetchRequest` and `DelayedFetch`.
//!
//! A fetch reads all of its partitions in one pass. If that yields less than `min_bytes`, it waits for a partition to
//! change and reads again, until `max_wait_ms` is over. Small ranges of records are copied into the response, and large
//! ones are sent straight from their files.
//!
//! A response that would exceed a quota is sent empty, and leaves its session as it was.
//!
//! A follower reads up to the log's end, and the offset that it asks for tells the leader how far it has come.
//!
//! - Version 7 adds incremental fetch sessions (KIP-227).
//! - Version 11 lets a consumer read from a follower, and the leader send it to one in its rack (KIP-392).
//! - Version 12 detects a diverged log by `last_fetched_epoch`.
//! - Version 13 names topics by id (KIP-516).
//! - Version 15 names a follower with its broker epoch (KIP-903).
//! - Version 16 names the current leader when the client has the wrong one (KIP-951).

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::fetch_partition::{ResolvedPartition, TopicRef, resolve};
use super::fetch_response::{FetchedPartition, Records, encode};
use super::fetch_session::FetchParams;
use super::fetch_sessions::{FetchContext, IncrementalFetch, NO_SESSION};
use super::{isolation, log_and_convert};
use crate::api::errors::error_code;
use crate::api::leaders::LeaderHint;
use crate::api::refusals::{RequestSubjects, refuse};
use crate::api::reply::Framed;
use crate::api::{Context, Reply};
use crate::protocol::messages::FetchRequest;
use crate::protocol::{LeaderEpoch, ResponseError};
use crate::replica::{ConsumerFetch, FollowerFetch, Partition, Side, Watch};
use crate::storage::{FileSlice, Isolation, ReadLimit};

/// Records below this size are copied into the response, which costs less than a system call of their own.
pub(in crate::api) const COPY_BELOW_BYTES: u64 = 16 * 1024;
/// The most memory that one response may hold in copied records.
pub(in crate::api) const MAX_COPIED_BYTES: u64 = 1 << 20;
/// The most files that one response may keep open. Records beyond both limits wait for the next fetch.
pub(in crate::api) const MAX_PINNED_FILES: usize = 64;
/// Roughly what a response takes besides its partitions, and what each of those takes besides its records.
const RESPONSE_OVERHEAD_BYTES: u64 = 32;
const PARTITION_OVERHEAD_BYTES: u64 = 40;
/// The version, `max_wait_ms`, `min_bytes` and `max_bytes` of a fetch from KafkaJS on its default settings.
const KAFKAJS_DEFAULTS: (i16, i32, i32, i32) = (11, 5000, 1, 10 << 20);
const KAFKAJS_MAX_WAIT: Duration = Duration::from_millis(100);

pub(in crate::api) async fn handle(cx: &Context<'_>, request: FetchRequest) -> Framed {
    let (sessions, uses_ids, config) = (&cx.shared.fetch_sessions, cx.version >= 13, cx.config());
    let replica_id = request.replica_id.0.max(request.replica_state.replica_id.0);
    let replica = (replica_id >= 0).then_some((replica_id, request.replica_state.replica_epoch));
    let isolation = match isolation(request.isolation_level) {
        Ok(_) if replica.is_some() && config.cluster.is_some() => Isolation::LogEnd,
        Ok(isolation) => isolation,
        Err(error) => return Framed(refuse(cx, &request, error)),
    };
    let params = FetchParams { isolation, replica, acls_version: cx.authorizer().version() };
    let mut max_bytes = (request.max_bytes.max(0) as u64).min(config.max_fetch_bytes);
    if isolation != Isolation::LogEnd {
        max_bytes = max_bytes.min(cx.max_fetch_bytes_in_quota());
    }
    cx.activity().note_fetch(cx.began);
    let fetch = Fetch {
        cx,
        params,
        rack: config
            .cluster
            .as_ref()
            .filter(|it| it.prefers_replica_in_rack)
            .map(|_| request.rack_id.as_str()),
        max_bytes,
        min_bytes: (request.min_bytes.max(0) as u64).min(max_bytes),
        deadline: cx.clock().real_instant() + max_wait(cx, &request, config.is_strict),
        has_waited: AtomicBool::new(false),
    };
    let frame = match sessions.begin(&request, uses_ids, params, cx.began) {
        Err(error) => encode(cx, error.code(), NO_SESSION, Vec::new()),
        Ok(FetchContext::Full { requested, opens_session }) => {
            let fetched = fetch.full(&resolve(cx, requested, replica.is_some())).await;
            let session_id = match &fetched {
                Some(fetched) if opens_session => {
                    sessions.open(fetched, uses_ids, params, config.max_fetch_sessions, cx.began)
                }
                _ => NO_SESSION,
            };
            encode(cx, 0, session_id, fetched.unwrap_or_default())
        }
        Ok(FetchContext::Incremental(incremental)) => {
            let fetched = fetch.incremental(&incremental).await;
            encode(cx, error_code(&fetched), request.session_id, fetched.unwrap_or_default())
        }
    };
    Framed(frame.map(Reply::Now))
}

/// KafkaJS sends no heartbeat and cannot disconnect while its fetch waits, and it tells the broker nothing meanwhile. So
/// its default wait of 5 s is cut short. It does not name its software, and is known by its defaults.
fn max_wait(cx: &Context<'_>, request: &FetchRequest, is_strict: bool) -> Duration {
    let limits = (cx.version, request.max_wait_ms, request.min_bytes, request.max_bytes);
    if limits == KAFKAJS_DEFAULTS && !is_strict {
        return KAFKAJS_MAX_WAIT;
    }
    Duration::from_millis(request.max_wait_ms.max(0) as u64)
}

/// Lists the partitions that the request reads, directly or through its session, for fault rules to match.
pub(in crate::api) fn collect_fetch_subjects(
    cx: &Context<'_>,
    request: &FetchRequest,
    subjects: &mut RequestSubjects,
) {
    for (topic, index) in cx.shared.fetch_sessions.partitions_of(request, cx.version >= 13) {
        match topic {
            TopicRef::Name(name) => subjects.partitions(&name, [index]),
            TopicRef::Id(id) => subjects.partitions_by_id(cx, id, [index]),
        }
    }
}

/// One fetch request's limits, which hold across its read passes.
struct Fetch<'a> {
    cx: &'a Context<'a>,
    params: FetchParams,
    /// The rack that the client names, if this broker sends consumers to followers.
    rack: Option<&'a str>,
    max_bytes: u64,
    min_bytes: u64,
    deadline: Instant,
    has_waited: AtomicBool,
}

impl Fetch<'_> {
    /// Serves a fetch that names all of its partitions. Returns `None` if it exceeds a quota.
    async fn full(&self, targets: &[ResolvedPartition]) -> Option<Vec<FetchedPartition>> {
        let known = Vec::from_iter(targets.iter().filter_map(|(_, partition)| partition.clone().ok()));
        if known.is_empty() || self.is_overdue() {
            return self.charge(targets, self.read(targets).await.0);
        }
        // Watching starts before the first read, so that no append can slip in between a read and the wait.
        let watch = Watch::new(known);
        loop {
            let (fetched, is_enough) = self.read(targets).await;
            if is_enough || !self.wait_for_change(watch.news()).await {
                return self.charge(targets, fetched);
            }
        }
    }

    /// Serves a fetch in a session. It reads only the partitions that are due, and returns only those that changed.
    async fn incremental(
        &self,
        incremental: &IncrementalFetch,
    ) -> Result<Vec<FetchedPartition>, ResponseError> {
        let sessions = &self.cx.shared.fetch_sessions;
        loop {
            let changes = incremental.changes.arrived.notified();
            let targets = sessions.due(incremental, self.cx)?;
            let all_failed = targets.len() == incremental.partition_count
                && targets.iter().all(|(_, found)| found.is_err());
            let (fetched, is_enough) = self.read(&targets).await;
            if is_enough || all_failed || !self.wait_for_change(changes).await {
                let Some(mut fetched) = self.charge(&targets, fetched) else { return Ok(Vec::new()) };
                sessions.update_and_filter(incremental, &mut fetched)?;
                return Ok(fetched);
            }
        }
    }

    /// Charges the last pass to the client's quota, and adds it to the partitions' traffic metrics. Returns `None` if a
    /// quota does not allow it to be sent. Followers are charged nothing.
    fn charge(
        &self,
        targets: &[ResolvedPartition],
        fetched: Vec<FetchedPartition>,
    ) -> Option<Vec<FetchedPartition>> {
        if self.params.isolation == Isolation::LogEnd {
            return Some(fetched);
        }
        let sizes = fetched.iter().map(|partition| PARTITION_OVERHEAD_BYTES + partition.records.size());
        if !self.cx.admit_fetch(|| RESPONSE_OVERHEAD_BYTES + sizes.sum::<u64>()) {
            return None;
        }
        let now = self.cx.clock().real_instant();
        for ((_, partition), fetched) in targets.iter().zip(&fetched) {
            if let Ok(partition) = partition {
                partition.traffic.count_out(fetched.records.size());
                if let Some(bounds) = fetched.bounds.filter(|_| fetched.error.is_none()) {
                    let read = ConsumerFetch {
                        offset: fetched.requested.offset,
                        readable_end: bounds.readable_end(self.params.isolation),
                        has_records: fetched.records.size() > 0,
                        log_start_offset: bounds.log_start_offset,
                        has_waited: self.has_waited.load(Relaxed),
                    };
                    partition.clients.note_fetch(self.cx.activity(), read, now);
                }
            }
        }
        Some(fetched)
    }

    fn is_overdue(&self) -> bool {
        self.cx.clock().real_instant() >= self.deadline
    }

    /// Waits for a partition to change. Returns false if it is time to respond.
    async fn wait_for_change(&self, changes: impl Future<Output = ()>) -> bool {
        if self.is_overdue() {
            return false;
        }
        self.has_waited.store(true, Relaxed);
        self.cx.park_fetch(changes, self.min_bytes, self.deadline).await && !self.is_overdue()
    }

    /// Makes one pass over the partitions. Also returns whether to respond now rather than wait for more.
    async fn read(&self, targets: &[ResolvedPartition]) -> (Vec<FetchedPartition>, bool) {
        let FetchParams { isolation, replica, .. } = self.params;
        let mut pass = ReadPass {
            cx: self.cx,
            isolation,
            replica,
            rack: self.rack,
            bytes_left: self.max_bytes,
            bytes: 0,
            copied_bytes: 0,
            pinned_files: 0,
            must_respond: false,
        };
        let mut fetched = Vec::with_capacity(targets.len());
        for target in targets {
            fetched.push(pass.fetch(target).await);
        }
        (fetched, pass.bytes >= self.min_bytes || pass.must_respond)
    }
}

/// One pass over all the partitions, under the response's limits.
struct ReadPass<'a> {
    cx: &'a Context<'a>,
    isolation: Isolation,
    replica: Option<(i32, i64)>,
    rack: Option<&'a str>,
    bytes_left: u64,
    bytes: u64,
    copied_bytes: u64,
    pinned_files: usize,
    /// Whether to respond even below `min_bytes`, because waiting would be wrong or would gain nothing.
    must_respond: bool,
}

impl ReadPass<'_> {
    /// Returns one partition's result, whether that is records or an error.
    async fn fetch(&mut self, (requested, partition): &ResolvedPartition) -> FetchedPartition {
        let mut fetched = FetchedPartition::new(requested.clone());
        match partition {
            Ok(partition) => {
                if let Err(error) = self.read(partition, &mut fetched).await {
                    self.must_respond = true;
                    // Whatever the failed read had filled in is dropped.
                    fetched = FetchedPartition::new(requested.clone());
                    fetched.error = Some(error);
                    fetched.leader = LeaderHint::after(error, partition);
                    if self.isolation == Isolation::LogEnd && error == ResponseError::OffsetOutOfRange {
                        // This tells the follower where to start again.
                        fetched.bounds = partition.bounds().ok();
                    }
                }
                // A leader that has resigned during the read may have truncated its log, and no follower must copy that.
                if self.isolation == Isolation::LogEnd
                    && partition.led_epoch() != Some(LeaderEpoch(requested.current_leader_epoch))
                    && matches!(fetched.error, None | Some(ResponseError::OffsetOutOfRange))
                {
                    fetched = FetchedPartition::new(requested.clone());
                    fetched.error = Some(ResponseError::NotLeaderOrFollower);
                    self.must_respond = true;
                }
            }
            Err(ResponseError::InconsistentTopicId) => {
                fetched.error = Some(ResponseError::InconsistentTopicId);
                self.must_respond = true;
            }
            Err(error) => {
                fetched.error = Some(*error);
                fetched.aborted = Some(Vec::new());
                // A follower may have heard of a new topic first, and nothing would wake this fetch for it.
                self.must_respond |= self.isolation == Isolation::LogEnd;
            }
        }
        fetched
    }

    /// Checks leadership and epochs, then fills `fetched` with the partition's offsets, records and aborted
    /// transactions.
    async fn read(
        &mut self,
        partition: &Arc<Partition>,
        fetched: &mut FetchedPartition,
    ) -> Result<(), ResponseError> {
        let requested = &fetched.requested;
        self.require_role(partition, requested.current_leader_epoch)?;
        if let Some(rack) = self.rack.filter(|_| self.replica.is_none())
            && let Some(follower) = partition.preferred_read_replica(rack, requested.offset)
        {
            fetched.bounds = Some(partition.bounds().map_err(log_and_convert(partition))?);
            fetched.preferred_read_replica = Some(follower);
            self.must_respond = true;
            return Ok(());
        }
        if requested.last_fetched_epoch >= 0 {
            let last_fetched = LeaderEpoch(requested.last_fetched_epoch);
            let bounds = partition.bounds().map_err(log_and_convert(partition))?;
            let diverging = partition.find_divergence(requested.offset, last_fetched, self.isolation).await;
            if let Some(diverging) = diverging.map_err(log_and_convert(partition))? {
                fetched.bounds = Some(bounds);
                fetched.diverging_epoch = Some(diverging);
                self.must_respond = true;
                return Ok(());
            }
        }
        if let Some((broker_id, broker_epoch)) = self.replica {
            let is_in_sync = partition.record_follower_fetch(FollowerFetch {
                broker_id,
                broker_epoch,
                leader_epoch: LeaderEpoch(requested.current_leader_epoch),
                log_start_offset: requested.log_start_offset,
                log_end_offset: requested.offset,
            })?;
            fetched.is_out_of_sync = !is_in_sync;
            if !is_in_sync && partition.throttled_until(Side::Leader).is_some() {
                fetched.bounds = Some(partition.bounds().map_err(log_and_convert(partition))?);
                return Ok(());
            }
        }
        let limit = ReadLimit {
            max_bytes: self.bytes_left.min(requested.max_bytes.max(0) as u64),
            // The first batch is sent whatever the limits, or a consumer would never get past a large one.
            at_least_one_batch: self.bytes == 0,
            isolation: self.isolation,
        };
        let offset = requested.offset;
        let read = partition.read(offset, limit).await.map_err(log_and_convert(partition))?;
        self.must_respond |= read.is_behind;
        fetched.bounds = Some(read.bounds);
        if let Some(slice) = read.records {
            fetched.records = self.take(partition, slice).await?;
        }
        if let Some((follower, _)) = self.replica {
            partition.count_replicated(Side::Leader, fetched.records.size());
            // Consumers that read from the follower wait for it to hear of the new high watermark.
            self.must_respond |=
                self.rack.is_some() && partition.tell_high_watermark(follower, read.bounds.high_watermark);
        }
        let has_records = fetched.records.size() > 0;
        // When the next batch does not fit, Kafka sends a null list of aborted transactions rather than an empty one.
        let is_too_large =
            !has_records && limit.max_bytes > 0 && offset < read.bounds.readable_end(self.isolation);
        fetched.aborted = (self.isolation == Isolation::ReadCommitted && !is_too_large)
            .then(|| if has_records { read.aborted } else { Vec::new() });
        Ok(())
    }

    /// A follower must have come to the leader. From version 11 a consumer may also read from a follower.
    fn require_role(&self, partition: &Partition, leader_epoch: i32) -> Result<(), ResponseError> {
        // This comes first, or a follower would take an injected NOT_LEADER_OR_FOLLOWER for its own, and serve the read.
        self.cx.check_injected_fault(partition)?;
        let is_consumer = self.replica.is_none();
        match self.cx.check_leadership(partition, leader_epoch) {
            Ok(()) if is_consumer || self.isolation == Isolation::LogEnd => Ok(()),
            Ok(()) => Err(ResponseError::NotLeaderOrFollower),
            Err(ResponseError::NotLeaderOrFollower)
                if is_consumer && self.cx.version >= 11 && partition.followed_leader().is_some() =>
            {
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    /// Adds a range of records to the response, as a copy or as a reference to its file. If the limits allow neither,
    /// the response is full.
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
            self.bytes_left = 0;
            self.must_respond = true;
            return Ok(Records::None);
        };
        self.bytes += size;
        self.bytes_left = self.bytes_left.saturating_sub(size);
        Ok(records)
    }
}

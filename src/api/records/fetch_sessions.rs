//! The cache of fetch sessions, and their ids and epochs. Kafka's counterpart is `FetchSessionCache`.
//!
//! Each session has a lock of its own, so that work on a large one holds up no other.
//! Lock order: a session, then the cache or a partition's readers, then a session's `ChangedPartitions`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::fetch_partition::{
    FetchPartition, PartitionKey, ResolvedPartition, forgotten_partitions, requested_partitions,
};
use super::fetch_response::FetchedPartition;
use super::fetch_session::{ChangedPartitions, FetchParams, Session};
use crate::api::Context;
use crate::metadata::MAX_NAME_LENGTH;
use crate::protocol::ResponseError;
use crate::protocol::messages::FetchRequest;

pub(super) const NO_SESSION: i32 = 0;
const NEW_SESSION_EPOCH: i32 = 0;
const SESSIONLESS_EPOCH: i32 = -1;
/// A full cache evicts a session that has been unused for this long.
const EVICTION_AGE: Duration = Duration::from_secs(120);
/// The limit for all sessions together. Clients beyond it get no session, and so full responses.
const MAX_CACHED_PARTITIONS: usize = 500_000;

/// Whether a request is a full fetch, or an incremental one in an existing session.
pub(super) enum FetchContext {
    Full { requested: Vec<FetchPartition>, opens_session: bool },
    Incremental(IncrementalFetch),
}

/// One request's use of a session. It stops being valid when the client sends the session's next request.
pub(super) struct IncrementalFetch {
    id: i32,
    next_epoch: i32,
    pub partition_count: usize,
    pub changes: Arc<ChangedPartitions>,
}

#[derive(Default)]
pub(in crate::api) struct FetchSessions(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    slots: HashMap<i32, Slot>,
    partition_count: usize,
}

struct Slot {
    next_epoch: i32,
    uses_ids: bool,
    last_used: Instant,
    partition_count: usize,
    session: Arc<Mutex<Session>>,
}

impl Cache {
    fn take(&mut self, id: i32) -> Option<Slot> {
        let slot = self.slots.remove(&id)?;
        self.partition_count -= slot.partition_count;
        Some(slot)
    }

    fn put(&mut self, id: i32, slot: Slot) {
        self.partition_count += slot.partition_count;
        self.slots.insert(id, slot);
    }

    /// Returns the session, if `next_epoch` is the epoch that it expects next.
    fn session(&self, id: i32, next_epoch: i32) -> Result<Arc<Mutex<Session>>, ResponseError> {
        let slot = self.slots.get(&id).filter(|slot| slot.next_epoch == next_epoch);
        slot.map(|slot| slot.session.clone()).ok_or(ResponseError::InvalidFetchSessionEpoch)
    }

    /// Evicts stale sessions, least recently used first, until a new one fits. Returns whether it does.
    fn make_room(&mut self, partitions: usize, max_sessions: usize, now: Instant) -> bool {
        while self.slots.len() >= max_sessions || self.partition_count + partitions > MAX_CACHED_PARTITIONS {
            let oldest = self.slots.iter().min_by_key(|(_, slot)| slot.last_used);
            match oldest.filter(|(_, slot)| now - slot.last_used > EVICTION_AGE) {
                Some((&id, _)) => drop(self.take(id)),
                None => return false,
            }
        }
        true
    }
}

impl FetchSessions {
    /// Applies a request to the cache: it closes the session that the request names, or updates it and bumps its epoch.
    pub(super) fn begin(
        &self,
        request: &FetchRequest,
        uses_ids: bool,
        params: FetchParams,
        now: Instant,
    ) -> Result<FetchContext, ResponseError> {
        let (id, epoch, requested) =
            (request.session_id, request.session_epoch, requested_partitions(request, uses_ids));
        // No topic can have such a name, and a session would keep it in memory.
        let is_uncacheable = request.topics.iter().any(|topic| topic.topic.len() > MAX_NAME_LENGTH);
        if epoch == SESSIONLESS_EPOCH || epoch == NEW_SESSION_EPOCH {
            if id != NO_SESSION {
                let ended = self.0.lock().take(id);
                drop(ended);
            }
            return Ok(FetchContext::Full {
                requested,
                opens_session: epoch == NEW_SESSION_EPOCH && !is_uncacheable,
            });
        }

        let mut cache = self.0.lock();
        match cache.slots.get(&id) {
            Some(slot) if slot.next_epoch != epoch => return Err(ResponseError::InvalidFetchSessionEpoch),
            Some(slot) if slot.uses_ids != uses_ids => return Err(ResponseError::FetchSessionTopicIdError),
            _ => {}
        }
        let session = cache.take(id).ok_or(ResponseError::FetchSessionIdNotFound)?.session;
        drop(cache);
        let (partition_count, changes) = {
            let mut session = session.lock();
            session.update(&requested, forgotten_partitions(request, uses_ids), params);
            (session.len(), session.changes.clone())
        };
        if partition_count == 0 {
            return Ok(FetchContext::Full { requested, opens_session: false });
        }
        let mut cache = self.0.lock();
        let has_room = cache.partition_count + partition_count <= MAX_CACHED_PARTITIONS;
        if is_uncacheable || !has_room || cache.slots.contains_key(&id) {
            return Err(ResponseError::FetchSessionIdNotFound);
        }
        let next_epoch = epoch.checked_add(1).unwrap_or(1);
        cache.put(id, Slot { next_epoch, uses_ids, last_used: now, partition_count, session });
        Ok(FetchContext::Incremental(IncrementalFetch { id, next_epoch, partition_count, changes }))
    }

    /// Returns the partitions that the request would fetch from, without changing its session.
    pub(super) fn partitions_of(&self, request: &FetchRequest, uses_ids: bool) -> HashSet<PartitionKey> {
        let mut keys =
            HashSet::from_iter(requested_partitions(request, uses_ids).iter().map(FetchPartition::key));
        let session = self.0.lock().session(request.session_id, request.session_epoch);
        if let Ok(session) = session {
            keys.extend(session.lock().keys().cloned());
            for key in forgotten_partitions(request, uses_ids) {
                keys.remove(&key);
            }
        }
        keys
    }

    /// Opens a session after a full fetch. Returns its id, or `NO_SESSION` if there is no room for it.
    pub(super) fn open(
        &self,
        fetched: &[FetchedPartition],
        uses_ids: bool,
        params: FetchParams,
        max_sessions: usize,
        now: Instant,
    ) -> i32 {
        if !self.0.lock().make_room(fetched.len(), max_sessions, now) {
            return NO_SESSION;
        }
        let session = Session::new(fetched, params);
        let (partition_count, session) = (session.len(), Arc::new(Mutex::new(session)));
        // Another client may have taken the room while this session was being built.
        let mut cache = self.0.lock();
        if !cache.make_room(fetched.len(), max_sessions, now) {
            return NO_SESSION;
        }
        // Ids are random, so that one from before a restart is not mistaken for another client's.
        let mut ids = std::iter::repeat_with(|| fastrand::i32(1..));
        let id = ids.find(|id| !cache.slots.contains_key(id)).unwrap_or(NO_SESSION);
        cache.put(id, Slot { next_epoch: 1, uses_ids, last_used: now, partition_count, session });
        id
    }

    pub(super) fn due(
        &self,
        incremental: &IncrementalFetch,
        cx: &Context<'_>,
    ) -> Result<Vec<ResolvedPartition>, ResponseError> {
        self.with_session(incremental, |session| session.due(cx))
    }

    pub(super) fn update_and_filter(
        &self,
        incremental: &IncrementalFetch,
        fetched: &mut Vec<FetchedPartition>,
    ) -> Result<(), ResponseError> {
        self.with_session(incremental, |session| session.update_and_filter(fetched))
    }

    fn with_session<T>(
        &self,
        incremental: &IncrementalFetch,
        work: impl FnOnce(&mut Session) -> T,
    ) -> Result<T, ResponseError> {
        let session = self.0.lock().session(incremental.id, incremental.next_epoch)?;
        let mut session = session.lock();
        // The client's next request may have changed the session while we waited for it.
        self.0.lock().session(incremental.id, incremental.next_epoch)?;
        Ok(work(&mut session))
    }
}

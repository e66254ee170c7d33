//! The cache of fetch sessions, and their ids and epochs.
//!
//! Lock order: the cache, a partition's readers, a session's news.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use parking_lot::Mutex;

use super::fetch_response::Fetched;
use super::fetch_session::{News, Session, Terms};
use super::wanted::{Key, Target, Wanted, forgotten_partitions, named_partitions};
use crate::api::Context;
use crate::cluster::MAX_NAME_LENGTH;

pub(super) const NO_SESSION: i32 = 0;
const NEW_SESSION_EPOCH: i32 = 0;
const SESSIONLESS_EPOCH: i32 = -1;
/// A full cache gives up a session that has been unused for this long.
const EVICTION_AGE: Duration = Duration::from_secs(120);
/// In all sessions together. Clients past it get full responses.
const MAX_CACHED_PARTITIONS: usize = 500_000;

/// How a request relates to the sessions.
pub(super) enum Begun {
    Full { wanted: Vec<Wanted>, opens_session: bool },
    Incremental(Turn),
}

/// One request's use of a session. It ends when the client sends another.
pub(super) struct Turn {
    id: i32,
    next_epoch: i32,
    pub partition_count: usize,
    pub news: Arc<News>,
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
    session: Session,
}

impl Cache {
    fn take(&mut self, id: i32) -> Option<Slot> {
        self.slots.remove(&id).inspect(|slot| self.partition_count -= slot.session.len())
    }

    fn put(&mut self, id: i32, slot: Slot) {
        self.partition_count += slot.session.len();
        self.slots.insert(id, slot);
    }

    fn session(&mut self, turn: &Turn) -> Result<&mut Session, ResponseError> {
        let slot = self.slots.get_mut(&turn.id).filter(|slot| slot.next_epoch == turn.next_epoch);
        slot.map(|slot| &mut slot.session).ok_or(ResponseError::InvalidFetchSessionEpoch)
    }

    fn make_room(&mut self, partitions: usize, max_sessions: usize) -> bool {
        while self.slots.len() >= max_sessions || self.partition_count + partitions > MAX_CACHED_PARTITIONS {
            let oldest = self.slots.iter().min_by_key(|(_, slot)| slot.last_used);
            match oldest.filter(|(_, slot)| slot.last_used.elapsed() > EVICTION_AGE) {
                Some((&id, _)) => drop(self.take(id)),
                None => return false,
            }
        }
        true
    }
}

impl FetchSessions {
    pub(super) fn begin(
        &self,
        request: &FetchRequest,
        uses_ids: bool,
        terms: Terms,
    ) -> Result<Begun, ResponseError> {
        let (id, epoch, wanted) =
            (request.session_id, request.session_epoch, named_partitions(request, uses_ids));
        // No topic can have such a name, and a session would keep it in memory.
        let is_uncacheable = request.topics.iter().any(|topic| topic.topic.len() > MAX_NAME_LENGTH);
        if epoch == SESSIONLESS_EPOCH || epoch == NEW_SESSION_EPOCH {
            if id != NO_SESSION {
                self.0.lock().take(id);
            }
            return Ok(Begun::Full { wanted, opens_session: epoch == NEW_SESSION_EPOCH && !is_uncacheable });
        }

        let mut cache = self.0.lock();
        match cache.slots.get(&id) {
            Some(slot) if slot.next_epoch != epoch => return Err(ResponseError::InvalidFetchSessionEpoch),
            Some(slot) if slot.uses_ids != uses_ids => return Err(ResponseError::FetchSessionTopicIdError),
            _ => {}
        }
        let mut session = cache.take(id).ok_or(ResponseError::FetchSessionIdNotFound)?.session;
        session.update(&wanted, forgotten_partitions(request, uses_ids), terms);
        let partition_count = session.len();
        if partition_count == 0 {
            return Ok(Begun::Full { wanted, opens_session: false });
        }
        if is_uncacheable || cache.partition_count + partition_count > MAX_CACHED_PARTITIONS {
            return Err(ResponseError::FetchSessionIdNotFound);
        }
        let (next_epoch, news) = (epoch.checked_add(1).unwrap_or(1), session.news.clone());
        cache.put(id, Slot { next_epoch, uses_ids, last_used: Instant::now(), session });
        Ok(Begun::Incremental(Turn { id, next_epoch, partition_count, news }))
    }

    /// The partitions that `begin` would have the request fetch from.
    pub(super) fn foresee(&self, request: &FetchRequest, uses_ids: bool) -> HashSet<Key> {
        let mut keys = HashSet::from_iter(named_partitions(request, uses_ids).iter().map(Wanted::key));
        let cache = self.0.lock();
        if let Some(slot) =
            cache.slots.get(&request.session_id).filter(|slot| slot.next_epoch == request.session_epoch)
        {
            keys.extend(slot.session.keys().cloned());
            forgotten_partitions(request, uses_ids).for_each(|key| _ = keys.remove(&key));
        }
        keys
    }

    /// Gives the new session's id, or `NO_SESSION` if there is no room for it.
    pub(super) fn open(&self, fetched: &[Fetched], uses_ids: bool, terms: Terms, max_sessions: usize) -> i32 {
        let mut cache = self.0.lock();
        if !cache.make_room(fetched.len(), max_sessions) {
            return NO_SESSION;
        }
        // Random, so that an id from before a restart is not taken for another client's.
        let mut ids = std::iter::repeat_with(|| fastrand::i32(1..));
        let id = ids.find(|id| !cache.slots.contains_key(id)).unwrap_or(NO_SESSION);
        let session = Session::new(fetched, terms);
        cache.put(id, Slot { next_epoch: 1, uses_ids, last_used: Instant::now(), session });
        id
    }

    pub(super) fn due(&self, turn: &Turn, cx: &Context<'_>) -> Result<Vec<Target>, ResponseError> {
        Ok(self.0.lock().session(turn)?.due(cx))
    }

    pub(super) fn tell(&self, turn: &Turn, fetched: &mut Vec<Fetched>) -> Result<(), ResponseError> {
        self.0.lock().session(turn).map(|session| session.tell(fetched))
    }
}

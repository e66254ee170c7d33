//! Incremental fetch sessions (KIP-227): the client names only what has changed, and so do we.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{FetchRequest, TopicName};
use kafka_protocol::protocol::StrBytes;
use parking_lot::Mutex;
use uuid::Uuid;

use super::fetch_response::Fetched;
use crate::cluster::MAX_NAME_LENGTH;
use crate::wire::{Offset, own};

const NO_SESSION: i32 = 0;
const NEW_SESSION_EPOCH: i32 = 0;
const SESSIONLESS_EPOCH: i32 = -1;
/// A full cache gives up a session that has been unused for this long.
const EVICTION_AGE: Duration = Duration::from_secs(120);
/// In all sessions together. Clients past it get full responses.
const MAX_CACHED_PARTITIONS: usize = 500_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum TopicRef {
    Name(StrBytes),
    Id(Uuid),
}

impl TopicRef {
    pub fn new(name: &TopicName, id: Uuid, uses_ids: bool) -> Self {
        if uses_ids { Self::Id(id) } else { Self::Name(own(name)) }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Wanted {
    pub topic: TopicRef,
    /// The name behind a topic id, once known. A session keeps it after the topic is deleted.
    pub known_as: Option<StrBytes>,
    pub index: i32,
    pub offset: Offset,
    pub max_bytes: i32,
    pub current_leader_epoch: i32,
    pub last_fetched_epoch: i32,
}

impl Wanted {
    fn key(&self) -> (TopicRef, i32) {
        (self.topic.clone(), self.index)
    }
}

struct Entry {
    wanted: Wanted,
    /// The high watermark and log start that the client was last told.
    told: Option<(Offset, Offset)>,
}

struct Session {
    next_epoch: i32,
    uses_ids: bool,
    last_used: Instant,
    /// In the order of reading. One that was served goes to the back, so that none starves.
    entries: IndexMap<(TopicRef, i32), Entry>,
}

/// How a request relates to the sessions.
pub(super) enum Turn {
    Sessionless,
    Opening { uses_ids: bool },
    Incremental { id: i32, next_epoch: i32 },
}

#[derive(Default)]
pub(in crate::api) struct FetchSessions(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    sessions: HashMap<i32, Session>,
    partition_count: usize,
}

impl Cache {
    fn take(&mut self, id: i32) -> Option<Session> {
        self.sessions.remove(&id).inspect(|session| self.partition_count -= session.entries.len())
    }

    fn put(&mut self, id: i32, session: Session) {
        self.partition_count += session.entries.len();
        self.sessions.insert(id, session);
    }

    fn make_room(&mut self, partitions: usize, max_sessions: usize) -> bool {
        while self.sessions.len() >= max_sessions || self.partition_count + partitions > MAX_CACHED_PARTITIONS
        {
            let oldest = self.sessions.iter().min_by_key(|(_, session)| session.last_used);
            match oldest.filter(|(_, session)| session.last_used.elapsed() > EVICTION_AGE) {
                Some((&id, _)) => drop(self.take(id)),
                None => return false,
            }
        }
        true
    }
}

impl FetchSessions {
    /// Gives all the partitions that this request reads.
    pub(super) fn begin(
        &self,
        request: &FetchRequest,
        version: i16,
    ) -> Result<(Turn, Vec<Wanted>), ResponseError> {
        let (id, epoch, uses_ids) = (request.session_id, request.session_epoch, version >= 13);
        let named = named_partitions(request, uses_ids);
        // No topic can have such a name, and a session would keep it in memory.
        let is_uncacheable = request.topics.iter().any(|topic| topic.topic.len() > MAX_NAME_LENGTH);
        if epoch == SESSIONLESS_EPOCH || epoch == NEW_SESSION_EPOCH {
            if id != NO_SESSION {
                self.0.lock().take(id);
            }
            return Ok((
                if epoch == SESSIONLESS_EPOCH || is_uncacheable {
                    Turn::Sessionless
                } else {
                    Turn::Opening { uses_ids }
                },
                named,
            ));
        }

        let mut cache = self.0.lock();
        match cache.sessions.get(&id) {
            Some(session) if session.next_epoch != epoch => {
                return Err(ResponseError::InvalidFetchSessionEpoch);
            }
            Some(session) if session.uses_ids != uses_ids => {
                return Err(ResponseError::FetchSessionTopicIdError);
            }
            _ => {}
        }
        let mut session = cache.take(id).ok_or(ResponseError::FetchSessionIdNotFound)?;
        for wanted in &named {
            let entry = session
                .entries
                .entry(wanted.key())
                .or_insert_with(|| Entry { wanted: wanted.clone(), told: None });
            entry.wanted = Wanted { known_as: entry.wanted.known_as.take(), ..wanted.clone() };
        }
        let forgotten = forgotten_partitions(request, uses_ids);
        if !forgotten.is_empty() {
            session.entries.retain(|key, _| !forgotten.contains(key));
        }
        if session.entries.is_empty() {
            return Ok((Turn::Sessionless, named));
        }
        if is_uncacheable || cache.partition_count + session.entries.len() > MAX_CACHED_PARTITIONS {
            return Err(ResponseError::FetchSessionIdNotFound);
        }
        let next_epoch = epoch.checked_add(1).unwrap_or(1);
        (session.next_epoch, session.last_used) = (next_epoch, Instant::now());
        let wanted = session.entries.values().map(|entry| entry.wanted.clone()).collect();
        cache.put(id, session);
        Ok((Turn::Incremental { id, next_epoch }, wanted))
    }

    /// Gives the response's session id, and the partitions that it must mention.
    pub(super) fn finish(
        &self,
        turn: Turn,
        mut fetched: Vec<Fetched>,
        max_sessions: usize,
    ) -> Result<(i32, Vec<Fetched>), ResponseError> {
        let told =
            |fetched: &Fetched| fetched.bounds.map(|bounds| (bounds.high_watermark, bounds.log_start_offset));
        match turn {
            Turn::Sessionless => Ok((NO_SESSION, fetched)),
            Turn::Opening { uses_ids } => {
                let mut cache = self.0.lock();
                if !cache.make_room(fetched.len(), max_sessions) {
                    return Ok((NO_SESSION, fetched));
                }
                let entry =
                    |one: &Fetched| (one.wanted.key(), Entry { wanted: one.wanted.clone(), told: told(one) });
                let entries = fetched.iter().map(entry).collect();
                // Random, so that an id from before a restart is not taken for another client's.
                let mut ids = std::iter::repeat_with(|| fastrand::i32(1..));
                let id = ids.find(|id| !cache.sessions.contains_key(id)).unwrap_or(NO_SESSION);
                cache.put(id, Session { next_epoch: 1, uses_ids, last_used: Instant::now(), entries });
                Ok((id, fetched))
            }
            Turn::Incremental { id, next_epoch } => {
                let mut cache = self.0.lock();
                let session = cache.sessions.get_mut(&id).filter(|session| session.next_epoch == next_epoch);
                let entries = &mut session.ok_or(ResponseError::InvalidFetchSessionEpoch)?.entries;
                let mut is_served = vec![false; entries.len()];
                fetched.retain(|one| {
                    let Some((index, _, entry)) = entries.get_full_mut(&one.wanted.key()) else {
                        return false;
                    };
                    is_served[index] = one.records.size() > 0;
                    if entry.wanted.known_as.is_none() {
                        entry.wanted.known_as = one.wanted.known_as.clone();
                    }
                    let has_moved = std::mem::replace(&mut entry.told, told(one)) != told(one);
                    has_moved || is_served[index] || one.error.is_some() || one.diverging_epoch.is_some()
                });
                if !is_served.is_sorted() {
                    let mut is_served = is_served.into_iter();
                    entries.sort_by_cached_key(|_, _| is_served.next());
                }
                Ok((id, fetched))
            }
        }
    }
}

fn forgotten_partitions(request: &FetchRequest, uses_ids: bool) -> HashSet<(TopicRef, i32)> {
    let forgotten = request.forgotten_topics_data.iter().flat_map(|topic| {
        let reference = TopicRef::new(&topic.topic, topic.topic_id, uses_ids);
        topic.partitions.iter().map(move |index| (reference.clone(), *index))
    });
    forgotten.collect()
}

/// A partition that is named twice keeps its first place and its last parameters.
pub(super) fn named_partitions(request: &FetchRequest, uses_ids: bool) -> Vec<Wanted> {
    let named = request.topics.iter().flat_map(|topic| {
        let reference = TopicRef::new(&topic.topic, topic.topic_id, uses_ids);
        topic.partitions.iter().map(move |partition| Wanted {
            topic: reference.clone(),
            known_as: None,
            index: partition.partition,
            offset: Offset(partition.fetch_offset),
            max_bytes: partition.partition_max_bytes,
            current_leader_epoch: partition.current_leader_epoch.max(-1),
            last_fetched_epoch: partition.last_fetched_epoch,
        })
    });
    named.map(|wanted| (wanted.key(), wanted)).collect::<IndexMap<_, _>>().into_values().collect()
}

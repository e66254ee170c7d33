//! Share sessions: the partitions that each member fetches from, and the epoch that orders its requests.

use std::collections::HashMap;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::fetch_response::Answer;
use super::{Member, PartitionId};
use crate::protocol::ResponseError;

pub(super) const OPENING_EPOCH: i32 = 0;
pub(super) const CLOSING_EPOCH: i32 = -1;
/// In all sessions together.
const MAX_PARTITIONS: usize = 1_000_000;

#[derive(Default)]
pub(in crate::api) struct ShareSessions(Mutex<Sessions>);

#[derive(Default)]
struct Sessions {
    by_member: HashMap<Member, Session>,
    partition_count: usize,
}

struct Session {
    connection_id: u64,
    next_epoch: i32,
    partitions: IndexMap<PartitionId, Slot>,
}

struct Slot {
    has_existed: bool,
    /// Whether the next response must name it even if it has no records.
    is_owed: bool,
}

/// A partition, and whether its topic existed when the session first heard of it.
pub(super) type SessionPartition = (PartitionId, bool);

impl Session {
    fn is_on(&self, connection_id: Option<u64>) -> bool {
        connection_id.is_none_or(|id| id == self.connection_id)
    }

    fn add(&mut self, partitions: &[SessionPartition], is_owed: bool) {
        for &(id, has_existed) in partitions {
            self.partitions.entry(id).or_insert(Slot { has_existed, is_owed });
        }
    }

    fn wanted(&self) -> Vec<SessionPartition> {
        self.partitions.iter().map(|(id, slot)| (*id, slot.has_existed)).collect()
    }

    fn advance(&mut self, epoch: i32) -> Result<(), ResponseError> {
        if epoch != self.next_epoch {
            return Err(ResponseError::InvalidShareSessionEpoch);
        }
        self.next_epoch = epoch.checked_add(1).unwrap_or(1);
        Ok(())
    }
}

impl Sessions {
    fn remove(&mut self, member: &Member) -> Option<Session> {
        self.by_member.remove(member).inspect(|session| self.partition_count -= session.partitions.len())
    }
}

impl ShareSessions {
    /// Replaces any session that the member has. It keeps the records that it holds.
    pub(super) fn open(
        &self,
        member: &Member,
        connection_id: u64,
        partitions: &[SessionPartition],
        max_sessions: usize,
    ) -> Result<Vec<SessionPartition>, ResponseError> {
        let mut sessions = self.0.lock();
        sessions.remove(member);
        if sessions.by_member.len() >= max_sessions
            || sessions.partition_count + partitions.len() > MAX_PARTITIONS
        {
            return Err(ResponseError::ShareSessionLimitReached);
        }
        let mut session = Session { connection_id, next_epoch: 1, partitions: IndexMap::new() };
        session.add(partitions, false);
        let wanted = session.wanted();
        sessions.partition_count += wanted.len();
        sessions.by_member.insert(member.clone(), session);
        Ok(wanted)
    }

    /// Takes the epoch of a request that changes no partitions.
    pub(super) fn advance(&self, member: &Member, epoch: i32) -> Result<(), ResponseError> {
        if epoch == OPENING_EPOCH {
            return Err(ResponseError::InvalidShareSessionEpoch);
        }
        let mut sessions = self.0.lock();
        let session = sessions.by_member.get_mut(member).ok_or(ResponseError::ShareSessionNotFound)?;
        if epoch == CLOSING_EPOCH { Ok(()) } else { session.advance(epoch) }
    }

    /// Returns all the partitions to fetch from.
    pub(super) fn update(
        &self,
        member: &Member,
        epoch: i32,
        added: &[SessionPartition],
        forgotten: impl Iterator<Item = PartitionId>,
    ) -> Result<Vec<SessionPartition>, ResponseError> {
        let forgotten = crate::api::distinct(forgotten);
        let Sessions { by_member, partition_count } = &mut *self.0.lock();
        let session = by_member.get_mut(member).ok_or(ResponseError::ShareSessionNotFound)?;
        let new = added.iter().filter(|(id, _)| !session.partitions.contains_key(id)).count();
        if *partition_count + new > MAX_PARTITIONS {
            return Err(ResponseError::ShareSessionLimitReached);
        }
        session.advance(epoch)?;
        *partition_count -= session.partitions.len();
        session.add(added, true);
        session.partitions.retain(|id, _| !forgotten.contains(id));
        *partition_count += session.partitions.len();
        Ok(session.wanted())
    }

    /// Given a connection, it passes over a session that another one has opened.
    pub(super) fn partitions_if_on(&self, member: &Member, connection_id: Option<u64>) -> Vec<PartitionId> {
        let sessions = self.0.lock();
        let session = sessions.by_member.get(member).filter(|session| session.is_on(connection_id));
        session.iter().flat_map(|session| session.partitions.keys().copied()).collect()
    }

    pub(super) fn is_on(&self, member: &Member, connection_id: Option<u64>) -> bool {
        self.0.lock().by_member.get(member).is_some_and(|session| session.is_on(connection_id))
    }

    /// Leaves out the answers that hold no news. The partitions that had records go to the back of the queue.
    pub(super) fn trim(&self, member: &Member, answers: &mut IndexMap<PartitionId, Answer>) {
        let mut sessions = self.0.lock();
        let Some(session) = sessions.by_member.get_mut(member) else { return };
        answers.retain(|id, answer| {
            let has_failed = answer.fetched.is_err();
            let is_owed = session
                .partitions
                .get_mut(id)
                .is_some_and(|slot| std::mem::replace(&mut slot.is_owed, has_failed));
            is_owed || has_failed || answer.has_records()
        });
        session.partitions.sort_by_cached_key(|id, _| answers.get(id).is_some_and(Answer::has_records));
    }

    /// Given a connection, it spares a session that another one has opened.
    pub(super) fn close(&self, member: &Member, connection_id: Option<u64>) {
        let mut sessions = self.0.lock();
        if sessions.by_member.get(member).is_some_and(|session| session.is_on(connection_id)) {
            sessions.remove(member);
        }
    }

    pub(super) fn opened_by(&self, connection_id: u64) -> Vec<Member> {
        let sessions = self.0.lock();
        let opened = sessions.by_member.iter().filter(|(_, session)| session.connection_id == connection_id);
        opened.map(|(member, _)| member.clone()).collect()
    }
}

//! Share sessions: the partitions that each member fetches from, and the epoch that orders its requests.

use std::collections::HashMap;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::fetch_response::PartitionResult;
use super::{Member, PartitionId};
use crate::protocol::ResponseError;

pub(super) const OPENING_EPOCH: i32 = 0;
pub(super) const CLOSING_EPOCH: i32 = -1;
/// The limit for all sessions together.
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
    /// Whether the next response must list this partition even if it has no records.
    must_respond: bool,
}

/// A partition, and whether its topic existed when the session first heard of it.
pub(super) type SessionPartition = (PartitionId, bool);

impl Session {
    fn is_on(&self, connection_id: Option<u64>) -> bool {
        connection_id.is_none_or(|id| id == self.connection_id)
    }

    fn add(&mut self, partitions: &[SessionPartition], must_respond: bool) {
        for &(id, has_existed) in partitions {
            self.partitions.entry(id).or_insert(Slot { has_existed, must_respond });
        }
    }

    fn to_fetch(&self) -> Vec<SessionPartition> {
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
        let session = self.by_member.remove(member)?;
        self.partition_count -= session.partitions.len();
        Some(session)
    }
}

impl ShareSessions {
    /// Opens a session, replacing any that the member has. The member keeps the records that it holds.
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
        let to_fetch = session.to_fetch();
        sessions.partition_count += to_fetch.len();
        sessions.by_member.insert(member.clone(), session);
        Ok(to_fetch)
    }

    /// Checks and bumps the epoch, for a request that changes no partitions.
    pub(super) fn advance(&self, member: &Member, epoch: i32) -> Result<(), ResponseError> {
        if epoch == OPENING_EPOCH {
            return Err(ResponseError::InvalidShareSessionEpoch);
        }
        let mut sessions = self.0.lock();
        let session = sessions.by_member.get_mut(member).ok_or(ResponseError::ShareSessionNotFound)?;
        if epoch == CLOSING_EPOCH { Ok(()) } else { session.advance(epoch) }
    }

    /// Bumps the epoch, adds and forgets partitions, and returns all the partitions to fetch from.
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
        Ok(session.to_fetch())
    }

    /// Returns the session's partitions. With a `connection_id`, a session that another connection opened has none.
    pub(super) fn partitions_if_on(&self, member: &Member, connection_id: Option<u64>) -> Vec<PartitionId> {
        let sessions = self.0.lock();
        let session = sessions.by_member.get(member).filter(|session| session.is_on(connection_id));
        session.iter().flat_map(|session| session.partitions.keys().copied()).collect()
    }

    pub(super) fn is_on(&self, member: &Member, connection_id: Option<u64>) -> bool {
        self.0.lock().by_member.get(member).is_some_and(|session| session.is_on(connection_id))
    }

    /// Removes the results with nothing to report. The partitions that had records move to the back of the session's
    /// order.
    pub(super) fn trim(&self, member: &Member, answers: &mut IndexMap<PartitionId, PartitionResult>) {
        let mut sessions = self.0.lock();
        let Some(session) = sessions.by_member.get_mut(member) else { return };
        answers.retain(|id, answer| {
            let has_failed = answer.fetched.is_err();
            let must_respond = session
                .partitions
                .get_mut(id)
                .is_some_and(|slot| std::mem::replace(&mut slot.must_respond, has_failed));
            must_respond || has_failed || answer.has_records()
        });
        session
            .partitions
            .sort_by_cached_key(|id, _| answers.get(id).is_some_and(PartitionResult::has_records));
    }

    /// Closes the session. With a `connection_id`, a session that another connection opened is left alone.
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

//! The deadlines of a consumer or share group's members. They are soft state, and a restart sets them anew.

use std::collections::HashMap;
use std::time::Instant;

use super::state::{GroupState, Member};
use crate::clock::Now;
use crate::coordinator::group::RebalanceCause;
use crate::protocol::StrBytes;

/// If an overdue member is still there after this long, its removal was not stored and is tried again.
const RETRY_MS: i32 = 1000;

#[derive(Clone, Copy)]
struct Clock {
    heard: Now,
    /// Since when it owes us something: revoked partitions or, from a classic member, its next request.
    asked: Option<Now>,
}

pub(super) struct Timers {
    /// Until the group's own setting is known, the least that it can be.
    pub session_timeout_ms: i32,
    clocks: HashMap<StrBytes, Clock>,
    /// No deadline is before this. It spares each heartbeat a look at all of them.
    pub first: Option<Instant>,
}

impl Timers {
    pub fn new(session_timeout_ms: i32) -> Self {
        Self { session_timeout_ms, clocks: HashMap::new(), first: None }
    }

    pub fn set_session_timeout(&mut self, timeout_ms: i32, state: &GroupState) {
        if std::mem::replace(&mut self.session_timeout_ms, timeout_ms) > timeout_ms {
            state.members.iter().for_each(|(id, member)| self.watch(id, member));
        }
    }

    /// Starts a new member's clock, and notes a deadline that has moved up.
    pub fn start(&mut self, id: &StrBytes, member: &Member, now: Now) {
        self.clocks.entry(id.clone()).or_insert(Clock { heard: now, asked: None });
        self.watch(id, member);
    }

    pub fn stop(&mut self, id: &StrBytes) {
        self.clocks.remove(id);
    }

    pub fn hear(&mut self, id: &StrBytes, now: Now) {
        self.clocks.get_mut(id).into_iter().for_each(|clock| clock.heard = now);
    }

    /// Gives the member its rebalance timeout to act, unless that is running.
    pub fn ask(&mut self, id: &StrBytes, member: &Member, now: Now) {
        self.clocks.entry(id.clone()).or_insert(Clock { heard: now, asked: None }).asked.get_or_insert(now);
        self.watch(id, member);
    }

    pub fn excuse(&mut self, id: &StrBytes) {
        self.clocks.get_mut(id).into_iter().for_each(|clock| clock.asked = None);
    }

    fn watch(&mut self, id: &StrBytes, member: &Member) {
        self.first =
            self.first.into_iter().chain(self.deadline(id, member).map(|(deadline, _)| deadline)).min();
    }

    /// With what the member has failed to do by then.
    fn deadline(&self, id: &StrBytes, member: &Member) -> Option<(Instant, RebalanceCause)> {
        let (clock, terms) = (self.clocks.get(id)?, member.subscription.classic.as_ref());
        let session =
            clock.heard.after(terms.map_or(self.session_timeout_ms, |terms| terms.session_timeout_ms));
        let rebalance = clock.asked.map(|asked| asked.after(member.subscription.rebalance_timeout_ms));
        let rebalance = rebalance.map(|deadline| {
            (deadline, RebalanceCause::Evicted("timed out: it did not finish a rebalance in time"))
        });
        rebalance
            .into_iter()
            .chain([(session, RebalanceCause::TIMED_OUT)])
            .min_by_key(|(deadline, _)| *deadline)
    }

    /// The members whose time is up, each with its fault.
    pub fn overdue(&mut self, state: &GroupState, now: Now) -> Vec<(StrBytes, RebalanceCause)> {
        self.clocks.retain(|id, _| state.members.contains_key(id));
        let deadlines =
            state.members.iter().filter_map(|(id, member)| Some((id, self.deadline(id, member)?)));
        let (overdue, others): (Vec<_>, Vec<_>) =
            deadlines.partition(|(_, (deadline, _))| *deadline <= now.instant);
        let retry = overdue.first().map(|_| now.after(RETRY_MS));
        self.first = others.iter().map(|(_, (deadline, _))| *deadline).chain(retry).min();
        overdue.into_iter().map(|(id, (_, fault))| (id.clone(), fault)).collect()
    }
}

//! The deadlines of a consumer, share or streams group's members. They are soft state, and a restart sets them anew.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use super::RebalanceCause;
use crate::clock::Now;
use crate::protocol::StrBytes;

/// If an overdue member is still there after this long, its removal was not stored and is tried again.
const RETRY_MS: i32 = 1000;

/// A member, as its timers see it.
pub(super) trait HasTimeouts {
    fn rebalance_timeout_ms(&self) -> i32;

    /// The member's own session timeout, if it does not use the group's.
    fn session_timeout_ms(&self) -> Option<i32> {
        None
    }
}

#[derive(Clone, Copy)]
struct MemberTimer {
    last_heartbeat: Now,
    /// How much longer ago that heartbeat counts as, because a test has moved the clock since.
    aged_ms: i32,
    /// When the member's rebalance timeout began to run, if it has yet to revoke partitions or, as a classic member, to
    /// send its next request.
    rebalance_started: Option<Now>,
}

impl MemberTimer {
    fn new(now: Now) -> Self {
        Self { last_heartbeat: now, aged_ms: 0, rebalance_started: None }
    }
}

/// The session and rebalance timeouts of one group's members.
pub(super) struct Timers {
    /// The group's session timeout. Until its own setting is known, this is the least that the setting can be.
    pub session_timeout_ms: i32,
    by_member: HashMap<StrBytes, MemberTimer>,
    /// No deadline is before this. Keeping it saves each heartbeat a scan of all the members.
    pub earliest_deadline: Option<Instant>,
}

impl Timers {
    pub fn new(session_timeout_ms: i32) -> Self {
        Self { session_timeout_ms, by_member: HashMap::new(), earliest_deadline: None }
    }

    pub fn set_session_timeout(&mut self, timeout_ms: i32, members: &BTreeMap<StrBytes, impl HasTimeouts>) {
        let is_shorter = timeout_ms < self.session_timeout_ms;
        self.session_timeout_ms = timeout_ms;
        if is_shorter {
            for (id, member) in members {
                self.note_deadline(id, member);
            }
        }
    }

    /// Starts the session of a new member, and notes a deadline that has become earlier.
    pub fn start(&mut self, id: &StrBytes, member: &impl HasTimeouts, now: Now) {
        self.by_member.entry(id.clone()).or_insert(MemberTimer::new(now));
        self.note_deadline(id, member);
    }

    /// Starts every session, and every rebalance timeout that is running, again.
    pub fn restart(&mut self, now: Now) {
        for timer in self.by_member.values_mut() {
            timer.last_heartbeat = now;
            timer.rebalance_started = timer.rebalance_started.map(|_| now);
        }
    }

    pub fn stop(&mut self, id: &StrBytes) {
        self.by_member.remove(id);
    }

    pub fn renew_session(&mut self, id: &StrBytes, now: Now) {
        if let Some(timer) = self.by_member.get_mut(id) {
            (timer.last_heartbeat, timer.aged_ms) = (now, 0);
        }
    }

    #[cfg(feature = "http")]
    pub fn age_session(&mut self, id: &StrBytes, member: &impl HasTimeouts, by_ms: i64) {
        if let Some(timer) = self.by_member.get_mut(id) {
            timer.aged_ms = timer.aged_ms.saturating_add(by_ms.try_into().unwrap_or(i32::MAX));
        }
        self.note_deadline(id, member);
    }

    /// Starts the member's rebalance timeout, unless it is running already.
    pub fn start_rebalance_timeout(&mut self, id: &StrBytes, member: &impl HasTimeouts, now: Now) {
        let timer = self.by_member.entry(id.clone()).or_insert(MemberTimer::new(now));
        timer.rebalance_started.get_or_insert(now);
        self.note_deadline(id, member);
    }

    pub fn cancel_rebalance_timeout(&mut self, id: &StrBytes) {
        if let Some(timer) = self.by_member.get_mut(id) {
            timer.rebalance_started = None;
        }
    }

    fn note_deadline(&mut self, id: &StrBytes, member: &impl HasTimeouts) {
        self.earliest_deadline = self
            .earliest_deadline
            .into_iter()
            .chain(self.deadline(id, member).map(|(deadline, _)| deadline))
            .min();
    }

    /// The member's next deadline, with the reason for removing the member if it passes.
    fn deadline(&self, id: &StrBytes, member: &impl HasTimeouts) -> Option<(Instant, RebalanceCause)> {
        let timer = self.by_member.get(id)?;
        let session_timeout_ms = member.session_timeout_ms().unwrap_or(self.session_timeout_ms);
        let session = timer.last_heartbeat.after(session_timeout_ms.saturating_sub(timer.aged_ms));
        let rebalance = timer
            .rebalance_started
            .map(|rebalance_started| rebalance_started.after(member.rebalance_timeout_ms()));
        let rebalance = rebalance.map(|deadline| {
            (deadline, RebalanceCause::Evicted("timed out: it did not finish a rebalance in time"))
        });
        rebalance
            .into_iter()
            .chain([(session, RebalanceCause::TIMED_OUT)])
            .min_by_key(|(deadline, _)| *deadline)
    }

    /// Returns the members whose deadlines have passed, each with the reason, and recomputes `earliest_deadline`.
    pub fn overdue(
        &mut self,
        members: &BTreeMap<StrBytes, impl HasTimeouts>,
        now: Now,
    ) -> Vec<(StrBytes, RebalanceCause)> {
        self.by_member.retain(|id, _| members.contains_key(id));
        let deadlines = members.iter().filter_map(|(id, member)| Some((id, self.deadline(id, member)?)));
        let (overdue, others): (Vec<_>, Vec<_>) =
            deadlines.partition(|(_, (deadline, _))| *deadline <= now.instant);
        let retry = overdue.first().map(|_| now.after(RETRY_MS));
        self.earliest_deadline = others.iter().map(|(_, (deadline, _))| *deadline).chain(retry).min();
        overdue.into_iter().map(|(id, (_, reason))| (id.clone(), reason)).collect()
    }
}

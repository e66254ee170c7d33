//! The latest rebalances of a shard's groups: why each began, how long it took, and what moved. In memory only.
//!
//! A step of a membership protocol opens a rebalance by noting a cause. It ends once stored records have left the
//! group settled, and what moved is worked out before the group's next step, or at the next report on it.

#![cfg_attr(not(feature = "http"), allow(dead_code, reason = "the HTTP port shows what is recorded here"))]

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::description::{GroupDescription, Who};
use super::{ClusterView, Groups, Members};
use crate::clock::{Now, Timestamp};
use crate::protocol::{StrBytes, own};

/// For all the groups of one shard.
const MAX_REBALANCES: usize = 100;
/// Of one group. Past it, what moved is known only in part.
const MAX_HOLDINGS: usize = 20_000;
const MAX_CAUSES: usize = 20;
const MAX_MOVES: usize = 50;
const MAX_MOVED_PARTITIONS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RebalanceCause {
    Joined,
    Rejoined,
    Restarted,
    Resubscribed,
    Left,
    /// With what it failed to do.
    Evicted(&'static str),
}

impl RebalanceCause {
    pub const TIMED_OUT: Self = Self::Evicted("timed out: it sent no heartbeat in time");
    pub const STOPPED_POLLING: Self = Self::Evicted("left, as it did not poll within max.poll.interval.ms");

    /// The rest of a sentence about the member.
    pub fn told(self) -> &'static str {
        match self {
            Self::Joined => "joined",
            Self::Rejoined => "asked to rebalance",
            Self::Restarted => "restarted",
            Self::Resubscribed => "changed its subscription",
            Self::Left => "left",
            Self::Evicted(fault) => fault,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cause {
    Member(Who, RebalanceCause),
    /// With how many of its partitions the group had, and has.
    Topic(StrBytes, usize, usize),
    Other(String),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Move {
    pub topic: StrBytes,
    /// The first few of `count`.
    pub partitions: Vec<i32>,
    pub count: usize,
    pub from: Option<Who>,
    pub to: Option<Who>,
}

#[derive(Clone, Debug)]
pub(crate) struct Rebalance {
    group: StrBytes,
    number: u64,
    pub began: Timestamp,
    pub ended: Option<Timestamp>,
    pub causes: Vec<Cause>,
    /// The first few.
    pub moves: Vec<Move>,
    pub moved_count: usize,
}

/// A topic, a partition, and a member that holds it.
type Holdings = BTreeSet<(StrBytes, i32, Who)>;

/// One group's part.
#[derive(Default)]
pub(super) struct Thread {
    /// The rebalance whose moves are not yet known, and whether it has ended.
    pending: Option<(u64, bool)>,
    /// Before that one.
    holdings: Option<Holdings>,
    /// The most partitions of each topic that it has held. A cooperative rebalance holds fewer for a while.
    widest: BTreeMap<StrBytes, usize>,
}

#[derive(Default)]
pub(super) struct RebalanceHistory {
    rebalances: VecDeque<Rebalance>,
    count: u64,
    /// By kind of group.
    counts: BTreeMap<&'static str, u64>,
    /// The groups in mid-rebalance that the decision at hand has touched, each with its rebalance.
    touched: HashMap<StrBytes, u64>,
}

impl RebalanceHistory {
    /// Unless the group is only turning into one of another kind.
    pub fn forget(&mut self, id: &StrBytes) {
        if !self.touched.contains_key(id) {
            self.rebalances.retain(|rebalance| rebalance.group != *id);
        }
    }

    fn find(&mut self, number: u64) -> Option<&mut Rebalance> {
        self.rebalances.iter_mut().rfind(|rebalance| rebalance.number == number)
    }
}

impl Groups {
    pub(super) fn before_step(&mut self, id: &StrBytes, cluster: &dyn ClusterView) {
        let Some(group) = self.groups.get_mut(id) else { return };
        let ended = group.thread.pending.take_if(|(_, has_ended)| *has_ended);
        if ended.is_none() && group.thread.holdings.is_some() {
            return;
        }
        let after = holdings(group.members.description(&self.config, cluster));
        let changed_topics = group.thread.follow_topics(&after, cluster);
        if let Some(rebalance) = ended.and_then(|(number, _)| self.history.find(number)) {
            rebalance.compare(&group.thread.holdings.take().unwrap_or_default(), &after);
            // A classic group's leader does not say why it asks, so a topic's change shows only in its assignment.
            let is_of_members =
                |cause: &Cause| matches!(cause, Cause::Member(_, deed) if *deed != RebalanceCause::Rejoined);
            if !rebalance.causes.iter().any(is_of_members) {
                changed_topics.into_iter().for_each(|cause| rebalance.note(cause));
            }
        }
        group.thread.holdings = Some(after);
    }

    pub(super) fn after_step(&mut self, id: &StrBytes, causes: Vec<Cause>, now: Now) {
        let (history, mut founding) = (&mut self.history, Thread::default());
        let thread = self.groups.get_mut(id).map_or(&mut founding, |group| &mut group.thread);
        if thread.pending.is_none() && !causes.is_empty() {
            history.count += 1;
            if history.rebalances.len() == MAX_REBALANCES {
                history.rebalances.pop_front();
            }
            let (number, causes, moves) = (history.count, Vec::new(), Vec::new());
            let rebalance = Rebalance {
                group: own(id),
                number,
                began: now.wall,
                ended: None,
                causes,
                moves,
                moved_count: 0,
            };
            history.rebalances.push_back(rebalance);
            thread.pending = Some((number, false));
        }
        if let Some((number, _)) = thread.pending {
            history.touched.insert(own(id), number);
            if let Some(rebalance) = history.find(number) {
                causes.into_iter().for_each(|cause| rebalance.note(cause));
            }
        }
    }

    pub(super) fn end_settled_rebalances(&mut self, now: Now) {
        for (id, number) in std::mem::take(&mut self.history.touched) {
            let Some(group) = self.groups.get_mut(&id) else { continue };
            // The decision may have made the group.
            group.thread.holdings.get_or_insert_default();
            group.thread.pending = Some((number, group.members.is_settled()));
            if group.members.is_settled() {
                *self
                    .history
                    .counts
                    .entry(group.members.kind().map_or("classic", |kind| kind.name()))
                    .or_default() += 1;
                self.history.find(number).into_iter().for_each(|rebalance| rebalance.ended = Some(now.wall));
            }
        }
    }

    /// Works out what the last rebalance moved. Once a topic is deleted, its partitions no longer count as held.
    pub fn conclude_rebalance(&mut self, id: &StrBytes, cluster: &dyn ClusterView) {
        if self.groups.get(id).is_some_and(|group| group.thread.pending.is_some()) {
            self.before_step(id, cluster);
        }
    }

    /// The newest first.
    pub fn rebalances(&mut self, id: &StrBytes, cluster: &dyn ClusterView) -> Vec<Rebalance> {
        self.conclude_rebalance(id, cluster);
        self.history.rebalances.iter().rev().filter(|rebalance| rebalance.group == *id).cloned().collect()
    }

    /// How many have ended, by kind of group.
    pub fn rebalance_counts(&self) -> &BTreeMap<&'static str, u64> {
        &self.history.counts
    }
}

impl Members {
    fn is_settled(&self) -> bool {
        match self {
            Self::Classic(group) => matches!(group.state, super::State::Empty | super::State::Stable),
            Self::Modern(group) => group.is_settled(),
        }
    }
}

impl Rebalance {
    /// Evictions push the other causes out, as they are the ones that people come for.
    fn note(&mut self, cause: Cause) {
        let is_eviction = |cause: &Cause| matches!(cause, Cause::Member(_, RebalanceCause::Evicted(_)));
        if self.causes.len() < MAX_CAUSES {
            self.causes.push(cause);
        } else if let Some(other) =
            self.causes.iter_mut().rfind(|other| is_eviction(&cause) && !is_eviction(other))
        {
            *other = cause;
        }
    }

    fn compare(&mut self, before: &Holdings, after: &Holdings) {
        let mut changes = BTreeMap::<(&StrBytes, i32), [Vec<&Who>; 2]>::new();
        for (side, (one, other)) in [(before, after), (after, before)].into_iter().enumerate() {
            one.difference(other)
                .for_each(|(topic, index, who)| changes.entry((topic, *index)).or_default()[side].push(who));
        }
        self.moved_count = changes.len();
        let mut moves = BTreeMap::<_, Vec<i32>>::new();
        for ((topic, index), [losers, gainers]) in &changes {
            for place in 0..losers.len().max(gainers.len()) {
                moves
                    .entry((*topic, losers.get(place).copied(), gainers.get(place).copied()))
                    .or_default()
                    .push(*index);
            }
        }
        let moves = moves.into_iter().take(MAX_MOVES).map(|((topic, from, to), all)| Move {
            topic: topic.clone(),
            partitions: all.iter().copied().take(MAX_MOVED_PARTITIONS).collect(),
            count: all.len(),
            from: from.cloned(),
            to: to.cloned(),
        });
        self.moves = moves.collect();
    }
}

impl Thread {
    fn follow_topics(&mut self, holdings: &Holdings, cluster: &dyn ClusterView) -> Vec<Cause> {
        let deleted: BTreeMap<_, _>;
        (self.widest, deleted) = std::mem::take(&mut self.widest)
            .into_iter()
            .partition(|(topic, _)| cluster.find_topic(topic).is_some());
        let held_before = BTreeSet::from_iter(self.holdings.iter().flatten().map(|(topic, ..)| topic));
        let lost = deleted.into_iter().filter(|(topic, _)| held_before.contains(topic));
        let mut changes = Vec::from_iter(lost.map(|(topic, had)| Cause::Topic(topic, had, 0)));
        let sizes: BTreeMap<_, _> =
            holdings.iter().map(|(topic, index, _)| (topic, *index as usize + 1)).collect();
        for (topic, has) in sizes {
            let had = self.widest.entry(topic.clone()).or_default();
            changes.extend((has > *had).then(|| Cause::Topic(topic.clone(), *had, has)));
            *had = has.max(*had);
        }
        changes
    }
}

fn holdings(description: GroupDescription) -> Holdings {
    let held = description
        .members
        .iter()
        .flat_map(|member| member.held.iter().map(move |(topic, indexes)| (member, own(topic), indexes)));
    let all = held.flat_map(|(member, topic, indexes)| {
        indexes.iter().map(move |index| (topic.clone(), *index, member.who.clone()))
    });
    all.take(MAX_HOLDINGS).collect()
}

/// What a step has found out. Of causes that name no member, only a first one is of use.
#[derive(Default)]
pub(super) struct Causes(std::cell::RefCell<Vec<Cause>>);

impl Causes {
    pub fn note(&self, who: Who, deed: RebalanceCause) {
        self.0.borrow_mut().push(Cause::Member(who, deed));
    }

    pub fn note_unless_explained(&self, cause: std::fmt::Arguments<'_>) {
        let mut causes = self.0.borrow_mut();
        if causes.is_empty() {
            causes.push(Cause::Other(cause.to_string()));
        }
    }

    pub fn take(&self) -> Vec<Cause> {
        self.0.take()
    }
}

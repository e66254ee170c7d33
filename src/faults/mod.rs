//! What `--faults` gives to tests: rules that make requests fail, the seeded chaos, the links that are cut, and the
//! trace of requests. All of it lives in memory only, and stays the same object across a reset.
//!
//! A request meets at most one fault: that of the oldest rule which matches it and fires, or else that of the chaos.

#![cfg_attr(not(feature = "http"), allow(dead_code, reason = "rules are made through the HTTP port"))]

mod chaos;
mod links;
mod members;
mod rule;
mod trace;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

#[cfg(feature = "cli")]
pub(crate) use chaos::FaultPoint;
pub(crate) use chaos::{ChaosHit, ChaosPlan};
#[cfg(feature = "http")]
pub(crate) use members::MemberKey;
use parking_lot::Mutex;
pub(crate) use rule::{Action, Filter, REGISTRY_API_KEY, RequestInfo, Rule, Subject, TopicFilter};
#[cfg(feature = "http")]
pub(crate) use rule::{Chance, MAX_DELAY};
use tokio::sync::watch;
pub(crate) use trace::RequestOutcome;
#[cfg(feature = "http")]
pub(crate) use trace::TracedRequest;

use self::chaos::Chaos;
use self::links::Links;
use self::members::ConnectedMembers;
use self::trace::Trace;

/// The limit includes rules that have used up their `times`.
const MAX_RULES: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("There are {MAX_RULES} rules already, spent ones included: delete some")]
pub(crate) struct TooManyRules;

#[derive(Default)]
pub(crate) struct Faults {
    /// Without `--faults`, this is all that a request looks at.
    is_on: bool,
    has_been_reset: AtomicBool,
    table: Mutex<RuleTable>,
    chaos: Option<Mutex<Chaos>>,
    pub trace: Trace,
    pub members: ConnectedMembers,
    pub links: Links,
}

#[derive(Default)]
struct RuleTable {
    entries: Vec<Entry>,
    last_id: u64,
}

struct Entry {
    status: RuleStatus,
    /// How many requests have matched.
    matches: u64,
    /// Drawn from once for each request that matches, so that a seed always picks the same requests.
    rng: fastrand::Rng,
    /// Nothing is ever sent on this channel. Dropping it with the rule wakes the requests that the rule is delaying.
    deletion: watch::Sender<()>,
}

/// A rule with its id, and how often it has fired.
#[derive(Clone)]
pub(crate) struct RuleStatus {
    pub id: u64,
    pub rule: Rule,
    pub hits: u64,
}

/// A fault that one request meets.
pub(crate) struct Fault {
    pub rule: Rule,
    /// The rule's id, and the channel that closes when it is deleted. A fault of the chaos has neither.
    source: Option<(u64, watch::Receiver<()>)>,
}

impl Fault {
    /// The rule's id and the action, for the trace.
    pub fn summary(&self) -> (Option<u64>, Action) {
        (self.source.as_ref().map(|(id, _)| *id), self.rule.action)
    }

    /// Completes when the rule is deleted.
    pub async fn rule_deleted(&mut self) {
        match &mut self.source {
            Some((_, deletion)) => drop(deletion.changed().await),
            None => std::future::pending().await,
        }
    }
}

impl Entry {
    fn is_live(&self) -> bool {
        self.status.rule.times.is_none_or(|times| self.status.hits < times.get())
    }

    /// Counts the request if it matches, and returns whether the rule's `after` has passed.
    fn is_due_for(&mut self, request: &RequestInfo<'_>) -> bool {
        let matches = self.is_live() && self.status.rule.filter.matches(request);
        self.matches += u64::from(matches);
        matches && self.matches > self.status.rule.after
    }

    fn fire(&mut self) -> Option<Fault> {
        let rule = &self.status.rule;
        if rule.chance.is_some_and(|chance| self.rng.f64() >= chance.probability) {
            return None;
        }
        self.status.hits += 1;
        Some(Fault { rule: rule.clone(), source: Some((self.status.id, self.deletion.subscribe())) })
    }
}

impl Faults {
    pub fn new(is_on: bool, chaos: Option<ChaosPlan>) -> Self {
        Self { is_on, chaos: chaos.map(|plan| Chaos::new(plan).into()), ..Self::default() }
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// Returns the fault that a request meets, if any, and counts the hit.
    pub fn fire(&self, request: &RequestInfo<'_>, now: Instant) -> Option<Fault> {
        let mut by_rule = None;
        // Every rule counts the request, also those behind the one that fires.
        for entry in &mut self.table.lock().entries {
            if entry.is_due_for(request) && by_rule.is_none() {
                by_rule = entry.fire();
            }
        }
        by_rule
            .or_else(|| Some(Fault { rule: self.chaos.as_ref()?.lock().fire(request, now)?, source: None }))
    }

    /// The faults of the chaos so far, in the order in which they struck.
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "only `ottla run` has a chaos"))]
    pub fn chaos_hits(&self) -> Vec<ChaosHit> {
        self.chaos.as_ref().map(|chaos| chaos.lock().hits.clone()).unwrap_or_default()
    }

    pub fn add(&self, rule: Rule) -> Result<RuleStatus, TooManyRules> {
        let table = &mut *self.table.lock();
        if table.entries.len() >= MAX_RULES {
            return Err(TooManyRules);
        }
        table.last_id += 1;
        let rng = fastrand::Rng::with_seed(rule.chance.map_or(0, |chance| chance.seed));
        let status = RuleStatus { id: table.last_id, rule, hits: 0 };
        table.entries.push(Entry {
            status: status.clone(),
            matches: 0,
            rng,
            deletion: watch::Sender::new(()),
        });
        Ok(status)
    }

    pub fn list(&self) -> Vec<RuleStatus> {
        self.table.lock().entries.iter().map(|entry| entry.status.clone()).collect()
    }

    /// Removes the rules whose id `should_remove` accepts, and returns them.
    pub fn remove(&self, should_remove: impl Fn(u64) -> bool) -> Vec<RuleStatus> {
        let entries = &mut self.table.lock().entries;
        entries.extract_if(.., |entry| should_remove(entry.status.id)).map(|entry| entry.status).collect()
    }

    /// Forgets the rules and the trace, and opens every link. The chaos goes on, since it belongs to the whole run.
    pub fn reset(&self) {
        *self.table.lock() = RuleTable::default();
        self.trace.clear();
        self.links.reset();
        self.has_been_reset.store(true, Relaxed);
    }

    pub fn has_been_reset(&self) -> bool {
        self.has_been_reset.load(Relaxed)
    }
}

//! Fault injection: the rules by which tests make requests fail, and how often each has fired. The rules live in memory
//! only, behind one lock.
//!
//! A request meets at most one fault: that of the oldest rule which matches it and fires.

#![cfg_attr(not(feature = "http"), allow(dead_code, reason = "rules are made through the HTTP port"))]

mod rule;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
pub(crate) use rule::{Action, Filter, RequestInfo, Rule, Subject};
#[cfg(feature = "http")]
pub(crate) use rule::{Chance, MAX_DELAY};
use tokio::sync::watch;

/// The limit includes rules that have used up their `times`.
const MAX_RULES: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("There are {MAX_RULES} rules already, spent ones included: delete some")]
pub(crate) struct TooManyRules;

#[derive(Default)]
pub(crate) struct Faults {
    /// Whether any rule can still fire. While none can, this is all that a request looks at.
    is_armed: AtomicBool,
    table: Mutex<RuleTable>,
}

#[derive(Default)]
struct RuleTable {
    entries: Vec<Entry>,
    last_id: u64,
}

struct Entry {
    status: RuleStatus,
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

/// A rule that has fired for one request.
pub(crate) struct Fault {
    pub id: u64,
    pub rule: Rule,
    deletion: watch::Receiver<()>,
}

impl Fault {
    /// Completes when the rule is deleted.
    pub async fn rule_deleted(&mut self) {
        let _ = self.deletion.changed().await;
    }
}

impl Entry {
    fn is_live(&self) -> bool {
        self.status.rule.times.is_none_or(|times| self.status.hits < times.get())
    }

    fn fire(&mut self, facts: &RequestInfo<'_>) -> Option<Fault> {
        let rule = &self.status.rule;
        let fires = self.is_live()
            && rule.filter.matches(facts)
            && rule.chance.is_none_or(|chance| self.rng.f64() < chance.probability);
        if !fires {
            return None;
        }
        self.status.hits += 1;
        Some(Fault { id: self.status.id, rule: rule.clone(), deletion: self.deletion.subscribe() })
    }
}

impl Faults {
    pub fn is_armed(&self) -> bool {
        self.is_armed.load(Acquire)
    }

    /// Returns the fault that a request meets, if any, and counts the hit.
    pub fn fire(&self, facts: &RequestInfo<'_>) -> Option<Fault> {
        self.change(|table| table.entries.iter_mut().find_map(|entry| entry.fire(facts)))
    }

    pub fn add(&self, rule: Rule) -> Result<RuleStatus, TooManyRules> {
        self.change(|table| {
            if table.entries.len() >= MAX_RULES {
                return Err(TooManyRules);
            }
            table.last_id += 1;
            let rng = fastrand::Rng::with_seed(rule.chance.map_or(0, |chance| chance.seed));
            let status = RuleStatus { id: table.last_id, rule, hits: 0 };
            table.entries.push(Entry { status: status.clone(), rng, deletion: watch::Sender::new(()) });
            Ok(status)
        })
    }

    pub fn list(&self) -> Vec<RuleStatus> {
        self.table.lock().entries.iter().map(|entry| entry.status.clone()).collect()
    }

    /// Removes the rules whose id `should_remove` accepts, and returns them.
    pub fn remove(&self, should_remove: impl Fn(u64) -> bool) -> Vec<RuleStatus> {
        self.change(|table| {
            table
                .entries
                .extract_if(.., |entry| should_remove(entry.status.id))
                .map(|entry| entry.status)
                .collect()
        })
    }

    /// Changes the table under its lock, and brings `is_armed` up to date.
    fn change<T>(&self, change: impl FnOnce(&mut RuleTable) -> T) -> T {
        let mut table = self.table.lock();
        let outcome = change(&mut table);
        self.is_armed.store(table.entries.iter().any(Entry::is_live), Release);
        outcome
    }
}

//! The rules by which tests make requests fail, and how often each has fired. They live in memory only.
//!
//! A request meets at most one fault: that of the oldest rule which matches it and fires.

#![cfg_attr(not(feature = "http"), allow(dead_code, reason = "rules are made through the HTTP port"))]

mod rule;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
pub(crate) use rule::{Action, Facts, Filter, Rule, Subject};
#[cfg(feature = "http")]
pub(crate) use rule::{Chance, MAX_DELAY};
use tokio::sync::watch;

/// Spent ones count too.
const MAX_RULES: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("There are {MAX_RULES} rules already, spent ones included: delete some")]
pub(crate) struct TooManyRules;

#[derive(Default)]
pub(crate) struct Faults {
    /// Whether any rule can still fire. While none can, this is all that a request looks at.
    is_armed: AtomicBool,
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    entries: Vec<Entry>,
    last_id: u64,
}

struct Entry {
    listed: Listed,
    /// Thrown once for each request that matches, so that a seed always picks the same ones.
    dice: fastrand::Rng,
    /// Never sends. Its end is the news.
    presence: watch::Sender<()>,
}

#[derive(Clone)]
pub(crate) struct Listed {
    pub id: u64,
    pub rule: Rule,
    pub hits: u64,
}

/// A rule has fired.
pub(crate) struct Fault {
    pub id: u64,
    pub rule: Rule,
    presence: watch::Receiver<()>,
}

impl Fault {
    /// Ends when its rule is deleted.
    pub async fn lifted(&mut self) {
        let _ = self.presence.changed().await;
    }
}

impl Entry {
    fn is_live(&self) -> bool {
        self.listed.rule.times.is_none_or(|times| self.listed.hits < times.get())
    }

    fn fire(&mut self, facts: &Facts<'_>) -> Option<Fault> {
        let rule = &self.listed.rule;
        let fires = self.is_live()
            && rule.filter.matches(facts)
            && rule.chance.is_none_or(|chance| self.dice.f64() < chance.probability);
        self.listed.hits += u64::from(fires);
        fires.then(|| Fault { id: self.listed.id, rule: rule.clone(), presence: self.presence.subscribe() })
    }
}

impl Faults {
    pub fn is_armed(&self) -> bool {
        self.is_armed.load(Acquire)
    }

    pub fn fire(&self, facts: &Facts<'_>) -> Option<Fault> {
        self.change(|book| book.entries.iter_mut().find_map(|entry| entry.fire(facts)))
    }

    pub fn add(&self, rule: Rule) -> Result<Listed, TooManyRules> {
        self.change(|book| {
            if book.entries.len() >= MAX_RULES {
                return Err(TooManyRules);
            }
            book.last_id += 1;
            let dice = fastrand::Rng::with_seed(rule.chance.map_or(0, |chance| chance.seed));
            let listed = Listed { id: book.last_id, rule, hits: 0 };
            book.entries.push(Entry { listed: listed.clone(), dice, presence: watch::Sender::new(()) });
            Ok(listed)
        })
    }

    pub fn list(&self) -> Vec<Listed> {
        self.book.lock().entries.iter().map(|entry| entry.listed.clone()).collect()
    }

    /// Returns the rules that it has removed.
    pub fn remove(&self, is_meant: impl Fn(u64) -> bool) -> Vec<Listed> {
        self.change(|book| {
            book.entries.extract_if(.., |entry| is_meant(entry.listed.id)).map(|entry| entry.listed).collect()
        })
    }

    fn change<T>(&self, change: impl FnOnce(&mut Book) -> T) -> T {
        let mut book = self.book.lock();
        let outcome = change(&mut book);
        self.is_armed.store(book.entries.iter().any(Entry::is_live), Release);
        outcome
    }
}

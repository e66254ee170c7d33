//! Tells the operator of denials: each once a minute, since a client that is denied often asks again at once.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::warn;

use super::acl::{Operation, Resource};
use super::start_of;
use crate::security::{Caller, Principal};

const PERIOD: Duration = Duration::from_secs(60);
/// In one period. Each principal has its own share, so that one cannot hide another's denials.
const MAX_LINES_EACH: usize = 100;
const MAX_PRINCIPALS: usize = 100;
const MAX_NAME_BYTES: usize = 300;

#[derive(Default)]
pub(super) struct Denials {
    period: Mutex<Option<Period>>,
    hasher: RandomState,
}

struct Period {
    start: Instant,
    /// The hashes of what has been logged.
    logged: HashMap<Principal, HashSet<u64>>,
}

impl Denials {
    pub fn note(&self, caller: &Caller, operation: Operation, resource: Resource<'_>, now: Instant) {
        let hash = self.hasher.hash_one((caller.address, operation, resource));
        let Some(is_last) = self.admit(&caller.principal, hash, now) else { return };
        let (resource_type, name) = resource.parts();
        warn!(
            "{:?} at {} is denied {operation:?} on {resource_type:?} {:?}{}",
            start_of(caller.principal.as_str(), MAX_NAME_BYTES),
            caller.address.to_canonical(),
            start_of(name, MAX_NAME_BYTES),
            if is_last { ". There are more denials than the log will show this minute" } else { "" },
        );
    }

    /// `None` if it is not to be logged, or else whether it has used up a limit.
    pub(super) fn admit(&self, principal: &Principal, hash: u64, now: Instant) -> Option<bool> {
        let mut period = self.period.lock();
        period.take_if(|period| now - period.start >= PERIOD);
        let logged = &mut period.get_or_insert_with(|| Period { start: now, logged: HashMap::new() }).logged;
        let others = logged.len() - usize::from(logged.contains_key(principal));
        if others >= MAX_PRINCIPALS {
            return None;
        }
        let own = logged.entry(principal.clone()).or_default();
        (own.len() < MAX_LINES_EACH && own.insert(hash))
            .then(|| own.len() == MAX_LINES_EACH || own.len() == 1 && others + 1 == MAX_PRINCIPALS)
    }
}

//! Logs denied requests for the operator. Each distinct denial is logged once a minute, since a client that is denied
//! often asks again at once.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::warn;

use super::acl::{Operation, Resource};
use super::truncate;
use crate::security::{Caller, Principal};

const PERIOD: Duration = Duration::from_secs(60);
/// The most lines for one principal in one period. The limit is per principal, so that one cannot hide another's
/// denials.
const MAX_LINES_PER_PRINCIPAL: usize = 100;
const MAX_PRINCIPALS: usize = 100;
const MAX_NAME_BYTES: usize = 300;

#[derive(Default)]
pub(super) struct DenialLog {
    period: Mutex<Option<Period>>,
    hasher: RandomState,
}

struct Period {
    start: Instant,
    /// For each principal, the hashes of the denials that have been logged in this period.
    logged: HashMap<Principal, HashSet<u64>>,
}

impl DenialLog {
    pub fn log(&self, caller: &Caller, operation: Operation, resource: Resource<'_>, now: Instant) {
        let hash = self.hasher.hash_one((caller.address, operation, resource));
        let Some(is_last) = self.admit(&caller.principal, hash, now) else { return };
        let (resource_type, name) = resource.parts();
        warn!(
            "{:?} at {} is denied {operation:?} on {resource_type:?} {:?}{}",
            truncate(caller.principal.as_str(), MAX_NAME_BYTES),
            caller.address.to_canonical(),
            truncate(name, MAX_NAME_BYTES),
            if is_last { ". There are more denials than the log will show this minute" } else { "" },
        );
    }

    /// Counts a denial. Returns `None` if it is not to be logged, or else whether it is the last that a limit allows.
    pub(super) fn admit(&self, principal: &Principal, hash: u64, now: Instant) -> Option<bool> {
        let mut period = self.period.lock();
        period.take_if(|period| now - period.start >= PERIOD);
        let logged = &mut period.get_or_insert_with(|| Period { start: now, logged: HashMap::new() }).logged;
        let others = logged.len() - usize::from(logged.contains_key(principal));
        if others >= MAX_PRINCIPALS {
            return None;
        }
        let own = logged.entry(principal.clone()).or_default();
        if own.len() >= MAX_LINES_PER_PRINCIPAL || own.contains(&hash) {
            return None;
        }
        own.insert(hash);
        let is_last_line = own.len() == MAX_LINES_PER_PRINCIPAL;
        let is_last_principal = own.len() == 1 && others + 1 == MAX_PRINCIPALS;
        Some(is_last_line || is_last_principal)
    }
}

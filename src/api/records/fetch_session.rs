//! One incremental fetch session (KIP-227): the client names only what has changed, and so do we.
//!
//! A partition that the client has caught up with rests: no fetch reads it until it has news or is named again.
//! So a fetch costs by the partitions that are busy, however many the session has.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::fetch_partition::{FetchPartition, Key, Target, resolve};
use super::fetch_response::Fetched;
use crate::api::Context;
use crate::protocol::Offset;
use crate::replica::{Reader, Subscription};
use crate::storage::Isolation;

/// What a request says for all of its partitions, and that their answers depend on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Terms {
    pub isolation: Isolation,
    /// No partition has a follower, so a fetch that claims to be one is refused.
    pub is_from_replica: bool,
    /// So that a partition that rests hears of a revoked right too.
    pub acls_version: u64,
}

pub(super) struct Session {
    entries: HashMap<Key, Entry>,
    /// The entries that do not rest, by their place.
    due: BTreeMap<u64, Key>,
    next_place: u64,
    terms: Terms,
    pub news: Arc<News>,
}

struct Entry {
    wanted: FetchPartition,
    /// The high watermark and log start that the client was last told.
    told: Option<(Offset, Offset)>,
    /// In the order of reading. One that was served goes to the back, so that none starves.
    place: u64,
    /// From before it was last read, until its news has been taken in.
    subscription: Option<Subscription>,
}

#[derive(Default)]
pub(super) struct News {
    partitions: Mutex<Vec<Key>>,
    pub arrived: Notify,
}

/// Rings once, so a session that its client has left behind costs each partition's appends nothing more.
struct Bell {
    key: Key,
    news: Arc<News>,
}

impl Reader for Bell {
    fn wake(&self) -> bool {
        self.news.partitions.lock().push(self.key.clone());
        self.news.arrived.notify_waiters();
        false
    }
}

impl Session {
    pub fn new(fetched: &[Fetched], terms: Terms) -> Self {
        let mut session = Self {
            entries: HashMap::new(),
            due: BTreeMap::new(),
            next_place: 0,
            terms,
            news: Arc::default(),
        };
        fetched.iter().for_each(|one| session.name(one.wanted.clone()).told = told(one));
        session
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.entries.keys()
    }

    pub fn update(&mut self, named: &[FetchPartition], forgotten: impl Iterator<Item = Key>, terms: Terms) {
        // First, so that what is noted of forgotten partitions cannot pile up.
        self.take_in_news();
        named.iter().for_each(|wanted| _ = self.name(wanted.clone()));
        for entry in forgotten.filter_map(|key| self.entries.remove(&key)) {
            self.due.remove(&entry.place);
        }
        if std::mem::replace(&mut self.terms, terms) != terms {
            self.wake_all();
        }
    }

    fn wake_all(&mut self) {
        self.due.extend(self.entries.iter().map(|(key, entry)| (entry.place, key.clone())));
    }

    fn name(&mut self, wanted: FetchPartition) -> &mut Entry {
        let (key, place) = (wanted.key(), self.next_place);
        self.next_place += 1;
        let new_entry = || Entry { wanted: wanted.clone(), told: None, place, subscription: None };
        let entry = self.entries.entry(key.clone()).or_insert_with(new_entry);
        entry.wanted = FetchPartition { known_as: entry.wanted.known_as.take(), ..wanted };
        self.due.insert(entry.place, key);
        entry
    }

    fn take_in_news(&mut self) {
        let keys = std::mem::take(&mut *self.news.partitions.lock());
        for key in keys {
            if let Some(entry) = self.entries.get_mut(&key) {
                entry.subscription = None;
                self.due.insert(entry.place, key);
            }
        }
    }

    /// The partitions to read now. Whatever happens to them from here on is news.
    pub fn due(&mut self, cx: &Context<'_>) -> Vec<Target> {
        self.take_in_news();
        if cx.refused.is_some() {
            // A partition that rests is refused too.
            self.wake_all();
        }
        let wanted = self.due.values().map(|key| self.entries[key].wanted.clone()).collect();
        let targets = resolve(cx, wanted, self.terms.is_from_replica);
        for (wanted, partition) in &targets {
            let key = wanted.key();
            if let (Some(entry), Ok(partition)) = (self.entries.get_mut(&key), partition)
                && !entry.subscription.as_ref().is_some_and(|subscription| subscription.is_to(partition))
            {
                entry.subscription =
                    Some(partition.subscribe(Arc::new(Bell { key, news: self.news.clone() })));
            }
        }
        targets
    }

    /// Notes what the client is about to hear, and keeps only the partitions that it must hear of.
    pub fn tell(&mut self, fetched: &mut Vec<Fetched>) {
        fetched.retain(|one| {
            let Some(entry) = self.entries.get_mut(&one.wanted.key()) else { return false };
            if entry.wanted.known_as.is_none() {
                entry.wanted.known_as = one.wanted.known_as.clone();
            }
            let (is_served, has_fault) =
                (one.records.size() > 0, one.error.is_some() || one.diverging_epoch.is_some());
            let end = one.bounds.map(|bounds| bounds.readable_end(self.terms.isolation));
            if is_served {
                let key = self.due.remove(&std::mem::replace(&mut entry.place, self.next_place));
                self.due.extend(key.map(|key| (entry.place, key)));
                self.next_place += 1;
            } else if !has_fault && end.is_some_and(|end| end <= one.wanted.offset) {
                self.due.remove(&entry.place);
            }
            std::mem::replace(&mut entry.told, told(one)) != told(one) || is_served || has_fault
        });
    }
}

fn told(fetched: &Fetched) -> Option<(Offset, Offset)> {
    fetched.bounds.map(|bounds| (bounds.high_watermark, bounds.log_start_offset))
}

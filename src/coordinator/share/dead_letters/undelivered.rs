//! Remembers the dead letters that are waiting or were dropped, so that the console and the metrics can say where
//! their records still are. It is kept in memory only. The log has a line for each event.

#![cfg_attr(not(feature = "http"), allow(dead_code, reason = "the HTTP port shows what is recorded here"))]

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::warn;

use crate::clock::{Now, Timestamp};
use crate::coordinator::share::{DeadLetter, ShareKey};
use crate::protocol::Offset;
use crate::replica::Topic;
use crate::security::{Operation, Principal};

/// Beyond this many partitions with dropped letters, the one that has been quiet for longest is forgotten.
const MAX_PARTITIONS: usize = 1000;
/// How many runs of dropped offsets are remembered for one partition.
const MAX_RUNS: usize = 10;

/// Why letters wait. Each cause can pass with time.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Delay {
    #[error("the disk has a fault")]
    Storage,
    #[error("too few of the dead-letter partition's brokers are running")]
    Replicas,
    #[error("{0:?} cannot be created yet: {1}")]
    NotCreated(String, String),
    #[error("they are sent with the rights of {:?}, who is denied {operation:?} on topic {topic:?}", .principal.as_str())]
    Denied { principal: Principal, operation: Operation, topic: String },
}

/// Why letters were dropped.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Loss {
    #[error("the group no longer has a dead-letter topic")]
    NoTopic,
    #[error("{0:?} does not begin with errors.deadletterqueue.topic.name.prefix")]
    Prefix(String),
    #[error("{0:?} does not exist, and errors.deadletterqueue.auto.create.topics.enable is off")]
    Missing(String),
    #[error("{0:?} cannot be created: {1}")]
    NotCreated(String, String),
    #[error("{0:?} does not have errors.deadletterqueue.group.enable set")]
    NotEnabled(String),
    #[error("they have no key, and the dead-letter topic is compacted")]
    NoKey,
    #[error("the dead-letter topic refuses even their headers: {0}")]
    Refused(String),
    #[error("the group or its offsets were deleted or altered before they were written")]
    Reset,
}

/// The letters of one partition that could not be sent at the last attempt.
#[derive(Clone)]
pub(crate) struct Waiting {
    pub first: Offset,
    pub cause: Delay,
    pub since: Timestamp,
    next_attempt: Instant,
}

/// The letters of one partition that were dropped.
#[derive(Clone)]
pub(crate) struct Dropped {
    pub count: u64,
    /// The offsets of the latest ones, with the newest last.
    pub runs: VecDeque<Range<Offset>>,
    pub last_cause: Loss,
    pub last_time: Timestamp,
}

/// By the group, and the partition that the records are in.
#[derive(Clone, Default)]
pub(crate) struct Undelivered {
    pub waiting: BTreeMap<ShareKey, Waiting>,
    pub dropped: BTreeMap<ShareKey, Dropped>,
}

/// Its lock is taken last, and is never held across I/O.
#[derive(Default)]
pub(crate) struct UndeliveredLetters(Mutex<Undelivered>);

impl UndeliveredLetters {
    /// How long waiting letters rest between two attempts.
    pub const PAUSE: Duration = Duration::from_secs(1);

    pub fn snapshot(&self) -> Undelivered {
        self.0.lock().clone()
    }

    pub(super) fn is_due(&self, key: &ShareKey, now: Now) -> bool {
        self.0.lock().waiting.get(key).is_none_or(|waiting| waiting.next_attempt <= now.instant)
    }

    /// Logs a cause once, however many attempts it defeats.
    pub(super) fn note_delay(&self, key: &ShareKey, source: &Topic, first: Offset, cause: Delay, now: Now) {
        let mut undelivered = self.0.lock();
        let earlier = undelivered.waiting.remove(key);
        let since = earlier.as_ref().map_or(now.wall, |earlier| earlier.since);
        let waiting = Waiting { first, cause: cause.clone(), since, next_attempt: now.instant + Self::PAUSE };
        undelivered.waiting.insert(key.clone(), waiting);
        drop(undelivered);
        if earlier.is_none_or(|earlier| earlier.cause != cause) {
            warn!(
                "the dead letters of share group {:?} wait, from offset {first} of {}-{}, as {cause}",
                key.group,
                source.name.as_str(),
                key.index
            );
        }
    }

    pub(super) fn end_delay(&self, key: &ShareKey) {
        self.0.lock().waiting.remove(key);
    }

    /// Letters also stop waiting when their group or their topic is deleted.
    pub(super) fn forget_delays_except(&self, keys: &[ShareKey]) {
        let keys = BTreeSet::from_iter(keys);
        self.0.lock().waiting.retain(|key, _| keys.contains(key));
    }

    pub(in crate::coordinator::share) fn note_loss(
        &self,
        key: &ShareKey,
        source: &Topic,
        letters: &[DeadLetter],
        cause: Loss,
        now: Now,
    ) {
        let (Some(first), Some(last)) = (letters.first(), letters.last()) else { return };
        warn!(
            "share group {:?} drops {} dead letters, as {cause}. Their records are in {}-{}, within offsets {} to {}",
            key.group,
            letters.len(),
            source.name.as_str(),
            key.index,
            first.offset,
            last.offset
        );
        let dropped = &mut self.0.lock().dropped;
        let (count, mut runs) =
            dropped.remove(key).map(|known| (known.count, known.runs)).unwrap_or_default();
        for letter in letters {
            match runs.back_mut() {
                Some(run) if run.end == letter.offset => run.end = letter.offset + 1,
                _ => runs.push_back(letter.offset..letter.offset + 1),
            }
            if runs.len() > MAX_RUNS {
                runs.pop_front();
            }
        }
        if dropped.len() >= MAX_PARTITIONS
            && let Some(quietest) =
                dropped.iter().min_by_key(|(_, it)| it.last_time).map(|(key, _)| key.clone())
        {
            dropped.remove(&quietest);
        }
        let count = count + letters.len() as u64;
        dropped.insert(key.clone(), Dropped { count, runs, last_cause: cause, last_time: now.wall });
    }
}

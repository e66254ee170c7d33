//! How partitions ask for background work. With nothing asked for, nothing wakes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Partition;

/// The most that a power cut can cost without `--fsync`, on a disk that keeps up.
const FLUSH_INTERVAL: Duration = Duration::from_secs(5);

struct Flush {
    partition: Weak<Partition>,
    /// From here on it may join another partition's flush, as syncs are cheaper together.
    ripe: Instant,
    due: Instant,
}

#[derive(Default)]
struct Flushes {
    scheduled: Vec<Flush>,
    next_due: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Chores {
    flushes: Mutex<Flushes>,
    flush_moved_up: Notify,
    pub compaction: Notify,
}

impl Chores {
    pub(super) fn schedule_flush(&self, partition: &Arc<Partition>, flush_ms: i64) {
        let (now, delay) =
            (Instant::now(), FLUSH_INTERVAL.min(Duration::from_millis(flush_ms.max(0) as u64)));
        let flush = Flush { partition: Arc::downgrade(partition), ripe: now + delay / 2, due: now + delay };
        let mut flushes = self.flushes.lock();
        if flushes.next_due.is_none_or(|next_due| flush.due < next_due) {
            flushes.next_due = Some(flush.due);
            self.flush_moved_up.notify_one();
        }
        flushes.scheduled.push(flush);
    }

    /// Waits until some partitions are due to be flushed.
    pub async fn next_flush(&self) -> Vec<Arc<Partition>> {
        loop {
            let next_due = self.flushes.lock().next_due;
            if wait_until(next_due, &self.flush_moved_up).await {
                break;
            }
        }
        let (now, flushes) = (Instant::now(), &mut *self.flushes.lock());
        let ripe = flushes.scheduled.extract_if(.., |flush| flush.ripe <= now);
        let partitions: Vec<_> = ripe.filter_map(|flush| flush.partition.upgrade()).collect();
        partitions.iter().for_each(|partition| partition.is_flush_scheduled.store(false, Relaxed));
        flushes.next_due = flushes.scheduled.iter().map(|flush| flush.due).min();
        partitions
    }
}

/// True if the deadline came, and false if `interruption` did.
pub(crate) async fn wait_until(deadline: Option<Instant>, interruption: &Notify) -> bool {
    match deadline {
        Some(deadline) => tokio::time::timeout_at(deadline.into(), interruption.notified()).await.is_err(),
        None => {
            interruption.notified().await;
            false
        }
    }
}

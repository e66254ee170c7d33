//! Schedules the background flush of each partition that has been written to. While nothing is written, nothing wakes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Partition;
use crate::clock::{Clock, wait_until};

/// The most that a power cut can cost without `--fsync`, on a disk that keeps up.
const FLUSH_INTERVAL: Duration = Duration::from_secs(5);

struct Flush {
    partition: Weak<Partition>,
    /// From this time on, the partition may join another partition's flush, as syncs are cheaper together.
    earliest: Instant,
    due: Instant,
}

#[derive(Default)]
struct Flushes {
    scheduled: Vec<Flush>,
    next_due: Option<Instant>,
}

pub(super) struct FlushScheduler {
    flushes: Mutex<Flushes>,
    moved_up: Notify,
    clock: Clock,
}

impl Partition {
    /// Has the partition flushed within its `flush.ms`, unless a flush is scheduled already.
    pub(super) fn schedule_flush(self: &Arc<Self>) {
        if !self.is_flush_scheduled.load(Relaxed) {
            self.schedule_flush_within(self.config().flush_ms);
        }
    }

    pub(super) fn schedule_flush_within(self: &Arc<Self>, millis: i64) {
        let was_scheduled = self.is_flush_scheduled.swap(true, Relaxed);
        if !was_scheduled {
            self.context.flushes.add(self, FLUSH_INTERVAL.min(Duration::from_millis(millis.max(0) as u64)));
        }
    }
}

impl FlushScheduler {
    pub fn new(clock: Clock) -> Self {
        Self { flushes: Mutex::default(), moved_up: Notify::new(), clock }
    }

    fn add(&self, partition: &Arc<Partition>, delay: Duration) {
        let now = self.clock.real_instant();
        let flush =
            Flush { partition: Arc::downgrade(partition), earliest: now + delay / 2, due: now + delay };
        let mut flushes = self.flushes.lock();
        if flushes.next_due.is_none_or(|next_due| flush.due < next_due) {
            flushes.next_due = Some(flush.due);
            self.moved_up.notify_one();
        }
        flushes.scheduled.push(flush);
    }

    /// Waits until some partitions are due to be flushed.
    pub async fn next_flush(&self) -> Vec<Arc<Partition>> {
        loop {
            let next_due = self.flushes.lock().next_due;
            if wait_until(next_due, &self.moved_up).await {
                break;
            }
        }
        let (now, flushes) = (self.clock.real_instant(), &mut *self.flushes.lock());
        let ready = flushes.scheduled.extract_if(.., |flush| flush.earliest <= now);
        let partitions = Vec::from_iter(ready.filter_map(|flush| flush.partition.upgrade()));
        for partition in &partitions {
            partition.is_flush_scheduled.store(false, Relaxed);
        }
        flushes.next_due = flushes.scheduled.iter().map(|flush| flush.due).min();
        partitions
    }
}

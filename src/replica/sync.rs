//! Syncing a partition for those who wait for it. One sync runs at a time, and serves all who appended before it began.

use std::sync::Arc;

use super::Partition;
use crate::protocol::Offset;
use crate::storage::LogError;

/// The progress of a partition's shared syncs.
#[derive(Default)]
pub(super) struct SharedSync {
    is_running: bool,
    wanted: Offset,
    reached: Offset,
    /// How many syncs have failed. A waiter that sees this rise knows that its own has.
    failures: u64,
    /// How often the log has been truncated. A sync that began before a truncation says nothing of the log after it.
    truncations: u64,
}

impl Partition {
    /// Ends when all that has been appended is synced.
    pub async fn sync(self: &Arc<Self>) -> Result<(), LogError> {
        self.sync_to(self.log.end_offset()?).await
    }

    /// Starts syncing up to `offset` at once. The future tells when that is done.
    pub fn sync_to(
        self: &Arc<Self>,
        offset: Offset,
    ) -> impl Future<Output = Result<(), LogError>> + Send + use<> {
        let mut syncs = self.syncs.lock();
        let failures = syncs.failures;
        syncs.wanted = syncs.wanted.max(offset);
        let must_start = syncs.reached < offset && !syncs.is_running;
        syncs.is_running |= must_start;
        drop(syncs);
        if must_start {
            let partition = self.clone();
            // Each sync takes a turn at the gate, so that busy partitions cannot keep the threads from the others.
            self.gate().spawn(async move { while partition.gate().sync(|| partition.sync_once()).await {} });
        }
        let partition = self.clone();
        async move {
            loop {
                let next_sync = partition.sync_ended.notified();
                match &*partition.syncs.lock() {
                    syncs if syncs.reached >= offset => return Ok(()),
                    syncs if syncs.failures > failures => break,
                    _ => {}
                }
                next_sync.await;
            }
            match partition.log.require_in_service() {
                Err(LogError::Deleted) => Err(LogError::Deleted),
                _ => Err(LogError::NotSynced),
            }
        }
    }

    /// Called after a truncation, since the offsets that were synced may now get other records.
    pub(super) fn forget_syncs(&self) {
        let mut syncs = self.syncs.lock();
        (syncs.wanted, syncs.reached) = (Offset(0), Offset(0));
        syncs.truncations += 1;
        syncs.failures += 1;
        drop(syncs);
        self.sync_ended.notify_waiters();
    }

    /// Returns whether another sync is wanted.
    fn sync_once(&self) -> bool {
        let truncations = self.syncs.lock().truncations;
        let synced = self.log.sync().and_then(|()| self.log.synced_offset());
        match &synced {
            // Under `--fsync`, this is what moves the high watermark.
            Ok(_) => self.wake_readers(),
            Err(error) => self.report(error),
        }
        let mut syncs = self.syncs.lock();
        match &synced {
            Ok(offset) if syncs.truncations == truncations => syncs.reached = *offset,
            Ok(_) => {}
            Err(_) => syncs.failures += 1,
        }
        if let Some(end) = self.log.end_offset().ok().filter(|end| *end < syncs.wanted) {
            // A former leader's writer has asked for records that are truncated by now.
            syncs.wanted = end;
            syncs.failures += 1;
        }
        syncs.is_running = synced.is_ok() && syncs.reached < syncs.wanted;
        let is_running = syncs.is_running;
        drop(syncs);
        self.sync_ended.notify_waiters();
        is_running
    }
}

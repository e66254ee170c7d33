//! A private log of state that is always synced: a change counts only once it is on disk.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::state_log::{Entry, batch_of, replay};
use super::{AdminError, Partition, StoredRecord};
use crate::log::{DiskGate, LogError};
use crate::wire::Timestamp;

pub(crate) struct Journal<R> {
    pub(super) partition: Arc<Partition>,
    /// The records that are in the log, but not known to be synced. The lock is held for the whole of a change.
    unapplied: Mutex<Vec<R>>,
}

/// The right to change the state, from deciding on a change until it is applied.
pub(crate) struct Change<'a, R> {
    partition: &'a Arc<Partition>,
    unapplied: &'a mut Vec<R>,
    apply: &'a dyn Fn(R),
}

impl<R: StoredRecord> Journal<R> {
    pub fn new(partition: Arc<Partition>) -> Self {
        Self { partition, unapplied: Mutex::default() }
    }

    /// Stores and syncs records during start-up, before any change can begin. The caller applies them.
    pub fn store_at_start(&mut self, records: &[R]) -> Result<(), AdminError> {
        if !records.is_empty() {
            let now = Timestamp::now();
            self.partition.log.append_own(batch_of(records, None, now)?, now)?;
            self.partition.log.sync()?;
        }
        Ok(())
    }

    pub fn gate(&self) -> &DiskGate {
        self.partition.log.gate()
    }

    pub fn replay(&self, mut apply: impl FnMut(R)) -> Result<(), LogError> {
        replay(&self.partition.log, |entry| {
            if let Entry::Record(record, _) = entry {
                apply(record);
            }
        })
    }

    /// Waits for the changes before it, and then runs `work` on a thread that may block. Once `work` has begun,
    /// cancelling the caller does not cut it short.
    pub async fn change<T, E: From<AdminError>>(
        &self,
        apply: impl Fn(R),
        work: impl FnOnce(&mut Change<'_, R>) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut unapplied = self.unapplied.lock().await;
        let run = move || {
            let mut change = Change { partition: &self.partition, unapplied: &mut unapplied, apply: &apply };
            // A change whose sync failed comes first, so that this one is decided on all that the log holds.
            change.settle()?;
            work(&mut change)
        };
        self.gate().blocking(run).await
    }
}

impl<R: StoredRecord> Change<'_, R> {
    /// Stores the records as one batch, syncs them, and applies them.
    pub fn commit(&mut self, records: Vec<R>) -> Result<(), AdminError> {
        if !records.is_empty() {
            let now = Timestamp::now();
            self.partition.append_as_sole_writer(batch_of(&records, None, now)?, now)?;
            *self.unapplied = records;
        }
        self.settle()
    }

    fn settle(&mut self) -> Result<(), AdminError> {
        if !self.unapplied.is_empty() {
            self.partition.log.sync()?;
            self.unapplied.drain(..).for_each(self.apply);
        }
        Ok(())
    }
}

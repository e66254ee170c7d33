//! A private log of state that is always synced: a change counts only once it is on disk.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::state_log::{Entry, batch_of, replay};
use super::{AdminError, Partition, StoredRecord};
use crate::log::LogError;
use crate::wire::Timestamp;

pub(crate) struct Journal<R> {
    pub(super) partition: Arc<Partition>,
    /// In the log, but not known to be synced.
    unapplied: Mutex<Vec<R>>,
}

/// Held from deciding on a change until it is applied.
pub(crate) struct Change<'a, R, A> {
    partition: &'a Arc<Partition>,
    unapplied: MutexGuard<'a, Vec<R>>,
    apply: A,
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

    pub fn replay(&self, mut apply: impl FnMut(R)) -> Result<(), LogError> {
        replay(&self.partition.log, |entry| {
            if let Entry::Record(record, _) = entry {
                apply(record);
            }
        })
    }

    /// First finishes a change whose sync failed, so that the next is decided on all that the log holds.
    pub fn begin<A: FnMut(R)>(&self, apply: A) -> Result<Change<'_, R, A>, AdminError> {
        let mut change = Change { partition: &self.partition, unapplied: self.unapplied.lock(), apply };
        change.settle().map(|()| change)
    }
}

impl<R: StoredRecord, A: FnMut(R)> Change<'_, R, A> {
    /// Stores the records as one batch, syncs them, and applies them.
    pub fn commit(&mut self, records: Vec<R>) -> Result<(), AdminError> {
        if !records.is_empty() {
            let now = Timestamp::now();
            self.partition.append_own(batch_of(&records, None, now)?, now)?;
            *self.unapplied = records;
        }
        self.settle()
    }

    fn settle(&mut self) -> Result<(), AdminError> {
        if !self.unapplied.is_empty() {
            self.partition.log.sync()?;
            self.unapplied.drain(..).for_each(&mut self.apply);
        }
        Ok(())
    }
}

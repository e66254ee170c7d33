//! Runs a state machine over each partition of an internal topic.
//!
//! A machine decides, its decision is appended as one batch, and only then is it applied. Start-up replays
//! the log through the same `apply`, so a failed append leaves nothing to undo.
//!
//! Lock order: a shard's `writer`, its `machine`, the partition. `machine` is never held across I/O.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use kafka_protocol::ResponseError;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::chores::wait_until;
use super::state_log::{batch_of, replay};
use super::{Partition, StoredRecord, Topic};
use crate::log::DiskGate;
use crate::wire::{Now, Offset};

/// Has no I/O, clock or randomness of its own.
pub(crate) trait Machine {
    type Record: StoredRecord;

    /// The only way that durable state changes.
    fn apply(&mut self, record: Self::Record, now: Now);
    /// A decided record could not be stored, and whoever waits for it must be told.
    fn abandon(&mut self, record: Self::Record, error: ResponseError, now: Now);
    fn next_deadline(&self) -> Option<Instant>;
    /// Acts on the deadlines that have passed.
    fn expire(&mut self, now: Now) -> Vec<Self::Record>;
}

/// The records to store, and what to answer once they are.
pub(crate) type Decision<R, T> = Result<(Vec<R>, T), ResponseError>;

pub(crate) struct Coordinator<M> {
    /// Made with the internal topic, whose partition count never changes.
    shards: OnceLock<Vec<Shard<M>>>,
    alarm: Arc<Alarm>,
}

#[derive(Default)]
struct Alarm {
    set_for: Mutex<Option<Instant>>,
    moved_up: Notify,
}

pub(crate) struct Shard<M> {
    partition: Arc<Partition>,
    /// Held from a decision until it is applied.
    writer: Mutex<()>,
    machine: Mutex<M>,
    must_sync_to: AtomicI64,
    alarm: Arc<Alarm>,
}

impl<M: Machine> Coordinator<M> {
    pub fn new() -> Self {
        Self { shards: OnceLock::new(), alarm: Arc::default() }
    }

    /// Replays the internal topic, unless that has been done. A shard that cannot be read stays offline.
    pub fn load(&self, topic: &Topic, new_machine: impl Fn() -> M, now: Now) {
        let load = |partition: &Arc<Partition>| {
            let mut machine = new_machine();
            if let Err(error) = replay(&partition.log, |record| machine.apply(record, now)) {
                partition.log.take_offline(&error);
                machine = new_machine();
            }
            Shard {
                partition: partition.clone(),
                writer: Mutex::default(),
                machine: Mutex::new(machine),
                must_sync_to: AtomicI64::new(0),
                alarm: self.alarm.clone(),
            }
        };
        self.shards.get_or_init(|| topic.partitions.iter().map(load).collect());
    }

    pub fn shards(&self) -> &[Shard<M>] {
        self.shards.get().map_or(&[], Vec::as_slice)
    }

    /// The shard that Kafka would choose for this key. `None` until the topic is loaded.
    pub fn shard(&self, key: &str) -> Option<&Shard<M>> {
        let shards = self.shards();
        let hash = java_hash(key).checked_abs().unwrap_or(0) as usize;
        shards.get(hash.checked_rem(shards.len())?)
    }

    /// Acts on deadlines as they come, for ever.
    pub async fn keep_time(&self, gate: &Arc<DiskGate>) {
        let next_deadline = |shard: &Shard<M>| shard.machine().ok()?.next_deadline();
        loop {
            *self.alarm.set_for.lock() = None;
            let deadline = self.shards().iter().filter_map(next_deadline).min();
            *self.alarm.set_for.lock() = deadline;
            if wait_until(deadline, &self.alarm.moved_up).await {
                let now = Now::read();
                for shard in self
                    .shards()
                    .iter()
                    .filter(|shard| next_deadline(shard).is_some_and(|at| at <= now.instant))
                {
                    // The machine hears of a failure through `abandon`.
                    let _ = gate.quick(|| shard.write(now, |machine| Ok((machine.expire(now), ())))).await;
                    drop(shard.synced(gate));
                }
            }
        }
    }
}

impl<M: Machine> Shard<M> {
    /// For reading, and for soft changes that only put a deadline off. Never waits for the disk.
    pub fn machine(&self) -> Result<MutexGuard<'_, M>, ResponseError> {
        if self.partition.log.is_offline() {
            Err(ResponseError::CoordinatorNotAvailable)
        } else {
            Ok(self.machine.lock())
        }
    }

    /// Decides, stores and applies. May block on the disk.
    pub fn write<T>(
        &self,
        now: Now,
        decide: impl FnOnce(&mut M) -> Decision<M::Record, T>,
    ) -> Result<T, ResponseError> {
        let _writer = self.writer.lock();
        let (records, answer) = decide(&mut *self.machine()?)?;
        let stored = self.append(&records, now);
        let mut machine = self.machine.lock();
        for record in records {
            match stored {
                Ok(()) => machine.apply(record, now),
                Err(error) => machine.abandon(record, error, now),
            }
        }
        if let Some(deadline) = machine.next_deadline()
            && self.alarm.set_for.lock().is_none_or(|set_for| deadline < set_for)
        {
            self.alarm.moved_up.notify_one();
        }
        stored.map(|()| answer)
    }

    fn append(&self, records: &[M::Record], now: Now) -> Result<(), ResponseError> {
        if !records.is_empty() {
            let batch = batch_of(records, now.wall).map_err(|_| ResponseError::UnknownServerError)?;
            let appended = self
                .partition
                .append_own(batch, now.wall)
                .map_err(|_| ResponseError::CoordinatorNotAvailable)?;
            self.must_sync_to.fetch_max(appended.must_sync_to.map_or(0, |offset| offset.0), Relaxed);
        }
        Ok(())
    }

    /// Ends when all that has been written so far is as durable as the broker promises. No answer that
    /// rests on the machine's state may go out before.
    pub fn synced(
        &self,
        gate: &Arc<DiskGate>,
    ) -> impl Future<Output = Result<(), ResponseError>> + Send + use<M> {
        let offset = Some(Offset(self.must_sync_to.load(Relaxed))).filter(|offset| offset.0 > 0);
        let sync = offset.map(|offset| self.partition.sync_to(offset, gate));
        async move {
            match sync {
                Some(sync) => sync.await.map_err(|_| ResponseError::CoordinatorNotAvailable),
                None => Ok(()),
            }
        }
    }
}

/// `String.hashCode()`.
pub(crate) fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

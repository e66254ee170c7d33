//! Runs a state machine over each partition of an internal topic.
//!
//! A machine decides, its decision is appended as one batch, and only then is it applied. Start-up replays
//! the log through the same `apply`, so a failed append leaves nothing to undo.
//!
//! Lock order: a shard's `writer`, its `machine`, the partition. `machine` is never held across I/O, and waiting for
//! `writer` holds no thread.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use kafka_protocol::ResponseError;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, SetOnce};

use super::chores::wait_until;
use super::state_log::{Entry, batch_of, replay};
use super::{Origin, Partition, StoredRecord, Topic};
use crate::log::{Appended, DiskGate, LogError};
use crate::record::{Batch, Marker};
use crate::wire::{Now, Offset, Producer};

const SWEEP_BATCH_RECORDS: usize = 500;

/// Has no I/O, clock or randomness of its own.
pub(crate) trait Machine {
    type Record: StoredRecord;

    /// The only way that durable state changes.
    fn apply(&mut self, record: Self::Record, origin: Origin, now: Now);
    /// All the records of a decision, if it had any, have been applied or abandoned.
    fn finish_decision(&mut self, _: Now) {}
    /// For a machine whose records can belong to transactions.
    fn apply_marker(&mut self, _: Marker) {}
    /// A decided record could not be stored, and whoever waits for it must be told.
    fn abandon(&mut self, record: Self::Record, error: ResponseError, now: Now);
    fn next_deadline(&self) -> Option<Instant>;
    /// The log is offline until the next start, so nobody may go on waiting in here.
    fn shut_down(&mut self) {}
}

/// The records to store, and what to answer once they are.
pub(crate) type Decision<R, T> = Result<(Vec<R>, T), ResponseError>;

pub(crate) struct Coordinator<M> {
    /// Made with the internal topic, whose partition count never changes.
    shards: SetOnce<Vec<Shard<M>>>,
}

#[derive(Default)]
struct Alarm {
    set_for: Mutex<Option<Instant>>,
    moved_up: Notify,
}

pub(crate) struct Shard<M> {
    partition: Arc<Partition>,
    /// Held from a decision until it is applied.
    writer: tokio::sync::Mutex<()>,
    machine: Mutex<M>,
    must_sync_to: AtomicI64,
    alarm: Alarm,
}

impl<M: Machine> Coordinator<M> {
    pub fn new() -> Self {
        Self { shards: SetOnce::new() }
    }

    /// Replays the internal topic, unless that has been done. A shard that cannot be read stays offline.
    pub fn load(&self, topic: &Topic, new_machine: impl Fn() -> M, now: Now) {
        let load = |partition: &Arc<Partition>| {
            let mut machine = new_machine();
            let replayed = replay(&partition.log, |entry| match entry {
                Entry::Record(record, origin) => machine.apply(record, origin, now),
                Entry::Marker(marker) => machine.apply_marker(marker),
            });
            if let Err(error) = replayed {
                partition.log.take_offline(&error);
                machine = new_machine();
            }
            Shard {
                partition: partition.clone(),
                writer: Default::default(),
                machine: Mutex::new(machine),
                must_sync_to: AtomicI64::new(0),
                alarm: Alarm::default(),
            }
        };
        if !self.shards.initialized() {
            // Requests race to load only a topic that has just been made, so the losers have read nothing.
            let _ = self.shards.set(topic.partitions.iter().map(load).collect());
        }
    }

    /// Waits until the internal topic has been loaded.
    pub async fn loaded(&self) -> &[Shard<M>] {
        self.shards.wait().await
    }

    pub fn shards(&self) -> &[Shard<M>] {
        self.shards.get().map_or(&[], Vec::as_slice)
    }

    /// The partition that Kafka would choose for this key. `None` until the topic is loaded.
    pub fn index_of(&self, key: &str) -> Option<usize> {
        (java_hash(key).checked_abs().unwrap_or(0) as usize).checked_rem(self.shards().len())
    }

    pub fn shard(&self, key: &str) -> Option<&Shard<M>> {
        self.shards().get(self.index_of(key)?)
    }
}

/// The right to write to a shard.
pub(crate) struct Writing<'a, M> {
    shard: &'a Shard<M>,
    _writer: tokio::sync::MutexGuard<'a, ()>,
}

impl<M: Machine> Writing<'_, M> {
    /// Decides, stores and applies. A caller that is cancelled gets all three steps or none.
    pub async fn write<T>(
        &self,
        now: Now,
        decide: impl FnOnce(&mut M) -> Decision<M::Record, T>,
    ) -> Result<T, ResponseError> {
        self.write_in(None, now, decide).await
    }

    /// The same, with the records belonging to a producer's transaction if one is given.
    pub async fn write_in<T>(
        &self,
        transaction: Option<Producer>,
        now: Now,
        decide: impl FnOnce(&mut M) -> Decision<M::Record, T>,
    ) -> Result<T, ResponseError> {
        self.shard.gate().write(|| self.decide_store_apply(transaction, now, decide)).await
    }

    fn decide_store_apply<T>(
        &self,
        transaction: Option<Producer>,
        now: Now,
        decide: impl FnOnce(&mut M) -> Decision<M::Record, T>,
    ) -> Result<T, ResponseError> {
        let shard = self.shard;
        let (records, answer) = decide(&mut *shard.machine()?)?;
        let stored = self.store(&records, transaction, now);
        let transaction = transaction.map(|producer| producer.id);
        let mut machine = shard.machine.lock();
        for (index, record) in (0..).zip(records) {
            match stored {
                Ok(base_offset) => {
                    machine.apply(record, Origin { offset: base_offset + index, transaction }, now)
                }
                Err(error) => machine.abandon(record, error, now),
            }
        }
        machine.finish_decision(now);
        shard.set_alarm(&machine);
        stored.map(|_| answer)
    }

    /// For records of which there may be too many for one batch. A crash may keep only the first few.
    pub async fn write_all(&self, now: Now, records: Vec<M::Record>) -> Result<(), ResponseError> {
        let mut records = records.into_iter().peekable();
        while records.peek().is_some() {
            self.write(now, |_| Ok((records.by_ref().take(SWEEP_BATCH_RECORDS).collect(), ()))).await?;
        }
        Ok(())
    }

    fn store(
        &self,
        records: &[M::Record],
        transaction: Option<Producer>,
        now: Now,
    ) -> Result<Offset, ResponseError> {
        if records.is_empty() {
            return Ok(Offset(0));
        }
        let batch = batch_of(records, transaction, now.wall).or(Err(ResponseError::UnknownServerError))?;
        self.append(batch, now)
            .map(|appended| appended.base_offset)
            .or(Err(ResponseError::CoordinatorNotAvailable))
    }

    pub async fn write_marker(&self, marker: Marker, now: Now) -> Result<Appended, LogError> {
        let write = || {
            let appended = self.append(marker.batch(now.wall), now)?;
            self.shard.machine.lock().apply_marker(marker);
            Ok(appended)
        };
        self.shard.gate().write(write).await
    }

    fn append(&self, batch: Batch, now: Now) -> Result<Appended, LogError> {
        let appended = self.shard.partition.append_as_sole_writer(batch, now.wall)?;
        self.shard.must_sync_to.fetch_max(appended.must_sync_to.map_or(0, |offset| offset.0), Relaxed);
        Ok(appended)
    }
}

impl<M: Machine> Shard<M> {
    pub fn partition(&self) -> &Arc<Partition> {
        &self.partition
    }

    /// For reading, and for soft changes. Never waits for the disk.
    pub fn machine(&self) -> Result<MutexGuard<'_, M>, ResponseError> {
        let mut machine = self.machine.lock();
        if self.partition.log.is_offline() {
            machine.shut_down();
            return Err(ResponseError::CoordinatorNotAvailable);
        }
        Ok(machine)
    }

    /// After a change that may have moved a deadline up.
    pub fn set_alarm(&self, machine: &M) {
        if let Some(deadline) = machine.next_deadline() {
            let mut set_for = self.alarm.set_for.lock();
            if set_for.is_none_or(|set_for| deadline < set_for) {
                *set_for = Some(deadline);
                self.alarm.moved_up.notify_one();
            }
        }
    }

    /// Waits until one of the machine's deadlines has come.
    pub async fn next_deadline_passed(&self) {
        let next_deadline = || self.machine().ok()?.next_deadline();
        loop {
            let earliest = next_deadline();
            // The alarm stays set for a deadline that has gone away, so that its successors need not wake us.
            let deadline = {
                let mut set_for = self.alarm.set_for.lock();
                *set_for = earliest.into_iter().chain(*set_for).min();
                *set_for
            };
            if wait_until(deadline, &self.alarm.moved_up).await {
                *self.alarm.set_for.lock() = None;
                if next_deadline().is_some_and(|deadline| deadline <= Instant::now()) {
                    return;
                }
            }
        }
    }

    pub async fn lock(&self) -> Writing<'_, M> {
        Writing { shard: self, _writer: self.writer.lock().await }
    }

    pub async fn write<T>(
        &self,
        now: Now,
        decide: impl FnOnce(&mut M) -> Decision<M::Record, T>,
    ) -> Result<T, ResponseError> {
        self.lock().await.write(now, decide).await
    }

    /// Decides, then stores as [`Writing::write_all`] does.
    pub async fn sweep(
        &self,
        now: Now,
        decide: impl FnOnce(&M) -> Result<Vec<M::Record>, ResponseError>,
    ) -> Result<(), ResponseError> {
        let writing = self.lock().await;
        let records = decide(&*self.machine()?)?;
        writing.write_all(now, records).await
    }

    /// Ends when all that has been written so far is as durable as the broker promises. No answer that
    /// rests on the machine's state may go out before. The sync begins even if the future is dropped.
    pub fn synced(&self) -> impl Future<Output = Result<(), ResponseError>> + Send + use<M> {
        let offset = Some(Offset(self.must_sync_to.load(Relaxed))).filter(|offset| offset.0 > 0);
        let sync = offset.map(|offset| self.partition.sync_to(offset));
        async move {
            match sync {
                Some(sync) => sync.await.map_err(|_| ResponseError::CoordinatorNotAvailable),
                None => Ok(()),
            }
        }
    }

    fn gate(&self) -> &DiskGate {
        self.partition.log.gate()
    }
}

/// `String.hashCode()`.
pub(crate) fn java_hash(text: &str) -> i32 {
    text.encode_utf16().fold(0, |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(unit.into()))
}

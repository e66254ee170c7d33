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

    /// The partition that Kafka would choose for this key. `None` until the topic is loaded.
    pub fn index_of(&self, key: &str) -> Option<usize> {
        (java_hash(key).checked_abs().unwrap_or(0) as usize).checked_rem(self.shards().len())
    }

    pub fn shard(&self, key: &str) -> Option<&Shard<M>> {
        self.shards().get(self.index_of(key)?)
    }

    /// Calls `act` on each shard as its deadlines come, for ever.
    pub async fn keep_time(&self, gate: &Arc<DiskGate>, act: impl Fn(&Shard<M>, Now)) {
        let next_deadline = |shard: &Shard<M>| shard.machine().ok()?.next_deadline();
        loop {
            let earliest = self.shards().iter().filter_map(next_deadline).min();
            // The alarm stays set for a deadline that has gone away, so that its successors need not wake us.
            let deadline = {
                let mut set_for = self.alarm.set_for.lock();
                *set_for = earliest.into_iter().chain(*set_for).min();
                *set_for
            };
            if wait_until(deadline, &self.alarm.moved_up).await {
                *self.alarm.set_for.lock() = None;
                for shard in self.shards() {
                    if next_deadline(shard).is_some_and(|deadline| deadline <= Instant::now()) {
                        gate.quick(|| act(shard, Now::read())).await;
                        drop(shard.synced(gate));
                    }
                }
            }
        }
    }
}

/// The right to write to a shard. Its methods may block on the disk.
pub(crate) struct Writing<'a, M> {
    shard: &'a Shard<M>,
    _writer: MutexGuard<'a, ()>,
}

impl<M: Machine> Writing<'_, M> {
    /// Decides, stores and applies.
    pub fn write<T>(
        &self,
        now: Now,
        decide: impl FnOnce(&mut M) -> Decision<M::Record, T>,
    ) -> Result<T, ResponseError> {
        self.write_in(None, now, decide)
    }

    /// The same, with the records belonging to a producer's transaction if one is given.
    pub fn write_in<T>(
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
    pub fn write_all(&self, now: Now, records: Vec<M::Record>) -> Result<(), ResponseError> {
        let mut records = records.into_iter().peekable();
        while records.peek().is_some() {
            self.write(now, |_| Ok((records.by_ref().take(SWEEP_BATCH_RECORDS).collect(), ())))?;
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

    pub fn write_marker(&self, marker: Marker, now: Now) -> Result<Appended, LogError> {
        self.append(marker.batch(now.wall), now).inspect(|_| self.shard.machine.lock().apply_marker(marker))
    }

    fn append(&self, batch: Batch, now: Now) -> Result<Appended, LogError> {
        let appended = self.shard.partition.append_own(batch, now.wall)?;
        self.shard.must_sync_to.fetch_max(appended.must_sync_to.map_or(0, |offset| offset.0), Relaxed);
        Ok(appended)
    }

    /// As [`Shard::synced`], but blocking.
    pub fn sync(&self) -> Result<(), ResponseError> {
        let is_needed = self.shard.must_sync_to.load(Relaxed) > 0;
        if is_needed {
            self.shard.partition.sync().or(Err(ResponseError::CoordinatorNotAvailable))
        } else {
            Ok(())
        }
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

    pub fn lock(&self) -> Writing<'_, M> {
        Writing { shard: self, _writer: self.writer.lock() }
    }

    pub fn write<T>(
        &self,
        now: Now,
        decide: impl FnOnce(&mut M) -> Decision<M::Record, T>,
    ) -> Result<T, ResponseError> {
        self.lock().write(now, decide)
    }

    /// Decides, then stores as [`Writing::write_all`] does.
    pub fn sweep(
        &self,
        now: Now,
        decide: impl FnOnce(&M) -> Result<Vec<M::Record>, ResponseError>,
    ) -> Result<(), ResponseError> {
        let writing = self.lock();
        let records = decide(&*self.machine()?)?;
        writing.write_all(now, records)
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

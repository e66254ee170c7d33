//! The state transitions of one transactional id, as in Kafka's `TransactionMetadata`. Each method returns the next
//! state and changes nothing.
//!
//! ```text
//! Empty ─add→ Ongoing ─end, timeout or a new producer→ Preparing ─markers written→ Complete ─add→ Ongoing
//! ```

use std::collections::BTreeMap;

use super::{State, Transaction, TransactionVersion};
use crate::clock::Timestamp;
use crate::protocol::{Producer, ResponseError, StrBytes, own};
use crate::record::Outcome;

/// The highest epoch that a producer is given. The one epoch above it is reserved for fencing.
const LAST_EPOCH: i16 = i16::MAX - 1;

/// The next state, or `None` if the request repeats one that has already had its effect.
pub(crate) type Step = Result<Option<Transaction>, ResponseError>;

impl Transaction {
    pub fn new(producer_id: i64, timeout_ms: i32, now: Timestamp) -> Self {
        Self {
            producer: Producer { id: producer_id, epoch: 0 },
            last_epoch: -1,
            previous_id: None,
            next_id: None,
            timeout_ms,
            state: State::Empty,
            partitions: BTreeMap::new(),
            started: Timestamp::NONE,
            updated: now,
            txn_version: TransactionVersion::V1,
        }
    }

    /// Whether the next epoch bump needs a new producer id, which the methods below then take as `next_producer_id`.
    pub fn is_exhausted(&self) -> bool {
        self.producer.epoch >= LAST_EPOCH
    }

    /// Handles InitProducerId. A producer that is recovering from an error sends its current id and epoch as `expected`
    /// (KIP-360). If the result is not Empty, a transaction was open and must be aborted first.
    pub fn init(
        &self,
        expected: Option<Producer>,
        timeout_ms: i32,
        next_producer_id: Option<i64>,
        now: Timestamp,
    ) -> Result<Self, ResponseError> {
        let is_ours = |expected: Producer| {
            expected.id == self.producer.id
                || Some(expected.id) == self.previous_id && expected.epoch >= LAST_EPOCH
        };
        if expected.is_some_and(|expected| !is_ours(expected)) {
            return Err(ResponseError::ProducerFenced);
        }
        match self.state {
            State::Preparing(_) => return Err(ResponseError::ConcurrentTransactions),
            State::Ongoing => return Ok(self.fence(next_producer_id, now)),
            State::Empty | State::Complete(_) => {}
        }
        let empty = Self {
            previous_id: self.previous_id,
            txn_version: self.txn_version,
            ..Self::new(self.producer.id, timeout_ms, now)
        };
        match expected {
            Some(expected) if expected.epoch == self.producer.epoch => {
                Ok(Self { last_epoch: expected.epoch, ..self.bump(empty, next_producer_id) })
            }
            // The producer missed the reply to the last bump, and is retrying.
            Some(expected) if expected.epoch == self.last_epoch => {
                Ok(Self { producer: self.producer, last_epoch: self.last_epoch, ..empty })
            }
            Some(_) => Err(ResponseError::ProducerFenced),
            None => Ok(self.bump(empty, next_producer_id)),
        }
    }

    /// Gives `next` the following epoch, or epoch 0 of `next_producer_id` if there is one.
    fn bump(&self, next: Self, next_producer_id: Option<i64>) -> Self {
        match next_producer_id {
            Some(id) => {
                Self { producer: Producer { id, epoch: 0 }, previous_id: Some(self.producer.id), ..next }
            }
            None => Self { producer: Producer { epoch: self.producer.epoch + 1, ..self.producer }, ..next },
        }
    }

    fn check_owner(&self, producer: Producer) -> Result<(), ResponseError> {
        if producer.id != self.producer.id {
            Err(ResponseError::InvalidProducerIdMapping)
        } else if producer.epoch != self.producer.epoch {
            Err(ResponseError::ProducerFenced)
        } else if matches!(self.state, State::Preparing(_)) {
            Err(ResponseError::ConcurrentTransactions)
        } else {
            Ok(())
        }
    }

    pub fn contains(&self, topic: &StrBytes, index: i32) -> bool {
        self.partitions.get(topic).is_some_and(|indexes| indexes.contains(&index))
    }

    /// Checks that the producer may write to this partition. A partition that has not been added to the transaction
    /// would never get a marker.
    pub fn verify(&self, producer: Producer, topic: &StrBytes, index: i32) -> Result<(), ResponseError> {
        self.check_owner(producer)?;
        if self.contains(topic, index) { Ok(()) } else { Err(ResponseError::TransactionAbortable) }
    }

    /// Adds partitions to the transaction, and begins one if none is open.
    pub fn add(
        &self,
        producer: Producer,
        partitions: &[(StrBytes, i32)],
        txn_version: TransactionVersion,
        now: Timestamp,
    ) -> Step {
        self.check_owner(producer)?;
        let is_ongoing = self.state == State::Ongoing;
        if is_ongoing && partitions.iter().all(|(topic, index)| self.contains(topic, *index)) {
            return Ok(None);
        }
        let started = if is_ongoing { self.started } else { now };
        let mut next = Self { state: State::Ongoing, started, updated: now, txn_version, ..self.clone() };
        for (topic, index) in partitions {
            next.partitions.entry(own(topic)).or_default().insert(*index);
        }
        Ok(Some(next))
    }

    /// Handles EndTxn, by preparing the commit or the abort.
    pub fn end(
        &self,
        producer: Producer,
        outcome: Outcome,
        txn_version: TransactionVersion,
        next_producer_id: Option<i64>,
        now: Timestamp,
    ) -> Step {
        let has_ended = matches!(self.state, State::Preparing(_) | State::Complete(_));
        // In transaction version 2, a client that missed the reply is still at the previous epoch.
        let is_before_new_id =
            Some(producer.id) == self.previous_id && producer.epoch == LAST_EPOCH && self.producer.epoch == 0;
        let is_epoch_before = producer.id == self.producer.id
            && i32::from(producer.epoch) + 1 == i32::from(self.producer.epoch);
        let is_current = producer == self.producer
            && (txn_version == TransactionVersion::V1 || !matches!(self.state, State::Preparing(_)));
        let is_repeat = has_ended
            && if txn_version == TransactionVersion::V1 {
                is_current
            } else {
                is_before_new_id || is_epoch_before
            };
        match self.state {
            _ if producer.id != self.producer.id
                && !(txn_version == TransactionVersion::V2 && is_before_new_id) =>
            {
                Err(ResponseError::InvalidProducerIdMapping)
            }
            _ if !is_current && !is_repeat => Err(ResponseError::ProducerFenced),
            State::Ongoing => Ok(Some(self.prepare(outcome, txn_version, next_producer_id, now))),
            State::Preparing(decided) if decided == outcome => Err(ResponseError::ConcurrentTransactions),
            State::Complete(decided) if decided == outcome && is_repeat => Ok(None),
            // A version 2 client cannot know whether any of its writes arrived, so it may abort an empty transaction.
            State::Empty | State::Complete(_)
                if txn_version == TransactionVersion::V2 && outcome == Outcome::Abort && !is_repeat =>
            {
                Ok(Some(Self { started: now, ..self.prepare(outcome, txn_version, next_producer_id, now) }))
            }
            State::Empty | State::Preparing(_) | State::Complete(_) => Err(ResponseError::InvalidTxnState),
        }
    }

    /// Aborts the open transaction under a new epoch, so that its producer can do no more.
    pub fn fence(&self, next_producer_id: Option<i64>, now: Timestamp) -> Self {
        self.prepare(Outcome::Abort, TransactionVersion::V2, next_producer_id, now)
    }

    fn prepare(
        &self,
        outcome: Outcome,
        txn_version: TransactionVersion,
        next_producer_id: Option<i64>,
        now: Timestamp,
    ) -> Self {
        let mut next = Self { state: State::Preparing(outcome), updated: now, txn_version, ..self.clone() };
        if txn_version == TransactionVersion::V2 {
            next.producer.epoch = self.producer.epoch.saturating_add(1);
            (next.last_epoch, next.next_id) = (self.producer.epoch, next_producer_id);
        }
        next
    }

    /// Whether the records of this producer epoch are known to be committed. Only in version 2 does an epoch name
    /// one transaction.
    pub fn has_committed(&self, writer: Producer) -> bool {
        matches!(self.state, State::Preparing(Outcome::Commit) | State::Complete(Outcome::Commit))
            && self.txn_version == TransactionVersion::V2
            && writer == Producer { epoch: self.last_epoch, ..self.producer }
    }

    /// The state to store once every partition has its marker.
    pub fn complete(&self, outcome: Outcome, now: Timestamp) -> Self {
        let next = Self {
            state: State::Complete(outcome),
            partitions: BTreeMap::new(),
            next_id: None,
            updated: now,
            ..self.clone()
        };
        if self.next_id.is_some() { self.bump(next, self.next_id) } else { next }
    }
}

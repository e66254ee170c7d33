//! The records of `__transaction_state`, in Kafka's format, so that its tools read them.

use std::collections::{BTreeMap, BTreeSet};

use crate::clock::Timestamp;
use crate::protocol::{Malformed, Producer, Reader, StrBytes, StringTooLong, Writer, own};
use crate::record::Outcome;
use crate::storage::StoredRecord;

const KEY_VERSION: i16 = 0;
const VALUE_VERSION: i16 = 1;
const PREVIOUS_ID_TAG: usize = 0;
const NEXT_ID_TAG: usize = 1;
const TRANSACTION_VERSION_TAG: usize = 2;
/// A tag that Kafka does not have. Kafka forgets the last epoch when it restarts, and so fences a producer that only
/// missed a reply.
const LAST_EPOCH_TAG: usize = 100;

/// Kafka's `TransactionState`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Empty,
    Ongoing,
    /// The outcome is final, but its markers may not all be written yet.
    Preparing(Outcome),
    Complete(Outcome),
}

impl State {
    /// Every state with its Kafka name, in the order of Kafka's status numbers.
    pub const ALL: [(Self, &'static str); 6] = [
        (Self::Empty, "Empty"),
        (Self::Ongoing, "Ongoing"),
        (Self::Preparing(Outcome::Commit), "PrepareCommit"),
        (Self::Preparing(Outcome::Abort), "PrepareAbort"),
        (Self::Complete(Outcome::Commit), "CompleteCommit"),
        (Self::Complete(Outcome::Abort), "CompleteAbort"),
    ];

    fn status(self) -> usize {
        Self::ALL.iter().position(|(state, _)| *state == self).expect("every state is listed")
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self.status()].1
    }

    pub fn is_open(self) -> bool {
        matches!(self, Self::Ongoing | Self::Preparing(_))
    }
}

/// The two transaction protocols, which the broker serves side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransactionVersion {
    /// The client adds each partition before it writes there, and keeps its epoch.
    V1 = 0,
    /// A write adds its partition, and each transaction has an epoch of its own (KIP-890).
    V2 = 2,
}

/// A transactional id, with its current or latest transaction.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Transaction {
    pub producer: Producer,
    /// The epoch before the last bump, if the producer may still retry with it. Otherwise -1.
    pub(super) last_epoch: i16,
    /// The earlier producer id, whose epochs ran out.
    pub(super) previous_id: Option<i64>,
    /// The producer id that takes over when this transaction is complete.
    pub(super) next_id: Option<i64>,
    pub timeout_ms: i32,
    pub state: State,
    pub partitions: BTreeMap<StrBytes, BTreeSet<i32>>,
    pub started: Timestamp,
    pub(super) updated: Timestamp,
    pub(super) txn_version: TransactionVersion,
}

/// One record of `__transaction_state`, which holds the whole state of a transactional id.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TxnRecord {
    pub id: StrBytes,
    /// `None` is a tombstone.
    pub transaction: Option<Transaction>,
}

impl StoredRecord for TxnRecord {
    fn encode(&self) -> Result<(Vec<u8>, Option<Vec<u8>>), StringTooLong> {
        let mut key = Writer::new();
        key.i16(KEY_VERSION).string(&self.id);
        Ok((key.finish()?, self.transaction.as_ref().map(Transaction::encode).transpose()?))
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, Malformed> {
        let mut key = Reader::new(key);
        if key.i16()? != KEY_VERSION {
            return Err(Malformed);
        }
        Ok(Self { id: own(key.string()?), transaction: value.map(Transaction::decode).transpose()? })
    }
}

impl Transaction {
    fn encode(&self) -> Result<Vec<u8>, StringTooLong> {
        let mut out = Writer::new();
        out.i16(VALUE_VERSION).flexible = true;
        out.i64(self.producer.id)
            .i16(self.producer.epoch)
            .i32(self.timeout_ms)
            .raw(&[self.state.status() as u8]);
        if self.state == State::Empty {
            out.length(None);
        } else {
            out.array(&self.partitions, |out, (topic, indexes)| {
                out.string(topic).array(indexes, |out, index| _ = out.i32(*index)).tagged_fields(&[]);
            });
        }
        out.i64(self.updated.0).i64(self.started.0);

        let (previous_id, next_id) =
            (self.previous_id.map(i64::to_be_bytes), self.next_id.map(i64::to_be_bytes));
        let txn_version =
            (self.txn_version != TransactionVersion::V1).then_some((self.txn_version as i16).to_be_bytes());
        let last_epoch = (self.last_epoch != -1).then_some(self.last_epoch.to_be_bytes());
        let fields = [
            previous_id.as_ref().map(|bytes| (PREVIOUS_ID_TAG, &bytes[..])),
            next_id.as_ref().map(|bytes| (NEXT_ID_TAG, &bytes[..])),
            txn_version.as_ref().map(|bytes| (TRANSACTION_VERSION_TAG, &bytes[..])),
            last_epoch.as_ref().map(|bytes| (LAST_EPOCH_TAG, &bytes[..])),
        ];
        out.tagged_fields(&Vec::from_iter(fields.into_iter().flatten()));
        out.finish()
    }

    fn decode(value: &[u8]) -> Result<Self, Malformed> {
        let mut input = Reader::new(value);
        if input.i16()? != VALUE_VERSION {
            return Err(Malformed);
        }
        input.flexible = true;
        let mut transaction = Self {
            producer: Producer { id: input.i64()?, epoch: input.i16()? },
            timeout_ms: input.i32()?,
            state: State::ALL.get(input.i8()? as usize).ok_or(Malformed)?.0,
            partitions: input.array(|input| {
                let topic = (own(input.string()?), input.array(Reader::i32)?);
                input.skip_tagged_fields()?;
                Ok(topic)
            })?,
            updated: Timestamp(input.i64()?),
            started: Timestamp(input.i64()?),
            last_epoch: -1,
            previous_id: None,
            next_id: None,
            txn_version: TransactionVersion::V1,
        };
        input.tagged_fields(|tag, field| {
            match tag as usize {
                PREVIOUS_ID_TAG => transaction.previous_id = Some(field.i64()?),
                NEXT_ID_TAG => transaction.next_id = Some(field.i64()?),
                TRANSACTION_VERSION_TAG if field.i16()? == TransactionVersion::V2 as i16 => {
                    transaction.txn_version = TransactionVersion::V2
                }
                LAST_EPOCH_TAG => transaction.last_epoch = field.i16()?,
                _ => {}
            }
            Ok(())
        })?;
        Ok(transaction)
    }
}

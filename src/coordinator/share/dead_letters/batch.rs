//! Makes one batch that the dead-letter topic accepts out of a partition's first waiting letters.
//!
//! Compression can enlarge a record, so an estimate only chooses how much to try. The topic's own check decides.

use std::ops::ControlFlow;

use super::Loss;
use crate::clock::Timestamp;
use crate::coordinator::share::{Cause, DeadLetter, ShareKey};
use crate::record::{
    self, Batch, BatchBuilder, BatchError, BatchRules, Codec, HEADER_SIZE, Record, RecordError,
};
use crate::replica::{BlockingReader, Topic};
use crate::storage::LogError;

const MAX_BATCH_BYTES: usize = 1 << 20;
/// The most that a record's lengths and deltas can add to it.
const FRAMING_BYTES: usize = 64;

/// A letter with as much of its record as it is to carry.
struct Envelope {
    letter: DeadLetter,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
}

/// Collects letters in their order, until they would fill a batch.
pub(super) struct Mailbag<'a> {
    key: &'a ShareKey,
    source: &'a Topic,
    rules: &'a BatchRules,
    letters: &'a [DeadLetter],
    /// One for each of the first letters.
    envelopes: Vec<Envelope>,
    bytes: usize,
    is_full: bool,
}

pub(super) struct Packed {
    pub batch: Option<Batch>,
    /// How many of the first letters are either in the batch or refused.
    pub settled: usize,
    /// How many letters in the batch had to leave their records behind.
    pub without_copy: usize,
    pub refused: Option<(Vec<DeadLetter>, Loss)>,
}

impl<'a> Mailbag<'a> {
    pub fn new(
        key: &'a ShareKey,
        source: &'a Topic,
        letters: &'a [DeadLetter],
        rules: &'a BatchRules,
    ) -> Self {
        Self { key, source, rules, letters, envelopes: Vec::new(), bytes: HEADER_SIZE, is_full: false }
    }

    fn next(&self) -> Option<DeadLetter> {
        if self.is_full { None } else { self.letters.get(self.envelopes.len()).copied() }
    }

    /// Adds letters with their records, for as far as the log has any.
    pub fn copy_from(&mut self, log: BlockingReader<'_>) -> Result<(), LogError> {
        while let Some(first) = self.next() {
            let scanned = log.scan(first.offset, |batch| {
                let is_wanted = self.next().is_some_and(|next| next.offset < batch.header.next_offset());
                if is_wanted && !batch.header.is_control() {
                    for record in batch.records()?.iter() {
                        self.offer(&record?);
                    }
                }
                Ok::<_, RecordError>(if self.next().is_none() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            });
            match scanned {
                // Damage will not get better, and the letter still tells where its record was.
                Err(LogError::Damaged { .. }) if self.next() == Some(first) => self.add(first, None),
                // The damage may lie between two letters.
                Err(LogError::Damaged { .. }) => {}
                other => return other,
            }
        }
        Ok(())
    }

    /// The letters before this record are for records that the log no longer has.
    fn offer(&mut self, record: &Record<'_>) {
        while let Some(letter) = self.next().filter(|letter| letter.offset <= record.offset) {
            self.add(letter, Some(record).filter(|record| record.offset == letter.offset));
        }
    }

    /// The first letter is always taken, however large it is.
    fn add(&mut self, letter: DeadLetter, original: Option<&Record<'_>>) {
        let (key, value) = original.map_or((None, None), |record| (record.key, record.value));
        let header_bytes: usize =
            self.headers(letter).iter().map(|(name, value)| name.len() + value.len()).sum();
        self.bytes +=
            FRAMING_BYTES + header_bytes + key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len);
        let limit = MAX_BATCH_BYTES.min(self.rules.max_batch_bytes as usize);
        if self.bytes > limit && !self.envelopes.is_empty() {
            self.is_full = true;
        } else {
            self.envelopes.push(Envelope { letter, key: key.map(Vec::from), value: value.map(Vec::from) });
        }
    }

    fn headers(&self, letter: DeadLetter) -> [(&'static str, String); 6] {
        let message = match letter.cause {
            Cause::Rejected => "Offset rejected by client.",
            Cause::OutOfDeliveries => "Offset delivery count exceeded the threshold.",
        };
        [
            ("__dlq.errors.topic", self.source.name.to_string()),
            ("__dlq.errors.partition", self.key.index.to_string()),
            ("__dlq.errors.offset", letter.offset.to_string()),
            ("__dlq.errors.group", self.key.group.to_string()),
            ("__dlq.errors.delivery.count", letter.deliveries.to_string()),
            ("__dlq.errors.message", message.into()),
        ]
    }

    /// Settles at least the first letter.
    pub fn pack(&mut self, now: Timestamp) -> Packed {
        while let Some(letter) = self.next() {
            self.add(letter, None);
        }
        while self.envelopes.len() > 1 {
            match self.seal(now) {
                Ok(packed) => return packed,
                Err(_) => self.envelopes.truncate(self.envelopes.len() / 2),
            }
        }
        if let Ok(packed) = self.seal(now) {
            return packed;
        }
        self.leave_out_records();
        match self.seal(now) {
            Ok(packed) => Packed { without_copy: packed.settled, ..packed },
            Err(error) => {
                let letters = Vec::from_iter(self.envelopes.iter().map(|envelope| envelope.letter));
                let (settled, loss) = (letters.len(), Loss::Refused(error.to_string()));
                Packed { batch: None, settled, without_copy: 0, refused: Some((letters, loss)) }
            }
        }
    }

    /// The headers alone still say where the record is. A compacted topic needs the key as well.
    pub fn leave_out_records(&mut self) {
        // `pack` may have set letters aside that did not fit, and they stay for the next batch.
        self.is_full = true;
        for envelope in &mut self.envelopes {
            envelope.value = None;
            if !self.rules.needs_keys {
                envelope.key = None;
            }
        }
    }

    /// Builds the batch of all the envelopes, and checks it as a producer's would be checked.
    fn seal(&self, now: Timestamp) -> Result<Packed, BatchError> {
        let (mut builder, mut keyless) = (BatchBuilder::new(now), Vec::new());
        for Envelope { letter, key, value } in &self.envelopes {
            // A compacted topic would refuse the whole batch for this one letter.
            if key.is_none() && self.rules.needs_keys {
                keyless.push(*letter);
                continue;
            }
            let headers = self.headers(*letter);
            let headers = headers.each_ref().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
            builder.push_with_headers(key.as_deref(), value.as_deref(), &headers);
        }
        let batch = if keyless.len() < self.envelopes.len() {
            let batch = builder.compress(self.rules.codec.unwrap_or(Codec::None), self.rules.levels)?;
            Some(record::check(&batch, self.rules, now, usize::MAX)?)
        } else {
            None
        };
        let refused = (!keyless.is_empty()).then_some((keyless, Loss::NoKey));
        Ok(Packed { batch, settled: self.envelopes.len(), without_copy: 0, refused })
    }
}

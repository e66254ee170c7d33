//! Builds one batch for the dead-letter topic out of a partition's first waiting letters.
//!
//! Compression can enlarge a record, so an estimate only chooses how much to try. The partition decides, as it
//! does for any batch, and after a refusal [`DeadLetterBatcher::shrink`] makes the next attempt smaller.

use std::ops::ControlFlow;

use crate::clock::Timestamp;
use crate::coordinator::share::{Cause, DeadLetter, ShareKey};
use crate::record::{Batch, BatchBuilder, BatchRules, Codec, HEADER_SIZE, Record, RecordError};
use crate::replica::{BlockingReader, Topic};
use crate::storage::LogError;

const MAX_BATCH_BYTES: usize = 1 << 20;
/// The most that a record's lengths and deltas can add to it.
const FRAMING_BYTES: usize = 64;

/// A letter, with the key and value that it copies from the original record, if any.
struct PendingLetter {
    letter: DeadLetter,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
}

/// Collects letters in their order, until they would fill a batch.
pub(super) struct DeadLetterBatcher<'a> {
    key: &'a ShareKey,
    source: &'a Topic,
    rules: &'a BatchRules,
    letters: &'a [DeadLetter],
    /// The letters collected so far, which are a prefix of `letters`.
    pending: Vec<PendingLetter>,
    bytes: usize,
    is_full: bool,
    has_left_out_record: bool,
}

impl<'a> DeadLetterBatcher<'a> {
    pub fn new(
        key: &'a ShareKey,
        source: &'a Topic,
        letters: &'a [DeadLetter],
        rules: &'a BatchRules,
    ) -> Self {
        Self {
            key,
            source,
            rules,
            letters,
            pending: Vec::new(),
            bytes: HEADER_SIZE,
            is_full: false,
            has_left_out_record: false,
        }
    }

    /// The next letter to collect, unless the batch is full.
    fn next(&self) -> Option<DeadLetter> {
        if self.is_full { None } else { self.letters.get(self.pending.len()).copied() }
    }

    /// Adds letters with copies of their records, until the batch is full or the log has no more of them.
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
                // The damage is permanent, so the letter goes without its record. Its headers still say where that was.
                Err(LogError::Damaged { .. }) if self.next() == Some(first) => self.add(first, None),
                // The damage may lie between two letters.
                Err(LogError::Damaged { .. }) => {}
                other => return other,
            }
        }
        Ok(())
    }

    /// Adds the letters up to this record's offset. Those below it are for records that the log no longer has.
    fn offer(&mut self, record: &Record<'_>) {
        while let Some(letter) = self.next().filter(|letter| letter.offset <= record.offset) {
            self.add(letter, Some(record).filter(|record| record.offset == letter.offset));
        }
    }

    /// Adds a letter, or marks the batch as full. The first letter is always added, however large it is.
    fn add(&mut self, letter: DeadLetter, original: Option<&Record<'_>>) {
        let (key, value) = original.map_or((None, None), |record| (record.key, record.value));
        let header_bytes: usize =
            self.headers(letter).iter().map(|(name, value)| name.len() + value.len()).sum();
        self.bytes +=
            FRAMING_BYTES + header_bytes + key.map_or(0, <[u8]>::len) + value.map_or(0, <[u8]>::len);
        let limit = MAX_BATCH_BYTES.min(self.rules.max_batch_bytes as usize);
        if self.bytes > limit && !self.pending.is_empty() {
            self.is_full = true;
        } else {
            self.pending.push(PendingLetter { letter, key: key.map(Vec::from), value: value.map(Vec::from) });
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

    /// Fills the batch with the letters for which no record was copied.
    pub fn fill(&mut self) {
        while let Some(letter) = self.next() {
            self.add(letter, None);
        }
    }

    /// How many of the first letters have been collected.
    pub fn count(&self) -> usize {
        self.pending.len()
    }

    pub fn has_left_out_record(&self) -> bool {
        self.has_left_out_record
    }

    /// The collected letters that a compacted topic cannot take. They are left out, or it would refuse the whole batch.
    pub fn keyless(&self) -> Vec<DeadLetter> {
        self.pending.iter().filter(|pending| self.lacks_key(pending)).map(|pending| pending.letter).collect()
    }

    fn lacks_key(&self, pending: &PendingLetter) -> bool {
        self.rules.needs_keys && pending.key.is_none()
    }

    /// Halves the letters. A single letter loses its record instead, since its headers still say where that is.
    /// Returns false if there is nothing more to take away.
    pub fn shrink(&mut self) -> bool {
        match &mut self.pending[..] {
            [_, _, ..] => self.pending.truncate(self.pending.len() / 2),
            [only] if !self.has_left_out_record => {
                only.value = None;
                if !self.rules.needs_keys {
                    only.key = None;
                }
                self.has_left_out_record = true;
            }
            _ => return false,
        }
        true
    }

    /// Builds the batch in the topic's codec. It is `None` if every collected letter lacks a key that it needs.
    pub fn build(&self, now: Timestamp) -> Result<Option<Batch>, RecordError> {
        let sendable = Vec::from_iter(self.pending.iter().filter(|pending| !self.lacks_key(pending)));
        if sendable.is_empty() {
            return Ok(None);
        }
        let mut builder = BatchBuilder::new(now);
        for PendingLetter { letter, key, value } in sendable {
            let headers = self.headers(*letter);
            let headers = headers.each_ref().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
            builder.push_with_headers(key.as_deref(), value.as_deref(), &headers);
        }
        builder.compress(self.rules.codec.unwrap_or(Codec::None), self.rules.levels).map(Some)
    }
}

//! Makes kafka-protocol's decoders safe on client bytes.
//!
//! They allocate whatever array count a request declares, so four bytes can abort the process. We
//! first run the decoder over a buffer that hides large numbers from it. Only counts and lengths steer
//! a decode, so if that dry run succeeds, the real one takes the same path and every array in it really
//! has the elements that it declares.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

/// The limit on the number of primitive fields in one request. It also bounds the memory that a valid request takes.
const MAX_FIELDS: usize = 1 << 20;

/// Kafka's limit on a string's length, which the compact encoding does not impose by itself.
const MAX_STRING_BYTES: usize = i16::MAX as usize;
/// Handlers hash or copy a name for each partition under it, so a request's longest string times its number of
/// fields is bounded too. With the most fields, that still leaves 512 bytes.
const MAX_STRING_WORK: usize = 1 << 29;

/// What the decoder sees in place of a large varint. Read as a compact length, it means one byte.
const PLACEHOLDER: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub(crate) enum DecodeError {
    #[error("it has more than {MAX_FIELDS} fields")]
    TooManyFields,
    #[error("it has a string of more than {0} bytes, the limit for a request of its size")]
    LongString(usize),
    #[error("it declares more elements than it holds")]
    FalseCount,
    #[error("{}", .0.trim_end())]
    Malformed(String),
}

/// Decodes a message from untrusted bytes.
pub(crate) fn decode<T: Decodable>(bytes: &mut Bytes, version: i16) -> Result<T, DecodeError> {
    let fields = dry_run::<T>(bytes, version, MAX_STRING_BYTES)?;
    if fields > MAX_STRING_WORK / MAX_STRING_BYTES {
        dry_run::<T>(bytes, version, MAX_STRING_WORK / fields)?;
    }
    T::decode(bytes, version).map_err(|error| DecodeError::Malformed(error.to_string()))
}

/// Runs the decoder over a [`DryRun`] buffer, and returns the number of fields that it read.
fn dry_run<T: Decodable>(bytes: &[u8], version: i16, longest_string: usize) -> Result<usize, DecodeError> {
    let field_budget = bytes.len().min(MAX_FIELDS);
    let mut run = DryRun { rest: bytes, field_budget, fields: 0, hidden: None, longest_string };
    match T::decode(&mut run, version) {
        _ if run.fields > MAX_FIELDS => Err(DecodeError::TooManyFields),
        _ if run.is_stuck() => Err(DecodeError::FalseCount),
        Ok(_) => Ok(run.fields),
        Err(error) if error.is::<std::str::Utf8Error>() => Err(DecodeError::LongString(longest_string)),
        Err(error) => Err(DecodeError::Malformed(error.to_string())),
    }
}

/// The true value of the number that was just read, when the decoder was shown a smaller one.
#[derive(Clone, Copy)]
enum Hidden {
    Int(usize),
    Varint(usize),
}

/// A buffer that counts the fields that are read from it, and hides large numbers from the decoder.
struct DryRun<'a> {
    rest: &'a [u8],
    field_budget: usize,
    fields: usize,
    hidden: Option<Hidden>,
    longest_string: usize,
}

impl DryRun<'_> {
    /// Whether the run has failed: it read too many fields, or a large varint was not followed by the bytes that it
    /// measures.
    fn is_stuck(&self) -> bool {
        self.fields > self.field_budget || matches!(self.hidden, Some(Hidden::Varint(_)))
    }

    fn peek<const N: usize>(&self) -> Result<[u8; N], TryGetError> {
        self.chunk().first_chunk().copied().ok_or(TryGetError { requested: N, available: self.remaining() })
    }
}

impl Buf for DryRun<'_> {
    fn remaining(&self) -> usize {
        self.chunk().len()
    }

    fn chunk(&self) -> &[u8] {
        if self.is_stuck() { &[] } else { self.rest }
    }

    fn advance(&mut self, count: usize) {
        self.rest = &self.rest[count..];
        self.fields += 1;
        self.hidden = None;
    }

    /// Replaces a large number with one just above the field budget. That is harmless if the number is a plain value.
    /// If it is an array's count, reading the elements exceeds the budget.
    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        let value = i32::from_be_bytes(self.peek()?);
        self.advance(4);
        if value <= self.field_budget as i32 {
            return Ok(value);
        }
        self.hidden = Some(Hidden::Int(value as usize));
        Ok(self.field_budget as i32 + 1)
    }

    /// The decoder reads varints through this, a byte at a time. A large varint must turn out to be a length in bytes.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        let [first] = self.peek()?;
        if first >= 0x80 {
            let last = self.rest.iter().take(5).position(|byte| *byte < 0x80);
            let last = last.ok_or(TryGetError { requested: 6, available: 5 })?;
            let value =
                self.rest[..=last].iter().rev().fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f));
            if value > self.field_budget.max(1 << 14) as u64 {
                self.advance(last + 1);
                self.hidden = Some(Hidden::Varint(usize::try_from(value).unwrap_or(usize::MAX)));
                return Ok(PLACEHOLDER);
            }
        }
        self.advance(1);
        Ok(first)
    }
}

impl ByteBuf for DryRun<'_> {
    fn peek_bytes(&mut self, _: Range<usize>) -> Bytes {
        unreachable!("messages never peek")
    }

    fn get_bytes(&mut self, _: usize) -> Bytes {
        unreachable!("messages use try_get_bytes")
    }

    fn try_get_bytes(&mut self, shown: usize) -> Result<Bytes, NotEnoughBytesError> {
        let size = match self.hidden.take() {
            None => shown,
            Some(Hidden::Int(size)) => size,
            // A compact length is one more than the size, and a tagged field's is the size itself.
            Some(Hidden::Varint(length)) => length - usize::from(PLACEHOLDER).saturating_sub(shown),
        };
        self.rest = self.rest.get(size..).ok_or(NotEnoughBytesError)?;
        // We are not told whether these are bytes or a string. Invalid UTF-8 makes the decoder refuse only a string.
        Ok(Bytes::from_static(if size > self.longest_string { b"\xff" } else { b"" }))
    }
}

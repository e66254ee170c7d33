//! Validates a payload in Avro's binary encoding. It keeps no decoded value, and allocates only to report an error.

use super::model::{Id, Kind, PathSegment, Record, Types, describe_path};
use crate::schema::formats::{decode_zigzag, is_utf8};

/// The deepest nesting of records, arrays and maps.
const MAX_DEPTH: usize = 500;
/// Nulls and empty records take no bytes, so a few bytes can ask a consumer to make any number of them.
const MAX_EMPTY_VALUES: u64 = 1 << 24;
/// A record takes no bytes of its own, so the payload's length alone does not bound the number of values to visit.
const MAX_VALUES_PER_BYTE: usize = 64;

pub(super) fn check(types: &Types, root: Id, payload: &[u8]) -> Result<(), String> {
    let mut input = BinaryDecoder::new(types, payload);
    match input.value(root, 0) {
        Ok(()) if input.rest.is_empty() => Ok(()),
        Ok(()) => Err(format!(
            "the value ends after {} of {} bytes",
            payload.len() - input.rest.len(),
            payload.len()
        )),
        Err(mut error) => {
            error.steps.reverse();
            Err(format!("at {}: {}", describe_path(&error.steps), error.reason))
        }
    }
}

pub(super) struct DecodeError<'a> {
    reason: String,
    /// The path to the invalid value, innermost segment first.
    steps: Vec<PathSegment<'a>>,
}

type DecodeResult<'a, T = ()> = Result<T, Box<DecodeError<'a>>>;

#[cold]
fn fail<'a, T>(reason: std::fmt::Arguments<'_>) -> DecodeResult<'a, T> {
    Err(Box::new(DecodeError { reason: reason.to_string(), steps: Vec::new() }))
}

impl<'a> DecodeError<'a> {
    #[cold]
    fn within(mut self: Box<Self>, step: PathSegment<'a>) -> Box<Self> {
        self.steps.push(step);
        self
    }
}

/// A cursor over a payload, with the counters that bound the work of validating it.
pub(super) struct BinaryDecoder<'a> {
    types: &'a Types,
    rest: &'a [u8],
    values_left: usize,
    empty_values: u64,
}

impl<'a> BinaryDecoder<'a> {
    pub fn new(types: &'a Types, payload: &'a [u8]) -> Self {
        let values_left = payload.len().saturating_mul(MAX_VALUES_PER_BYTE).saturating_add(MAX_DEPTH + 1);
        Self { types, rest: payload, values_left, empty_values: 0 }
    }

    fn value(&mut self, id: Id, depth: usize) -> DecodeResult<'a> {
        let Some(values_left) = self.values_left.checked_sub(1) else {
            return fail(format_args!("more than {MAX_VALUES_PER_BYTE} values for each byte"));
        };
        self.values_left = values_left;
        let mut kind = &self.types[id].kind;
        if let Kind::Union(branches) = kind {
            kind = &self.types[branches[self.index(branches.len(), "union branch")?]].kind;
        }
        match kind {
            Kind::Record(_) | Kind::Array(_) | Kind::Map(_) if depth == MAX_DEPTH => {
                fail(format_args!("values nest more than {MAX_DEPTH} levels deep"))
            }
            Kind::Record(record) => self.record(record, depth + 1),
            Kind::Array(type_id) => {
                self.blocks(*type_id, false, depth + 1).map_err(|error| error.within(PathSegment::Items))
            }
            Kind::Map(type_id) => {
                self.blocks(*type_id, true, depth + 1).map_err(|error| error.within(PathSegment::Values))
            }
            scalar => self.scalar(scalar),
        }
    }

    fn scalar(&mut self, kind: &Kind) -> DecodeResult<'a> {
        match kind {
            Kind::Boolean => match self.take(1)?[0] {
                0 | 1 => Ok(()),
                byte => fail(format_args!("{byte} is not a boolean")),
            },
            Kind::Int => self.int().map(drop),
            Kind::Long => self.long().map(drop),
            Kind::Float => self.take(4).map(drop),
            Kind::Double => self.take(8).map(drop),
            Kind::Bytes => self.bytes().map(drop),
            Kind::String => self.string(),
            Kind::Fixed(size) => self.take(*size).map(drop),
            Kind::Enum(enumeration) => self.index(enumeration.symbols.len(), "enum symbol").map(drop),
            _ => Ok(()),
        }
    }

    fn record(&mut self, record: &'a Record, depth: usize) -> DecodeResult<'a> {
        self.skip_empty(record.empty_values)?;
        for &(position, type_id) in &record.encoded {
            if let Err(error) = self.value(type_id, depth) {
                let name = record.fields.get_index(position).map_or("", |(name, _)| name);
                return Err(error.within(PathSegment::Field(name)));
            }
        }
        Ok(())
    }

    fn blocks(&mut self, type_id: Id, is_map: bool, depth: usize) -> DecodeResult<'a> {
        let empty_values = self.types[type_id].kind.empty_values().filter(|_| !is_map);
        while let Some((count, size)) = self.block()? {
            let before = self.rest.len();
            if let Some(each) = empty_values {
                self.skip_empty(each.saturating_mul(count))?;
            } else {
                for _ in 0..count {
                    if is_map {
                        self.string()?;
                    }
                    self.value(type_id, depth)?;
                }
            }
            let taken = before - self.rest.len();
            if let Some(size) = size.filter(|size| usize::try_from(*size) != Ok(taken)) {
                return fail(format_args!("a block of {taken} bytes claims to have {size}"));
            }
        }
        Ok(())
    }

    /// Reads the count of an array's or map's next block, or `None` at the end. A negative count is followed by the
    /// block's size in bytes, which lets a consumer skip the block.
    pub fn block(&mut self) -> DecodeResult<'a, Option<(u64, Option<i64>)>> {
        Ok(match self.long()? {
            0 => None,
            count @ 1.. => Some((count.unsigned_abs(), None)),
            count => Some((count.unsigned_abs(), Some(self.long()?))),
        })
    }

    fn skip_empty(&mut self, values: u64) -> DecodeResult<'a> {
        self.empty_values = self.empty_values.saturating_add(values);
        if self.empty_values > MAX_EMPTY_VALUES {
            return fail(format_args!("more than {MAX_EMPTY_VALUES} values that take no bytes"));
        }
        Ok(())
    }

    fn index(&mut self, choices: usize, what: &str) -> DecodeResult<'a, usize> {
        let index = self.int()?;
        match usize::try_from(index) {
            Ok(index) if index < choices => Ok(index),
            _ => fail(format_args!("there is no {what} {index}, of {choices}")),
        }
    }

    fn string(&mut self) -> DecodeResult<'a> {
        if is_utf8(self.bytes()?) {
            return Ok(());
        }
        fail(format_args!("a string is not UTF-8"))
    }

    pub fn bytes(&mut self) -> DecodeResult<'a, &'a [u8]> {
        let length = self.long()?;
        match usize::try_from(length) {
            Ok(length) => self.take(length),
            Err(_) => fail(format_args!("{length} is not a length")),
        }
    }

    pub fn take(&mut self, length: usize) -> DecodeResult<'a, &'a [u8]> {
        let Some((taken, rest)) = self.rest.split_at_checked(length) else {
            return fail(format_args!("the payload ends early, with {} of {length} bytes", self.rest.len()));
        };
        self.rest = rest;
        Ok(taken)
    }

    fn int(&mut self) -> DecodeResult<'a, i64> {
        self.zigzag::<32>()
    }

    pub fn long(&mut self) -> DecodeResult<'a, i64> {
        self.zigzag::<64>()
    }

    fn zigzag<const BITS: usize>(&mut self) -> DecodeResult<'a, i64> {
        let mut number = 0;
        for (index, &byte) in self.rest.iter().enumerate() {
            let shift = 7 * index;
            if shift + 7 > BITS && byte >> (BITS - shift) != 0 {
                return fail(format_args!("a number does not fit in {BITS} bits"));
            }
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok(decode_zigzag(number));
            }
        }
        fail(format_args!("the payload ends early"))
    }
}

//! A walk over Avro's binary encoding that keeps no value, and allocates only to report a fault.

use super::model::{Id, Kind, Record, Step, Types, place};

/// Of records, arrays and maps within each other.
const MAX_DEPTH: usize = 500;
/// Nulls and empty records take no bytes, so a few bytes can ask a consumer to make any number of them.
const MAX_EMPTY_VALUES: u64 = 1 << 24;
/// Nor does a record take bytes of its own, so the payload's length alone does not bound the walk.
const MAX_VALUES_PER_BYTE: usize = 64;

pub(super) fn check(types: &Types, root: Id, payload: &[u8]) -> Result<(), String> {
    let mut walk = Walk::new(types, payload);
    match walk.value(root, 0) {
        Ok(()) if walk.rest.is_empty() => Ok(()),
        Ok(()) => Err(format!(
            "the value ends after {} of {} bytes",
            payload.len() - walk.rest.len(),
            payload.len()
        )),
        Err(mut fault) => {
            fault.steps.reverse();
            Err(format!("at {}: {}", place(&fault.steps), fault.reason))
        }
    }
}

pub(super) struct Fault<'a> {
    reason: String,
    /// Innermost first.
    steps: Vec<Step<'a>>,
}

type Walked<'a, T = ()> = Result<T, Box<Fault<'a>>>;

#[cold]
fn fault<'a, T>(reason: std::fmt::Arguments<'_>) -> Walked<'a, T> {
    Err(Box::new(Fault { reason: reason.to_string(), steps: Vec::new() }))
}

impl<'a> Fault<'a> {
    #[cold]
    fn within(mut self: Box<Self>, step: Step<'a>) -> Box<Self> {
        self.steps.push(step);
        self
    }
}

pub(super) struct Walk<'a> {
    types: &'a Types,
    rest: &'a [u8],
    values_left: usize,
    empty_values: u64,
}

impl<'a> Walk<'a> {
    pub fn new(types: &'a Types, payload: &'a [u8]) -> Self {
        let values_left = payload.len().saturating_mul(MAX_VALUES_PER_BYTE).saturating_add(MAX_DEPTH + 1);
        Self { types, rest: payload, values_left, empty_values: 0 }
    }

    fn value(&mut self, id: Id, depth: usize) -> Walked<'a> {
        let Some(values_left) = self.values_left.checked_sub(1) else {
            return fault(format_args!("more than {MAX_VALUES_PER_BYTE} values for each byte"));
        };
        self.values_left = values_left;
        let mut kind = &self.types[id].kind;
        if let Kind::Union(branches) = kind {
            kind = &self.types[branches[self.index(branches.len(), "union branch")?]].kind;
        }
        match kind {
            Kind::Record(_) | Kind::Array(_) | Kind::Map(_) if depth == MAX_DEPTH => {
                fault(format_args!("values nest more than {MAX_DEPTH} levels deep"))
            }
            Kind::Record(record) => self.record(record, depth + 1),
            Kind::Array(of) => self.blocks(*of, false, depth + 1).map_err(|fault| fault.within(Step::Items)),
            Kind::Map(of) => self.blocks(*of, true, depth + 1).map_err(|fault| fault.within(Step::Values)),
            scalar => self.scalar(scalar),
        }
    }

    fn scalar(&mut self, kind: &Kind) -> Walked<'a> {
        match kind {
            Kind::Boolean => match self.take(1)?[0] {
                0 | 1 => Ok(()),
                byte => fault(format_args!("{byte} is not a boolean")),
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

    fn record(&mut self, record: &'a Record, depth: usize) -> Walked<'a> {
        self.skip_empty(record.empty_values)?;
        for &(position, of) in &record.encoded {
            if let Err(fault) = self.value(of, depth) {
                let name = record.fields.get_index(position).map_or("", |(name, _)| name);
                return Err(fault.within(Step::Field(name)));
            }
        }
        Ok(())
    }

    fn blocks(&mut self, of: Id, keyed: bool, depth: usize) -> Walked<'a> {
        let empty_values = self.types[of].kind.empty_values().filter(|_| !keyed);
        while let Some((count, size)) = self.block()? {
            let before = self.rest.len();
            if let Some(each) = empty_values {
                self.skip_empty(each.saturating_mul(count))?;
            } else {
                for _ in 0..count {
                    if keyed {
                        self.string()?;
                    }
                    self.value(of, depth)?;
                }
            }
            let taken = before - self.rest.len();
            if let Some(size) = size.filter(|size| usize::try_from(*size) != Ok(taken)) {
                return fault(format_args!("a block of {taken} bytes claims to have {size}"));
            }
        }
        Ok(())
    }

    /// The next block's count. A negative one is followed by the block's size, which lets a consumer skip it.
    pub fn block(&mut self) -> Walked<'a, Option<(u64, Option<i64>)>> {
        Ok(match self.long()? {
            0 => None,
            count @ 1.. => Some((count.unsigned_abs(), None)),
            count => Some((count.unsigned_abs(), Some(self.long()?))),
        })
    }

    fn skip_empty(&mut self, values: u64) -> Walked<'a> {
        self.empty_values = self.empty_values.saturating_add(values);
        if self.empty_values > MAX_EMPTY_VALUES {
            return fault(format_args!("more than {MAX_EMPTY_VALUES} values that take no bytes"));
        }
        Ok(())
    }

    fn index(&mut self, choices: usize, what: &str) -> Walked<'a, usize> {
        let index = self.int()?;
        match usize::try_from(index) {
            Ok(index) if index < choices => Ok(index),
            _ => fault(format_args!("there is no {what} {index}, of {choices}")),
        }
    }

    fn string(&mut self) -> Walked<'a> {
        let bytes = self.bytes()?;
        if bytes.is_ascii() || str::from_utf8(bytes).is_ok() {
            return Ok(());
        }
        fault(format_args!("a string is not UTF-8"))
    }

    pub fn bytes(&mut self) -> Walked<'a, &'a [u8]> {
        let length = self.long()?;
        match usize::try_from(length) {
            Ok(length) => self.take(length),
            Err(_) => fault(format_args!("{length} is not a length")),
        }
    }

    pub fn take(&mut self, length: usize) -> Walked<'a, &'a [u8]> {
        let Some((taken, rest)) = self.rest.split_at_checked(length) else {
            return fault(format_args!("the payload ends early, with {} of {length} bytes", self.rest.len()));
        };
        self.rest = rest;
        Ok(taken)
    }

    fn int(&mut self) -> Walked<'a, i64> {
        self.zigzag::<32>()
    }

    pub fn long(&mut self) -> Walked<'a, i64> {
        self.zigzag::<64>()
    }

    fn zigzag<const BITS: usize>(&mut self) -> Walked<'a, i64> {
        let mut number = 0;
        for (index, &byte) in self.rest.iter().enumerate() {
            let shift = 7 * index;
            if shift + 7 > BITS && byte >> (BITS - shift) != 0 {
                return fault(format_args!("a number does not fit in {BITS} bits"));
            }
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok((number >> 1) as i64 ^ -((number & 1) as i64));
            }
        }
        fault(format_args!("the payload ends early"))
    }
}

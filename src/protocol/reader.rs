//! Reads Kafka's primitive types from untrusted bytes. An array's declared count never decides how much is allocated.

use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the bytes do not follow their format")]
pub(crate) struct Malformed;

pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    /// Whether lengths are varints and structures end in tagged fields (KIP-482).
    pub flexible: bool,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, flexible: false }
    }

    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.rest.split_off(..count).ok_or(Malformed)
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (bytes, rest) = self.rest.split_first_chunk().ok_or(Malformed)?;
        self.rest = rest;
        Ok(*bytes)
    }

    pub fn i8(&mut self) -> Result<i8, Malformed> {
        self.fixed().map(i8::from_be_bytes)
    }

    pub fn i16(&mut self) -> Result<i16, Malformed> {
        self.fixed().map(i16::from_be_bytes)
    }

    pub fn i32(&mut self) -> Result<i32, Malformed> {
        self.fixed().map(i32::from_be_bytes)
    }

    pub fn i64(&mut self) -> Result<i64, Malformed> {
        self.fixed().map(i64::from_be_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.fixed().map(u32::from_be_bytes)
    }

    /// Reads a size or a position, which is a 64-bit integer that may not be negative.
    pub fn size(&mut self) -> Result<u64, Malformed> {
        self.i64()?.try_into().map_err(|_| Malformed)
    }

    pub fn uuid(&mut self) -> Result<Uuid, Malformed> {
        self.fixed().map(Uuid::from_bytes)
    }

    fn unsigned_varint(&mut self) -> Result<u32, Malformed> {
        let last = self.rest.iter().take(5).position(|byte| *byte < 0x80).ok_or(Malformed)?;
        Ok(self.take(last + 1)?.iter().rev().fold(0, |sum, byte| sum << 7 | u32::from(byte & 0x7f)))
    }

    /// Reads a length, which is `None` for null. `plain` reads it if the encoding is not flexible.
    fn length(&mut self, plain: fn(&mut Self) -> Result<i32, Malformed>) -> Result<Option<usize>, Malformed> {
        if self.flexible {
            Ok((self.unsigned_varint()? as usize).checked_sub(1))
        } else {
            Ok(plain(self)?.try_into().ok())
        }
    }

    pub fn nullable_string(&mut self) -> Result<Option<&'a str>, Malformed> {
        let length = self.length(|reader| reader.i16().map(i32::from))?;
        length.map(|length| str::from_utf8(self.take(length)?).map_err(|_| Malformed)).transpose()
    }

    pub fn string(&mut self) -> Result<&'a str, Malformed> {
        self.nullable_string()?.ok_or(Malformed)
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.length(Self::i32)?.ok_or(Malformed)?;
        self.take(length)
    }

    /// A null array reads as an empty one.
    pub fn array<T, C: FromIterator<T>>(
        &mut self,
        mut element: impl FnMut(&mut Self) -> Result<T, Malformed>,
    ) -> Result<C, Malformed> {
        let count = self.length(Self::i32)?.unwrap_or(0);
        (0..count).map(|_| element(self)).collect()
    }

    /// Reads the tagged fields that end a structure, and gives `field` each tag with a reader over its value.
    pub fn tagged_fields(
        &mut self,
        mut field: impl FnMut(u32, &mut Self) -> Result<(), Malformed>,
    ) -> Result<(), Malformed> {
        if self.flexible {
            for _ in 0..self.unsigned_varint()? {
                let (tag, size) = (self.unsigned_varint()?, self.unsigned_varint()?);
                field(tag, &mut Self { rest: self.take(size as usize)?, flexible: true })?;
            }
        }
        Ok(())
    }

    pub fn skip_tagged_fields(&mut self) -> Result<(), Malformed> {
        self.tagged_fields(|_, _| Ok(()))
    }
}

//! Writes Kafka's primitive types, in either the plain or the flexible encoding.

use uuid::Uuid;

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("a string is longer than 32767 bytes")]
pub(crate) struct StringTooLong;

#[derive(Default)]
pub(crate) struct Writer {
    bytes: Vec<u8>,
    /// Whether lengths are varints and structures end in tagged fields (KIP-482).
    pub flexible: bool,
    /// Whether a string was too long. Only [`Self::finish`] reports this, so that every write can be chained.
    string_too_long: bool,
}

impl Writer {
    pub fn new() -> Self {
        Self::after(Vec::with_capacity(128))
    }

    /// A writer that appends to these bytes.
    pub fn after(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }

    /// Encodes the value of a tagged field.
    pub fn value(write: impl FnOnce(&mut Self)) -> Vec<u8> {
        let mut out = Self { flexible: true, ..Self::default() };
        write(&mut out);
        out.bytes
    }

    /// Encodes the value of a tagged field that is a structure, or ends in one.
    pub fn field(write: impl FnOnce(&mut Self)) -> Vec<u8> {
        Self::value(|out| {
            write(out);
            out.tagged_fields(&[]);
        })
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    pub fn finish(self) -> Result<Vec<u8>, StringTooLong> {
        if self.string_too_long { Err(StringTooLong) } else { Ok(self.bytes) }
    }

    pub fn position(&self) -> usize {
        self.bytes.len()
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.bytes.extend_from_slice(bytes);
        self
    }

    pub fn i16(&mut self, value: i16) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn i32(&mut self, value: i32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn i64(&mut self, value: i64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn size(&mut self, value: u64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    pub fn uuid(&mut self, value: Uuid) -> &mut Self {
        self.raw(value.as_bytes())
    }

    fn unsigned_varint(&mut self, mut value: usize) -> &mut Self {
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.raw(&[value as u8])
    }

    /// Writes the length of an array or of bytes. `None` means null.
    pub fn length(&mut self, length: Option<usize>) -> &mut Self {
        if self.flexible {
            self.unsigned_varint(length.map_or(0, |length| length + 1))
        } else {
            self.i32(length.map_or(-1, |length| length as i32))
        }
    }

    pub fn nullable_string(&mut self, value: Option<&str>) -> &mut Self {
        let length = value.map(str::len);
        self.string_too_long |= length > Some(i16::MAX as usize);
        if self.flexible {
            self.length(length);
        } else {
            self.i16(length.map_or(-1, |length| length as i16));
        }
        self.raw(value.unwrap_or_default().as_bytes())
    }

    pub fn string(&mut self, value: &str) -> &mut Self {
        self.nullable_string(Some(value))
    }

    pub fn bytes(&mut self, value: &[u8]) -> &mut Self {
        self.length(Some(value.len())).raw(value)
    }

    pub fn array<I>(&mut self, items: I, mut element: impl FnMut(&mut Self, I::Item)) -> &mut Self
    where
        I: IntoIterator<IntoIter: ExactSizeIterator>,
    {
        let items = items.into_iter();
        self.length(Some(items.len()));
        items.for_each(|item| element(self, item));
        self
    }

    /// Writes the tagged fields that end a structure. The tags must ascend.
    pub fn tagged_fields(&mut self, fields: &[(usize, &[u8])]) -> &mut Self {
        if self.flexible {
            self.unsigned_varint(fields.len());
            for (tag, value) in fields {
                self.unsigned_varint(*tag).unsigned_varint(value.len()).raw(value);
            }
        }
        self
    }
}

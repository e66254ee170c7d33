//! Renders an Avro payload as JSON for people to read. A union is shown as its value, and bytes are shown in hex.

use serde_json::{Map, Value};

use super::model::{Id, Kind, Types};
use super::payload::BinaryDecoder;

const MAX_DEPTH: usize = 64;
/// The limit on the bytes of field names and enum symbols, plus a fixed amount for each value. The payload's own length
/// does not bound those.
const MAX_SIZE: usize = 4 << 20;

/// Decodes a payload that has already been validated. Returns `None` if it is too deep or too large.
pub(super) fn decode(types: &Types, root: Id, payload: &[u8]) -> Option<Value> {
    JsonConverter { types, input: BinaryDecoder::new(types, payload), bytes_left: MAX_SIZE }.value(root, 0)
}

struct JsonConverter<'a> {
    types: &'a Types,
    input: BinaryDecoder<'a>,
    bytes_left: usize,
}

impl JsonConverter<'_> {
    fn value(&mut self, id: Id, depth: usize) -> Option<Value> {
        self.bytes_left = self.bytes_left.checked_sub(size_of::<Value>()).filter(|_| depth < MAX_DEPTH)?;
        let input = &mut self.input;
        Some(match &self.types[id].kind {
            Kind::Null | Kind::Undefined => Value::Null,
            Kind::Boolean => (input.take(1).ok()? == [1]).into(),
            Kind::Int | Kind::Long => input.long().ok()?.into(),
            Kind::Float => number(f32::from_le_bytes(input.take(4).ok()?.try_into().ok()?)),
            Kind::Double => number(f64::from_le_bytes(input.take(8).ok()?.try_into().ok()?)),
            Kind::Bytes => hex::encode(input.bytes().ok()?).into(),
            Kind::Fixed(size) => hex::encode(input.take(*size).ok()?).into(),
            Kind::String => self.string()?.into(),
            Kind::Enum(enumeration) => {
                let symbol = enumeration.symbols.get_index(self.index()?)?;
                self.name(symbol)?.into()
            }
            Kind::Union(branches) => {
                let branch = *branches.get(self.index()?)?;
                self.value(branch, depth)?
            }
            Kind::Record(record) => {
                let fields = record
                    .fields
                    .iter()
                    .map(|(name, field)| Some((self.name(name)?, self.value(field.type_id, depth + 1)?)));
                fields.collect::<Option<Map<_, _>>>()?.into()
            }
            Kind::Array(type_id) => self.blocks(|converter| converter.value(*type_id, depth + 1))?.into(),
            Kind::Map(type_id) => Map::from_iter(
                self.blocks(|converter| Some((converter.string()?, converter.value(*type_id, depth + 1)?)))?,
            )
            .into(),
        })
    }

    fn blocks<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while let Some((count, _size)) = self.input.block().ok()? {
            for _ in 0..count {
                items.push(item(self)?);
            }
        }
        Some(items)
    }

    fn index(&mut self) -> Option<usize> {
        self.input.long().ok()?.try_into().ok()
    }

    fn string(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.input.bytes().ok()?).into())
    }

    fn name(&mut self, name: &str) -> Option<String> {
        self.bytes_left = self.bytes_left.checked_sub(name.len())?;
        Some(name.into())
    }
}

/// Converts a number by way of its shortest text, so that a float's 0.1 stays 0.1, and NaN becomes a string.
fn number(number: impl std::fmt::Debug) -> Value {
    let text = format!("{number:?}");
    text.parse().map_or(Value::String(text), Value::Number)
}

//! A payload as JSON, for people to read: a union is its value, and bytes are hex.

use serde_json::{Map, Value};

use super::model::{Id, Kind, Types};
use super::payload::Walk;

const MAX_DEPTH: usize = 64;
/// In bytes of names and symbols, and a few for each value. The payload's own length does not bound those.
const MAX_SIZE: usize = 4 << 20;

/// Takes a payload that has passed its check. `None` if it is too deep or too large.
pub(super) fn decode(types: &Types, root: Id, payload: &[u8]) -> Option<Value> {
    Decoder { types, walk: Walk::new(types, payload), room: MAX_SIZE }.value(root, 0)
}

struct Decoder<'a> {
    types: &'a Types,
    walk: Walk<'a>,
    room: usize,
}

impl Decoder<'_> {
    fn value(&mut self, id: Id, depth: usize) -> Option<Value> {
        self.room = self.room.checked_sub(size_of::<Value>()).filter(|_| depth < MAX_DEPTH)?;
        let walk = &mut self.walk;
        Some(match &self.types[id].kind {
            Kind::Null | Kind::Undefined => Value::Null,
            Kind::Boolean => (walk.take(1).ok()? == [1]).into(),
            Kind::Int | Kind::Long => walk.long().ok()?.into(),
            Kind::Float => number(f32::from_le_bytes(walk.take(4).ok()?.try_into().ok()?)),
            Kind::Double => number(f64::from_le_bytes(walk.take(8).ok()?.try_into().ok()?)),
            Kind::Bytes => hex::encode(walk.bytes().ok()?).into(),
            Kind::Fixed(size) => hex::encode(walk.take(*size).ok()?).into(),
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
                    .map(|(name, field)| Some((self.name(name)?, self.value(field.of, depth + 1)?)));
                fields.collect::<Option<Map<_, _>>>()?.into()
            }
            Kind::Array(of) => self.blocks(|decoder| decoder.value(*of, depth + 1))?.into(),
            Kind::Map(of) => Map::from_iter(
                self.blocks(|decoder| Some((decoder.string()?, decoder.value(*of, depth + 1)?)))?,
            )
            .into(),
        })
    }

    fn blocks<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while let Some((count, _size)) = self.walk.block().ok()? {
            for _ in 0..count {
                items.push(item(self)?);
            }
        }
        Some(items)
    }

    fn index(&mut self) -> Option<usize> {
        self.walk.long().ok()?.try_into().ok()
    }

    fn string(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.walk.bytes().ok()?).into())
    }

    fn name(&mut self, name: &str) -> Option<String> {
        self.room = self.room.checked_sub(name.len())?;
        Some(name.into())
    }
}

/// By way of its shortest text, so that a float's 0.1 stays 0.1, and NaN has a spelling.
fn number(number: impl std::fmt::Debug) -> Value {
    let text = format!("{number:?}");
    text.parse().map_or(Value::String(text), Value::Number)
}

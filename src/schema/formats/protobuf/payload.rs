//! Checks that a payload decodes, by walking its bytes along tables made once for each schema.
//!
//! Unknown fields and enum numbers pass. A known field with the wrong wire type does not: Google's decoders would
//! drop it silently and others fail on it, and it is the usual sign of a record written with another schema.

use std::collections::HashMap;

use prost_reflect::{Cardinality, FileDescriptor, Kind, MessageDescriptor, Syntax};

use super::wire::{MAX_DEPTH, Malformed, Reader, WireType};

pub(super) struct Checker {
    /// Every message of the schema and its imports. The tables refer to them by their places here.
    messages: Vec<Message>,
    top_level: Vec<usize>,
}

struct Message {
    name: String,
    /// Sorted by number, with the extensions.
    fields: Vec<Field>,
    required: usize,
    nested: Vec<usize>,
    is_map_entry: bool,
}

struct Field {
    number: u32,
    wire_type: WireType,
    content: Content,
    is_repeated: bool,
    /// Its place among the message's required fields.
    required: Option<usize>,
    name: Box<str>,
}

#[derive(Clone, Copy)]
enum Content {
    Opaque,
    Utf8,
    Message(usize),
    Group(usize),
}

/// Boxed wherever it is returned, to keep the path without faults cheap.
struct Fault {
    /// Innermost field first.
    path: Vec<String>,
    reason: String,
}

impl Fault {
    #[cold]
    fn new(reason: impl ToString) -> Box<Self> {
        Box::new(Self { path: Vec::new(), reason: reason.to_string() })
    }

    #[cold]
    fn within(mut self: Box<Self>, field: impl ToString) -> Box<Self> {
        self.path.push(field.to_string());
        self
    }
}

impl From<Malformed> for Box<Fault> {
    fn from(malformed: Malformed) -> Self {
        Fault::new(malformed)
    }
}

impl Checker {
    pub fn new(file: &FileDescriptor) -> Self {
        let all: Vec<_> = file.parent_pool().all_messages().collect();
        let places: HashMap<_, _> = all.iter().map(MessageDescriptor::full_name).zip(0..).collect();
        let place = |message: MessageDescriptor| places[message.full_name()];
        let messages = all.iter().map(|message| Message::new(message, &place)).collect();
        Self { messages, top_level: file.messages().map(place).collect() }
    }

    /// Checks it, and gives its message's name and what follows the indexes.
    pub fn open<'p>(&self, payload: &'p [u8]) -> Result<(&str, &'p [u8]), String> {
        let attempt = |count_maps| {
            let (message, mut body) = self.pick(payload, count_maps)?;
            let opened = (message.name.as_str(), body.0);
            self.message(message, &mut body, None, 0).map(|()| opened).map_err(|mut fault| {
                fault.path.push(message.name.clone());
                fault.path.reverse();
                format!("{}: {}", fault.path.join("."), fault.reason)
            })
        };
        attempt(true).or_else(|error| attempt(false).map_err(|_| error))
    }

    pub fn message_name(&self, payload: &[u8]) -> Option<&str> {
        let (message, _) = self.pick(payload, true).or_else(|_| self.pick(payload, false)).ok()?;
        Some(&message.name)
    }

    /// Follows the message indexes. Serializers that work from a descriptor count the entries of maps among the
    /// nested messages, and those that work from source do not.
    fn pick<'p>(&self, payload: &'p [u8], count_maps: bool) -> Result<(&Message, Reader<'p>), String> {
        let unreadable = |error| format!("the message indexes are malformed: {error}");
        let mut reader = Reader(payload);
        let count = reader.zigzag().map_err(unreadable)?;
        let (mut picked, mut choices) = (None, &self.top_level);
        for _ in 0..if count == 0 { 1 } else { count } {
            let index = if count == 0 { 0 } else { reader.zigzag().map_err(unreadable)? };
            let at = usize::try_from(index).unwrap_or(usize::MAX);
            let message = if count_maps {
                choices.get(at)
            } else {
                choices.iter().filter(|place| !self.messages[**place].is_map_entry).nth(at)
            };
            let message = message.map(|place| &self.messages[*place]).filter(|message| !message.is_map_entry);
            let message = message.ok_or_else(|| format!("the schema has no message at index {index}"))?;
            (picked, choices) = (Some(message), &message.nested);
        }
        Ok((picked.ok_or("the count of message indexes is negative")?, reader))
    }

    /// Reads to the end of `reader`, or to the end of the group if it is given that field's number.
    fn message(
        &self,
        message: &Message,
        reader: &mut Reader<'_>,
        group: Option<u32>,
        depth: u32,
    ) -> Result<(), Box<Fault>> {
        if depth > MAX_DEPTH {
            return Err(Malformed::TooDeep.into());
        }
        let mut seen = Seen::default();
        while group.is_some() || !reader.0.is_empty() {
            let (number, wire_type) = reader.tag()?;
            if wire_type == WireType::EndGroup && group == Some(number) {
                break;
            }
            let Some(field) = message.field(number) else {
                reader.skip(number, wire_type, depth).map_err(|error| Fault::new(error).within(number))?;
                continue;
            };
            self.value(field, wire_type, reader, depth).map_err(|fault| fault.within(&field.name))?;
            if let Some(place) = field.required {
                seen.insert(place);
            }
        }
        if seen.count < message.required {
            let missing =
                message.fields.iter().find(|field| field.required.is_some_and(|place| !seen.contains(place)));
            return Err(
                Fault::new("the required field is missing").within(missing.map_or("", |field| &field.name))
            );
        }
        Ok(())
    }

    #[inline]
    fn value(
        &self,
        field: &Field,
        wire_type: WireType,
        reader: &mut Reader<'_>,
        depth: u32,
    ) -> Result<(), Box<Fault>> {
        if wire_type != field.wire_type {
            let may_be_packed = field.is_repeated && field.wire_type != WireType::StartGroup;
            if may_be_packed && wire_type == WireType::LengthDelimited {
                return Ok(packed(field.wire_type, reader.delimited()?)?);
            }
            return Err(Fault::new(format!(
                "the wire type is {} but should be {}",
                name(wire_type),
                name(field.wire_type)
            )));
        }
        match field.content {
            Content::Opaque => Ok(reader.skip(field.number, wire_type, depth)?),
            Content::Utf8 => {
                let text = reader.delimited()?;
                if text.is_ascii() || str::from_utf8(text).is_ok() {
                    Ok(())
                } else {
                    Err(Fault::new("the string is not UTF-8"))
                }
            }
            Content::Message(place) => {
                self.message(&self.messages[place], &mut Reader(reader.delimited()?), None, depth + 1)
            }
            Content::Group(place) => {
                self.message(&self.messages[place], reader, Some(field.number), depth + 1)
            }
        }
    }
}

impl Message {
    fn new(message: &MessageDescriptor, place: &impl Fn(MessageDescriptor) -> usize) -> Self {
        let own = message
            .fields()
            .map(|f| (f.number(), f.name().into(), f.kind(), f.cardinality(), f.is_group(), f.parent_file()));
        let added = message.extensions().map(|f| {
            (f.number(), f.json_name().into(), f.kind(), f.cardinality(), f.is_group(), f.parent_file())
        });
        let (mut fields, mut required) = (Vec::new(), 0);
        for (number, name, kind, cardinality, is_group, file) in own.chain(added) {
            let wire_type = if is_group { WireType::StartGroup } else { kind.wire_type() };
            let content = match kind {
                Kind::Message(group) if is_group => Content::Group(place(group)),
                Kind::Message(message) => Content::Message(place(message)),
                Kind::String if file.syntax() == Syntax::Proto3 => Content::Utf8,
                _ => Content::Opaque,
            };
            let is_repeated = cardinality == Cardinality::Repeated;
            let is_required = cardinality == Cardinality::Required;
            fields.push(Field {
                number,
                wire_type,
                content,
                is_repeated,
                required: is_required.then_some(required),
                name,
            });
            required += usize::from(is_required);
        }
        fields.sort_by_key(|field| field.number);
        let nested = message.child_messages().map(place).collect();
        Self {
            name: message.full_name().into(),
            fields,
            required,
            nested,
            is_map_entry: message.is_map_entry(),
        }
    }

    #[inline]
    fn field(&self, number: u32) -> Option<&Field> {
        // Most messages number their fields from 1, without gaps.
        self.fields.get(number as usize - 1).filter(|field| field.number == number).or_else(|| {
            self.fields.binary_search_by_key(&number, |field| field.number).ok().map(|at| &self.fields[at])
        })
    }
}

fn packed(wire_type: WireType, run: &[u8]) -> Result<(), Malformed> {
    let mut reader = Reader(run);
    while !reader.0.is_empty() {
        reader.skip(0, wire_type, 0)?;
    }
    Ok(())
}

fn name(wire_type: WireType) -> &'static str {
    match wire_type {
        WireType::Varint => "VARINT",
        WireType::SixtyFourBit => "I64",
        WireType::LengthDelimited => "LEN",
        WireType::StartGroup => "SGROUP",
        WireType::EndGroup => "EGROUP",
        WireType::ThirtyTwoBit => "I32",
    }
}

/// The required fields met so far. The first 64 need no allocation.
#[derive(Default)]
struct Seen {
    count: usize,
    first: u64,
    rest: Vec<u64>,
}

impl Seen {
    fn contains(&self, place: usize) -> bool {
        let word = if place < 64 { Some(&self.first) } else { self.rest.get(place / 64 - 1) };
        word.is_some_and(|word| word >> (place % 64) & 1 == 1)
    }

    fn insert(&mut self, place: usize) {
        self.count += usize::from(!self.contains(place));
        self.rest.resize(self.rest.len().max(place / 64), 0);
        *if place < 64 { &mut self.first } else { &mut self.rest[place / 64 - 1] } |= 1 << (place % 64);
    }
}

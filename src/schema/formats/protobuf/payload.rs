//! Checks that a payload decodes, by walking its bytes along tables made once for each schema.
//!
//! Unknown fields and enum numbers pass. A known field with the wrong wire type does not: Google's decoders would
//! drop it silently and others fail on it, and it is the usual sign of a record written with another schema.

use std::collections::HashMap;

use prost_reflect::{Cardinality, FileDescriptor, Kind, MessageDescriptor, Syntax};

use super::wire::{MAX_DEPTH, Malformed, Reader, WireType};
use crate::schema::formats::is_utf8;

/// Validates payloads against the messages of one schema.
pub(super) struct PayloadValidator {
    /// Every message of the schema and its imports. The tables refer to messages by their positions in this list.
    messages: Vec<Message>,
    top_level: Vec<usize>,
}

struct Message {
    name: String,
    /// The fields and the extensions, sorted by number.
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
    /// If the field is required, its position among the message's required fields.
    required: Option<usize>,
    name: Box<str>,
}

/// What must be checked inside a field's value. A message or a group has its position in the list of messages.
#[derive(Clone, Copy)]
enum Content {
    Opaque,
    Utf8,
    Message(usize),
    Group(usize),
}

/// Why a payload does not decode. It is always returned boxed, to keep the successful path cheap.
struct DecodeError {
    /// The path to the invalid value, innermost field first.
    path: Vec<String>,
    reason: String,
}

impl DecodeError {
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

impl From<Malformed> for Box<DecodeError> {
    fn from(malformed: Malformed) -> Self {
        DecodeError::new(malformed)
    }
}

impl PayloadValidator {
    pub fn new(file: &FileDescriptor) -> Self {
        let all: Vec<_> = file.parent_pool().all_messages().collect();
        let positions: HashMap<_, _> = all.iter().map(MessageDescriptor::full_name).zip(0..).collect();
        let position = |message: MessageDescriptor| positions[message.full_name()];
        let messages = all.iter().map(|message| Message::new(message, &position)).collect();
        Self { messages, top_level: file.messages().map(position).collect() }
    }

    /// Validates a payload, and returns its message's full name and the bytes that follow the message indexes.
    pub fn validate<'p>(&self, payload: &'p [u8]) -> Result<(&str, &'p [u8]), String> {
        let attempt = |count_maps| {
            let (message, mut body) = self.select_message(payload, count_maps)?;
            let name_and_body = (message.name.as_str(), body.0);
            if let Err(mut error) = self.message(message, &mut body, None, 0) {
                error.path.push(message.name.clone());
                error.path.reverse();
                return Err(format!("{}: {}", error.path.join("."), error.reason));
            }
            Ok(name_and_body)
        };
        attempt(true).or_else(|error| attempt(false).map_err(|_| error))
    }

    pub fn message_name(&self, payload: &[u8]) -> Option<&str> {
        let (message, _) =
            self.select_message(payload, true).or_else(|_| self.select_message(payload, false)).ok()?;
        Some(&message.name)
    }

    /// Reads the message indexes of Confluent's wire format, and returns the message that they name. Serializers that
    /// work from a descriptor count map entries among the nested messages, and those that work from source do not.
    fn select_message<'p>(
        &self,
        payload: &'p [u8],
        count_maps: bool,
    ) -> Result<(&Message, Reader<'p>), String> {
        let unreadable = |error| format!("the message indexes are malformed: {error}");
        let mut reader = Reader(payload);
        let count = reader.zigzag().map_err(unreadable)?;
        let (mut selected, mut choices) = (None, &self.top_level);
        for _ in 0..if count == 0 { 1 } else { count } {
            let index = if count == 0 { 0 } else { reader.zigzag().map_err(unreadable)? };
            let at = usize::try_from(index).unwrap_or(usize::MAX);
            let message = if count_maps {
                choices.get(at)
            } else {
                choices.iter().filter(|position| !self.messages[**position].is_map_entry).nth(at)
            };
            let message =
                message.map(|position| &self.messages[*position]).filter(|message| !message.is_map_entry);
            let message = message.ok_or_else(|| format!("the schema has no message at index {index}"))?;
            (selected, choices) = (Some(message), &message.nested);
        }
        Ok((selected.ok_or("the count of message indexes is negative")?, reader))
    }

    /// Validates a message up to the end of `reader` or, if `group` has a field number, up to the end of that group.
    fn message(
        &self,
        message: &Message,
        reader: &mut Reader<'_>,
        group: Option<u32>,
        depth: u32,
    ) -> Result<(), Box<DecodeError>> {
        if depth > MAX_DEPTH {
            return Err(Malformed::TooDeep.into());
        }
        let mut seen = RequiredFieldSet::default();
        while group.is_some() || !reader.0.is_empty() {
            let (number, wire_type) = reader.tag()?;
            if wire_type == WireType::EndGroup && group == Some(number) {
                break;
            }
            let Some(field) = message.field(number) else {
                reader
                    .skip(number, wire_type, depth)
                    .map_err(|error| DecodeError::new(error).within(number))?;
                continue;
            };
            self.value(field, wire_type, reader, depth).map_err(|error| error.within(&field.name))?;
            if let Some(position) = field.required {
                seen.insert(position);
            }
        }
        if seen.count < message.required {
            let missing = message
                .fields
                .iter()
                .find(|field| field.required.is_some_and(|position| !seen.contains(position)));
            return Err(DecodeError::new("the required field is missing")
                .within(missing.map_or("", |field| &field.name)));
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
    ) -> Result<(), Box<DecodeError>> {
        if wire_type != field.wire_type {
            let may_be_packed = field.is_repeated && field.wire_type != WireType::StartGroup;
            if may_be_packed && wire_type == WireType::LengthDelimited {
                return Ok(packed(field.wire_type, reader.delimited()?)?);
            }
            return Err(DecodeError::new(format!(
                "the wire type is {} but should be {}",
                name(wire_type),
                name(field.wire_type)
            )));
        }
        match field.content {
            Content::Opaque => Ok(reader.skip(field.number, wire_type, depth)?),
            Content::Utf8 => {
                if is_utf8(reader.delimited()?) {
                    Ok(())
                } else {
                    Err(DecodeError::new("the string is not UTF-8"))
                }
            }
            Content::Message(position) => {
                self.message(&self.messages[position], &mut Reader(reader.delimited()?), None, depth + 1)
            }
            Content::Group(position) => {
                self.message(&self.messages[position], reader, Some(field.number), depth + 1)
            }
        }
    }
}

impl Message {
    fn new(message: &MessageDescriptor, position: &impl Fn(MessageDescriptor) -> usize) -> Self {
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
                Kind::Message(group) if is_group => Content::Group(position(group)),
                Kind::Message(message) => Content::Message(position(message)),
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
        let nested = message.child_messages().map(position).collect();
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

/// A bit set of the required fields that have been seen. The first 64 need no allocation.
#[derive(Default)]
struct RequiredFieldSet {
    count: usize,
    first: u64,
    rest: Vec<u64>,
}

impl RequiredFieldSet {
    fn contains(&self, position: usize) -> bool {
        let word = if position < 64 { Some(&self.first) } else { self.rest.get(position / 64 - 1) };
        word.is_some_and(|word| word >> (position % 64) & 1 == 1)
    }

    fn insert(&mut self, position: usize) {
        self.count += usize::from(!self.contains(position));
        self.rest.resize(self.rest.len().max(position / 64), 0);
        let word = if position < 64 { &mut self.first } else { &mut self.rest[position / 64 - 1] };
        *word |= 1 << (position % 64);
    }
}

//! Helpers for JSON text: parsing within limits, a key that equal values share, and short excerpts for messages.

use std::fmt::Write;

use serde_json::Value;

use crate::schema::formats::value;

pub(super) const MAX_BYTES: usize = 8 << 20;
/// A parsed value takes up to 300 bytes, however short its text.
pub(super) const MAX_VALUES: usize = 250_000;
const QUOTED_CHARS: usize = 80;

/// Counts what has been parsed for one payload, or for one schema and its imports. `serde_json` itself bounds the
/// nesting, at 127 levels.
#[derive(Default)]
pub(super) struct ParseBudget {
    bytes: usize,
    values: usize,
}

impl ParseBudget {
    /// Parses the text if it fits the budget. The error is a sentence without its subject, which the caller adds.
    pub fn parse(&mut self, text: &[u8]) -> Result<Value, String> {
        self.bytes += text.len();
        if self.bytes > MAX_BYTES {
            return Err(format!("is more than {MAX_BYTES} bytes of JSON"));
        }
        self.values += count_values(text);
        if self.values > MAX_VALUES {
            return Err(format!("holds more than {MAX_VALUES} JSON values"));
        }
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        value::parse(text).map_err(|error| format!("cannot be read as JSON: {error}"))
    }
}

/// Counts the values in a text without parsing it. An empty array or object counts twice.
fn count_values(text: &[u8]) -> usize {
    let (mut values, mut in_string, mut bytes) = (1, false, text.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !in_string => values += 1,
            _ => {}
        }
    }
    values
}

/// Two values have the same key if JSON Schema calls them equal: `1` is `1.0`, and members have no order.
pub(super) fn key(value: &Value) -> String {
    let mut key = String::new();
    write_key(value, &mut key);
    key
}

fn write_key(value: &Value, key: &mut String) {
    match value {
        Value::String(string) => _ = write!(key, "{}\"{string}", string.len()),
        Value::Number(number) => {
            match number.as_f64().filter(|float| number.is_f64() && float.abs() < 1e20) {
                Some(float) if float.fract() == 0.0 => _ = write!(key, "{},", float as i128),
                _ => _ = write!(key, "{number},"),
            }
        }
        Value::Null | Value::Bool(_) => _ = write!(key, "{value}"),
        Value::Array(items) => {
            key.push('[');
            items.iter().for_each(|item| write_key(item, key));
            key.push(']');
        }
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(name, _)| *name);
            key.push('{');
            for (name, member) in members {
                _ = write!(key, "{}\"{name}", name.len());
                write_key(member, key);
            }
            key.push('}');
        }
    }
}

pub(super) fn shorten(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

pub(super) fn quote(text: &str) -> String {
    format!("{:?}", shorten(text, QUOTED_CHARS))
}

pub(super) fn excerpt(value: &Value) -> String {
    shorten(&value.to_string(), QUOTED_CHARS)
}

/// Escapes a name as one segment of a JSON Pointer in a message.
pub(super) fn segment(name: &str) -> String {
    let step = shorten(name, QUOTED_CHARS).replace('~', "~0").replace('/', "~1");
    step.replace(char::is_control, "\u{fffd}")
}

/// Finds the value at a memory address within `root`, and returns its JSON Pointer too. Searching once, when a message
/// is needed, saves every traversal from tracking its path.
pub(super) fn find(root: &Value, address: *const Value) -> Option<(String, &Value)> {
    if std::ptr::eq(root, address) {
        return Some((String::new(), root));
    }
    let (step, (rest, found)) = match root {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| find(item, address).map(|found| (index.to_string(), found)))?,
        Value::Object(members) => members
            .iter()
            .find_map(|(name, member)| find(member, address).map(|found| (segment(name), found)))?,
        _ => return None,
    };
    Some((format!("/{step}{rest}"), found))
}

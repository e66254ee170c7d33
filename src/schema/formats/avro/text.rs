//! Reads and writes JSON text the way that Java's Avro does.

use std::io;

use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter};
use serde_json::{Serializer, Value};

use crate::schema::formats::value;

/// The deepest nesting of arrays and objects that serde_json reads.
pub(super) const MAX_DEPTH: usize = 127;

pub(super) fn read(text: &str) -> Result<Value, String> {
    let json = without_comments(text.trim_start_matches('\u{feff}'));
    value::parse(&json).map_err(|error| match error.to_string() {
        cause if cause.starts_with("recursion limit") => too_deep(),
        cause => format!("it is not JSON: {cause}"),
    })
}

/// Replaces comments with blanks, so that the line and column in an error stay correct.
fn without_comments(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    let (mut at, mut in_string) = (0, false);
    while let Some(rest) = bytes.get_mut(at..).filter(|rest| !rest.is_empty()) {
        let comment = match rest {
            [b'"', ..] => {
                in_string = !in_string;
                0
            }
            [b'\\', ..] if in_string => {
                at += 1;
                0
            }
            _ if in_string => 0,
            [b'/', b'/', ..] => rest.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(rest.len()),
            [b'/', b'*', body @ ..] => match body.windows(2).position(|pair| pair == b"*/") {
                Some(length) => length + 4,
                None => break,
            },
            _ => 0,
        };
        rest[..comment].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        at += comment.max(1);
    }
    bytes
}

pub(super) fn too_deep() -> String {
    format!("it nests more than {MAX_DEPTH} levels deep")
}

/// Writes compact JSON. Fails if the value is too deep to be read back.
pub(super) fn write(value: &Value) -> Result<String, String> {
    if depth(value) > MAX_DEPTH {
        return Err(too_deep());
    }
    let mut bytes = Vec::new();
    value
        .serialize(&mut Serializer::with_formatter(&mut bytes, Jackson))
        .map_err(|error| error.to_string())?;
    String::from_utf8(bytes).map_err(|error| error.to_string())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Formats floats and control characters like Jackson, the JSON library that Java's Avro uses.
struct Jackson;

impl Formatter for Jackson {
    fn write_f64<W: ?Sized + io::Write>(&mut self, out: &mut W, number: f64) -> io::Result<()> {
        if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
            return write!(out, "{number:?}");
        }
        let scientific = format!("{number:E}");
        let with_point = if scientific.contains('.') { scientific } else { scientific.replace('E', ".0E") };
        out.write_all(with_point.as_bytes())
    }

    fn write_char_escape<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        escape: CharEscape,
    ) -> io::Result<()> {
        match escape {
            CharEscape::AsciiControl(byte) => write!(out, "\\u{byte:04X}"),
            other => CompactFormatter.write_char_escape(out, other),
        }
    }
}

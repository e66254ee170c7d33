//! The schema formats. An input has up to five parts, which NUL bytes separate:
//!
//! 1. a schema,
//! 2. another, to compare with the first,
//! 3. a schema that both may import, with its name in the first line,
//! 4. JSON to encode,
//! 5. a payload to decode.

use std::hint::black_box;

use super::{Parser, pick};
use crate::schema::formats::{CompatibilityPolicy, Import, Roles};
use crate::schema::{Format, Json, Schema, TagEdit};

pub(super) const PARSERS: &[Parser] = &[
    ("avro", |input| exercise(Format::Avro, input)),
    ("protobuf", |input| exercise(Format::Protobuf, input)),
    ("json", |input| exercise(Format::Json, input)),
];

/// Compiles, prints and compares schemas, and converts payloads by them.
pub fn schema(input: &[u8]) {
    pick(PARSERS, input);
}

fn exercise(format: Format, input: &[u8]) -> bool {
    let mut parts = input.splitn(5, |byte| *byte == 0);
    let [text, other, import, json] =
        std::array::from_fn(|_| String::from_utf8_lossy(parts.next().unwrap_or_default()));
    let imports = Vec::from_iter(import.split_once('\n').map(|(name, text)| Import { name, text }));
    let compile = |text: &str| Schema::compile(format, text, &imports);
    let Ok(schema) = compile(&text) else { return false };

    let canonical = schema.canonical();
    assert_eq!(compile(&canonical).expect("the canonical text compiles").canonical(), canonical);
    let untagged = schema.with_tags(&Vec::from_iter(schema.inline_tags().into_iter().map(TagEdit::Remove)));
    // A Protobuf schema may also be given as its descriptor, so that is compiled too.
    for printed in [Some(schema.normalized()), schema.serialized(), untagged.ok()].into_iter().flatten() {
        let _ = compile(&printed);
    }
    let _ =
        black_box((schema.check_as_new(), schema.resolved(), schema.identity(), schema.top_level_fields()));

    if let Ok(other) = compile(&other) {
        let roles = Roles { reader: "new", writer: "old" };
        for policy in [CompatibilityPolicy::Strict, CompatibilityPolicy::Lenient] {
            schema.incompatibilities_reading(&other, roles, policy);
            other.incompatibilities_reading(&schema, roles, policy);
        }
        schema.was_printed_like(&other);
    }

    let given = Json::parse(&json).ok();
    if let Some(json) = &given {
        assert_eq!(Json::parse(&json.to_string()).as_ref(), Ok(json));
    }
    for json in [given, schema.sample(None).ok()].into_iter().flatten() {
        if let Ok(encoded) = schema.encode(&json, None) {
            decode(&schema, &[encoded.indexes, encoded.body].concat());
        }
    }
    decode(&schema, parts.next().unwrap_or_default());
    true
}

/// Whatever decodes must also pass the check that a produce makes.
fn decode(schema: &Schema, payload: &[u8]) {
    let checked = schema.check_payload(payload);
    schema.record_name(payload);
    if let Ok(decoded) = schema.decode(payload) {
        assert_eq!(checked, Ok(()));
        let _ = schema.encode(&decoded.json, decoded.message.as_deref());
    }
}

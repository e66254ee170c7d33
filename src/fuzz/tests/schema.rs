use super::try_seeds;
use crate::fuzz::schema::PARSERS;
use crate::schema::formats::Import;
use crate::schema::{Format, Schema};

const AVRO: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "aliases": ["Sale"], "fields": [
    {"name": "id", "type": "long", "default": 0, "confluent:tags": ["PII"]},
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2}},
    {"name": "day", "type": {"type": "int", "logicalType": "date"}},
    {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    {"name": "key", "type": {"type": "string", "logicalType": "uuid"}},
    {"name": "hash", "type": {"type": "fixed", "name": "Hash", "size": 4}},
    {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"], "default": "NEW"}},
    {"name": "next", "type": ["null", "Order"], "default": null},
    {"name": "parts", "type": {"type": "array", "items": "shop.Part"}},
    {"name": "tags", "type": {"type": "map", "values": ["double", "boolean"]}}]}"#;
const AVRO_PART: &str = r#"shop.Part
    {"type": "record", "name": "Part", "namespace": "shop", "fields": [{"name": "kg", "type": "float"}]}"#;

const PROTO3: &str = r#"syntax = "proto3"; package shop; import "part.proto"; option java_package = "a.b";
    import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto";
    import "google/protobuf/any.proto"; import "google/protobuf/duration.proto";
    // An order.
    message Order { enum State { NEW = 0; PAID = 1; } reserved 20 to 30; reserved "old";
        sint64 id = 1 [json_name = "ID", deprecated = true]; State state = 2; repeated Part parts = 3;
        map<int32, bytes> tags = 4; oneof way { bool card = 5; double cash = 6; } optional string note = 7;
        google.protobuf.Timestamp at = 8; google.protobuf.Struct more = 9; google.protobuf.Any any = 10;
        google.protobuf.Duration took = 11; repeated fixed32 codes = 12; }
    service Shop { rpc Buy (Order) returns (stream Part); }"#;
const PROTO2: &str = r#"syntax = "proto2"; package shop;
    message Order { required int64 id = 1; optional string note = 2 [default = "a\n\x41"]; extensions 100 to max;
        repeated int32 codes = 3 [packed = true]; optional group Line = 4 { optional float kg = 5 [default = inf]; } }
    extend Order { optional uint32 extra = 100; }"#;
const PROTO_PART: &str = "part.proto\nsyntax = \"proto3\"; package shop; message Part { float kg = 1; }";

const DRAFT_7: &str = r##"{"title": "Order", "type": "object", "required": ["id"], "additionalProperties": false,
    "properties": {"id": {"type": "integer", "minimum": 1, "multipleOf": 1, "confluent:tags": ["PII"]},
    "note": {"type": ["null", "string"], "maxLength": 9, "pattern": "^[a-z]+(\\d{1,3}|x*)$"},
    "state": {"enum": ["new", 1.5]}, "at": {"type": "string", "format": "date-time"}, "next": {"$ref": "#"},
    "parts": {"type": "array", "uniqueItems": true, "items": {"$ref": "#/definitions/part"}}},
    "patternProperties": {"^x-": true}, "dependencies": {"note": ["id"]},
    "definitions": {"part": {"oneOf": [{"type": "null"}, {"$ref": "part.json"}]}}}"##;
const DRAFT_2020: &str = r##"{"$schema": "https://json-schema.org/draft/2020-12/schema",
    "allOf": [{"properties": {"id": {"$ref": "#/$defs/id"}}}, {"not": {"required": ["old"]}}],
    "if": {"required": ["pair"]}, "then": {"properties": {"pair": {"prefixItems": [{"const": 1}], "items": false}}},
    "unevaluatedProperties": false, "$defs": {"id": {"anyOf": [{"exclusiveMaximum": 1e3}, {"type": "string"}]}}}"##;
const JSON_PART: &str = r#"part.json
    {"type": "object", "properties": {"kg": {"type": "number", "exclusiveMinimum": 0}}}"#;

/// Lays the parts out as the target wants them. The value and the payload are the schema's own sample.
fn seed(format: Format, text: &str, other: &str, import: &str) -> Vec<u8> {
    let imports = Vec::from_iter(import.split_once('\n').map(|(name, text)| Import { name, text }));
    let schema = Schema::compile(format, text, &imports).unwrap();
    let sample = schema.sample(None).unwrap();
    let payload = schema.encode(&sample, None).map(|encoded| [encoded.indexes, encoded.body].concat());
    let texts = [text, other, import, &sample.to_string(), ""].join("\0");
    [texts.into_bytes(), payload.unwrap_or_else(|_| br#"{"id": 1}"#.into())].concat()
}

#[test]
fn no_schema_or_payload_panics_and_a_canonical_text_is_stable() {
    let descriptor = Schema::compile(Format::Protobuf, PROTO2, &[]).unwrap().serialized().unwrap();
    let seeds = [
        ("avro", seed(Format::Avro, AVRO, &AVRO.replace("double", "int"), AVRO_PART)),
        ("avro", seed(Format::Avro, r#"["string", {"type": "array", "items": "null"}]"#, r#""bytes""#, "")),
        ("protobuf", seed(Format::Protobuf, PROTO3, &PROTO3.replace("bool", "bytes"), PROTO_PART)),
        ("protobuf", seed(Format::Protobuf, PROTO2, &PROTO2.replace("required", "optional"), "")),
        ("protobuf", seed(Format::Protobuf, &descriptor, PROTO2, "")),
        ("json", seed(Format::Json, DRAFT_7, &DRAFT_7.replace("false", "true"), JSON_PART)),
        ("json", seed(Format::Json, DRAFT_2020, &DRAFT_2020.replace("anyOf", "oneOf"), "")),
    ];
    try_seeds("schema", PARSERS, &seeds, 20);
}

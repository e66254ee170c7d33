//! These run on a test thread's stack of 2 MiB, which is a runtime thread's too.

mod generated;
mod patterns;

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Map, Value, json};

use super::text::{MAX_BYTES, MAX_VALUES};
use super::{Import, Roles, Schema};

pub(super) const ROLES: Roles = Roles { reader: "new", writer: "old" };
pub(super) const DRAFT_2020: &str = "https://json-schema.org/draft/2020-12/schema";
const DRAFT_2019: &str = "https://json-schema.org/draft/2019-09/schema";
const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";

pub(super) fn compile(schema: &Value) -> Schema {
    Schema::compile(&schema.to_string(), &[]).unwrap()
}

#[track_caller]
fn assert_refused(schema: impl ToString, cause: &str) {
    let refusal = Schema::compile(&schema.to_string(), &[]).err().expect("a refusal").0;
    assert!(refusal.contains(cause) && refusal.len() < 1000, "{refusal}");
}

#[track_caller]
fn assert_invalid(schema: &Schema, payload: impl ToString, cause: &str) {
    let refusal = schema.check_payload(payload.to_string().as_bytes()).unwrap_err().0;
    assert!(refusal.contains(cause) && refusal.len() < 600, "{refusal}");
}

#[track_caller]
fn assert_valid(schema: &Schema, payload: impl ToString) {
    assert_eq!(schema.check_payload(payload.to_string().as_bytes()), Ok(()));
}

/// Definitions that each make something of a reference to the next. The last is a string.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let next = |index: usize| json!({ "$ref": format!("#/definitions/{}", index + 1) });
    let mut definitions: Map<_, _> =
        (0..length).map(|index| (index.to_string(), link(next(index)))).collect();
    definitions.insert(length.to_string(), json!({ "type": "string" }));
    json!({ "$ref": "#/definitions/0", "definitions": definitions })
}

fn nested(open: &str, innermost: &str, close: &str, levels: usize) -> String {
    format!("{}{innermost}{}", open.repeat(levels), close.repeat(levels))
}

#[test]
fn the_canonical_text_keeps_the_order_of_keys_and_the_normalized_one_sorts_them() {
    let text =
        "\u{feff}{ \"title\": \"Order\",\r\n \"properties\": {\"b\": {}, \"a\": {\"minimum\": 1.5}} } \r\n";
    let schema = Schema::compile(text, &[]).unwrap();
    assert_eq!(schema.canonical(), r#"{"title":"Order","properties":{"b":{},"a":{"minimum":1.5}}}"#);
    assert_eq!(schema.normalized(), r#"{"properties":{"a":{"minimum":1.5},"b":{}},"title":"Order"}"#);
    assert_eq!(schema.record_name().as_deref(), Some("Order"));
}

#[test]
fn a_payload_is_decoded_exactly_or_not_at_all() {
    let schema = compile(&json!({}));
    let decode = |payload: &str| schema.decode(payload.as_bytes()).map(|json| json.to_string());
    assert_eq!(decode("\u{feff}{\"a\": 1.50}\r\n").unwrap(), r#"{"a":1.50}"#);
    assert!(decode(r#"{"a": 1, "a": 2}"#).unwrap_err().0.contains(r#"has "a" twice"#));
}

#[test]
fn the_draft_is_7_unless_the_schema_names_another() {
    let beside_ref = |draft| {
        compile(&json!({ "$schema": draft, "$ref": "#/$defs/a", "$defs": { "a": {} }, "type": "null" }))
    };
    assert_valid(&beside_ref("https://example.com/unknown"), 1);
    assert_valid(&beside_ref("http://json-schema.org/schema#"), 1);
    assert_invalid(&beside_ref(DRAFT_2019), 1, "null");
    let old =
        json!({ "$schema": DRAFT_4, "maximum": 5, "exclusiveMaximum": true, "required": [], "const": 0 });
    assert_valid(&compile(&old), 4);
    assert_invalid(&compile(&old), 5, "maximum");
    assert_refused(json!({ "maximum": 5, "exclusiveMaximum": true }), "exclusiveMaximum is not valid");
}

#[test]
fn an_invalid_schema_is_refused_with_the_place_and_the_cause() {
    assert_refused("{", "cannot be read as JSON");
    assert_refused("[]", "a schema is an object or a boolean");
    assert_refused(
        json!({ "properties": { "a": { "type": "text" } } }),
        "at #/properties/a: type is not valid",
    );
    assert_refused(json!({ "required": [1] }), "required must be an array of strings");
    assert_refused(json!({ "oneOf": [] }), "oneOf must be an array");
    assert_refused(json!({ "multipleOf": 0 }), "multipleOf is not valid");
    assert_refused(json!({ "pattern": "(" }), "not a regular expression");
    assert_refused(
        json!({ "items": { "$ref": "#/nowhere" } }),
        r##"at #/items: $ref "#/nowhere" is neither"##,
    );
    assert_refused(json!({ "$ref": "#" }), "circular");
    assert_refused(json!({ "items": { "anyOf": [{ "not": { "$ref": "#/items" } }] } }), "circular");
}

#[test]
fn a_reference_finds_an_import_however_it_is_named() {
    let address = r##"{"properties":{"zip":{"$ref":"#/definitions/a%20zip"}},"definitions":{"a zip":{"$ref":"zip.json"}}}"##;
    for (id, name, reference) in [
        ("", "address.json", "address.json"),
        ("", "types/address.json", "./types/address.json#"),
        ("", "Straße und Ort", "Straße und Ort"),
        ("", "https://example.com/address", "https://example.com/address"),
        ("https://example.com/a/order.json", "address.json", "address.json"),
        ("https://example.com/a/order.json", "https://example.com/b/address.json", "../b/address.json"),
        ("https://example.com/schémas/a.json", "https://example.com/schémas/größe.json", "größe.json"),
        ("urn:example:order", "address.json", "address.json"),
    ] {
        let imports =
            [Import { name: "zip.json", text: r#"{"type":"string"}"# }, Import { name, text: address }];
        let schema =
            Schema::compile(&json!({ "$id": id, "items": { "$ref": reference } }).to_string(), &imports)
                .unwrap();
        assert_valid(&schema, json!([{ "zip": "1" }]));
        assert_invalid(&schema, json!([{ "zip": 1 }]), "at #/0/zip: ");
    }
}

#[test]
fn a_reference_finds_ids_and_anchors() {
    for (draft, keyword, name, reference) in [
        (DRAFT_4, "id", "#leaf", "#leaf"),
        (DRAFT_2020, "$anchor", "leaf", "#leaf"),
        (DRAFT_2020, "$id", "https://example.com/leaf", "https://example.com/leaf"),
    ] {
        let definitions = json!({ "a": { keyword: name, "type": "null" } });
        let schema =
            compile(&json!({ "$schema": draft, "items": { "$ref": reference }, "definitions": definitions }));
        assert_invalid(&schema, "[null, 1]", "at #/1: ");
    }
}

#[test]
fn the_root_takes_over_a_dynamic_anchor() {
    for (draft, anchor, reference) in [
        (DRAFT_2019, r#""$recursiveAnchor":true"#, r##""$recursiveRef":"#""##),
        (DRAFT_2020, r#""$dynamicAnchor":"tree""#, r##""$dynamicRef":"#tree""##),
    ] {
        let tree = format!(r#"{{{anchor},"items":{{{reference}}}}}"#);
        let thin_tree = format!(r#"{{"$schema":"{draft}",{anchor},"$ref":"tree","maxItems":1}}"#);
        let schema = Schema::compile(&thin_tree, &[Import { name: "tree", text: &tree }]).unwrap();
        assert_invalid(&schema, "[[[], []]]", "at #/0: ");
    }
}

#[test]
fn a_reference_to_a_file_or_a_server_is_refused_unopened() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/schema.json", listener.local_addr().unwrap());
    // It holds a valid schema, so the reference would resolve if it were read.
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "{}").unwrap();
    let path = file.path().display().to_string();
    for reference in [&url, &path, &format!("file://{path}")] {
        assert_refused(json!({ "$ref": reference }), "is neither in the schema nor among its references");
    }
    assert_refused(json!({ "$id": url, "items": { "$ref": "other.json" } }), "is neither");
    compile(&json!({ "$schema": url, "type": "string" }));
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_schema_past_a_bound_is_refused() {
    assert_valid(
        &Schema::compile(&nested(r#"{"items":"#, "{}", "}", 126), &[]).unwrap(),
        nested("[", "", "]", 127),
    );
    assert_refused(nested(r#"{"items":"#, "{}", "}", 10_000), "recursion limit");
    assert_invalid(&compile(&chain(60, |next| next)), 1, "string");
    assert_refused(chain(10_000, |next| next), "nest more than 64 deep");
    assert_refused(chain(11_000, |next| json!({ "items": next })), "more than 20000 subschemas");
    for keyword in ["allOf", "oneOf"] {
        assert_refused(
            chain(30, |next| json!({ keyword: [next, next] })),
            "more than 10000 subschemas apply",
        );
    }
    assert_refused(json!({ "$id": "a".repeat(3000) }), "at most 2048 bytes");
    assert_refused(json!({ "allOf": vec![json!({ "$id": "a" }); 20_001] }), "more than 20000 ids");
}

#[test]
fn an_invalid_payload_is_told_the_place_and_the_reason() {
    let line = json!({ "type": "object", "required": ["sku"], "additionalProperties": false, "properties": {
        "sku": { "type": "string" }, "size": { "enum": ["S", "M"] }, "due": { "format": "date" } } });
    let schema = compile(&json!({ "items": { "oneOf": [{ "type": "null" }, line] } }));
    assert_valid(&schema, json!([null, { "sku": "a", "size": "S", "due": "2024-02-29" }]));
    assert_invalid(&schema, "[] x", "the payload cannot be read as JSON: trailing characters");
    assert_invalid(&schema, json!([null, { "sku": 7 }]), r#"at #/1/sku: 7 is not of type "string""#);
    assert_invalid(&schema, json!([{}]), r#"at #/0: "sku" is a required property"#);
    assert_invalid(
        &schema,
        json!([{ "sku": "a", "size": "L" }]),
        r#"at #/0/size: "L" is not one of ["S","M"]"#,
    );
    assert_invalid(&schema, json!([{ "sku": "a", "due": "2023-02-29" }]), "at #/0/due: ");
    assert_invalid(
        &schema,
        json!([{ "sku": "a", "a/\n": 1 }]),
        "at #/0/a~1\u{fffd}: the schema allows no value here",
    );
    assert_invalid(&schema, json!(["é".repeat(10_000)]), "é... matches no schema of oneOf");
}

#[test]
fn a_payload_past_a_bound_is_refused() {
    let anything = compile(&json!({}));
    assert_invalid(&anything, nested("[", "", "]", 100_000), "recursion limit");
    assert_invalid(&anything, " ".repeat(MAX_BYTES + 1), "bytes of JSON");
    assert_invalid(&anything, format!("[{}0]", "0,".repeat(MAX_VALUES)), "JSON values");
    assert_valid(&anything, json!("\",".repeat(MAX_VALUES + 1)));

    let winding = nested(r#"{"unevaluatedItems":true,"oneOf":["#, r##"{"items":{"$ref":"#"}}"##, "]}", 50);
    let winding = format!(r#"{{"$schema":"{DRAFT_2020}","allOf":[{winding}]}}"#);
    assert_invalid(
        &Schema::compile(&winding, &[]).unwrap(),
        nested("[", "", "]", 127),
        "nests more than 256",
    );
}

#[test]
fn a_recursive_one_of_takes_linear_time_or_runs_out_of_steps() {
    let branch = |last| json!({ "type": "array", "allOf": [{ "items": { "$ref": "#" } }, last] });
    let mut tree = json!({ "oneOf": [branch(json!({ "minItems": 2 })), branch(json!({ "maxItems": 1 }))] });
    assert_valid(&compile(&tree), nested("[", "", "]", 60));
    assert_invalid(&compile(&tree), nested("[", "1", "]", 60), "matches no schema of oneOf");

    // No verdict is kept where evaluated items are gathered.
    let branch = json!({ "items": { "$ref": "#", "unevaluatedItems": false } });
    tree = json!({ "$schema": DRAFT_2020, "anyOf": [branch, branch] });
    assert_invalid(&compile(&tree), nested("[", "", "]", 60), "steps");
}

#[test]
fn unique_items_takes_linear_time() {
    let schema = compile(&json!({ "uniqueItems": true }));
    // They differ only in how their arrays nest.
    let nest = |n: usize| {
        (0..12).fold(
            json!([]),
            |inner, bit| if n >> bit & 1 == 1 { json!([inner, []]) } else { json!([[], inner, []]) },
        )
    };
    assert_valid(&schema, (0..4096).map(nest).collect::<Value>());
    assert_valid(
        &schema,
        r#"[1, "1", "1,", [1], 9007199254740992, 9007199254740993, ["a", "b"], ["a1\"b"]]"#,
    );
    assert_invalid(&schema, r#"[{"a": 1, "b": 0}, {"b": -0.0, "a": 1.0}]"#, "at #/1: ");
}

#[test]
fn a_private_key_of_serde_json_is_a_key_like_any_other() {
    let wrapped = |text: String| json!({ "$serde_json::private::RawValue": text });
    let schema = json!({ "type": "integer", "x": wrapped(nested("[", "", "]", 127)) });
    assert_eq!(compile(&schema).normalized(), schema.to_string());
    assert_invalid(&compile(&schema), wrapped("1".into()), r#"is not of type "integer""#);
    assert_invalid(&compile(&schema), json!({ "$serde_json::private::Number": "1" }), "is not of type");
}

#[test]
fn every_drafts_meta_schema_is_built_in_and_checks_nested_schemas() {
    let earlier = ["http://json-schema.org/draft-06/schema", "https://json-schema.org/draft-07/schema#"];
    for address in [DRAFT_4, DRAFT_2019, DRAFT_2020].into_iter().chain(earlier) {
        for own_draft in [DRAFT_4, DRAFT_2020] {
            let form = json!({"$schema": own_draft, "properties": {"layout": {"$ref": address}}});
            let schema = compile(&form);
            assert_valid(
                &schema,
                json!({"layout": {"properties": {"age": {"type": "integer", "minimum": 0}}}}),
            );
            assert_invalid(&schema, json!({"layout": {"properties": {"age": {"minimum": "0"}}}}), "age");
            assert_eq!(schema.incompatibilities_reading(&compile(&form), ROLES, Default::default()), []);
        }
    }
    let count =
        compile(&json!({"$ref": "http://json-schema.org/draft-07/schema#/definitions/nonNegativeInteger"}));
    assert_valid(&count, 3);
    assert_invalid(&count, -3, "-3");
    assert_refused(json!({"$ref": "http://json-schema.org/draft-99/schema#"}), "neither in the schema");
}

#[test]
fn the_lenient_policy_lets_an_open_object_gain_a_property_that_old_records_may_lack() {
    let old = compile(&json!({"properties": {"id": {"type": "string"}}}));
    let kinds = |new: Value| {
        let found = compile(&new).incompatibilities_reading(&old, ROLES, super::CompatibilityPolicy::Lenient);
        Vec::from_iter(found.iter().map(|found| found.kind))
    };
    let properties = json!({"id": {"type": "string"}, "note": {"type": "string"}});
    assert!(kinds(json!({"properties": properties, "additionalProperties": false})).is_empty());
    let required = json!({"properties": properties, "required": ["note"]});
    assert_eq!(kinds(required), ["REQUIRED_PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL"]);
    assert_eq!(kinds(json!({"properties": {"id": {"type": "integer"}}})), ["TYPE_CHANGED"]);
}

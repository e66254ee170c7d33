//! Compatibility levels: how they are set, what each one lets in, and how to ask in advance.

use serde_json::{Value, json};

use super::*;
use crate::harness::registry::{Registry, json_schema, order, protobuf, record};

fn set(registry: &Registry, subject: &str, level: &str) {
    let config = json!({"compatibility": level});
    assert_eq!(registry.put(&format!("/config/{subject}"), &config), Ok(config));
}

fn level(name: &str) -> Result<Value, u64> {
    Ok(json!({"compatibilityLevel": name}))
}

#[test]
fn each_level_lets_in_what_it_promises() {
    let registry = Registry::start();
    // Version 2 has only a field that no other has, so it fits everything that has defaults.
    let history = [&[("a", "long=0")][..], &[("b", "long=0")]];
    let all = "NONE BACKWARD BACKWARD_TRANSITIVE FORWARD FORWARD_TRANSITIVE FULL FULL_TRANSITIVE";
    for (case, (field, accepted_by)) in [
        (("c", "int=0"), all),
        (("b", "double=0"), "NONE BACKWARD BACKWARD_TRANSITIVE"),
        (("b", "int=0"), "NONE FORWARD FORWARD_TRANSITIVE"),
        (("b", "string"), "NONE"),
        (("a", "double=0"), "NONE BACKWARD BACKWARD_TRANSITIVE FORWARD FULL"),
        (("a", "int=0"), "NONE BACKWARD FORWARD FORWARD_TRANSITIVE FULL"),
    ]
    .into_iter()
    .enumerate()
    {
        for level in all.split(' ') {
            let (subject, next) = (format!("{level}-{case}"), record("Order", &[field]));
            set(&registry, &subject, level);
            for fields in history {
                registry.register(&subject, &record("Order", fields)).unwrap();
            }
            let fits = accepted_by.split(' ').any(|accepting| accepting == level);
            let verdict = registry.post(&format!("/compatibility/subjects/{subject}/versions"), &next);
            assert_eq!(verdict, Ok(json!({"is_compatible": fits})), "{field:?} under {level}");
            let refusal = registry.register(&subject, &next).err();
            assert_eq!(refusal, (!fits).then_some(INCOMPATIBLE), "{field:?} under {level}");
        }
    }
}

#[test]
fn a_refusal_and_a_verbose_test_name_the_field_in_every_format() {
    let registry = Registry::start();
    let object = |kind| json_schema(json!({"type": "object", "properties": {"cents": {"type": kind}}}));
    for (subject, [old, new]) in [
        ("avro", ["int", "string"].map(|kind| record("Order", &[("cents", kind)]))),
        ("json", ["integer", "string"].map(object)),
        (
            "proto",
            ["int32", "string"].map(|kind| protobuf(&format!("message Order {{ {kind} cents = 1; }}"))),
        ),
    ] {
        registry.register(subject, &old).unwrap();
        let (code, message) = registry.refusal(subject, &new);
        assert!(code == INCOMPATIBLE && message.contains("cents"), "{code} {message}");

        let path = format!("/compatibility/subjects/{subject}/versions/latest?verbose=true");
        let verdict = registry.post(&path, &new).unwrap();
        assert_eq!(verdict["is_compatible"], false);
        assert!(verdict["messages"][0].as_str().unwrap().contains("cents"), "{verdict}");
        assert_eq!(registry.post(&path, &old), Ok(json!({"is_compatible": true, "messages": []})));
        assert_eq!(registry.get(&format!("/subjects/{subject}/versions")), Ok(json!([1])));
    }
}

#[test]
fn a_test_against_one_version_looks_at_no_other() {
    let registry = Registry::start();
    set(&registry, "orders", "BACKWARD_TRANSITIVE");
    registry.register("orders", &record("Order", &[("a", "long=0")])).unwrap();
    registry.register("orders", &order(1)).unwrap();

    let test = |path: &str, schema: &Value| registry.post(&format!("/compatibility/subjects/{path}"), schema);
    for (path, verdict) in [
        ("orders/versions/1", Ok(false)),
        ("orders/versions/2", Ok(true)),
        ("orders/versions/latest", Ok(true)),
        ("orders/versions", Ok(false)),
        ("none/versions/latest", Ok(true)),
        ("none/versions", Ok(true)),
        ("orders/versions/3", Err(VERSION_NOT_FOUND)),
        ("orders/versions/earliest", Err(INVALID_VERSION)),
    ] {
        let expected = verdict.map(|fits| json!({"is_compatible": fits}));
        assert_eq!(test(path, &record("Order", &[("a", "int=0")])), expected, "{path}");
    }

    let invalid = json!({"schema": "{"});
    assert_eq!(test("orders/versions/1", &invalid), Err(INVALID_SCHEMA));
    let verdict = test("orders/versions?verbose=true", &invalid).unwrap();
    assert_eq!(verdict["is_compatible"], false);
    assert!(verdict["messages"][0].as_str().unwrap().contains("Invalid schema"), "{verdict}");
}

#[test]
fn a_subject_changes_format_only_under_none() {
    let registry = Registry::start();
    registry.register("orders", &order(1)).unwrap();
    assert_eq!(registry.register("orders", &json_schema(json!({}))), Err(INCOMPATIBLE));
    set(&registry, "orders", "NONE");
    assert_eq!(registry.register("orders", &json_schema(json!({}))), Ok(2));
}

#[test]
fn a_subjects_level_comes_before_the_global_one_until_it_is_deleted() {
    let registry = Registry::start();
    assert_eq!(registry.get("/config"), level("BACKWARD"));
    assert_eq!(registry.get("/config/orders"), Err(NO_SUBJECT_CONFIG));
    assert_eq!(registry.delete("/config/orders"), Err(SUBJECT_NOT_FOUND));
    registry.put("/config", &json!({"compatibility": "none"})).unwrap();
    assert_eq!(registry.get("/config/orders?defaultToGlobal=true"), level("NONE"));

    set(&registry, "orders", "FULL");
    assert_eq!((registry.get("/config/orders"), registry.get("/config")), (level("FULL"), level("NONE")));
    registry.register("orders", &order(1)).unwrap();
    let retyped = record("Order", &[("field1", "string")]);
    assert_eq!(registry.register("orders", &retyped), Err(INCOMPATIBLE));

    assert_eq!(registry.delete("/config/orders"), level("FULL"));
    assert_eq!(registry.register("orders", &retyped), Ok(2));
    assert_eq!(registry.delete("/config"), level("NONE"));
    assert_eq!(registry.get("/config"), level("BACKWARD"));
}

#[test]
fn an_update_changes_only_the_settings_that_it_names() {
    let registry = Registry::start();
    set(&registry, "orders", "FULL");
    registry.put("/config/orders", &json!({"normalize": true})).unwrap();
    assert_eq!(registry.put("/config/orders", &json!({"compatibility": "SIDEWAYS"})), Err(INVALID_LEVEL));
    assert_eq!(registry.get("/config/orders"), Ok(json!({"compatibilityLevel": "FULL", "normalize": true})));
}

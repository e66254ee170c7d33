//! Read-only and import modes, for the whole registry and for a subject.

use serde_json::{Value, json};

use super::*;
use crate::harness::registry::{Registry, order, record};

fn mode(name: &str) -> Value {
    json!({"mode": name})
}

fn placed(mut schema: Value, id: u64, version: u64) -> Value {
    (schema["id"], schema["version"]) = (id.into(), version.into());
    schema
}

#[test]
fn a_subjects_mode_comes_before_the_global_one_until_it_is_deleted() {
    let registry = Registry::start();
    assert_eq!(registry.get("/mode"), Ok(mode("READWRITE")));
    assert_eq!(registry.get("/mode/orders"), Err(NO_SUBJECT_MODE));
    assert_eq!(registry.delete("/mode/orders"), Err(SUBJECT_NOT_FOUND));
    assert_eq!(registry.put("/mode", &mode("SIDEWAYS")), Err(INVALID_MODE));

    assert_eq!(registry.put("/mode", &mode("READONLY")), Ok(mode("READONLY")));
    assert_eq!(registry.get("/mode/orders?defaultToGlobal=true"), Ok(mode("READONLY")));
    registry.put("/mode/orders", &mode("READWRITE")).unwrap();
    assert_eq!(registry.register("orders", &order(1)), Ok(1));
    assert_eq!(registry.register("other", &order(1)), Err(NOT_PERMITTED));

    registry.put("/mode", &mode("READONLY_OVERRIDE")).unwrap();
    assert_eq!(registry.register("orders", &order(2)), Err(NOT_PERMITTED));
    registry.put("/mode", &mode("READONLY")).unwrap();
    assert_eq!(registry.delete("/mode/orders"), Ok(mode("READWRITE")));
    assert_eq!(registry.register("orders", &order(2)), Err(NOT_PERMITTED));
}

#[test]
fn a_read_only_subject_refuses_changes_and_still_serves_a_serializer() {
    for scope in ["/mode", "/mode/orders"] {
        let registry = Registry::start();
        registry.register("orders", &order(1)).unwrap();
        registry.put(scope, &mode("READONLY")).unwrap();

        assert_eq!(registry.register("orders", &order(2)), Err(NOT_PERMITTED));
        assert_eq!(registry.delete("/subjects/orders"), Err(NOT_PERMITTED));
        assert_eq!(registry.delete("/subjects/orders/versions/1"), Err(NOT_PERMITTED));
        assert_eq!(registry.put("/config/orders", &json!({"compatibility": "NONE"})), Err(NOT_PERMITTED));
        assert_eq!(registry.register("orders", &order(1)), Ok(1), "it is there already");
    }
}

#[test]
fn an_import_keeps_ids_and_versions_and_later_ids_start_past_them() {
    let registry = Registry::start();
    assert_eq!(registry.register("orders", &placed(order(1), 100, 5)), Err(NOT_PERMITTED));
    registry.put("/mode", &mode("IMPORT")).unwrap();
    assert_eq!(registry.register("orders", &order(1)), Err(NOT_PERMITTED), "it needs an id");

    let incompatible = record("Order", &[("field1", "string")]);
    for _ in 0..2 {
        assert_eq!(registry.register("orders", &placed(order(1), 100, 5)), Ok(100));
        assert_eq!(registry.register("orders", &placed(incompatible.clone(), 40, 2)), Ok(40));
    }
    assert_eq!(registry.get("/subjects/orders/versions"), Ok(json!([2, 5])));
    assert_eq!(registry.register("orders", &order(1)), Ok(100), "it is there already");
    assert_eq!(registry.register("other", &placed(order(2), 100, 1)), Err(NOT_PERMITTED), "the id is taken");
    assert_eq!(registry.register("other", &placed(order(1), 90, 1)), Ok(90), "a schema may have two ids");

    registry.put("/mode", &mode("READWRITE")).unwrap();
    assert_eq!(registry.register("orders", &order(2)), Ok(101));
    assert_eq!(registry.get("/subjects/orders/versions"), Ok(json!([2, 5, 6])));
}

#[test]
fn import_mode_needs_an_empty_scope_or_force() {
    let registry = Registry::start();
    registry.register("orders", &order(1)).unwrap();
    assert_eq!(registry.put("/mode/empty", &mode("IMPORT")), Ok(mode("IMPORT")));
    for scope in ["/mode/orders", "/mode"] {
        assert_eq!(registry.put(scope, &mode("IMPORT")), Err(NOT_PERMITTED));
        assert_eq!(registry.put(&format!("{scope}?force=true"), &mode("IMPORT")), Ok(mode("IMPORT")));
    }
    assert_eq!(registry.get("/subjects/orders/versions"), Ok(json!([1])));
}

#[test]
fn importing_the_highest_id_and_version_does_not_wrap_the_next_ones() {
    let registry = Registry::start();
    let highest = i32::MAX as u64;
    registry.put("/mode/orders", &mode("IMPORT")).unwrap();
    assert_eq!(registry.register("orders", &placed(order(1), highest, highest)), Ok(highest));
    registry.delete("/mode/orders").unwrap();
    for subject in ["orders", "other"] {
        assert_eq!(registry.register(subject, &order(2)), Err(NOT_PERMITTED));
    }
}

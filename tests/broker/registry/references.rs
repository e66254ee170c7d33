//! Schemas that use other schemas.

use serde_json::{Value, json};

use super::*;
use crate::harness::registry::{Registry, avro, json_schema, order, protobuf, record, referring};

/// For each format: the name of the reference, a customer, and an order that has one.
fn families() -> [(&'static str, Value, Value); 3] {
    [
        ("Customer", record("Customer", &[("name", "string")]), record("Order", &[("buyer", "Customer")])),
        (
            "customer.json",
            json_schema(json!({"type": "string"})),
            json_schema(json!({"properties": {"buyer": {"$ref": "customer.json"}}})),
        ),
        (
            "customer.proto",
            protobuf("message Customer { string name = 1; }"),
            protobuf("import \"customer.proto\"; message Order { Customer buyer = 1; }"),
        ),
    ]
}

#[test]
fn a_version_cannot_be_deleted_while_a_live_one_refers_to_it() {
    for (name, customer, order) in families() {
        let registry = Registry::start();
        let order = referring(order, &[(name, "customers", 1)]);
        registry.register("customers", &customer).unwrap();
        assert_eq!(registry.register("orders", &order), Ok(2));
        assert_eq!(registry.get("/schemas/ids/2").unwrap()["references"], order["references"]);
        assert_eq!(registry.post("/subjects/orders", &order).unwrap()["references"], order["references"]);
        assert_eq!(registry.get("/subjects/customers/versions/1/referencedby"), Ok(json!([2])));

        assert_eq!(registry.delete("/subjects/customers"), Err(REFERENCE_EXISTS));
        assert_eq!(registry.delete("/subjects/customers/versions/1"), Err(REFERENCE_EXISTS));
        registry.delete("/subjects/orders").unwrap();
        assert_eq!(registry.get("/subjects/customers/versions/latest/referencedby"), Ok(json!([])));
        assert_eq!(registry.delete("/subjects/customers"), Ok(json!([1])));
        assert_eq!(registry.register("orders", &order), Err(INVALID_SCHEMA), "its reference is deleted");
    }
}

/// The customer has the id 1, and the order that refers to it the id 2. Both are soft-deleted.
fn with_both_soft_deleted(name: &str, customer: &Value, order: Value) -> Registry {
    let registry = Registry::start();
    registry.register("customers", customer).unwrap();
    registry.register("orders", &referring(order, &[(name, "customers", 1)])).unwrap();
    registry.delete("/subjects/orders").unwrap();
    registry.delete("/subjects/customers").unwrap();
    registry
}

#[test]
fn a_version_cannot_be_erased_while_a_soft_deleted_one_refers_to_it() {
    for (name, customer, order) in families() {
        let mut registry = with_both_soft_deleted(name, &customer, order);
        registry.ottla.kill();
        registry.ottla.restart();

        assert_eq!(registry.get("/subjects/customers/versions/1/referencedby?deleted=true"), Ok(json!([2])));
        assert_eq!(registry.delete("/subjects/customers?permanent=true"), Err(REFERENCE_EXISTS));
        assert_eq!(registry.delete("/subjects/customers/versions/1?permanent=true"), Err(REFERENCE_EXISTS));
        assert_eq!(registry.put("/mode/customers", &json!({"mode": "IMPORT"})), Err(REFERENCE_EXISTS));

        registry.delete("/subjects/orders?permanent=true").unwrap();
        assert_eq!(registry.delete("/subjects/customers?permanent=true"), Ok(json!([1])));
    }
}

#[test]
fn a_schema_that_comes_back_keeps_the_place_that_is_referred_to() {
    for (name, customer, order) in families() {
        let registry = with_both_soft_deleted(name, &customer, order);

        assert_eq!(registry.register("customers", &customer), Ok(1));

        assert_eq!(registry.get("/subjects/customers/versions?deleted=true"), Ok(json!([1, 2])));
        assert_eq!(registry.get("/subjects/customers/versions/1?deleted=true").unwrap()["id"], 1);
    }
}

#[test]
fn import_mode_may_erase_a_version_together_with_all_that_refer_to_it() {
    let [(name, customer, order), ..] = families();
    let registry = with_both_soft_deleted(name, &customer, order);

    registry.put("/mode", &json!({"mode": "IMPORT"})).unwrap();

    assert_eq!(registry.get("/schemas?deleted=true"), Ok(json!([])));
}

#[test]
fn a_reference_that_is_not_there_is_named() {
    for (name, customer, order) in families() {
        let registry = Registry::start();
        registry.register("customers", &customer).unwrap();
        for (references, cause) in [
            (&[][..], name),
            (&[(name, "nobody", 1)], "nobody"),
            (&[(name, "customers", 2)], "customers"),
            // A cycle would have to start with a version that does not exist yet.
            (&[(name, "orders", 1)], "orders"),
        ] {
            let (code, message) = registry.refusal("orders", &referring(order.clone(), references));
            assert!(code == INVALID_SCHEMA && message.contains(cause), "{references:?}: {code} {message}");
        }
        assert_eq!(registry.get("/subjects"), Ok(json!(["customers"])));
    }
}

#[test]
fn a_reference_to_the_latest_version_is_pinned() {
    let registry = Registry::start();
    (1..=2).for_each(|number| assert_eq!(registry.register("orders", &order(number)), Ok(number.into())));
    let list = referring(avro(json!({"type": "array", "items": "Order"})), &[("Order", "orders", -1)]);
    assert_eq!(registry.register("lists", &list), Ok(3));
    registry.register("orders", &order(3)).unwrap();
    assert_eq!(registry.get("/schemas/ids/3").unwrap()["references"][0]["version"], 2);
}

#[test]
fn two_references_may_share_a_third() {
    let registry = Registry::start();
    registry.register("money", &record("Money", &[("cents", "int")])).unwrap();
    for name in ["Debit", "Credit"] {
        registry
            .register(name, &referring(record(name, &[("sum", "Money")]), &[("Money", "money", 1)]))
            .unwrap();
    }
    let either =
        referring(avro(json!(["Debit", "Credit"])), &[("Debit", "Debit", 1), ("Credit", "Credit", 1)]);
    assert_eq!(registry.register("entries", &either), Ok(4));
    assert_eq!(registry.get("/subjects/money/versions/1/referencedby"), Ok(json!([2, 3])));
}

#[test]
fn the_same_text_with_another_reference_is_another_schema_and_is_checked_through_it() {
    let registry = Registry::start();
    registry.put("/config/hashes", &json!({"compatibility": "NONE"})).unwrap();
    for size in [4, 8] {
        registry.register("hashes", &avro(json!({"type": "fixed", "name": "Hash", "size": size}))).unwrap();
    }
    let [old, new] =
        [1, 2].map(|version| referring(record("File", &[("hash", "Hash")]), &[("Hash", "hashes", version)]));
    assert_eq!(registry.register("files", &old), Ok(3));
    assert_eq!(registry.register("files", &new), Err(INCOMPATIBLE));
    assert_eq!(registry.register("other", &new), Ok(4));
}

#[test]
fn an_avro_schema_with_its_references_written_out_is_found() {
    // Java's generated classes carry their schema in this form.
    let registry = Registry::start();
    let [(name, customer, order), ..] = families();
    registry.register("customers", &customer).unwrap();
    let id = registry.register("orders", &referring(order, &[(name, "customers", 1)])).unwrap();

    let customer: Value = serde_json::from_str(customer["schema"].as_str().unwrap()).unwrap();
    let whole =
        avro(json!({"type": "record", "name": "Order", "fields": [{"name": "buyer", "type": customer}]}));
    assert_eq!(registry.post("/subjects/orders", &whole).map(|found| found["id"].clone()), Ok(id.into()));
    assert_eq!(registry.register("orders", &whole), Ok(id));
}

#[test]
fn an_import_cannot_close_a_cycle() {
    let registry = Registry::start();
    registry.register("a", &json_schema(json!({"type": "string"}))).unwrap();
    registry
        .register("b", &referring(json_schema(json!({"items": {"$ref": "a"}})), &[("a", "a", 1)]))
        .unwrap();
    registry.put("/mode?force=true", &json!({"mode": "IMPORT"})).unwrap();

    let mut replacement = referring(json_schema(json!({"items": {"$ref": "b"}})), &[("b", "b", 1)]);
    (replacement["id"], replacement["version"]) = (9.into(), 1.into());
    assert_eq!(registry.refusal("a", &replacement).0 / 100, 422);
    assert_eq!(registry.get("/subjects/a/versions/1").unwrap()["id"], 1);
}

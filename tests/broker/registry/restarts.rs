//! What the registry remembers after a stop or a kill.

use serde_json::json;

use super::*;
use crate::harness::STOPS;
use crate::harness::registry::{Registry, json_schema, order, protobuf, record, referring};

#[test]
fn every_kind_of_change_outlives_the_process() {
    for stop in STOPS {
        let mut registry = Registry::start();
        (1..=4).for_each(|number| assert_eq!(registry.register("orders", &order(number)), Ok(number.into())));
        let cart = referring(record("Cart", &[("order", "Order")]), &[("Order", "orders", 1)]);
        registry.register("carts", &cart).unwrap();
        registry.register("json", &json_schema(json!({"type": "object"}))).unwrap();
        registry.register("proto", &protobuf("message Order { int32 id = 1; }")).unwrap();
        registry.delete("/subjects/orders/versions/2").unwrap();
        registry.purge("/subjects/orders/versions/3");
        registry.delete("/subjects/json").unwrap();
        for path in ["/config", "/config/orders", "/config/carts"] {
            registry.put(path, &json!({"compatibility": "FULL", "normalize": true})).unwrap();
        }
        registry.delete("/config/carts").unwrap();
        registry.put("/mode/proto", &json!({"mode": "READONLY"})).unwrap();

        let paths = ["/schemas", "/schemas?deleted=true", "/config", "/config/orders", "/mode/proto"];
        let before = paths.map(|path| registry.get(path).unwrap());
        stop(&mut registry.ottla);
        registry.ottla.restart();
        assert_eq!(paths.map(|path| registry.get(path).unwrap()), before);

        assert_eq!(registry.get("/config/carts"), Err(NO_SUBJECT_CONFIG));
        assert_eq!(registry.delete("/subjects/orders/versions/1"), Err(REFERENCE_EXISTS));
        assert_eq!(registry.register("orders", &record("Order", &[("field4", "string")])), Err(INCOMPATIBLE));
        assert_eq!(registry.post("/subjects/carts", &cart).unwrap()["id"], 5);
    }
}

#[test]
fn the_id_of_a_purged_schema_is_not_given_out_again_after_any_number_of_restarts() {
    let mut registry = Registry::start();
    for (number, stop) in (1..).zip(STOPS.repeat(2)) {
        assert_eq!(registry.register("orders", &order(number)), Ok(number.into()));
        registry.purge("/subjects/orders");
        for _ in 0..2 {
            stop(&mut registry.ottla);
            registry.ottla.restart();
        }
    }
}

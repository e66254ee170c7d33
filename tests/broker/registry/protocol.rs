//! HTTP itself: content types, unknown routes, and requests that a browser makes for another site.

use serde_json::json;

use crate::harness::registry::{Registry, order};

#[test]
fn a_body_may_have_any_of_confluents_content_types_and_no_other() {
    let registry = Registry::start();
    let post = |content_type| {
        let body = order(1).to_string();
        registry.ottla.http().send(
            "POST",
            "/subjects/a/versions",
            &[("Content-Type", content_type)],
            body.as_bytes(),
        )
    };
    for content_type in ["text/plain", "application/x-www-form-urlencoded"] {
        let response = post(content_type);
        assert_eq!((response.status, &response.json()["error_code"]), (415, &json!(415)), "{content_type}");
    }
    assert_eq!(registry.get("/subjects"), Ok(json!([])));
    for content_type in [
        "application/vnd.schemaregistry.v1+json",
        "application/vnd.schemaregistry+json",
        "application/json; charset=utf-8",
        "application/octet-stream",
    ] {
        assert_eq!(post(content_type).json()["id"], 1, "{content_type}");
    }
}

#[test]
fn a_client_that_accepts_only_plain_json_gets_it() {
    let registry = Registry::start();
    let response = registry.ottla.http().send("GET", "/subjects", &[("Accept", "application/json")], b"");
    assert_eq!((response.content_type.as_str(), response.json()), ("application/json", json!([])));
}

#[test]
fn a_route_or_method_that_is_not_served_is_refused_in_json() {
    let registry = Registry::start();
    for path in ["/associations/resources/-/orders?resourceType=topic", "/subjects/a/b/c", "/exporters"] {
        assert_eq!(registry.send("GET", path, b""), Err((404, "HTTP 404 Not Found".into())));
    }
    assert_eq!(registry.put("/subjects", &json!({})), Err(405));
}

#[test]
fn paths_and_flags_are_read_as_leniently_as_confluent_does() {
    let registry = Registry::start();
    registry.register("orders", &order(1)).unwrap();
    registry.delete("/subjects/orders").unwrap();
    // Python writes `True`, and a URL that ends in a slash is common in scripts.
    for path in ["/subjects?deleted=True", "/subjects/?deleted=true", "/subjects?deleted=true&unknown=1"] {
        assert_eq!(registry.get(path), Ok(json!(["orders"])), "{path}");
    }
    assert_eq!(registry.get("/config/"), Ok(json!({"compatibilityLevel": "BACKWARD"})));
}

#[test]
fn a_page_of_another_site_can_neither_read_nor_change_the_registry() {
    let registry = Registry::start();
    registry.register("orders", &order(1)).unwrap();
    let (http, own) = (registry.ottla.http(), registry.ottla.http_url());
    let port = own.rsplit_once(':').unwrap().1;

    for header in [
        ("Origin", "http://other.example"),
        ("Origin", "null"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", &format!("{own}.other.example")),
        ("Host", &format!("other.example:{port}")),
        ("Host", "127.0.0.1.other.example"),
    ] {
        for (method, path) in [("GET", "/subjects"), ("DELETE", "/subjects/orders")] {
            let response = http.send(method, path, &[header], b"");
            assert_eq!(response.status, 403, "{header:?}");
            assert!(!response.text.contains("orders"), "{}", response.text);
        }
    }
    // A name without a dot is a container's or this machine's, which no other site can have.
    for header in [("Origin", own), ("Host", &format!("localhost:{port}")), ("Host", "kafka:8081")] {
        assert_eq!(http.send("GET", "/subjects", &[header], b"").json(), json!(["orders"]), "{header:?}");
    }
}

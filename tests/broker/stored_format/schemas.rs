//! Stored schemas, with their contexts and contracts.

use serde_json::json;
use testkit::Ottla;
use testkit::batch::{Batch, Record};

use super::{check_story, put_sample};
use crate::harness::piped::tool;
use crate::harness::registry::{json_schema, order, protobuf, record, referring, with};
use crate::harness::{start, stop};

/// Every format, a reference, both kinds of deleted version, settings, and a topic that validates.
fn fill_schemas(ottla: &Ottla) {
    let http = ottla.http();
    let registered = [
        ("orders-value", order(1)),
        ("orders-value", order(2)),
        ("invoices", referring(record("Invoice", &[("order", "Order")]), &[("Order", "orders-value", 2)])),
        ("proto", protobuf("message Note { string text = 1; }")),
        ("json", json_schema(json!({"type": "string"}))),
        ("purged", order(3)),
    ];
    for (id, (subject, schema)) in (1..).zip(registered) {
        assert_eq!(http.post(&format!("/subjects/{subject}/versions"), &schema).json()["id"], id);
    }
    for path in ["orders-value/versions/1", "purged", "purged?permanent=true"] {
        assert_eq!(http.delete(&format!("/subjects/{path}")).status, 200);
    }
    http.put("/config", &json!({"compatibility": "FULL"}));
    http.put("/config/proto", &json!({"compatibility": "NONE", "normalize": true}));
    http.put("/mode/json", &json!({"mode": "READONLY"}));
    ottla.client().create_topic("orders", 1, &[("ottla.schema.validation.payload", "true")]).unwrap();
}

fn assert_schemas_whole(ottla: &Ottla) {
    let http = ottla.http();
    for (path, expected) in [
        ("/subjects?deleted=true", json!(["invoices", "json", "orders-value", "proto"])),
        ("/subjects/orders-value/versions", json!([2])),
        ("/subjects/orders-value/versions?deleted=true", json!([1, 2])),
        ("/subjects/orders-value/versions/2/referencedby", json!([3])),
        ("/config", json!({"compatibilityLevel": "FULL"})),
        ("/config/proto", json!({"compatibilityLevel": "NONE", "normalize": true})),
        ("/mode/json", json!({"mode": "READONLY"})),
    ] {
        assert_eq!(http.get(path).json(), expected, "{path}");
    }
    // A serializer finds its id by the schema's text, so the stored one must still be what this version prints.
    for (subject, schema, id) in [
        ("orders-value", order(2), 2),
        ("proto", protobuf("message Note { string text = 1; }"), 4),
        ("json", json_schema(json!({"type": "string"})), 5),
    ] {
        assert_eq!(http.post(&format!("/subjects/{subject}"), &schema).json()["id"], id, "{subject}");
    }
    assert_eq!(http.post("/subjects/new/versions", &order(3)).json()["id"], 7);
    let passes = |value: &[u8]| ottla.client().produce("orders", 0, &Batch::of_values([value])).is_ok();
    assert!(passes(&[0, 0, 0, 0, 2, 42]) && !passes(&[0, 0, 0, 0, 2]));
}

#[test]
fn format_1_with_schemas_opens_whole() {
    check_story("format-1-schemas", fill_schemas, assert_schemas_whole);
}

fn contract() -> serde_json::Value {
    let schema = with(order(2), "metadata", json!({"properties": {"team": "data"}, "tags": {"**": ["PII"]}}));
    with(schema, "ruleSet", json!({"domainRules": [{"name": "any", "type": "CEL", "expr": "true"}]}))
}

fn fill_contexts(ottla: &Ottla) {
    let http = ottla.http();
    for (subject, schema) in [("orders", order(1)), (":.eu:orders", contract()), (":.us:orders", order(1))] {
        assert_eq!(http.post(&format!("/subjects/{subject}/versions"), &schema).json()["id"], 1);
    }
    for path in ["/subjects/:.us:orders", "/subjects/:.us:orders?permanent=true", "/contexts/.us"] {
        assert!(http.delete(path).status < 300);
    }
    http.put("/config/sales", &json!({"alias": ":.eu:orders", "compatibilityGroup": "team"}));
    http.put("/config/:.eu:", &json!({}));
}

fn assert_contexts_whole(ottla: &Ottla) {
    let http = ottla.http();
    assert_eq!(http.get("/contexts").json(), json!([".", ".eu"]));
    assert_eq!(http.post("/subjects/sales", &contract()).json()["subject"], ":.eu:orders");
    assert_eq!(http.get("/schemas/ids/1").json()["schema"], order(1)["schema"]);
    assert_eq!(http.get("/config/:.eu:").status, 200);
    assert_eq!(http.post("/subjects/:.us:orders/versions", &order(1)).json()["id"], 2);
}

/// ottla 0.1.0 wrote this sample, and no later version can. `User` (id 2) referred to `Addr` with a zip, and `Bill` (id 4)
/// to `Money`. All were soft-deleted. Then `Addr` was erased and replaced (id 5), and `Money` was registered again.
#[test]
fn format_1_with_references_to_erased_versions_gets_them_back() {
    let mut ottla = start("");
    put_sample(&mut ottla, "format-1-lost-references");
    let assert_repaired = |ottla: &Ottla| {
        let get = |path: &str| ottla.http().get(path).json();
        for (id, subject, field) in [(2, "addr", "zip"), (4, "money", "cents")] {
            let version = &get(&format!("/schemas/ids/{id}"))["references"][0]["version"];
            let referred_to = get(&format!("/subjects/{subject}/versions/{version}?deleted=true"));
            assert!(referred_to["schema"].as_str().unwrap().contains(field), "{referred_to}");
        }
        assert_eq!(get("/subjects/addr/versions/latest")["id"], 5);
        assert_eq!(get("/subjects/money/versions"), json!([2]));
    };

    ottla.restart();

    ottla.wait_for_log(&["schema 2 refers to version 1 of \"addr\"", "restored"]);
    assert_repaired(&ottla);
    stop(&mut ottla);
    ottla.restart();
    assert_repaired(&ottla);
    assert_eq!(ottla.http().get("/subjects/addr/versions?deleted=true").json(), json!([1, 2]));
}

#[test]
fn format_1_with_contexts_and_contracts_opens_whole() {
    check_story("format-1-contexts", fill_contexts, assert_contexts_whole);
}

/// This sample has the GUIDs and the printed forms of ottla 0.1.0, and an Avro schema that is now refused as new.
#[test]
fn format_1_with_early_schemas_still_finds_them_by_text_and_by_their_old_guids() {
    let mut ottla = start("");
    put_sample(&mut ottla, "format-1-early-schemas");
    ottla.restart();

    let bill = "package shop; message Bill { Line line = 1; .shop.Line tip = 2; shop.Line tax = 3; } \
                message Line { string text = 1; }";
    let year = r#"{"type":"record","name":"Año","fields":[{"name":"day","type":"int","default":"first"}]}"#;
    let price = json!({"schemaType": "JSON", "schema": r#"{"type":"number","maximum":19.90,"minimum":1e2}"#});
    for (id, subject, schema, guid) in [
        (1, "avro", json!({"schema": year}), "5e9e3c9d-e95a-f7de-9a91-1be71ea3ba5d"),
        (2, "json", price, "20f17e7a-c252-a087-6725-e1371417dcc7"),
        (3, "proto", protobuf(bill), "234b9d9d-d23c-bffb-2b37-022057fdf307"),
    ] {
        for path in [format!("/subjects/{subject}"), format!("/subjects/{subject}/versions")] {
            assert_eq!(ottla.http().post(&path, &schema).json()["id"], id, "{path}");
        }
        assert_eq!(ottla.http().get(&format!("/schemas/guids/{guid}/ids")).json()[0]["id"], id);
    }
}

/// The sample has `Order { map counts; message Line { name }; message Note { text } }`, in which the map's entry counts
/// as the first nested message.
#[test]
fn format_1_with_an_early_map_keeps_its_message_indexes_in_the_tools_and_in_copies() {
    let mut ottla = start("");
    put_sample(&mut ottla, "format-1-early-map");
    ottla.restart();
    let write_line = |ottla: &Ottla| {
        // These are the id 1, the message indexes [0, 1], and a string in field 1.
        let record = Record::value(b"\0\0\0\0\x01\x04\x00\x02\x0a\x03tea");
        ottla.client().create_topic("orders", 1, &[]).unwrap();
        ottla.client().produce("orders", 0, &Batch::new([record])).unwrap();
    };
    write_line(&ottla);

    let (loaded, copied) = (start(""), start(""));
    tool(&loaded, "load -").with_pipe(tool(&ottla, "dump").run().stdout()).stdout();
    for (from, to) in [(&ottla, &copied), (&copied, &ottla)] {
        tool(&ottla, &format!("schemas copy --from {} --to {}", from.http_url(), to.http_url()))
            .run()
            .stdout();
    }
    write_line(&copied);

    for each in [&ottla, &loaded, &copied] {
        let printed = tool(each, "consume --topic orders --from-beginning --until-end").run().stdout();
        assert_eq!(printed, "{\"name\":\"tea\"}\n");
    }
}

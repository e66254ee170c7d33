//! `ottla dump`, and the three ways to load what it writes.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testkit::batch::{Batch, Record};
use testkit::{Ottla, wait_until};

use crate::harness::piped::tool;
use crate::harness::program::{ANY_PORT, Shell};
use crate::harness::registry::{json_schema, order, referring};
use crate::harness::transactional::Transactional;
use crate::harness::{HOUR_MS, STOPS, now_ms, start, write};

const BY_HAND: &str = r#"# Two orders, of which billing has seen one.
{"topic": "orders", "partitions": 2, "config": {"max.message.bytes": 9000}}
{"subject": "orders-value", "type": "JSON", "schema": {"type": "object", "required": ["id"]}}

{"topic": "orders", "value": {"id": 1}}
{"topic": "orders", "value": {"id": 2}, "headers": {"trace": "abc"}}
{"group": "billing", "topic": "orders", "offset": 1}
"#;

fn post(ottla: &Ottla, fixture: &str) -> testkit::Response {
    ottla.http().send("POST", "/api/load", &[], fixture.as_bytes())
}

/// Loads through the Kafka client, and in the broker's process.
const LOADS: [fn(&Ottla, &str); 2] = [
    |ottla, fixture| drop(tool(ottla, "load -").with_pipe(fixture).stdout()),
    |ottla, fixture| assert_eq!(post(ottla, fixture).json()["message"], Value::Null),
];

fn dump(ottla: &Ottla, more: &str) -> String {
    tool(ottla, format!("dump {more}").trim()).run().stdout()
}

fn values(ottla: &Ottla, topic: &str) -> String {
    tool(ottla, &format!("consume --topic {topic} --until-end")).run().stdout()
}

fn register(ottla: &Ottla, subject: &str, schema: &Value) -> Value {
    let response = ottla.http().post(&format!("/subjects/{subject}/versions"), schema);
    assert_eq!(response.status, 200, "{}", response.text);
    response.json()
}

fn framed(schema: &Value, payload: &str) -> Vec<u8> {
    [&[0], &(schema["id"].as_u64().unwrap() as u32).to_be_bytes()[..], payload.as_bytes()].concat()
}

fn commit(ottla: &Ottla, group: &str, offset: i64) {
    let mut client = ottla.client();
    client.find_coordinator(group).unwrap();
    client.commit(group, "orders", 0, offset).unwrap();
}

#[test]
fn a_short_file_by_hand_loads_and_its_dump_loads_to_the_same_dump() {
    for load in LOADS {
        let (first, second) = (start("--faults"), start("--faults"));
        load(&first, BY_HAND);
        assert_eq!(values(&first, "orders"), "{\"id\":1}\n{\"id\":2}\n");
        assert_eq!(first.client().committed("billing", "orders", 0), Ok(1));
        assert_eq!(first.client().topic_setting("orders", "max.message.bytes").unwrap(), "9000");

        let dumped = dump(&first, "");
        load(&second, &dumped);

        assert_eq!(dumped.lines().count(), 5, "{dumped}");
        assert_eq!(dump(&second, ""), dumped);
    }
}

#[test]
fn schemas_keep_their_meaning_in_a_registry_that_has_others() {
    let source = start("--topic orders");
    source.http().put("/config/orders-value", &json!({"compatibility": "NONE"}));
    register(&source, "money", &json_schema(json!({"type": "integer"})));
    let old = register(&source, "orders-value", &json_schema(json!({"type": "string"})));
    let priced = referring(json_schema(json!({"$ref": "money.json"})), &[("money.json", "money", 1)]);
    let priced = register(&source, "orders-value", &priced);
    let gone = register(&source, "orders-value", &json_schema(json!({"type": "array"})));
    let foreign = register(&source, "elsewhere", &json_schema(json!({"type": "boolean"})));
    register(&source, "unrelated", &order(1));
    source.http().delete("/subjects/orders-value/versions/3");
    source.http().put("/config/orders-value", &json!({"compatibility": "FULL"}));
    let pill = framed(&old, "not JSON");
    let stored = [framed(&old, "\"a\""), framed(&priced, " 5"), framed(&gone, "[]"), pill.clone()];
    write(&mut source.client(), "orders", &stored);
    let guid: uuid::Uuid = foreign["guid"].as_str().unwrap().parse().unwrap();
    let headers = vec![("__value_schema_id".into(), Some([&[1], &guid.as_bytes()[..]].concat().into()))];
    source.client().produce("orders", 0, &Batch::new([Record { headers, ..Record::value("true") }])).unwrap();
    let dumped = dump(&source, "");
    assert!(!dumped.contains("unrelated"), "{dumped}");

    for load in LOADS {
        let target = start("--faults");
        register(&target, "money", &json_schema(json!({"type": "integer", "minimum": 100})));
        register(&target, "other", &order(2));

        load(&target, &dumped);

        let records = tool(&target, "consume --topic orders --until-end --json").run().json_lines();
        let decoded = Vec::from_iter(records.iter().map(|record| record["value"].clone()));
        assert_eq!(decoded, [json!("a"), json!(5), json!([]), Value::Null, json!(true)]);
        assert_eq!(records[3]["value_base64"], BASE64_STANDARD.encode(&pill));
        let latest = target.http().get("/subjects/orders-value/versions/latest").json();
        assert_eq!(
            (&latest["id"], &latest["references"][0]["version"]),
            (&records[1]["schema_id"], &json!(2))
        );
        assert_ne!(latest["id"], priced["id"]);
        assert_eq!(target.http().get("/config/orders-value").json()["compatibilityLevel"], "FULL");
    }
}

#[test]
fn each_group_resumes_at_the_same_record_across_gaps_and_earlier_records() {
    let source = start("--topic orders");
    let mut client = source.client();
    let mut producer = Transactional::init(&mut client, "writer", 60_000);
    // Each record is followed by its marker, so "c" is at offset 4.
    for (value, commits) in
        [("a", true), ("b", true), ("c", true), ("aborted", false), ("d", true), ("x", false)]
    {
        producer.write(&mut client, "orders", value).unwrap();
        producer.end(&mut client, commits).unwrap();
    }
    let groups = [("before", 0, 2), ("at-c", 4, 3), ("in-a-gap", 5, 4), ("at-the-end", 12, 5)];
    for (group, offset, _) in groups {
        commit(&source, group, offset);
    }
    let dumped = dump(&source, "--last 3 --topic ord.*");

    for load in LOADS {
        let target = start("--faults --topic orders");
        write(&mut target.client(), "orders", &["own", "own"]);

        load(&target, &dumped);

        assert_eq!(values(&target, "orders"), "own\nown\nb\nc\nd\n");
        for (group, _, mapped) in groups {
            assert_eq!(target.client().committed(group, "orders", 0), Ok(mapped), "{group}");
        }
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_changes_nothing() {
    let ottla = start("--faults --topic held");
    register(&ottla, "held-value", &json_schema(json!({"type": "string"})));
    let before = dump(&ottla, "");
    for (bad, cause) in [
        (r#"{"topic": "orders", "value": "#, "not JSON"),
        ("# A comment\r{}", "CR alone"),
        (r#"{"topic": "orders", "value": {}}"#, "id"),
        (r#"{"topic": "orders", "vaule": 1}"#, "vaule"),
        (r#"{"topic": "orders", "value": null, "partition": 2}"#, "no partition 2"),
        (r#"{"topic": "orders", "value": 1, "schema_id": 1}"#, "no schema above it has the id 1"),
        (r#"{"topic": "orders", "config": {"retention.mss": 1}}"#, "retention.mss"),
        (r#"{"topic": "orders", "config": {"retention.mz": 1}}"#, "did you mean retention.ms? Nothing"),
        (r#"{"topic": "__consumer_offsets", "value": "x"}"#, "internal"),
        (r#"{"subject": "new", "schema": {"type": "nothing"}}"#, "Invalid schema"),
        (r#"{"subject": "held-value", "type": "JSON", "schema": {"type": "integer"}}"#, "incompatible"),
        (r#"{"group": "audit", "topic": "orders", "partition": 7, "offset": 0}"#, "no partition 7"),
    ] {
        let fixture = format!("{BY_HAND}{bad}");
        tool(&ottla, "load -").with_pipe(&fixture).fails_with(&["line 8", cause, "Nothing was loaded"]);
        let response = post(&ottla, &fixture);
        assert!(
            response.status == 400 && response.text.contains("line 8") && response.text.contains(cause),
            "{response:?}"
        );
    }
    assert_eq!(dump(&ottla, ""), before);
    assert_eq!(ottla.http().get("/subjects").json(), json!(["held-value"]));
    assert_eq!(post(&start(""), BY_HAND).status, 403);
}

#[test]
fn a_file_from_windows_loads_as_a_clean_one_does() {
    let text = format!("\u{feff}{}", BY_HAND.trim_end().replace('\n', "\r\n"));
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let ottla = start("");
        tool(&ottla, "load -").with_file(bytes).stdout();
        assert_eq!(values(&ottla, "orders"), "{\"id\":1}\n{\"id\":2}\n");
    }
}

#[test]
fn old_records_keep_their_timestamps_and_outlive_retention() {
    let ottla = start("--set log.initial.task.delay.ms=0 --set log.retention.check.interval.ms=10");
    let long_ago = now_ms() - 30 * 24 * HOUR_MS;
    let fixture = format!(
        "{}\n{}",
        json!({"topic": "orders", "value": "old", "timestamp": long_ago}),
        json!({"topic": "new", "value": "v"})
    );

    tool(&ottla, "load -").with_pipe(fixture).stdout();

    // Two records that are as old, but come from producers, show that a whole round of retention has run.
    let mut client = ottla.client();
    for witness in ["first", "second"] {
        client.create_topic(witness, 1, &[]).unwrap();
        client.produce(witness, 0, &Batch::of_values(["old"]).at(long_ago)).unwrap();
        wait_until("retention", || client.offsets(witness, 0).unwrap().start == 1);
    }
    assert_eq!(client.read_batches("orders", 0).unwrap()[0].base_timestamp, long_ago);
    assert_eq!(client.topic_setting("new", "retention.ms").unwrap(), "604800000");
}

#[test]
fn a_kept_folder_gets_a_fixture_only_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("orders.jsonl");
    fs::write(&path, BY_HAND).unwrap();
    let mut ottla = Ottla::start_binary(crate::harness::BINARY, &["--load", path.to_str().unwrap()]);
    commit(&ottla, "billing", 2);

    for stop in STOPS {
        stop(&mut ottla);
        ottla.restart();
        assert_eq!(ottla.client().offsets("orders", 0).unwrap(), 0..2);
        assert_eq!(ottla.client().committed("billing", "orders", 0), Ok(2));
        fs::write(&path, format!("{BY_HAND}# Edited.\n")).unwrap();
    }
    ottla.wait_for_log(&["has changed since it was loaded"]);
}

#[test]
fn a_reset_brings_the_fixture_back_and_the_tools_still_find_the_registry() {
    let shell = Shell::new();
    fs::write(shell.path("orders.jsonl"), BY_HAND).unwrap();
    let ottla = shell.start(&format!("{ANY_PORT} --ephemeral --faults --load orders.jsonl"));
    write(&mut ottla.client(), "orders", &["later"]);

    assert_eq!(testkit::Http::new(ottla.http_url().unwrap()).post("/api/reset", &json!({})).status, 200);

    let consume = format!("consume --topic orders --until-end --bootstrap-server {}", ottla.address());
    assert_eq!(shell.command(&consume).output().unwrap().stdout, b"{\"id\":1}\n{\"id\":2}\n");
    assert_eq!(ottla.client().committed("billing", "orders", 0), Ok(1));
}

#[test]
fn a_bad_or_missing_fixture_stops_the_start() {
    let mut shell = Shell::new();
    fs::write(shell.path("bad.jsonl"), format!("{BY_HAND}[]")).unwrap();

    assert!(shell.refusal(&format!("{ANY_PORT} --load bad.jsonl")).contains("bad.jsonl: line 8"));
    assert!(shell.export("OTTLA_LOAD", "missing.jsonl").refusal(ANY_PORT).contains("missing.jsonl"));
}

#[tokio::test]
async fn an_embedded_broker_loads_inside_its_callers_runtime() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, BY_HAND).unwrap();

    let broker = ottla::Broker::builder().load(&file).start().unwrap();

    assert_eq!(testkit::Client::connect(broker.bootstrap_servers()).offsets("orders", 0).unwrap(), 0..2);
}

use testkit::batch::{Batch, Record};

use super::{Seed, try_seeds};
use crate::fuzz::http::{FIXTURE, PARSERS, TOPIC_ID};

const ROUTES: [&str; 24] = [
    "GET /api/topics/orders/records?partition=0&offset=0&limit=5&key=o-1&contains=1",
    "GET /api/topics/orders/records?cursor=0.1_1.0",
    "GET /api/groups/billing",
    "GET /api/requests?api=Produce&topic=orders&limit=3",
    "GET /console/topics/orders/records?start=oldest&key=o-&header=trace%3Dabc&text=2&field=id%3D2&exact=1",
    "GET /console/topics/orders/records?start=time&at=2026-03-01T14:30:00Z&partition=0-1&cursor=0.1&back=1",
    "GET /console/topics/orders/record?partition=0&offset=1",
    "GET /console/schema?subject=orders-value&version=1",
    "GET /console/group?id=billing&skip=0",
    "GET /schemas?subjectPrefix=:*:&deleted=true&offset=0&limit=5",
    "GET /schemas/ids/1?format=resolved",
    "GET /contexts/./subjects/orders-value/versions/latest",
    "POST /api/topics/orders/records\n[{\"key\": \"o-3\", \"value\": {\"id\": 3}, \"headers\": {\"a\": \"b\"}}]",
    "POST /api/clock/advance\n{\"by\": \"8d\"}",
    "POST /subjects/:.shop:notes/versions?normalize=true\n{\"schemaType\": \"JSON\", \"schema\": \"{}\"}",
    "POST /subjects/carts/versions\n{\"schema\": \"[\\\"Order\\\"]\", \"metadata\": {\"properties\": {\"a\": \"b\"}}, \
     \"references\": [{\"name\": \"Order\", \"subject\": \"orders-value\", \"version\": 1}]}",
    "POST /compatibility/subjects/orders-value/versions/1?verbose=true\n{\"schema\": \"\\\"int\\\"\"}",
    "PUT /config/orders-value\n{\"compatibility\": \"FULL_TRANSITIVE\", \"normalize\": true}",
    "PUT /mode/orders-value?force=true\n{\"mode\": \"READONLY\"}",
    "DELETE /subjects/orders-value/versions/1?permanent=false",
    "POST /console/topics\nname=notes&partitions=2",
    "POST /console/topics/orders\nform=grow&partitions=3",
    "POST /console/topics/orders/settings\nname=retention.ms&value=1000",
    "POST /console/topics/orders/produce\nkey=o-3&value=%7B%22id%22%3A3%7D&headers=a%3Db&partition=1",
];

const FAULTS: [&str; 3] = [
    r#"{"api": "Produce", "topic": "ord*", "partition": 0, "action": "error", "error": "NOT_ENOUGH_REPLICAS", "times": 2}"#,
    r#"{"topic": "(a|b)[0-9]+", "client_id": "app", "action": "delay", "ms": 5, "after": 1, "probability": 0.5, "seed": 1}"#,
    r#"{"api": "SchemaRegistry", "action": "error", "status": 503}"#,
];

const OTHER_FIXTURE: &str = r#"# Notes
{"topic": "notes", "config": {"cleanup.policy": "compact", "retention.ms": 1000}}
{"subject": "notes-value", "type": "PROTOBUF", "id": 7, "schema": "syntax = \"proto3\"; message Note { string text = 1; }"}
{"topic": "notes", "key": "a", "value": {"text": "b"}, "schema_id": 7, "offset": 5, "timestamp": 1000}
{"topic": "orders", "partition": 1, "key_base64": "AAEC", "value": null}
{"group": "readers", "topic": "notes", "partition": 0, "offset": 6}
"#;

/// Each has the format, the kind of question, and the question in postcard's encoding, where zeros fit any field.
fn peer_questions() -> Vec<Seed> {
    let (asker, zeros): (&[u8], &[u8]) = (&[0, 0, 127, 0, 0, 1], &[0; 16]);
    let batch = Batch::new(vec![Record::keyed([1], vec![2])]).encode();
    let mut questions = vec![
        [&[0, 0], asker, b"\x03GET\x13/api/groups/billing", zeros].concat(),
        [&[0, 1], TOPIC_ID, &[0, batch.len() as u8], &batch[..], zeros].concat(),
    ];
    questions.extend((2..=6).map(|kind| [&[0, kind], asker, zeros].concat()));
    questions.extend((7..=17).map(|kind| [&[0, kind, 1], TOPIC_ID, zeros].concat()));
    questions.into_iter().map(|question| ("peer", question)).collect()
}

#[test]
fn no_request_to_the_http_port_panics() {
    let mut seeds: Vec<Seed> = ROUTES.map(|request| ("route", request.into())).into();
    seeds.extend(FAULTS.map(|rule| ("fault", rule.into())));
    let utf_16 = format!("\u{feff}{FIXTURE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    seeds.extend([("fixture", FIXTURE.into()), ("fixture", OTHER_FIXTURE.into()), ("fixture", utf_16)]);
    seeds.extend(peer_questions());
    try_seeds("http", PARSERS, &seeds, 3);
}

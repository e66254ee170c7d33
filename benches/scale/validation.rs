//! What schema validation costs the broker: the same records with none, by id, and with the payload.

use serde_json::{Value, json};
use testkit::batch::Batch;
use testkit::{Http, reserve_port};

use crate::common::options::Options;
use crate::common::payload::Payload;
use crate::common::producers::{Limit, PIPELINED, Producers};
use crate::common::server::Server;
use crate::common::table::Target::Beside;
use crate::common::table::{Table, measure};
use crate::common::topic::Topic;

const OFF: &str = "off";
const ON: &str = "on";
const BY_ID: (&str, &str) = ("confluent.value.schema.validation", "true");
const WITH_PAYLOAD: (&str, &str) = ("ottla.schema.validation.payload", "true");
const RECORDS_IN_BATCH: usize = 100;

const ORDER: &str = "5f0c2a9e7b3d4e61";
const ITEMS: [&str; 3] = ["a blue teapot", "two cups", "a tin of green tea"];
const CENTS: u8 = 42;

/// One order, in one format.
struct Sample {
    /// By id, and with the payload.
    rows: [&'static str; 2],
    schema: Value,
    payload: Vec<u8>,
}

/// Every number here fits in a varint of one byte.
fn avro() -> Sample {
    let schema = json!({"type": "record", "name": "Order", "fields": [
        {"name": "order", "type": "string"},
        {"name": "cents", "type": "long"},
        {"name": "items", "type": {"type": "array", "items": "string"}},
    ]});
    let text = |text: &str| [&[2 * text.len() as u8], text.as_bytes()].concat();
    Sample {
        rows: ["Avro, by id", "Avro, with the payload"],
        schema: json!({"schema": schema.to_string()}),
        payload: [text(ORDER), vec![2 * CENTS, 2 * ITEMS.len() as u8], ITEMS.map(text).concat(), vec![0]]
            .concat(),
    }
}

fn protobuf() -> Sample {
    let schema = r#"syntax = "proto3"; message Order { string order = 1; int64 cents = 2; repeated string items = 3; }"#;
    let text = |field: u8, text: &str| [&[field << 3 | 2, text.len() as u8], text.as_bytes()].concat();
    let (first_message, items) = (vec![0], ITEMS.map(|item| text(3, item)).concat());
    Sample {
        rows: ["Protobuf, by id", "Protobuf, with the payload"],
        schema: json!({"schemaType": "PROTOBUF", "schema": schema}),
        payload: [first_message, text(1, ORDER), vec![2 << 3, CENTS], items].concat(),
    }
}

fn json_schema() -> Sample {
    let schema = json!({"type": "object", "required": ["order", "cents"], "properties": {
        "order": {"type": "string"},
        "cents": {"type": "integer"},
        "items": {"type": "array", "items": {"type": "string"}},
    }});
    Sample {
        rows: ["JSON, by id", "JSON, with the payload"],
        schema: json!({"schemaType": "JSON", "schema": schema.to_string()}),
        payload: json!({"order": ORDER, "cents": CENTS, "items": ITEMS}).to_string().into(),
    }
}

pub fn cost(options: &Options) -> Table {
    let mut table =
        Table::new(format!("Schema validation, {RECORDS_IN_BATCH} records to a batch"), &[OFF, ON], ON);
    let address = format!("127.0.0.1:{}", reserve_port());
    let (server, http) = (Server::ottla(&["--http", &address]), Http::new(&format!("http://{address}")));
    for sample in [avro(), protobuf(), json_schema()] {
        let rows = sample.rows.map(|name| measure(name, "CPU ns/record", &[Beside(OFF)]));
        let round = |settings| nanos_per_record(&server, &http, &sample, settings, options.pick(5000, 200));
        for _ in 0..options.pick(5, 1) {
            let off = round(&[]);
            for (row, on) in rows.into_iter().zip([round(&[BY_ID]), round(&[BY_ID, WITH_PAYLOAD])]) {
                table.add(row, OFF, off);
                table.add(row, ON, on);
            }
        }
    }
    table
}

fn nanos_per_record(
    server: &Server,
    http: &Http,
    sample: &Sample,
    settings: &[(&'static str, &'static str)],
    batches: usize,
) -> f64 {
    let topic = Topic::create_with(server, 1, settings);
    let registered = http.post(&format!("/subjects/{}-value/versions", topic.name.as_str()), &sample.schema);
    let id = registered.json()["id"].as_u64().expect("a schema's id") as u32;
    let value = [&[0][..], &id.to_be_bytes(), &sample.payload].concat();

    // A check that does not run would look cheap.
    let is_refused =
        |value: &[u8]| server.client().produce(&topic.name, 0, &Batch::of_values([value])).is_err();
    assert!(!settings.contains(&BY_ID) || is_refused(&value[1..]), "a record with no id is refused");
    assert!(
        !settings.contains(&WITH_PAYLOAD) || is_refused(&value[..value.len() - 1]),
        "a cut one is refused"
    );

    let payload = Payload {
        batch: Batch::of_values([&value; RECORDS_IN_BATCH]).encode(),
        records: RECORDS_IN_BATCH,
        value_bytes: RECORDS_IN_BATCH * value.len(),
    };
    let mut producer = Producers::connect(server, &topic, 1, &payload);
    server.usage().wait_until_quiet();
    let (_, cost) = server.usage().during(|| producer.run(PIPELINED, Limit::requests(batches)));
    producer.verify(server, &topic);
    topic.delete(server);
    cost.cpu.as_nanos() as f64 / (batches * RECORDS_IN_BATCH) as f64
}

//! kafka-get-offsets and kafka-delete-records.

use compat_tests::protocol::Record;
use compat_tests::records::{assert_filled, in_sequence};
use compat_tests::{Broker, Topic};
use serde_json::json;
use tempfile::NamedTempFile;
use testkit::batch::Codec;

use crate::tool::{Tool, assert_says};

/// `PARTITION:OFFSET` for each partition that has an answer.
fn offsets_at(broker: &Broker, topic: &Topic<'_>, time: &str) -> Vec<String> {
    let args = format!("--topic {} --time {time}", topic.name);
    let output = Tool::at(broker, "GetOffsetShell").args(&args).succeeds();
    output.lines().map(|line| line.replace(&format!("{}:", topic.name), "")).collect()
}

#[test]
fn offsets_are_found_at_the_end_and_by_time() {
    let broker = Broker::start();
    let topic = broker.create_topic(2);
    let records = in_sequence(vec![Record::default(); 8]);
    topic.append(0, Codec::Lz4, &records);
    topic.append(1, Codec::None, &records[..3]);

    assert_eq!(offsets_at(&broker, &topic, "latest"), ["0:8", "1:3"]);
    assert_eq!(offsets_at(&broker, &topic, &(records[4].timestamp + 1).to_string()), ["0:5"]);
}

#[test]
fn deleting_records_moves_the_earliest_offset() {
    let broker = Broker::start();
    let topic = broker.create_topic(2);
    topic.fill(&[0, 1], 0..6);
    topic.fill(&[0, 1], 6..10);
    let plan = NamedTempFile::new().unwrap();
    let partitions = json!([{ "topic": topic.name, "partition": 1, "offset": 6 }]);
    serde_json::to_writer(&plan, &json!({ "version": 1, "partitions": partitions })).unwrap();

    let output =
        Tool::at(&broker, "DeleteRecordsCommand").args("--offset-json-file").arg(plan.path()).succeeds();

    assert_says(&output, &format!("partition: {}-1\tlow_watermark: 6\n", topic.name));
    assert_eq!(offsets_at(&broker, &topic, "earliest"), ["0:0", "1:6"]);
    assert_filled(&topic.records(1), &[1], 6..10);
}

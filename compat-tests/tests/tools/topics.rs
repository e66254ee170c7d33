//! kafka-topics.

use compat_tests::{Broker, unique_name};
use testkit::wait_until;

use crate::tool::{Tool, assert_says, values};

fn topics(broker: &Broker, args: &str) -> Tool {
    Tool::at(broker, "TopicCommand").args(args)
}

#[test]
fn a_created_topic_is_described_with_its_partitions_and_settings() {
    let broker = Broker::start();
    let name = unique_name("orders");
    topics(&broker, &format!("--create --topic {name} --partitions 3 --config retention.ms=3600000"))
        .succeeds();
    broker.topic(&name).wait_for_partitions(3);

    // Fewer than it has, so that the tool must follow the cursor to a second page.
    let describe = format!("--describe --topic {name} --partition-size-limit-per-response 2");
    let description = topics(&broker, &describe).succeeds();

    assert_eq!(values(&description, "PartitionCount:"), ["3"]);
    assert_eq!(values(&description, "ReplicationFactor:"), ["1"]);
    assert_says(&description, "retention.ms=3600000");
    assert_eq!(values(&description, "Partition:"), ["0", "1", "2"]);
    for label in ["Leader:", "Replicas:", "Isr:"] {
        assert_eq!(values(&description, label), ["1"; 3], "{label}");
    }
}

#[test]
fn topics_are_grown_deleted_and_listed() {
    let broker = Broker::start_unshared();
    let (kept, deleted) = (broker.create_topic(1), broker.create_topic(1));

    topics(&broker, &format!("--alter --topic {} --partitions 4", kept.name)).succeeds();
    kept.wait_for_partitions(4);
    topics(&broker, &format!("--delete --topic {}", deleted.name)).succeeds();
    wait_until("the topic to go", || deleted.partition_count().is_none());

    assert_eq!(topics(&broker, "--list").succeeds().trim(), kept.name);
}

#[test]
fn creating_a_topic_twice_fails_with_the_reason() {
    let broker = Broker::start();
    let name = broker.create_topic(1).name;

    let output = topics(&broker, &format!("--create --topic {name}")).fails();

    assert_says(&output, &format!("Topic '{name}' already exists."));
}

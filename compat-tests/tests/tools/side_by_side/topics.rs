//! `ottla topics` beside `kafka-topics`.

use testkit::wait_until;

use super::Pair;
use crate::tool::values;

const FAILED: &str = "Error while executing topic command : ";

pub fn compare(pair: &mut Pair) {
    assert_eq!(pair.same("topics --list", ""), "\n");
    create(pair);
    read(pair);
    alter_and_delete(pair);
    for options in [
        "--topic a",
        "--list --describe",
        "--list --nonsense",
        "--create",
        "--create --topic a --partitions 1 --replica-assignment 1",
        "--create --topic a --if-exists",
        "--alter --topic a",
        "--alter --topic a --partitions 2 --config retention.ms=1",
        "--describe --if-exists",
        "--describe --topics-with-overrides --unavailable-partitions",
        "--delete --topic a --exclude-internal",
    ] {
        pair.both_refuse(&format!("topics {options}"));
    }
}

fn create(pair: &mut Pair) {
    for (options, expected) in [
        ("@-plain", "Created topic @-plain."),
        ("@-plain", "Topic '@-plain' already exists."),
        ("@-plain --if-not-exists", ""),
        (
            "@.set --partitions 3 --replication-factor 1 --config retention.ms=5000 --config cleanup.policy=compact,delete",
            "WARNING",
        ),
        ("@-placed --replica-assignment 1,1", "Created"),
        ("@-bad --partitions 0", "greater than 0"),
        ("@-bad --replication-factor -1", "between 1 and 32767"),
        ("@-bad --replication-factor 3", FAILED),
        ("@-bad --replica-assignment 1:1", "duplicate entries: 1"),
        ("@-bad --replica-assignment 1,1:2", "different replication factor"),
        ("@-bad --replica-assignment x", "For input string"),
        ("@-bad --config retention.ms", "key=val"),
        ("@-bad --config retention.ms=", "key=val"),
        ("@/bad", FAILED),
    ] {
        pair.same(&format!("topics --create --topic {options}"), expected);
    }
    for setting in ["no.such.setting=1", "retention.ms=soon"] {
        pair.both_fail(&format!("topics --create --topic @-bad --config {setting}"), FAILED);
    }
    // Kafka's tool has this on stdout, and ours on stderr with the other wrong options.
    pair.both_fail("topics --create --topic @-bad --partitions many", "");
    wait_until("the offsets topic", || pair.client.find_coordinator("any").is_ok());
    pair.settle();
    pair.same("topics --describe --topic @.*", "PartitionCount: 3");
}

fn read(pair: &mut Pair) {
    assert!(pair.same("topics --list", "__consumer_offsets").lines().is_sorted());
    let described = pair.same("topics --describe --topic rside-plain", "Partition: 0 Leader: 1");
    let by_id = format!("--describe --topic-id {}", values(&described, "TopicId:")[0]);
    for (options, expected) in [
        ("--list --exclude-internal", "rside-plain"),
        ("--list --topic jside-plain,rside.set", "jside-plain rside.set"),
        ("--list --topic side", ""),
        ("--list --topic (", "invalid regex"),
        ("--describe", "Topic: __consumer_offsets"),
        ("--describe --exclude-internal --partition-size-limit-per-response 2", "Partition: 2"),
        ("--describe --topics-with-overrides", "retention.ms=5000"),
        ("--describe --under-replicated-partitions --unavailable-partitions --under-min-isr-partitions", ""),
        ("--describe --at-min-isr-partitions", "Partition: 2"),
        ("--describe --topic absent", "does not exist"),
        ("--describe --topic absent --if-exists", ""),
        (&by_id, "Topic: rside-plain"),
        ("--describe --topic-id AAAAAAAAAAAAAAAAAAAAQQ", "does not exist"),
    ] {
        pair.same(&format!("topics {options}"), expected);
    }
}

fn alter_and_delete(pair: &mut Pair) {
    for (options, expected) in [
        ("--alter --topic @-p.* --partitions 4", ""),
        ("--describe --topic @-plain", "PartitionCount: 4"),
        ("--alter --topic @-placed --partitions 5 --replica-assignment 1,1,1,1,1", ""),
        ("--describe --topic @-placed", "PartitionCount: 5"),
        ("--alter --topic @-plain --partitions 2", FAILED),
        ("--alter --topic absent --partitions 2", "does not exist"),
        ("--alter --topic absent --partitions 2 --if-exists", ""),
        ("--delete --topic absent", "does not exist"),
        ("--delete --topic absent --if-exists", ""),
        ("--delete --topic @-p.*", ""),
        ("--list --topic @.*", "@.set"),
    ] {
        pair.same(&format!("topics {options}"), expected);
        pair.settle();
    }
}

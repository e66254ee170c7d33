//! MirrorMaker 2, with the file and the steps of `docs/moving-to-kafka.md`.

use compat_tests::transaction::{Committed, OpenTransaction};
use rustix::process::Signal;
use testkit::batch::Batch;
use testkit::{Client, Kafka, Ottla, wait_until};

use crate::app::{App, properties, take_turn};

const TOPIC: &str = "orders";
const GROUP: &str = "shipping";
const PARTITIONS: [i32; 2] = [0, 1];
const RETENTION_MS: &str = "123456789";

fn produce(address: &str, partition: i32, values: &[&str]) {
    Client::connect(address).produce(TOPIC, partition, &Batch::of_values(values)).unwrap();
}

fn values(address: &str) -> [Vec<String>; 2] {
    PARTITIONS.map(|partition| Committed::read(address, TOPIC, partition).values())
}

fn catch_up(address: &str) -> Vec<String> {
    App::run("CatchUp", &[address, GROUP, TOPIC])
}

fn group_is_past_every_record(address: &str) -> bool {
    PARTITIONS.into_iter().all(|partition| {
        let last = Committed::read(address, TOPIC, partition).records.pop();
        let committed = Client::connect(address).committed(GROUP, TOPIC, partition);
        matches!((last, committed), (Some((last, _)), Ok(committed)) if committed > last)
    })
}

/// Moves the topic and its group, which has caught up. `unread` arrives meanwhile, one for each partition.
fn move_cluster(old: &str, new: &str, unread: [&str; 2]) {
    let addresses = [("old.bootstrap.servers", old), ("new.bootstrap.servers", new)];
    let properties = properties("mirror-maker.properties", &addresses);
    let path = properties.path().to_str().expect("a path in UTF-8");
    let mut mirror = App::start("org.apache.kafka.connect.mirror.MirrorMaker", &[path]);
    let count = |address| values(address).concat().len();
    mirror.wait_until("the records to be copied", |_| count(new) >= count(old));
    mirror.wait_until("the group's offsets to be copied", |_| group_is_past_every_record(new));
    for (partition, value) in PARTITIONS.into_iter().zip(unread) {
        produce(old, partition, &[value]);
    }
    mirror.wait_until("the unread records to be copied", |_| count(new) >= count(old));
    mirror.end_with(Signal::TERM);

    assert_eq!(values(new), values(old));
    let mut client = Client::connect(new);
    assert_eq!(client.partition_count(TOPIC), Ok(PARTITIONS.len()));
    assert_eq!(client.topic_setting(TOPIC, "retention.ms").as_deref(), Some(RETENTION_MS));
}

#[test]
fn a_consumer_resumes_after_a_move_to_apache_kafka_and_after_a_move_back() {
    let _turn = take_turn();
    let first = Ottla::start(&[]);
    // Fifty partitions each would only make Kafka slower to start serving.
    let kafka = Kafka::start(&["offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1"]);
    first.client().create_topic(TOPIC, 2, &[("retention.ms", RETENTION_MS)]).unwrap();
    // Aborted and deleted records are not copied, so the group's offsets have to be translated.
    OpenTransaction::write(first.address(), "aborts", TOPIC, &["aborted", "aborted too"]).abort();
    OpenTransaction::write(first.address(), "commits", TOPIC, &["a", "b"]).commit();
    produce(first.address(), 1, &["deleted", "deleted too", "deleted as well", "c", "d"]);
    first.client().delete_records(TOPIC, 1, 3).unwrap();
    wait_until("the commit to show", || values(first.address()) == [["a", "b"], ["c", "d"]]);
    assert_eq!(catch_up(first.address()), ["a", "b", "c", "d"]);

    move_cluster(first.address(), kafka.address(), ["e", "f"]);
    drop(first);
    assert_eq!(catch_up(kafka.address()), ["e", "f"]);

    let second = Ottla::start(&[]);
    move_cluster(kafka.address(), second.address(), ["g", "h"]);
    drop(kafka);
    assert_eq!(catch_up(second.address()), ["g", "h"]);
    assert_eq!(values(second.address()), [["a", "b", "e", "g"], ["c", "d", "f", "h"]]);
}

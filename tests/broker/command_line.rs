//! Flags, variables and the settings file.

use std::fs;

use kafka_protocol::ResponseError;
use rustix::process::Signal;
use testkit::Client;
use testkit::requests::{BY_NAME, metadata};

use crate::harness::program::{ANY_PORT, Shell};
use crate::harness::write;

fn advertised(client: &mut Client) -> String {
    let broker = client.call(BY_NAME, &metadata(&[])).brokers.remove(0);
    format!("{}:{}", broker.host.as_str(), broker.port)
}

#[test]
fn data_goes_to_ottla_data_and_is_found_there_again() {
    let shell = Shell::new();
    let first = shell.start(&format!("{ANY_PORT} --topic orders"));
    write(&mut first.client(), "orders", &["kept"]);
    assert!(first.stop(Signal::TERM).success());

    let second = shell.start(&format!("{ANY_PORT} --data-dir ottla-data"));
    assert_eq!(second.client().read_values("orders", 0).unwrap(), ["kept"]);
}

#[test]
fn clients_are_told_the_address_they_reached_unless_one_is_advertised() {
    let shell = Shell::new();
    let plain = shell.start("--ephemeral --listen localhost:0");
    let reached = plain.address().replace("localhost", "127.0.0.1");
    assert_eq!(advertised(&mut Client::connect(&reached)), reached);

    let behind_proxy = shell.start(&format!("--ephemeral {ANY_PORT} --advertise kafka.invalid:19092"));
    assert_eq!(advertised(&mut behind_proxy.client()), "kafka.invalid:19092");
}

#[test]
fn declared_topics_are_created_and_grown_but_never_shrunk() {
    let shell = Shell::new();
    let first = shell.start(&format!("{ANY_PORT} --set num.partitions=3 --topic a --topic b:2,c:4"));
    assert_eq!(["a", "b", "c"].map(|name| first.client().partition_count(name)), [Ok(3), Ok(2), Ok(4)]);
    assert!(first.stop(Signal::TERM).success());

    let second = shell.start(&format!("{ANY_PORT} --topic a --topic b:5 --topic c:1"));
    assert_eq!(["a", "b", "c"].map(|name| second.client().partition_count(name)), [Ok(3), Ok(5), Ok(4)]);
    assert!(second.log().contains("the topic c keeps its 4 partitions"));
}

#[test]
fn every_flag_has_a_variable() {
    let mut shell = Shell::new();
    fs::write(shell.path("server.properties"), "broker.rack=attic\n").unwrap();
    shell
        .export("OTTLA_LISTEN", "127.0.0.1:0")
        .export("OTTLA_ADVERTISE", "kafka.invalid:19092")
        .export("OTTLA_DATA_DIR", "my data")
        .export("OTTLA_FSYNC", "true")
        .export("OTTLA_EPHEMERAL", "0")
        .export("OTTLA_TOPIC", "a:2, b")
        .export("OTTLA_SET", "num.partitions=3; log.cleanup.policy=compact,delete")
        .export("OTTLA_CONFIG", "server.properties")
        .export("OTTLA_LOG_LEVEL", "error");
    let ottla = shell.start("");
    let mut client = ottla.client();

    assert_eq!(advertised(&mut client), "kafka.invalid:19092");
    assert!(shell.path("my data/ottla.properties").exists());
    assert_eq!(client.broker_setting("ottla.fsync").unwrap(), "true");
    assert_eq!(["a", "b"].map(|name| client.partition_count(name)), [Ok(2), Ok(3)]);
    assert_eq!(client.topic_setting("a", "cleanup.policy").unwrap(), "compact,delete");
    assert_eq!(client.broker_setting("broker.rack").unwrap(), "attic");
    assert_eq!(ottla.log(), "");
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let mut shell = Shell::new();
    let file = "num.partitions=2\ngroup.max.size=2\nmax.connections=200\nlog.dirs=by-file\n\
                listeners=PLAINTEXT://127.0.0.1:0\nadvertised.listeners=PLAINTEXT://file.invalid:1\n";
    fs::write(shell.path("server.properties"), file).unwrap();
    shell
        .export("OTTLA_SET", "num.partitions=3;group.max.size=3")
        .export("OTTLA_DATA_DIR", "by-variable")
        .export("OTTLA_ADVERTISE", "variable.invalid:1");
    let ottla = shell.start("--config server.properties --set num.partitions=4 --data-dir by-flag");
    let mut client = ottla.client();

    let settings = ["num.partitions", "group.max.size", "max.connections"];
    assert_eq!(settings.map(|name| client.broker_setting(name).unwrap()), ["4", "3", "200"]);
    assert_eq!(advertised(&mut client), "variable.invalid:1");
    let folders = ["by-flag", "by-variable", "by-file", "ottla-data"];
    assert_eq!(folders.map(|name| shell.path(name).exists()), [true, false, false, false]);
}

#[test]
fn a_flag_beats_a_variable_that_it_could_not_be_combined_with() {
    let mut kept = Shell::new();
    let _ottla = kept.export("OTTLA_EPHEMERAL", "1").start(&format!("{ANY_PORT} --data-dir data"));
    assert!(kept.path("data/ottla.properties").exists());

    let mut synced = Shell::new();
    let _ottla = synced.export("OTTLA_EPHEMERAL", "1").start(&format!("{ANY_PORT} --fsync"));
    assert!(synced.path("ottla-data/ottla.properties").exists());

    let mut thrown_away = Shell::new();
    thrown_away.export("OTTLA_DATA_DIR", "data").export("OTTLA_FSYNC", "1");
    let _ottla = thrown_away.start(&format!("{ANY_PORT} --ephemeral"));
    assert!(!thrown_away.path("data").exists());
}

#[test]
fn a_file_written_for_kafka_works_with_its_controller_and_its_leftovers() {
    let shell = Shell::new();
    let file = "\u{feff}# Saved on Windows\r\nprocess.roles=broker,controller\r\nnode.id = 7 \r\n\
                listeners=PLAINTEXT://127.0.0.1:0,\\\r\n  CONTROLLER://127.0.0.1:0\r\n\
                controller.listener.names=CONTROLLER\r\nzookeeper.connect=localhost:2181\r\n\
                auto.create.topics.enable: false\r\n";
    fs::write(shell.path("server.properties"), file).unwrap();
    let ottla = shell.start("--config server.properties");

    let answer = ottla.client().call(BY_NAME, &metadata(&["new"]).with_allow_auto_topic_creation(true));
    assert_eq!(answer.brokers[0].node_id.0, 7);
    assert_eq!(answer.topics[0].error_code, ResponseError::UnknownTopicOrPartition.code());
    assert!(ottla.log().contains("Unknown setting \"zookeeper.connect\""));
}

#[test]
fn a_setting_without_effect_is_accepted_and_named_once() {
    let shell = Shell::new();
    let ottla = shell.start(&format!("{ANY_PORT} --set num.io.threads=3 --set log.retention.hours=1"));

    assert_eq!(ottla.client().broker_setting("num.io.threads").unwrap(), "3");
    assert_eq!(ottla.log().matches("num.io.threads").count(), 1);
    assert!(!ottla.log().contains("log.retention.hours"));
}

#[test]
fn a_change_without_effect_to_a_running_broker_is_named_too() {
    let ottla = crate::harness::start("");
    for (name, value) in [("max.connections", "100"), ("num.io.threads", "4")] {
        ottla.client().set_broker_setting(name, value).unwrap();
    }

    ottla.wait_for_log(&["no effect", "num.io.threads"]);
    assert!(!ottla.log().contains("max.connections"));
}

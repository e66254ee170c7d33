//! The stock Kafka modules of Testcontainers, given the image's name and nothing else.
//! Those of other languages run in the programs of `compat-tests/testcontainers`.

use std::path::PathBuf;
use std::process::Command;

use testcontainers::bollard::models::PortBinding;
use testcontainers::core::WaitFor;
use testcontainers::runners::SyncRunner;
use testcontainers::{GenericImage, Image, ImageExt};
use testcontainers_modules::kafka::apache;

use crate::container::{engine, engine_text, image, image_name, inspect, is_podman, start, try_engine};
use crate::records::{consume, orders, produce};

const VALUE: &str = "order 1";
const READY_LINES: [&str; 3] =
    ["Transitioning from RECOVERY to RUNNING", "Kafka Server started", "[KafkaServer id=1] started"];

fn installed(path: &str) -> PathBuf {
    testkit::repository_root().join("target/clients/testcontainers").join(path)
}

#[track_caller]
fn assert_round_trip(program: &mut Command) {
    let output = program.output().expect("run a program that scripts/install-clients has installed");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{program:?} failed: {log}");
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), VALUE, "{log}");
}

fn java(class: &str) -> Command {
    let class_path = std::env::join_paths([installed("classes"), installed("libs/*")]).unwrap();
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"]).arg(class_path);
    java.args(["RoundTrip", &image_name(), VALUE, class]);
    java
}

fn python(image: &str, mode: &str) -> Command {
    let mut python = Command::new(installed("python/bin/python"));
    python.arg(testkit::repository_root().join("compat-tests/testcontainers/round_trip.py"));
    python.args([image, VALUE, mode]);
    python
}

#[test]
fn javas_apache_class_runs_the_image() {
    assert_round_trip(&mut java("apache"));
}

#[test]
fn javas_confluent_class_runs_the_image() {
    assert_round_trip(&mut java("confluent"));
}

#[test]
fn javas_deprecated_class_runs_the_image() {
    assert_round_trip(&mut java("deprecated"));
}

#[test]
fn pythons_module_runs_the_image() {
    assert_round_trip(&mut python(&image_name(), "zookeeper"));
}

#[test]
fn pythons_module_runs_the_image_in_kraft_mode() {
    // The module reads the tag as a version of Confluent's.
    let numbered = format!("{}-test:8.0.0", image().name());
    engine(&["tag", &image_name(), &numbered]);

    assert_round_trip(&mut python(&numbered, "kraft"));
}

#[test]
fn gos_module_runs_the_image() {
    assert_round_trip(Command::new(installed("round-trip")).args([&image_name(), VALUE]));
}

#[test]
fn rusts_module_runs_the_image() {
    let mut request = apache::Kafka::default().with_name(image().name()).with_tag(image().tag());
    if is_podman() {
        // podman 4 reports a port with no host address unless given one, and the crate then overlooks the port.
        request = request.with_host_config_modifier(|config| {
            let loopback = PortBinding { host_ip: Some("127.0.0.1".into()), host_port: None };
            config.publish_all_ports = None;
            config.port_bindings = Some([(apache::KAFKA_PORT.to_string(), Some(vec![loopback]))].into());
        });
    }
    let kafka = request.start().unwrap();
    let address = format!("127.0.0.1:{}", kafka.get_host_port_ipv4(apache::KAFKA_PORT).unwrap());
    let orders = orders(1);

    produce(&address, &orders);

    assert_eq!(consume(&address, orders.len()), orders);
}

#[test]
fn the_start_script_reports_ready_after_the_broker_and_hands_it_sigterm() {
    let ready = WaitFor::message_on_stdout(READY_LINES[2]);
    let request = GenericImage::new(image().name(), image().tag()).with_wait_for(ready);
    let container = start(request.with_cmd(["/etc/confluent/docker/run"]));

    // podman gives a container from its Docker API no time to stop, unless told to.
    engine(&["stop", "-t", "30", container.id()]);

    assert_eq!(inspect(&container, "{{.State.ExitCode}}"), "0");
    let log = engine_text(&["logs", container.id()]);
    let (_, after) = log.split_once("ottla is listening").unwrap();
    assert!(READY_LINES.iter().all(|line| after.contains(line)), "{log}");
}

#[test]
fn the_start_script_never_reports_ready_if_the_broker_cannot_start() {
    let bad_setting = "--env=KAFKA_NUM_PARTITIONS=many";

    let output = try_engine(&["run", "--rm", bad_setting, &image_name(), "/etc/kafka/docker/run"]);

    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("num.partitions"), "{output:?}");
    assert!(!READY_LINES.iter().any(|line| String::from_utf8_lossy(&output.stdout).contains(line)));
}

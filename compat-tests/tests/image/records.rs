//! Records through a published port with rdkafka, and from another container with kcat.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message};
use testcontainers::ImageExt;
use testcontainers::core::{IntoContainerPort, Mount};
use testkit::{PATIENCE, wait_for};

use crate::container::{engine_text, image, inspect, published, start, variable};

const TOPIC: &str = "orders";

/// A partition and a value.
pub type Order = (i32, String);

/// In the order of their partitions.
pub fn orders(partitions: i32) -> Vec<Order> {
    (0..partitions)
        .flat_map(|partition| (0..50).map(move |n| (partition, format!("order {partition}.{n}"))))
        .collect()
}

fn client_of(address: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", address);
    config
}

pub fn produce(address: &str, orders: &[Order]) {
    let producer: BaseProducer = client_of(address).create().unwrap();
    for (partition, value) in orders {
        producer.send(BaseRecord::<(), _>::to(TOPIC).partition(*partition).payload(value)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

pub fn consume(address: &str, count: usize) -> Vec<Order> {
    let consumer: BaseConsumer =
        client_of(address).set("group.id", "readers").set("auto.offset.reset", "earliest").create().unwrap();
    consumer.subscribe(&[TOPIC]).unwrap();
    let next = || {
        let message = wait_for("another record", || consumer.poll(Duration::ZERO)).unwrap();
        (message.partition(), String::from_utf8(message.payload().unwrap().into()).unwrap())
    };
    let mut orders: Vec<Order> = std::iter::repeat_with(next).take(count).collect();
    orders.sort_by_key(|(partition, _)| *partition);
    orders
}

/// Every record, as kcat reads them in a container on `network`.
pub fn consume_in_network(network: &str, address: &str) -> Vec<Order> {
    let run = ["run", "--rm", "--network", network, &variable("OTTLA_KCAT_IMAGE"), "timeout", "60"];
    let kcat = [
        "kcat",
        "-C",
        "-e",
        "-m",
        "30",
        "-X",
        "fetch.wait.max.ms=10",
        "-b",
        address,
        "-t",
        TOPIC,
        "-f",
        "%p %s\n",
    ];
    let output = engine_text(&[&run[..], &kcat].concat());
    let fields = output.lines().map(|line| line.split_once(' ').unwrap());
    let mut orders =
        Vec::from_iter(fields.map(|(partition, value)| (partition.parse().unwrap(), value.into())));
    orders.sort_by_key(|(partition, _)| *partition);
    orders
}

#[test]
fn with_no_settings_the_host_and_other_containers_are_each_told_their_own_address() {
    let network = format!("ottla-{}", std::process::id());
    let name = format!("{network}-kafka");
    let _container =
        start(image().with_mapped_port(9092, 9092.tcp()).with_network(&network).with_container_name(&name));
    let orders = orders(1);

    // A Linux host could reach the container's own address too, so records alone would prove little.
    let consumer: BaseConsumer = client_of("127.0.0.1:9092").create().unwrap();
    let metadata = consumer.fetch_metadata(None, PATIENCE).unwrap();
    produce("localhost:9092", &orders);

    assert_eq!((metadata.brokers()[0].host(), metadata.brokers()[0].port()), ("localhost", 9092));
    assert_eq!(consume_in_network(&network, &format!("{name}:9092")), orders);
    assert_eq!(consume("localhost:9092", orders.len()), orders);
}

#[test]
fn records_round_trip_through_a_topic_named_in_the_options() {
    let (request, address) = published();
    let _container = start(request.with_cmd(["--topic", &format!("{TOPIC}:3")]));
    let orders = orders(3);

    produce(&address, &orders);

    assert_eq!(consume(&address, orders.len()), orders);
}

#[test]
fn a_new_container_finds_the_records_in_the_volume_of_an_old_one() {
    let (request, address) = published();
    let old = start(request);
    let orders = orders(1);
    produce(&address, &orders);
    old.stop().unwrap();
    assert_eq!(inspect(&old, "{{range .Mounts}}{{.Destination}}{{end}}"), "/var/lib/ottla");
    let volume = inspect(&old, "{{range .Mounts}}{{.Name}}{{end}}");

    let (request, address) = published();
    let _new = start(request.with_mount(Mount::volume_mount(volume, "/var/lib/ottla")));

    assert_eq!(consume(&address, orders.len()), orders);
}

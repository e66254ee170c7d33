//! Records through a published port, with rdkafka.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message};
use testcontainers::ImageExt;
use testcontainers::core::Mount;
use testkit::{PATIENCE, wait_for};

use crate::container::{inspect, published, start};

const TOPIC: &str = "orders";

/// A partition and a value.
type Order = (i32, String);

/// In the order of their partitions.
fn orders(partitions: i32) -> Vec<Order> {
    (0..partitions)
        .flat_map(|partition| (0..50).map(move |n| (partition, format!("order {partition}.{n}"))))
        .collect()
}

fn client_of(address: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", address);
    config
}

fn produce(address: &str, orders: &[Order]) {
    let producer: BaseProducer = client_of(address).create().unwrap();
    for (partition, value) in orders {
        producer.send(BaseRecord::<(), _>::to(TOPIC).partition(*partition).payload(value)).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

fn consume(address: &str, count: usize) -> Vec<Order> {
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

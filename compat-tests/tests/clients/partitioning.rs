//! Where producers put records, and in what order.

use std::collections::{BTreeMap, BTreeSet};

use compat_tests::protocol::{Blob, Produce, Record};
use compat_tests::records::in_sequence;
use compat_tests::{Broker, Client, Driver, Outcome, Topic};

use crate::FOUR_PARTITIONS;

for_clients!(a_key_keeps_to_one_partition_in_order: kcat, rdkafka, java => keyed);
for_clients!(keyless_records_spread_out_in_order: kcat, rdkafka, java => keyless);
for_clients!(a_custom_partitioner_decides: kcat, rdkafka, java => custom);

fn keyed(client: Client) -> Outcome {
    let broker = Broker::start();
    let topic = broker.create_topic(4);
    let records = numbered(|number| Some(format!("customer-{}", number % 50)));

    // Two producers, one after the other, have to agree.
    let mut driver = Driver::start(client, &broker);
    for half in records.chunks(records.len() / 2) {
        driver.produce(Produce::new(&topic.name, half))?;
    }

    let homes = partition_of_each_key(&stored_once_and_in_order(&topic));
    assert_eq!(homes.into_values().collect::<BTreeSet<_>>(), FOUR_PARTITIONS.into());
    Ok(())
}

fn keyless(client: Client) -> Outcome {
    let broker = Broker::start();
    let topic = broker.create_topic(4);

    // Both libraries stick to one random partition for a while. These make the while one record.
    let produce = Produce::new(&topic.name, &numbered(|_| None));
    let produce = match client {
        Client::Java4 => {
            produce.set("batch.size", "1").set("partitioner.adaptive.partitioning.enable", "false")
        }
        _ => produce.set("sticky.partitioning.linger.ms", "0"),
    };
    Driver::start(client, &broker).produce(produce)?;

    let used: BTreeSet<i32> =
        stored_once_and_in_order(&topic).iter().map(|record| record.partition).collect();
    assert_eq!(used, FOUR_PARTITIONS.into());
    Ok(())
}

fn custom(client: Client) -> Outcome {
    let broker = Broker::start();
    let topic = broker.create_topic(4);
    let records = numbered(|number| Some("k".repeat(1 + number * 3 / COUNT)));

    Driver::start(client, &broker)
        .produce(Produce { by_key_length: true, ..Produce::new(&topic.name, &records) })?;

    let homes = partition_of_each_key(&stored_once_and_in_order(&topic));
    assert_eq!(homes, [("k".into(), 1), ("kk".into(), 2), ("kkk".into(), 3)].into());
    Ok(())
}

#[test]
fn librdkafka_with_murmur2_puts_each_key_where_java_does() -> Outcome {
    let broker = Broker::start();
    let records = numbered(|number| Some(format!("customer-{number}")));
    let homes = |client, adjust: fn(Produce) -> Produce| {
        let topic = broker.create_topic(4);
        Driver::start(client, &broker).produce(adjust(Produce::new(&topic.name, &records)))?;
        Ok(partition_of_each_key(&stored_once_and_in_order(&topic)))
    };

    let java = homes(Client::Java4, |produce| produce)?;
    for client in [Client::Kcat, Client::Rdkafka] {
        assert_eq!(homes(client, |produce| produce.set("partitioner", "murmur2"))?, java, "{client:?}");
    }
    Ok(())
}

const COUNT: usize = 1000;

/// Records whose values sort in the order of sending.
fn numbered(key: impl Fn(usize) -> Option<String>) -> Vec<Record> {
    in_sequence((0..COUNT).map(|number| Record {
        key: key(number).map(Blob::from),
        value: Some(format!("{number:04}").into()),
        ..Record::default()
    }))
}

/// All that the topic holds, which must be the records of [`numbered`].
fn stored_once_and_in_order(topic: &Topic<'_>) -> Vec<Record> {
    let partitions = FOUR_PARTITIONS.map(|partition| topic.records(partition));
    for records in &partitions {
        assert!(records.is_sorted_by_key(|record| &record.value), "out of order: {records:?}");
    }
    let mut stored = partitions.concat();
    stored.sort_by(|a, b| a.value.cmp(&b.value));
    let values = |records: &[Record]| records.iter().map(|record| record.value.clone()).collect::<Vec<_>>();
    assert_eq!(values(&stored), values(&numbered(|_| None)));
    stored
}

fn partition_of_each_key(records: &[Record]) -> BTreeMap<Blob, i32> {
    let mut homes = BTreeMap::new();
    for record in records {
        let home = homes.entry(record.key.clone().expect("a key")).or_insert(record.partition);
        assert_eq!(*home, record.partition, "{:?} is in two partitions", record.key);
    }
    homes
}

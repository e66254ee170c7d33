//! Producing, consuming and seeking.

use compat_tests::protocol::{Record, Request};
use compat_tests::records::{assert_same, assorted, in_sequence};
use compat_tests::{Broker, Client, Driver, Outcome, codecs};
use testkit::batch::Codec;

/// The client writes in a codec, then reads that and a stranger's batch in each of the codec's framings.
pub fn round_trip(client: Client, broker: &Broker, framings: &[Codec]) -> Outcome {
    let topic = broker.create_topic(1);
    let mut driver = Driver::start(client, broker);
    let records = assorted();

    let mut expected = codecs::produce(&mut driver, &topic, framings[0], &records)?;
    for framing in framings {
        topic.append(0, *framing, &records);
        let base = expected.len() as i64;
        expected
            .extend(records.iter().map(|record| Record { offset: base + record.offset, ..record.clone() }));
    }

    assert_same(&driver.read(&topic.name, 0, 0, expected.len())?, &expected, "what the client read");
    Ok(())
}

pub fn a_time_finds_the_first_record_at_or_after_it(client: Client, broker: &Broker) -> Outcome {
    let topic = broker.create_topic(1);
    let records =
        in_sequence((0..30).map(|n| Record { value: Some(n.to_string().into()), ..Record::default() }));
    for (batch, codec) in records.chunks(10).zip([Codec::None, Codec::Gzip, Codec::None]) {
        topic.append(0, codec, batch);
    }
    let mut driver = Driver::start(client, broker);
    let mut offset_at = |timestamp| {
        driver.ask::<i64>(Request::OffsetAt { topic: topic.name.clone(), partition: 0, timestamp })
    };

    assert_eq!(offset_at(records[0].timestamp - 1)?, 0);
    assert_eq!(offset_at(records[4].timestamp)?, 4);
    assert_eq!(offset_at(records[9].timestamp + 1)?, 10);
    // These two look up the end offset when the broker finds nothing.
    let nothing = if matches!(client, Client::FranzGo | Client::KafkaJs) { 30 } else { -1 };
    assert_eq!(offset_at(records[29].timestamp + 1)?, nothing);

    let inside_a_compressed_batch = offset_at(records[15].timestamp - 1)?;
    let read = driver.read(&topic.name, 0, inside_a_compressed_batch, 15)?;
    assert_same(&read, &records[15..], "what the client read after seeking");
    Ok(())
}

//! Producing in a codec, checked against what the broker then holds.

use testkit::batch::Codec;
use testkit::wait_until;

use crate::protocol::{Produce, Record};
use crate::records::assert_same;
use crate::{Driver, Outcome, Topic};

/// Each codec once: clients choose between the two framings of snappy themselves.
pub const ALL: [Codec; 5] = [Codec::None, Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd];

/// Sends `records` to an empty topic of one partition, checks them there, and returns them as stored.
pub fn produce(
    driver: &mut Driver,
    topic: &Topic<'_>,
    codec: Codec,
    records: &[Record],
) -> Outcome<Vec<Record>> {
    let name = ["none", "gzip", "snappy", "lz4", "zstd"][codec.id() as usize];
    driver.produce(Produce { codec: name.into(), ..Produce::new(&topic.name, records) })?;
    // By default kafka-go asks for no acknowledgement.
    wait_until("the records to arrive", || topic.end_offset(0) >= records.len() as i64);

    let stored = topic.records(0);
    let mut expected = records.to_vec();
    if !driver.client().takes_timestamps() {
        expected.iter_mut().zip(&stored).for_each(|(expected, stored)| expected.timestamp = stored.timestamp);
    }
    assert_same(&stored, &expected, &format!("what {:?} sent in {name}", driver.client()));
    topic.assert_stored_as(0, codec);
    Ok(stored)
}

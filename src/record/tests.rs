use std::io::Write;

use bytes::Bytes;
use testkit::batch::{Batch as Sent, Codec as SentCodec, Record as SentRecord};

use super::*;
use crate::clock::Timestamp;
use crate::config::TopicConfig;

const NOW: Timestamp = Timestamp(1 << 40);

fn checked(bytes: &Bytes, settings: &[(&str, &str)], inflate_limit: usize) -> Result<Batch, BatchError> {
    check(&single_batch(bytes)?, &TopicConfig::with(settings).batch_rules, NOW, inflate_limit)
}

fn of_records(count: usize, size: usize) -> Sent {
    let record = |index: usize| SentRecord {
        timestamp_delta: index as i64 % 7,
        headers: vec![("same".into(), None), ("same".into(), Some("key".into()))],
        ..SentRecord::keyed(index.to_string(), vec![index as u8; size])
    };
    Sent::new((0..count).map(record)).at(NOW.0)
}

#[test]
fn a_valid_batch_keeps_its_payload_where_it_arrived() {
    for codec in SentCodec::ALL {
        let bytes = of_records(2_000, 300).compressed(codec).encode();
        let stored = checked(&bytes, &[], MAX_INFLATED_BYTES).unwrap();
        assert_eq!(stored.payload.as_ptr(), bytes[HEADER_SIZE..].as_ptr(), "{codec:?}");
        assert_eq!(stored.header.encode(), bytes[..HEADER_SIZE]);
    }
}

#[test]
fn checking_allocates_nothing_per_record() {
    let rules = TopicConfig::with(&[]).batch_rules;
    for codec in SentCodec::ALL {
        let batch = single_batch(&of_records(10_000, 10).compressed(codec).encode()).unwrap();
        let allocated =
            allocation_counter::measure(|| drop(check(&batch, &rules, NOW, MAX_INFLATED_BYTES).unwrap()));
        assert!(allocated.count_total < 10, "{codec:?} made {} allocations", allocated.count_total);
    }
}

#[test]
fn recompression_keeps_every_record_whatever_the_two_codecs() {
    let targets = [("uncompressed", 0), ("gzip", 1), ("snappy", 2), ("lz4", 3), ("zstd", 4)];
    for (source, (target, id)) in
        SentCodec::ALL.into_iter().flat_map(|source| targets.map(|target| (source, target)))
    {
        let sent = of_records(500, 300).compressed(source).from_producer(9, 1, 40);
        let stored = checked(&sent.encode(), &[("compression.type", target)], MAX_INFLATED_BYTES).unwrap();
        let read = Sent::decode_all([&stored.header.encode()[..], &stored.payload].concat().into()).remove(0);
        assert_eq!(read.codec.id(), id);
        assert_eq!(Sent { codec: source, ..read }, sent);
    }
}

#[test]
fn inflating_stops_at_the_limit() {
    for codec in &SentCodec::ALL[1..] {
        let bytes = of_records(1, 600_000).compressed(*codec).encode();
        assert_eq!(
            checked(&bytes, &[], 500_000).unwrap_err(),
            RecordError::InflatesTooFar.into(),
            "{codec:?}"
        );
    }
}

#[test]
fn lz4_that_java_could_not_read_is_refused() {
    let sent = of_records(1, 100).compressed(SentCodec::Lz4);
    let mut plain = Vec::new();
    sent.records[0].encode(&mut plain);
    let mut linked = lz4::EncoderBuilder::new().block_mode(lz4::BlockMode::Linked).build(Vec::new()).unwrap();
    linked.write_all(&plain).unwrap();
    let whole = SentCodec::Lz4.compress(&plain);

    assert!(checked(&sent.encode_with_payload(&whole), &[], MAX_INFLATED_BYTES).is_ok());
    for payload in [&linked.finish().0[..], &whole[..whole.len() - 4]] {
        let refused = checked(&sent.encode_with_payload(payload), &[], MAX_INFLATED_BYTES);
        assert_eq!(refused.unwrap_err(), RecordError::Undecodable.into());
    }
}

#[test]
fn a_wrong_max_timestamp_is_corrected() {
    let sent = Sent { max_timestamp: -1, ..of_records(10, 1) };
    let stored = checked(&sent.encode(), &[], MAX_INFLATED_BYTES).unwrap();
    assert_eq!((stored.header.max_timestamp, stored.is_intact()), (NOW + 6, true));
}

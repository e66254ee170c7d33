//! Batches that no correct client writes. Each goes to a partition of its own, whose index in a
//! report is the case's position in its list.

use bytes::Bytes;
use testkit::batch::{Batch, Codec, Record, put_varint};

use crate::pair::Pair;
use crate::requests::records::{LATEST, batch, fetch, list_offsets, produce_bytes};
use crate::requests::topics::Topic;

fn offer(pair: &mut Pair, short: &str, cases: Vec<Option<Bytes>>) -> Topic {
    let topic = Topic::create(pair, short, cases.len() as i32, &[]);
    for (partition, records) in (0..).zip(&cases) {
        pair.try_call(12, &produce_bytes(&[(&topic, partition, records.clone())]));
    }
    let ends: Vec<_> = (0..cases.len() as i32).map(|partition| (&topic, partition, LATEST)).collect();
    pair.call(9, &list_offsets(&ends));
    topic
}

fn edited(batch: &Batch, edit: impl FnOnce(&mut Vec<u8>)) -> Option<Bytes> {
    let mut bytes = batch.encode().to_vec();
    edit(&mut bytes);
    Some(bytes.into())
}

pub fn broken_framing(pair: &mut Pair) {
    let valid = batch(2);
    let with_length =
        |length: i32| edited(&valid, |bytes| bytes[8..12].copy_from_slice(&length.to_be_bytes()));
    let with_magic = |magic| Some(Batch { magic, ..valid.clone() }.encode());
    // Null records are left out, because Kafka never answers them.
    let cases = vec![
        Some(Bytes::new()),
        edited(&valid, |bytes| bytes.truncate(5)),
        edited(&valid, |bytes| bytes.truncate(20)),
        edited(&valid, |bytes| bytes.truncate(bytes.len() - 1)),
        edited(&valid, |bytes| bytes.extend([0; 3])),
        edited(&valid, |bytes| bytes.extend([0; 30])),
        edited(&valid, |bytes| bytes.extend(&valid.encode()[..40])),
        edited(&valid, |bytes| bytes.extend(valid.encode())),
        edited(&valid, |bytes| bytes[17] ^= 1),
        edited(&valid, |bytes| *bytes.last_mut().unwrap() ^= 1),
        with_length(-1),
        with_length(10),
        with_length(i32::MAX),
        with_magic(0),
        with_magic(1),
        with_magic(3),
        with_magic(-1),
    ];
    offer(pair, "t", cases);
}

pub fn wrong_headers(pair: &mut Pair) {
    for (short, codec) in [("plain", Codec::None), ("gzip", Codec::Gzip)] {
        let valid = batch(2).compressed(codec);
        let with = |change: fn(&mut Batch)| {
            let mut batch = valid.clone();
            change(&mut batch);
            Some(batch.encode())
        };
        let cases = vec![
            with(|batch| batch.base_offset = 5),
            with(|batch| batch.base_offset = -1),
            with(|batch| batch.last_offset_delta = 0),
            with(|batch| batch.last_offset_delta = -1),
            with(|batch| batch.record_count = 3),
            with(|batch| batch.record_count = -1),
            with(|batch| (batch.record_count, batch.last_offset_delta) = (3, 2)),
            with(|batch| (batch.record_count, batch.last_offset_delta) = (1, 0)),
            with(|batch| (batch.record_count, batch.last_offset_delta) = (i32::MAX, i32::MAX - 1)),
            with(|batch| (batch.record_count, batch.last_offset_delta, batch.records) = (0, -1, vec![])),
            with(|batch| batch.flags = Batch::CONTROL),
            with(|batch| batch.flags = Batch::LOG_APPEND_TIME),
            with(|batch| batch.flags = Batch::DELETE_HORIZON),
            with(|batch| batch.flags = 1 << 12),
            with(|batch| batch.flags = 7),
            with(|batch| batch.flags = Batch::TRANSACTIONAL),
            with(|batch| (batch.producer_id, batch.producer_epoch, batch.base_sequence) = (1 << 40, 0, -1)),
            with(|batch| (batch.producer_id, batch.producer_epoch, batch.base_sequence) = (1 << 40, -1, 0)),
            with(|batch| (batch.producer_id, batch.producer_epoch, batch.base_sequence) = (-5, 3, 3)),
        ];
        offer(pair, short, cases);
    }
}

pub fn wrong_record_offsets(pair: &mut Pair) {
    let with_deltas = |codec, deltas: [i32; 2]| {
        let mut batch = batch(2).compressed(codec);
        batch.records.iter_mut().zip(deltas).for_each(|(record, delta)| record.offset_delta = delta);
        Some(batch.encode())
    };
    let cases = |codec| [[0, 0], [1, 0], [0, 5], [-1, 1]].map(|deltas| with_deltas(codec, deltas));
    let plain = offer(pair, "plain", cases(Codec::None).into());
    pair.call(12, &fetch(&[0, 1, 2, 3].map(|partition| (&plain, partition, 0))));

    let recompressed = Topic::create(pair, "recompressed", 1, &[("compression.type", "lz4")]);
    let misnumbered = Topic::create(pair, "misnumbered", 1, &[]);
    for records in cases(Codec::Gzip) {
        pair.call(12, &produce_bytes(&[(&recompressed, 0, records.clone())]));
        pair.call(12, &produce_bytes(&[(&misnumbered, 0, records)]));
    }
    pair.call(12, &fetch(&[(&recompressed, 0, 0)]));
}

pub fn broken_records(pair: &mut Pair) {
    // Attributes, then varints: time, offset, key length, value length, header count, and so on.
    let record = |declared_extra: i64, varints: &[i64]| {
        let mut body = vec![0];
        varints.iter().for_each(|value| put_varint(&mut body, *value));
        let mut bytes = Vec::new();
        put_varint(&mut bytes, body.len() as i64 + declared_extra);
        [bytes, body].concat()
    };
    let mut with_surplus = Vec::new();
    Record::value("v").encode(&mut with_surplus);
    with_surplus.push(0);
    let payloads = [
        record(0, &[0, 0, -1, -1, 0]),
        vec![],
        vec![0xff; 12],
        with_surplus,
        record(-9, &[0, 0, -1, -1, 0]),
        record(0, &[0, 0, -1, -1, 0, 0]),
        record(0, &[0, 0, 50, -1, 0]),
        record(0, &[0, 0, -1, 50, 0]),
        record(0, &[0, 0, -2, -2, 0]),
        record(0, &[0, 0, -1, -1, -1]),
        record(0, &[0, 0, -1, -1, 50]),
        record(0, &[0, 0, -1, -1, 1, -1, -1]),
    ];
    for (short, codec) in [("plain", Codec::None), ("lz4", Codec::Lz4)] {
        let header = batch(1).compressed(codec);
        let cases = payloads.iter().map(|payload| Some(header.encode_with_payload(&codec.compress(payload))));
        offer(pair, short, cases.collect());

        let topic = Topic::create(pair, &format!("{short}-wrong-length"), 1, &[]);
        for declared_extra in [1, -1] {
            let payload = codec.compress(&record(declared_extra, &[0, 0, -1, -1, 0]));
            pair.call(12, &produce_bytes(&[(&topic, 0, Some(header.encode_with_payload(&payload)))]));
        }
    }
}

pub fn broken_compression(pair: &mut Pair) {
    let mut plain = Vec::new();
    batch(3).records.iter().for_each(|record| record.encode(&mut plain));
    for codec in Codec::ALL.into_iter().filter(|codec| *codec != Codec::None) {
        let packed = codec.compress(&plain);
        let payloads = [&[][..], &plain, &packed[..packed.len() / 2]];
        let cases = payloads.map(|payload| Some(batch(3).compressed(codec).encode_with_payload(payload)));
        offer(pair, &format!("{codec:?}"), cases.into());
    }
}

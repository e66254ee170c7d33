//! The batch that a workload sends over and over.

use bytes::Bytes;
use testkit::batch::{Batch, Codec};

use super::KIB;

pub const BATCH_HEADER_BYTES: usize = 61;
/// Java's default `batch.size`.
const BATCH_BYTES: usize = 16 * KIB;
/// What a record takes beside its value, at most.
const RECORD_OVERHEAD_BYTES: usize = 10;

#[derive(Clone)]
pub struct Payload {
    pub batch: Bytes,
    pub records: usize,
    /// Of the values, before compression: the bytes that "per GiB" counts.
    pub value_bytes: usize,
}

impl Payload {
    pub fn full_batch(record_bytes: usize, codec: Codec) -> Self {
        Self::new(
            (BATCH_BYTES - BATCH_HEADER_BYTES) / (record_bytes + RECORD_OVERHEAD_BYTES),
            record_bytes,
            codec,
        )
    }

    /// 1 KiB records in a 16 KiB batch.
    pub fn standard() -> Self {
        Self::full_batch(KIB, Codec::None)
    }

    pub fn one_record() -> Self {
        Self::new(1, 100, Codec::None)
    }

    fn new(records: usize, record_bytes: usize, codec: Codec) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let batch = Batch::of_values((0..records).map(|_| events(&mut random, record_bytes)));
        Self { batch: batch.compressed(codec).encode(), records, value_bytes: records * record_bytes }
    }
}

/// JSON with fixed names and random values, which compresses about as real events do.
fn events(random: &mut fastrand::Rng, size: usize) -> String {
    let mut text = String::new();
    while text.len() < size {
        let (order, customer, cents) = (random.u64(..), random.u32(..100_000), random.u32(..50_000));
        let state = ["placed", "paid", "shipped", "returned"][random.usize(..4)];
        text +=
            &format!(r#"{{"order":"{order:016x}","customer":{customer},"cents":{cents},"state":"{state}"}}"#);
    }
    text.truncate(size);
    text
}

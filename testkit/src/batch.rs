//! Record batches (magic 2), with every field open, so that a test can also build wrong ones.

use std::io::{Read, Write};

use bytes::{Buf, BufMut, Bytes};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    #[default]
    None,
    Gzip,
    /// One raw block, as librdkafka writes it.
    Snappy,
    /// Framed, as Java writes it.
    SnappyXerial,
    Lz4,
    Zstd,
}

const XERIAL_HEADER: &[u8] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";

impl Codec {
    pub const ALL: [Self; 6] =
        [Self::None, Self::Gzip, Self::Snappy, Self::SnappyXerial, Self::Lz4, Self::Zstd];

    /// The number in a batch's attributes.
    pub fn id(self) -> i16 {
        match self {
            Self::None => 0,
            Self::Gzip => 1,
            Self::Snappy | Self::SnappyXerial => 2,
            Self::Lz4 => 3,
            Self::Zstd => 4,
        }
    }

    pub fn compress(self, plain: &[u8]) -> Vec<u8> {
        let snappy = |block: &[u8]| snap::raw::Encoder::new().compress_vec(block).unwrap();
        match self {
            Self::None => plain.to_vec(),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(plain).unwrap();
                encoder.finish().unwrap()
            }
            Self::Snappy => snappy(plain),
            Self::SnappyXerial => {
                let mut framed = XERIAL_HEADER.to_vec();
                for block in plain.chunks(32 * 1024).map(snappy) {
                    framed.put_u32(block.len() as u32);
                    framed.extend(block);
                }
                framed
            }
            Self::Lz4 => {
                let frame = lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB);
                let mut encoder = lz4_flex::frame::FrameEncoder::with_frame_info(frame, Vec::new());
                encoder.write_all(plain).unwrap();
                encoder.finish().unwrap()
            }
            Self::Zstd => zstd::encode_all(plain, 3).unwrap(),
        }
    }

    fn decompress(id: i16, packed: &[u8]) -> (Self, Vec<u8>) {
        let snappy = |block: &[u8]| snap::raw::Decoder::new().decompress_vec(block).unwrap();
        let read_all = |reader: &mut dyn Read| {
            let mut plain = Vec::new();
            reader.read_to_end(&mut plain).unwrap();
            plain
        };
        match (id, packed.strip_prefix(XERIAL_HEADER)) {
            (0, _) => (Self::None, packed.to_vec()),
            (1, _) => (Self::Gzip, read_all(&mut flate2::read::MultiGzDecoder::new(packed))),
            (2, None) => (Self::Snappy, snappy(packed)),
            (2, Some(mut blocks)) => {
                let mut plain = Vec::new();
                while blocks.has_remaining() {
                    let size = blocks.get_u32() as usize;
                    plain.extend(snappy(&blocks.copy_to_bytes(size)));
                }
                (Self::SnappyXerial, plain)
            }
            (3, _) => (Self::Lz4, read_all(&mut lz4_flex::frame::FrameDecoder::new(packed))),
            (4, _) => (Self::Zstd, zstd::decode_all(packed).unwrap()),
            _ => panic!("unknown codec {id}"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub offset_delta: i32,
    pub timestamp_delta: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(Bytes, Option<Bytes>)>,
}

impl Record {
    pub fn value(value: impl AsRef<[u8]>) -> Self {
        Self { value: Some(Bytes::copy_from_slice(value.as_ref())), ..Self::default() }
    }

    pub fn keyed(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self { key: Some(Bytes::copy_from_slice(key.as_ref())), ..Self::value(value) }
    }

    pub fn tombstone(key: impl AsRef<[u8]>) -> Self {
        Self { value: None, ..Self::keyed(key, "") }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let mut body = vec![0];
        put_varint(&mut body, self.timestamp_delta);
        put_varint(&mut body, self.offset_delta.into());
        put_field(&mut body, self.key.as_deref());
        put_field(&mut body, self.value.as_deref());
        put_varint(&mut body, self.headers.len() as i64);
        for (key, value) in &self.headers {
            put_field(&mut body, Some(key));
            put_field(&mut body, value.as_deref());
        }
        put_field(out, Some(&body));
    }

    fn decode(input: &mut Bytes) -> Self {
        let mut body = get_field(input).expect("a record");
        body.advance(1);
        Self {
            timestamp_delta: get_varint(&mut body),
            offset_delta: get_varint(&mut body) as i32,
            key: get_field(&mut body),
            value: get_field(&mut body),
            headers: (0..get_varint(&mut body))
                .map(|_| (get_field(&mut body).expect("a header key"), get_field(&mut body)))
                .collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub base_offset: i64,
    pub leader_epoch: i32,
    pub magic: i8,
    pub codec: Codec,
    /// The attributes other than the codec.
    pub flags: i16,
    pub last_offset_delta: i32,
    pub base_timestamp: i64,
    pub max_timestamp: i64,
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
    pub records: Vec<Record>,
}

impl Batch {
    pub const LOG_APPEND_TIME: i16 = 1 << 3;
    pub const TRANSACTIONAL: i16 = 1 << 4;
    pub const CONTROL: i16 = 1 << 5;
    pub const DELETE_HORIZON: i16 = 1 << 6;

    /// A valid batch, stamped now, with its records numbered in order.
    pub fn new(records: impl IntoIterator<Item = Record>) -> Self {
        let records: Vec<Record> =
            (0..).zip(records).map(|(offset_delta, record)| Record { offset_delta, ..record }).collect();
        let batch = Self {
            base_offset: 0,
            leader_epoch: -1,
            magic: 2,
            codec: Codec::None,
            flags: 0,
            last_offset_delta: records.len() as i32 - 1,
            base_timestamp: 0,
            max_timestamp: 0,
            producer_id: -1,
            producer_epoch: -1,
            base_sequence: -1,
            record_count: records.len() as i32,
            records,
        };
        batch.at(std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64)
    }

    pub fn of_values<V: AsRef<[u8]>>(values: impl IntoIterator<Item = V>) -> Self {
        Self::new(values.into_iter().map(Record::value))
    }

    pub fn at(self, base_timestamp: i64) -> Self {
        let latest = self.records.iter().map(|record| record.timestamp_delta).max().unwrap_or(0);
        Self { base_timestamp, max_timestamp: base_timestamp.wrapping_add(latest), ..self }
    }

    pub fn compressed(self, codec: Codec) -> Self {
        Self { codec, ..self }
    }

    pub fn from_producer(self, producer_id: i64, producer_epoch: i16, base_sequence: i32) -> Self {
        Self { producer_id, producer_epoch, base_sequence, ..self }
    }

    pub fn encode(&self) -> Bytes {
        let mut plain = Vec::new();
        self.records.iter().for_each(|record| record.encode(&mut plain));
        self.encode_with_payload(&self.codec.compress(&plain))
    }

    /// This header and a right checksum, around any bytes in place of the records.
    pub fn encode_with_payload(&self, payload: &[u8]) -> Bytes {
        let mut out = Vec::with_capacity(61 + payload.len());
        out.put_i64(self.base_offset);
        out.put_i32(49 + payload.len() as i32);
        out.put_i32(self.leader_epoch);
        out.put_i8(self.magic);
        out.put_u32(0);
        out.put_i16(self.flags | self.codec.id());
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        out.put_slice(payload);
        let crc = crc32c::crc32c(&out[21..]);
        out[17..21].copy_from_slice(&crc.to_be_bytes());
        out.into()
    }

    /// The whole batches in `input`; a fetch may end in part of one. Panics on a wrong checksum.
    pub fn decode_all(mut input: Bytes) -> Vec<Self> {
        let mut batches = Vec::new();
        while let Some(mut length) = input.get(8..12) {
            let size = 12 + length.get_u32() as usize;
            if size > input.len() {
                break;
            }
            batches.push(Self::decode(input.split_to(size)));
        }
        batches
    }

    fn decode(mut input: Bytes) -> Self {
        let (base_offset, _length) = (input.get_i64(), input.get_i32());
        let (leader_epoch, magic, crc) = (input.get_i32(), input.get_i8(), input.get_u32());
        assert_eq!(crc, crc32c::crc32c(&input), "the checksum of the batch at {base_offset}");
        let attributes = input.get_i16();
        let mut batch = Self {
            base_offset,
            leader_epoch,
            magic,
            codec: Codec::None,
            flags: attributes & !7,
            last_offset_delta: input.get_i32(),
            base_timestamp: input.get_i64(),
            max_timestamp: input.get_i64(),
            producer_id: input.get_i64(),
            producer_epoch: input.get_i16(),
            base_sequence: input.get_i32(),
            record_count: input.get_i32(),
            records: Vec::new(),
        };
        let (codec, plain) = Codec::decompress(attributes & 7, &input);
        let mut plain = Bytes::from(plain);
        batch.codec = codec;
        batch.records = (0..batch.record_count).map(|_| Record::decode(&mut plain)).collect();
        batch
    }

    /// Each record with its offset.
    pub fn entries(&self) -> impl Iterator<Item = (i64, &Record)> {
        self.records.iter().map(|record| (self.base_offset + i64::from(record.offset_delta), record))
    }

    pub fn next_offset(&self) -> i64 {
        self.base_offset + i64::from(self.last_offset_delta) + 1
    }
}

pub fn put_varint(out: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}

fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.put_slice(field.unwrap_or_default());
}

fn get_varint(input: &mut Bytes) -> i64 {
    let size = 1 + input.iter().position(|byte| *byte < 0x80).expect("the end of a varint");
    let zigzag = input.split_to(size).iter().rev().fold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f));
    (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)
}

fn get_field(input: &mut Bytes) -> Option<Bytes> {
    usize::try_from(get_varint(input)).ok().map(|size| input.split_to(size))
}

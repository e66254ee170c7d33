//! The consumer protocol that classic members embed in their metadata and assignments: a version, then a message.

use bytes::{Buf, Bytes};

use crate::protocol;
use crate::protocol::{Decodable, Encodable, Message};

pub(super) const PROTOCOL_TYPE: &str = "consumer";

pub(super) fn version(mut bytes: &[u8]) -> Option<i16> {
    bytes.try_get_i16().ok().filter(|version| *version >= 0)
}

/// Decodes a message as version `highest` at most. Each version only appends fields to the one before, so a message can
/// be read as any older version.
pub(super) fn read_up_to<T: Decodable>(bytes: &Bytes, highest: i16) -> Option<T> {
    let version = version(bytes)?.min(highest);
    protocol::decode(&mut bytes.slice(2..), version).ok()
}

pub(super) fn read<T: Decodable + Message>(bytes: &Bytes) -> Option<T> {
    read_up_to(bytes, T::VERSIONS.max)
}

pub(super) fn write<T: Encodable + Message>(message: &T, version: i16) -> Option<Bytes> {
    let version = version.min(T::VERSIONS.max);
    let mut bytes = version.to_be_bytes().to_vec();
    message.encode(&mut bytes, version).ok()?;
    Some(bytes.into())
}

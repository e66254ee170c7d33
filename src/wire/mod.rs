//! Guarded decoding of requests, and the primitive types of Kafka's protocol and stored records.

mod guard;
mod pattern;
mod reader;
mod types;
mod writer;

pub(crate) use guard::{DecodeError, decode};
pub(crate) use pattern::whole_match;
pub(crate) use reader::{Malformed, Reader};
pub(crate) use types::{LeaderEpoch, Now, Offset, Producer, Timestamp, own, random_id, read_id, spell_id};
pub(crate) use writer::{StringTooLong, Writer};

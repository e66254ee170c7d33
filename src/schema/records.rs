//! The records of the registry's log, encoded as JSON. Each record holds the whole state of its key, so the log can be
//! compacted. The log plays the part of Confluent's `_schemas` topic.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::schemas::{Definition, Entry, Version};
use super::settings::Settings;
use crate::protocol::{Malformed, StringTooLong};
use crate::storage::StoredRecord;

/// A definition or version of `None` is stored as a tombstone, and so are settings in which nothing is set.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum RegistryRecord {
    Schema(i32, Option<Definition>),
    Version(String, i32, Option<Version>),
    Settings(Option<String>, Settings),
    /// The highest schema id given out. It has its own record so that it outlives the schema that had the id.
    LastId(i32),
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Key {
    Schema { id: i32 },
    Version { subject: String, version: i32 },
    Settings { subject: Option<String> },
    LastId,
}

impl RegistryRecord {
    /// The record that deletes a version permanently.
    pub fn version_tombstone(entry: &Entry<'_>) -> Self {
        Self::Version(entry.subject.into(), entry.version, None)
    }
}

impl StoredRecord for RegistryRecord {
    fn encode(&self) -> Result<(Vec<u8>, Option<Vec<u8>>), StringTooLong> {
        let (key, value) = match self {
            Self::Schema(id, definition) => (Key::Schema { id: *id }, definition.as_ref().map(write)),
            Self::Version(subject, number, version) => {
                (Key::Version { subject: subject.clone(), version: *number }, version.as_ref().map(write))
            }
            Self::Settings(subject, settings) => (
                Key::Settings { subject: subject.clone() },
                (*settings != Settings::default()).then(|| write(settings)),
            ),
            Self::LastId(id) => (Key::LastId, Some(write(id))),
        };
        Ok((write(&key), value))
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, Malformed> {
        Ok(match read(key)? {
            Key::Schema { id } => Self::Schema(id, value.map(read).transpose()?),
            Key::Version { subject, version } => {
                Self::Version(subject, version, value.map(read).transpose()?)
            }
            Key::Settings { subject } => {
                Self::Settings(subject, value.map(read).transpose()?.unwrap_or_default())
            }
            Key::LastId => Self::LastId(read(value.ok_or(Malformed)?)?),
        })
    }
}

fn write(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("these types have no map and no failing field")
}

fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    serde_json::from_slice(bytes).or(Err(Malformed))
}

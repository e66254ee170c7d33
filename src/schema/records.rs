//! The records of the registry's log, in JSON. Each holds the whole state of its key, so the log compacts.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::schemas::{Definition, Version};
use super::settings::Settings;
use crate::protocol::{Malformed, StringTooLong};
use crate::storage::StoredRecord;

/// `None`, and settings of which none is set, are tombstones.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum RegistryRecord {
    Schema(i32, Option<Definition>),
    Version(String, i32, Option<Version>),
    Settings(Option<String>, Settings),
    /// Outlives the schema that had it.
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

//! The three schema languages behind one face. Nothing here reads a file or opens a connection, and all of it
//! stays within a runtime thread's stack, whatever the schema or the payload.

mod avro;
mod json;
mod protobuf;
mod value;

use serde::{Deserialize, Serialize};

/// For the shortest schema, and for each byte of source: a parsed value is far larger than its text.
const LEAST_WEIGHT: usize = 4096;
const WEIGHT_OF_SOURCE_BYTE: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub(crate) enum Format {
    #[default]
    Avro,
    Protobuf,
    Json,
}

/// A schema that another refers to, directly or not. In a list of them, each comes after those that it needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Import<'a> {
    /// What its referrer calls it: an Avro type's full name, a `.proto` path, or a `$ref` URL.
    pub name: &'a str,
    pub text: &'a str,
}

/// Why a text is not a schema.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct InvalidSchema(pub String);

/// Why a payload does not decode.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct InvalidPayload(pub String);

/// One reason why a reader cannot read all that a writer can write.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Incompatibility {
    /// Confluent's name for it, such as `READER_FIELD_MISSING_DEFAULT_VALUE`.
    pub kind: &'static str,
    /// Names the field and the reason.
    pub description: String,
}

/// What an [`Incompatibility`] calls the two schemas: one is "new" and the other "old".
#[derive(Clone, Copy, Debug)]
pub(crate) struct Roles {
    pub reader: &'static str,
    pub writer: &'static str,
}

pub(crate) enum Schema {
    Avro(avro::Schema),
    Protobuf(protobuf::Schema),
    Json(json::Schema),
}

impl Schema {
    pub fn compile(format: Format, text: &str, imports: &[Import<'_>]) -> Result<Self, InvalidSchema> {
        match format {
            Format::Avro => avro::Schema::compile(text, imports).map(Self::Avro),
            Format::Protobuf => protobuf::Schema::compile(text, imports).map(Self::Protobuf),
            Format::Json => json::Schema::compile(text, imports).map(Self::Json),
        }
    }

    /// About how many bytes of memory it holds. Each format adds what the length of its sources does not tell.
    pub fn weight(&self, source_bytes: usize) -> usize {
        let own = match self {
            Self::Avro(schema) => schema.weight(),
            Self::Protobuf(schema) => schema.weight(),
            Self::Json(schema) => schema.weight(),
        };
        LEAST_WEIGHT + source_bytes * WEIGHT_OF_SOURCE_BYTE + own
    }

    /// The text that the registry stores, compares and returns. It compiles to the same schema, and to the same text.
    pub fn canonical(&self) -> String {
        match self {
            Self::Avro(schema) => schema.canonical(),
            Self::Protobuf(schema) => schema.canonical(),
            Self::Json(schema) => schema.canonical(),
        }
    }

    /// The same, with all that may stand in any order, or be spelled in several ways, made uniform.
    pub fn normalized(&self) -> String {
        match self {
            Self::Avro(schema) => schema.normalized(),
            Self::Protobuf(schema) => schema.normalized(),
            Self::Json(schema) => schema.normalized(),
        }
    }

    /// For Avro, whether each field's default is of its type.
    pub fn check_defaults(&self) -> Result<(), InvalidSchema> {
        if let Self::Avro(schema) = self { schema.check_defaults() } else { Ok(()) }
    }

    /// For Avro, the normalized text with its imports inside it.
    pub fn written_out(&self) -> Option<String> {
        if let Self::Avro(schema) = self { schema.written_out() } else { None }
    }

    /// For Protobuf, the file's descriptor in base64.
    pub fn serialized(&self) -> Option<String> {
        if let Self::Protobuf(schema) = self { Some(schema.serialized()) } else { None }
    }

    /// Nothing, if this schema can read all that `writer` can write.
    pub fn faults_reading(&self, writer: &Self, roles: Roles) -> Vec<Incompatibility> {
        match (self, writer) {
            (Self::Avro(reader), Self::Avro(writer)) => reader.faults_reading(writer, roles),
            (Self::Protobuf(reader), Self::Protobuf(writer)) => reader.faults_reading(writer, roles),
            (Self::Json(reader), Self::Json(writer)) => reader.faults_reading(writer, roles),
            _ => vec![Incompatibility {
                kind: "SCHEMA_TYPE_CHANGED",
                description: "Incompatible because of different schema type".into(),
            }],
        }
    }

    /// Takes what follows the magic byte and the schema id in a record's key or value.
    pub fn check_payload(&self, payload: &[u8]) -> Result<(), InvalidPayload> {
        match self {
            Self::Avro(schema) => schema.check_payload(payload),
            Self::Protobuf(schema) => schema.check_payload(payload),
            Self::Json(schema) => schema.check_payload(payload),
        }
    }

    /// The payload as a person would read it, if it passes its check.
    pub fn to_json(&self, payload: &[u8]) -> Result<String, InvalidPayload> {
        match self {
            Self::Avro(schema) => schema
                .check_payload(payload)
                .and_then(|()| schema.to_json(payload))
                .map(|json| json.to_string()),
            Self::Protobuf(schema) => schema.to_json(payload),
            Self::Json(schema) => {
                schema.check_payload(payload).map(|()| String::from_utf8_lossy(payload).into())
            }
        }
    }

    /// The full name of the record or message that a payload holds, which some subjects are named after.
    pub fn record_name(&self, payload: &[u8]) -> Option<String> {
        match self {
            Self::Avro(schema) => schema.record_name(),
            Self::Protobuf(schema) => schema.record_name(payload),
            Self::Json(schema) => schema.record_name(),
        }
    }
}

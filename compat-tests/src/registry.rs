//! What a driver's schema registry client is asked. The records are orders: an id, and a customer with a name.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "call", rename_all = "snake_case")]
pub enum Call {
    /// The version of the library that talks to the registry.
    Version,
    /// The schema's id.
    Register { subject: String, schema: Schema },
    /// Registers the schema under `TOPIC-value`, and produces the orders in it.
    Send { topic: String, schema: Schema, orders: Vec<Value> },
    /// The first `count` orders of partition 0. Only a client that needs generated code looks at `schema`.
    Receive { topic: String, schema: Schema, count: usize },
    /// Takes a new subject through all of the client's other calls, and fails on a wrong answer.
    Manage { subject: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Format {
    Avro,
    Protobuf,
    Json,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    pub format: Format,
    pub text: String,
    pub references: Vec<Reference>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reference {
    pub name: String,
    pub subject: String,
    pub version: i32,
    /// For a client that needs generated code.
    pub text: String,
}

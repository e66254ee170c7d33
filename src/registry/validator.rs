//! Checks keys and values in Confluent's wire format: a zero, a schema's id, then the payload.

use std::sync::Arc;

use super::Schemas;
use super::formats::Schema;
use crate::config::SubjectStrategy;

const MAGIC: u8 = 0;

pub(crate) fn split_schema_id(bytes: &[u8]) -> Option<(i32, &[u8])> {
    let (id, payload) = bytes.strip_prefix(&[MAGIC])?.split_first_chunk()?;
    Some((i32::from_be_bytes(*id), payload))
}

/// For one batch, whose records mostly name the same schema.
pub(crate) struct Validator<'a> {
    schemas: Arc<Schemas>,
    topic: &'a str,
    checks_payload: bool,
    /// For keys and for values, the last id that was found under the topic's subject.
    admitted: [Option<i32>; 2],
    compiled: [Option<(i32, Arc<Schema>)>; 2],
}

impl<'a> Validator<'a> {
    pub fn new(schemas: Arc<Schemas>, topic: &'a str, checks_payload: bool) -> Self {
        Self { schemas, topic, checks_payload, admitted: [None; 2], compiled: Default::default() }
    }

    /// `part` is "key" or "value", and the error is the rest of a sentence about it.
    pub fn check(&mut self, part: &str, strategy: SubjectStrategy, bytes: &[u8]) -> Result<(), String> {
        let (id, payload) =
            split_schema_id(bytes).ok_or("does not begin with the magic byte 0 and a schema id")?;
        let (slot, topic) = (usize::from(part == "value"), self.topic);
        if self.admitted[slot] != Some(id) {
            let subject = match strategy {
                SubjectStrategy::Topic => format!("{topic}-{part}"),
                SubjectStrategy::Record => self.record_name(slot, id, payload)?,
                SubjectStrategy::TopicAndRecord => {
                    format!("{topic}-{}", self.record_name(slot, id, payload)?)
                }
            };
            if !self.schemas.is_live_under(&subject, id) {
                return Err(format!(
                    "names the schema {id}, which is not registered under the subject {subject:.300}"
                ));
            }
            // One Protobuf schema has many record names.
            self.admitted[slot] = (strategy == SubjectStrategy::Topic).then_some(id);
        }
        if self.checks_payload {
            let checked = self.schema(slot, id)?.check_payload(payload);
            checked.map_err(|error| format!("does not decode under the schema {id}: {:.500}", error.0))?;
        }
        Ok(())
    }

    fn record_name(&mut self, slot: usize, id: i32, payload: &[u8]) -> Result<String, String> {
        let name = self.schema(slot, id)?.record_name(payload);
        name.ok_or_else(|| format!("names the schema {id}, which gives no record name for its subject"))
    }

    fn schema(&mut self, slot: usize, id: i32) -> Result<&Schema, String> {
        let held = match self.compiled[slot].take() {
            Some(held) if held.0 == id => held,
            _ => {
                let schema = self.schemas.by_id(id).and_then(|stored| self.schemas.compiled(stored));
                (id, schema.map_err(|error| format!("names the schema {id}: {:.500}", error.to_string()))?)
            }
        };
        Ok(&self.compiled[slot].insert(held).1)
    }
}

//! Broker-side schema validation. It checks keys and values in Confluent's wire format: the magic byte 0, a four-byte
//! schema id, and then the payload.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Schemas;
use super::compile::MAX_CACHED_BYTES;
use super::formats::Schema;
use crate::config::SubjectStrategy;

const MAGIC_BYTE: u8 = 0;
/// How many times one batch may compile a cache's worth of schemas. This bounds the time that it spends compiling.
const MAX_CACHE_FILLS: usize = 4;

/// Splits a key or value in Confluent's wire format into its schema id and its payload.
pub(crate) fn split_schema_id(bytes: &[u8]) -> Option<(i32, &[u8])> {
    let (id, payload) = bytes.strip_prefix(&[MAGIC_BYTE])?.split_first_chunk()?;
    Some((i32::from_be_bytes(*id), payload))
}

/// Validates the records of one batch. They mostly carry the same schema id, so it remembers its lookups.
pub(crate) struct Validator<'a> {
    schemas: Arc<Schemas>,
    topic: &'a str,
    checks_payload: bool,
    /// For keys and for values, the last id that was found under the topic's subject.
    last_valid_ids: [Option<i32>; 2],
    /// The schemas that this batch has used. They are held even if the shared cache evicts them, so that a batch whose
    /// schemas fit in the cache compiles none of them twice.
    compiled: BTreeMap<i32, Arc<Schema>>,
    weight: usize,
    fills: usize,
}

impl<'a> Validator<'a> {
    pub fn new(schemas: Arc<Schemas>, topic: &'a str, checks_payload: bool) -> Self {
        Self {
            schemas,
            topic,
            checks_payload,
            last_valid_ids: [None; 2],
            compiled: BTreeMap::new(),
            weight: 0,
            fills: 1,
        }
    }

    /// Validates one key or value. `part` is "key" or "value", and the error completes a sentence about that part.
    pub fn check(&mut self, part: &str, strategy: SubjectStrategy, bytes: &[u8]) -> Result<(), String> {
        let (id, payload) =
            split_schema_id(bytes).ok_or("does not begin with the magic byte 0 and a schema id")?;
        let (slot, topic) = (usize::from(part == "value"), self.topic);
        if self.last_valid_ids[slot] != Some(id) {
            let subject = match strategy {
                SubjectStrategy::Topic => format!("{topic}-{part}"),
                SubjectStrategy::Record => self.record_name(id, payload)?,
                SubjectStrategy::TopicAndRecord => {
                    format!("{topic}-{}", self.record_name(id, payload)?)
                }
            };
            if !self.schemas.is_live_under(&subject, id) {
                return Err(format!(
                    "names the schema {id}, which is not registered under the subject {subject:.300}"
                ));
            }
            // One Protobuf schema has many record names, so the id alone settles the subject only under the topic name
            // strategy.
            self.last_valid_ids[slot] = (strategy == SubjectStrategy::Topic).then_some(id);
        }
        if self.checks_payload {
            let checked = self.schema(id)?.check_payload(payload);
            checked.map_err(|error| format!("does not decode under the schema {id}: {:.500}", error.0))?;
        }
        Ok(())
    }

    fn record_name(&mut self, id: i32, payload: &[u8]) -> Result<String, String> {
        let name = self.schema(id)?.record_name(payload);
        name.ok_or_else(|| format!("names the schema {id}, which gives no record name for its subject"))
    }

    fn schema(&mut self, id: i32) -> Result<&Schema, String> {
        if !self.compiled.contains_key(&id) {
            // There is always room for two schemas, so that a record's key and its value both get theirs.
            if self.weight > MAX_CACHED_BYTES && self.compiled.len() >= 2 {
                if self.fills == MAX_CACHE_FILLS {
                    return Err(format!(
                        "names the schema {id}, but the batch's other schemas already compile to more than \
                         {} bytes: send smaller batches",
                        MAX_CACHE_FILLS * MAX_CACHED_BYTES
                    ));
                }
                self.compiled.clear();
                self.weight = 0;
                self.fills += 1;
            }
            let cached = self.schemas.by_id(id).and_then(|stored| self.schemas.compiled_with_weight(stored));
            let (schema, weight) =
                cached.map_err(|error| format!("names the schema {id}: {:.500}", error.to_string()))?;
            self.weight += weight;
            self.compiled.insert(id, schema);
        }
        Ok(&self.compiled[&id])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::compile::tests::heavy_schemas;

    #[test]
    fn a_batch_compiles_each_schema_once_and_only_so_many() {
        let schemas = Arc::new(heavy_schemas(6));
        let mut validator = Validator::new(schemas.clone(), "t", true);
        let mut check =
            |id| validator.check("value", SubjectStrategy::Topic, &[MAGIC_BYTE, 0, 0, 0, id, b'1']);
        assert_eq!([1, 2, 3, 4, 5].map(&mut check), [const { Ok(()) }; 5]);
        // The cache has dropped the first. To compile that again would push the second out.
        let second = Arc::downgrade(&schemas.compiled(schemas.by_id(2).unwrap()).unwrap());
        assert_eq!([1, 2, 1].map(&mut check), [const { Ok(()) }; 3]);
        assert_eq!(second.strong_count(), 2);
        let refused =
            (1..=6).cycle().skip(5).take(100).map(check).enumerate().find(|(_, checked)| checked.is_err());
        let (passed, refusal) = refused.unwrap();
        assert_eq!(passed, 5 * (MAX_CACHE_FILLS - 1));
        assert!(refusal.unwrap_err().contains("send smaller batches"));
    }
}

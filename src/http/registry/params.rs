//! The query parameters and request bodies that the registry's routes share, and the JSON that those parameters select.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use crate::http::HttpError;
use crate::schema::{
    Definition, Entry, Format, LookupFilter, Reference, RegistryError, Schemas, StoredSchema, VersionId,
};

/// A larger listing is refused, with advice to use `offset` and `limit`.
const MAX_LISTED_BYTES: usize = 16 << 20;

/// A boolean parameter. As in Java, "true" in any case is true, and everything else is false.
#[derive(Clone, Copy, Default)]
pub(super) struct Flag(pub bool);

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        String::deserialize(input).map(|text| Self(text.eq_ignore_ascii_case("true")))
    }
}

/// The query parameters of all routes. Each route reads those that apply to it, and ignores the rest.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Parameters {
    deleted: Flag,
    deleted_only: Flag,
    pub default_to_global: Flag,
    pub fetch_max_id: Flag,
    pub force: Flag,
    pub latest_only: Flag,
    pub normalize: Flag,
    pub permanent: Flag,
    pub verbose: Flag,
    format: String,
    subject_prefix: String,
    offset: usize,
    limit: i64,
}

impl Parameters {
    pub fn visible(&self) -> LookupFilter {
        match (self.deleted_only.0, self.deleted.0) {
            (true, _) => LookupFilter::Deleted,
            (_, true) => LookupFilter::All,
            _ => LookupFilter::Live,
        }
    }

    pub fn has_prefix(&self, subject: &str) -> bool {
        // `:*:` names every context and `:.:` the default one. This registry has only the default context.
        let prefix = [":*:", ":.:"].iter().find_map(|context| self.subject_prefix.strip_prefix(context));
        subject.starts_with(prefix.unwrap_or(&self.subject_prefix))
    }

    /// Returns the part of a listing that `offset` and `limit` select.
    pub fn page<T: Into<Value>>(&self, items: impl IntoIterator<Item = T>) -> Result<Value, RegistryError> {
        self.page_with(items, |item| Ok(item.into()))
    }

    /// Like `page`, but renders each selected item with `show`.
    pub fn page_with<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        show: impl Fn(T) -> Result<Value, RegistryError>,
    ) -> Result<Value, RegistryError> {
        let limit = usize::try_from(self.limit).ok().filter(|limit| *limit > 0);
        let mut bytes = 0;
        let show_within_limit = |item| {
            let shown = show(item)?;
            bytes += shown.to_string().len() + 1;
            if bytes > MAX_LISTED_BYTES {
                return Err(RegistryError::TooLarge(format!(
                    "The list holds more than {MAX_LISTED_BYTES} bytes: ask with offset and limit"
                )));
            }
            Ok(shown)
        };
        items.into_iter().skip(self.offset).take(limit.unwrap_or(usize::MAX)).map(show_within_limit).collect()
    }

    /// Whether a Protobuf schema is to be shown as a descriptor, for which it must be compiled.
    pub fn wants_serialized(&self) -> bool {
        self.format == "serialized"
    }

    /// Returns a schema's text in the format that the request asks for.
    pub fn text(&self, schemas: &Schemas, stored: &StoredSchema) -> Result<String, RegistryError> {
        let is_serialized = self.wants_serialized() && stored.definition.format == Format::Protobuf;
        let serialized = if is_serialized { schemas.compiled(stored)?.serialized() } else { None };
        Ok(serialized.unwrap_or_else(|| stored.definition.text.clone()))
    }

    pub fn show_schema(&self, schemas: &Schemas, stored: &StoredSchema) -> Result<Value, RegistryError> {
        let Definition { format, references, .. } = &stored.definition;
        let mut shown = json!({"id": stored.id, "guid": stored.guid.to_string(), "schemaType": format});
        if !references.is_empty() {
            shown["references"] = json!(references);
        }
        shown["schema"] = self.text(schemas, stored)?.into();
        Ok(shown)
    }

    pub fn show_entry(&self, schemas: &Schemas, entry: Entry<'_>) -> Result<Value, RegistryError> {
        let mut shown = self.show_schema(schemas, entry.schema)?;
        shown["subject"] = entry.subject.into();
        shown["version"] = entry.version.into();
        if self.visible() != LookupFilter::Live {
            shown["deleted"] = entry.is_deleted.into();
        }
        Ok(shown)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SchemaBody {
    schema: Option<String>,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
    pub id: Option<i32>,
    pub version: Option<i32>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

impl SchemaBody {
    pub fn definition(self) -> Result<Definition, HttpError> {
        reject_unsupported(self.others, &["metadata", "ruleSet", "schemaTagsToAdd", "schemaTagsToRemove"])?;
        let format = match self.schema_type.filter(|name| !name.is_empty()) {
            None => Format::default(),
            Some(name) => serde_json::from_value(json!(name)).map_err(|_| {
                RegistryError::invalid(format!("the schema type {name:?} is not AVRO, PROTOBUF or JSON"))
            })?,
        };
        let text = self.schema.unwrap_or_default().trim_start_matches('\u{feff}').into();
        Ok(Definition { format, text, references: self.references.unwrap_or_default() })
    }
}

/// Refuses a body that sets one of the `unsupported` fields, which Confluent's registry acts on and this one cannot.
pub(super) fn reject_unsupported(
    fields: BTreeMap<String, Value>,
    unsupported: &[&str],
) -> Result<(), HttpError> {
    match fields
        .iter()
        .find(|(name, value)| unsupported.contains(&name.as_str()) && asks_for_something(value))
    {
        Some((name, _)) => Err(HttpError::new(422, format!("ottla does not support the field {name}"))),
        None => Ok(()),
    }
}

/// Whether a field has a value other than null, false or an empty one.
fn asks_for_something(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(is_on) => *is_on,
        Value::Number(_) => true,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => fields.values().any(asks_for_something),
    }
}

pub(super) fn parse_version(text: &str) -> Result<VersionId, HttpError> {
    match text.trim().parse() {
        Ok(number @ 1..) => Ok(VersionId::Number(number)),
        Ok(-1) => Ok(VersionId::Latest),
        _ if text.trim().eq_ignore_ascii_case("latest") => Ok(VersionId::Latest),
        _ => Err(HttpError::new(
            42202,
            format!(
                "The specified version '{text}' is not a valid version id: give a number from 1, or \"latest\""
            ),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_past_its_limit_is_refused_and_can_be_had_in_pages() {
        let subject = "s".repeat(1024);
        let subjects = || std::iter::repeat_n(subject.as_str(), 17_000);
        let error = Parameters::default().page(subjects()).map(drop).unwrap_err();
        assert!(error.to_string().contains("offset and limit"), "{error}");
        let last_page = Parameters { offset: 16_998, limit: 5, ..Parameters::default() };
        assert_eq!(last_page.page(subjects()).unwrap(), json!([subject, subject]));
    }
}

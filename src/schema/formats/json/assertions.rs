//! JSON Schema's assertions: the keywords that check one value without a subschema. The `jsonschema` crate compiles
//! them, and this file also works out what running them costs in the steps that `validation` counts.

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::{Draft, JsonType, Validator};
use serde_json::{Map, Value, json};

use super::text;

/// The keywords that the crate checks. `enum` and `uniqueItems` are left out, because the crate hashes all nestings of
/// empty arrays alike, and then takes quadratic time.
pub(super) const KEYWORDS: [&str; 14] = [
    "type",
    "required",
    "format",
    "multipleOf",
    "maximum",
    "minimum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxLength",
    "minLength",
    "maxItems",
    "minItems",
    "maxProperties",
    "minProperties",
];

/// The bytes of memory that are charged for one validator, apart from its keywords' text.
const ASSERTIONS_SIZE: usize = 2048;

/// The assertion keywords of one subschema, and their validator.
pub(super) struct Assertions {
    pub keywords: Value,
    pub validator: Validator,
    required_steps: usize,
    reads_strings: bool,
}

impl Assertions {
    pub fn excludes_type_of(&self, value: &Value) -> bool {
        let actual = JsonType::from(value);
        let admits = |name: &Value| name == actual.as_str() || (name == "integer" && value.is_number());
        match &self.keywords["type"] {
            Value::Null => false,
            Value::Array(names) => !names.iter().any(admits),
            name => !admits(name),
        }
    }

    pub fn steps(&self, value: &Value) -> usize {
        match value {
            Value::String(string) if self.reads_strings => string.len() / 8,
            Value::Object(_) => self.required_steps,
            _ => 0,
        }
    }
}

/// Compiles each distinct set of keywords once for a schema.
#[derive(Default)]
pub(super) struct Compiler {
    assertions: HashMap<(Draft, String), Arc<Assertions>>,
}

impl Compiler {
    pub fn memory(&self) -> usize {
        self.assertions.len() * ASSERTIONS_SIZE
    }

    pub fn assertions(
        &mut self,
        schema: &Map<String, Value>,
        draft: Draft,
    ) -> Result<Option<Arc<Assertions>>, String> {
        let mut keywords = Map::new();
        for keyword in KEYWORDS {
            let value = match (keyword, schema.get(keyword)) {
                (_, None) => continue,
                // Checking this format would compile any regular expression that a payload holds.
                ("format", Some(format)) if format == "regex" => continue,
                // Confluent accepts repeated names and an empty list, although the meta-schemas do not.
                ("required", Some(Value::Array(names))) if names.is_empty() => continue,
                ("type" | "required", Some(list @ Value::Array(_))) => json!(names(keyword, list)?),
                (_, Some(value)) => value.clone(),
            };
            keywords.insert(keyword.into(), value);
        }
        if keywords.is_empty() {
            return Ok(None);
        }
        let keywords = Value::Object(keywords);
        let key = (draft, keywords.to_string());
        if let Some(known) = self.assertions.get(&key) {
            return Ok(Some(known.clone()));
        }
        let validator =
            jsonschema::options().offline().with_draft(draft).build(&keywords).map_err(|error| {
                let keyword = error.instance_path().as_str().split('/').nth(1).unwrap_or("a keyword");
                format!("{keyword} is not valid: {}", text::shorten(&error.to_string(), 200))
            })?;
        let required = keywords["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let required_steps = required.map(|name| 1 + name.len() / 32).sum();
        let reads_strings =
            ["format", "maxLength", "minLength"].iter().any(|keyword| schema.contains_key(*keyword));
        let assertions = Arc::new(Assertions { keywords, validator, required_steps, reads_strings });
        self.assertions.insert(key, assertions.clone());
        Ok(Some(assertions))
    }
}

/// The distinct strings of a list, in its order.
pub(super) fn names(keyword: &str, list: &Value) -> Result<Vec<String>, String> {
    let strings = list
        .as_array()
        .and_then(|list| list.iter().map(Value::as_str).collect::<Option<indexmap::IndexSet<_>>>());
    let strings = strings.ok_or_else(|| format!("{keyword} must be an array of strings"))?;
    Ok(strings.into_iter().map(str::to_owned).collect())
}

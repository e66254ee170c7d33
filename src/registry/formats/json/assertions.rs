//! The keywords that judge one value without a subschema, compiled by the `jsonschema` crate, and what running
//! them costs in the steps that `validation` counts.

use std::collections::HashMap;
use std::sync::Arc;

use jsonschema::{Draft, JsonType, PatternOptions, Validator};
use regex_syntax::hir::{Hir, HirKind};
use serde_json::{Map, Value, json};

use super::text;

/// Not `enum` or `uniqueItems`: the crate hashes all nests of empty arrays alike, and then takes quadratic time.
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

const MAX_PATTERN_BYTES: usize = 4096;
/// A pattern is charged the first of these sizes that it compiles within.
const PATTERN_SIZES: [usize; 4] = [16 << 10, 128 << 10, 1 << 20, 4 << 20];
const MAX_PATTERN_MEMORY: usize = 32 << 20;
/// For each direction in which a pattern is matched. It fills as the pattern is used.
const MAX_MATCH_CACHE_BYTES: usize = 128 << 10;
/// What a validator is charged, apart from its keywords' text.
const ASSERTIONS_SIZE: usize = 2048;
const MAX_BACKTRACKS: usize = 10_000;
const LOOKAROUNDS: [&str; 4] = ["(?=", "(?!", "(?<=", "(?<!"];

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

pub(super) struct Pattern {
    pub source: String,
    validator: Validator,
    /// How many places in the pattern a match can be at, at once.
    states: usize,
    backtracks: bool,
}

impl Pattern {
    /// A match that runs out of backtracks is no match.
    pub fn matches(&self, string: &Value) -> bool {
        self.validator.is_valid(string)
    }

    pub fn steps(&self, bytes: usize) -> usize {
        let retries = MAX_BACKTRACKS / 10 + bytes.saturating_mul(bytes.min(MAX_BACKTRACKS)) / 256;
        1 + bytes.saturating_mul(self.states) / 32 + if self.backtracks { retries } else { 0 }
    }
}

/// Compiles each distinct set of keywords, and each pattern, once for a schema.
#[derive(Default)]
pub(super) struct Compiler {
    assertions: HashMap<(Draft, String), Arc<Assertions>>,
    patterns: HashMap<String, Arc<Pattern>>,
    pattern_memory: usize,
    match_cache_memory: usize,
}

impl Compiler {
    pub fn memory(&self) -> usize {
        self.pattern_memory + self.match_cache_memory + self.assertions.len() * ASSERTIONS_SIZE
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
                // Checking it would compile whatever a payload holds.
                ("format", Some(format)) if format == "regex" => continue,
                // Confluent takes repeated names, and none, though meta-schemas do not.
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

    pub fn pattern(&mut self, source: &str) -> Result<Arc<Pattern>, String> {
        if let Some(known) = self.patterns.get(source) {
            return Ok(known.clone());
        }
        if source.len() > MAX_PATTERN_BYTES {
            return Err(format!(
                "the pattern {} is longer than {MAX_PATTERN_BYTES} bytes",
                text::quote(source)
            ));
        }
        let spelled = escape_hyphens(source);
        let plain = LOOKAROUNDS.iter().fold(spelled.clone(), |plain, opening| plain.replace(opening, "(?:"));
        let states = regex_syntax::parse(&plain).ok().map(|parsed| states(&parsed));
        let backtracks = states.is_none() || plain != spelled;
        let states = states.unwrap_or(source.len() * 8);
        // The backtracking engine applies the size limit to each piece that it hands to the linear one.
        let pieces = if backtracks { 1 + source.matches(['(', '|']).count() } else { 1 };
        for size in PATTERN_SIZES {
            let memory = self.pattern_memory + size * pieces;
            if memory > MAX_PATTERN_MEMORY {
                return Err(format!("the schema's patterns compile to more than {MAX_PATTERN_MEMORY} bytes"));
            }
            let cache_size = size.min(MAX_MATCH_CACHE_BYTES);
            let engine = PatternOptions::fancy_regex()
                .backtrack_limit(MAX_BACKTRACKS)
                .size_limit(size)
                .dfa_size_limit(cache_size);
            let options =
                jsonschema::options().offline().with_draft(Draft::Draft7).with_pattern_options(engine);
            if let Ok(validator) = options.build(&json!({ "pattern": spelled })) {
                let pattern = Arc::new(Pattern { source: source.into(), validator, states, backtracks });
                self.patterns.insert(source.into(), pattern.clone());
                self.pattern_memory = memory;
                self.match_cache_memory += 2 * cache_size * pieces;
                return Ok(pattern);
            }
        }
        Err(format!(
            "the pattern {} is not a regular expression, or compiles to too large a one",
            text::quote(source)
        ))
    }
}

/// Java and JavaScript take the hyphen of `[\w-.]` for itself, where Rust sees a broken range.
fn escape_hyphens(pattern: &str) -> String {
    let (mut spelled, mut chars) = (String::new(), pattern.chars().peekable());
    while let Some(char) = chars.next() {
        spelled.push(char);
        if let Some(escaped) = chars.next_if(|_| char == '\\') {
            spelled.push(escaped);
            if "wWdDsS".contains(escaped) && chars.peek() == Some(&'-') {
                spelled.push('\\');
            }
        }
    }
    spelled
}

fn states(pattern: &Hir) -> usize {
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(group) => states(&group.sub),
        HirKind::Repetition(repeat) => {
            states(&repeat.sub).saturating_mul(repeat.max.unwrap_or(repeat.min).max(1) as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(states).fold(0, usize::saturating_add)
        }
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

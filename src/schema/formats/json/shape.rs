//! Classifies a subschema as Confluent does before comparing it: as one kind of schema, or as an `allOf` of several. So
//! `{"type": "string", "enum": ["a"]}` is an `allOf` of two, and a list of types is an `anyOf`.

use std::collections::HashSet;

use jsonschema::Draft;
use serde_json::Value;

use super::graph::{Id, Node, keyword_in};
use super::text;

#[derive(Clone, Default, PartialEq)]
pub(super) enum Shape {
    #[default]
    Empty,
    True,
    False,
    Null,
    Boolean,
    String,
    Number {
        integer: bool,
    },
    Object,
    Array,
    Enum,
    Const,
    Not,
    Conditional,
    /// A type that is compared without the keywords of its node.
    Bare(Box<Shape>),
    Subschema(Id),
    Combined(Criterion, Vec<Shape>),
}

/// How many members of a combined schema must match.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Criterion {
    All,
    Any,
    One,
}

impl Criterion {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::All => "allOf",
            Self::Any => "anyOf",
            Self::One => "oneOf",
        }
    }
}

/// The keywords that imply a shape where `type` does not name it.
const IMPLIED: [(Shape, &[&str]); 5] = [
    (
        Shape::Array,
        &[
            "items",
            "prefixItems",
            "additionalItems",
            "unevaluatedItems",
            "minItems",
            "maxItems",
            "uniqueItems",
            "contains",
        ],
    ),
    (
        Shape::Object,
        &[
            "properties",
            "required",
            "minProperties",
            "maxProperties",
            "dependencies",
            "dependentRequired",
            "dependentSchemas",
            "patternProperties",
            "additionalProperties",
            "unevaluatedProperties",
            "propertyNames",
        ],
    ),
    (
        Shape::Number { integer: false },
        &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
    ),
    (Shape::String, &["minLength", "maxLength", "pattern", "format"]),
    (Shape::Conditional, &["if", "then", "else"]),
];

impl Shape {
    pub fn of(node: &Node, schema: &Value, draft: Draft) -> Self {
        // Confluent reads the drafts after 7 with another library, which differs in two ways: the types in a list do
        // not share the node's keywords, and `format` does not imply a string.
        let is_later = draft > Draft::Draft7;
        let mut parts: Vec<_> = node.references.iter().copied().map(Self::Subschema).collect();
        if node.enumeration.is_some() {
            parts.push(Self::Enum);
        }
        if node.constant.is_some() {
            parts.push(Self::Const);
        }
        for (criterion, ids) in
            [(Criterion::All, &node.all_of), (Criterion::Any, &node.any_of), (Criterion::One, &node.one_of)]
        {
            let Some(written) = schema[criterion.keyword()].as_array() else { continue };
            let mut seen = HashSet::new();
            let distinct = ids
                .iter()
                .zip(written)
                .filter(|(_, member)| ids.len() == 1 || seen.insert(text::key(member)));
            parts.push(Self::Combined(criterion, distinct.map(|(id, _)| Self::Subschema(*id)).collect()));
        }
        if node.not.is_some() {
            parts.push(Self::Not);
        }
        let mut typed = Vec::new();
        match node.keyword("type") {
            Value::Array(names) if is_later => {
                let bare = names.iter().map(|name| Self::Bare(Box::new(Self::named(name))));
                parts.push(Self::Combined(Criterion::Any, bare.collect()));
            }
            Value::Array(names) => {
                typed.extend(names.iter().map(Self::named));
                parts.push(Self::Combined(Criterion::Any, typed.clone()));
            }
            Value::Null => {}
            name => {
                typed.push(Self::named(name));
                parts.push(Self::named(name));
            }
        }
        let counts = |keyword: &&str| {
            keyword_in(schema, keyword, draft).is_some() && !(is_later && *keyword == "format")
        };
        for (shape, keywords) in IMPLIED {
            if keywords.iter().any(counts) && !typed.iter().any(|named| named.is_same_kind(&shape)) {
                parts.push(shape);
            }
        }
        if parts.len() > 1 { Self::Combined(Criterion::All, parts) } else { parts.pop().unwrap_or_default() }
    }

    fn named(name: &Value) -> Self {
        match name.as_str() {
            Some("null") => Self::Null,
            Some("boolean") => Self::Boolean,
            Some("string") => Self::String,
            Some("object") => Self::Object,
            Some("array") => Self::Array,
            name => Self::Number { integer: name == Some("integer") },
        }
    }

    pub fn is_same_kind(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    pub fn accepts_anything(&self) -> bool {
        matches!(self, Self::Empty | Self::True)
    }

    pub fn description(&self) -> &'static str {
        match self {
            Self::Empty | Self::True => "anything",
            Self::False => "nothing",
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::String => "a string",
            Self::Number { integer: true } => "an integer",
            Self::Number { integer: false } => "a number",
            Self::Object => "an object",
            Self::Array => "an array",
            Self::Enum => "an enum",
            Self::Const => "a const",
            Self::Not => "a not",
            Self::Conditional => "an if",
            Self::Bare(shape) => shape.description(),
            Self::Subschema(_) => "a reference",
            Self::Combined(Criterion::All, _) => "several constraints at once (allOf)",
            Self::Combined(Criterion::Any, _) => "a choice of types (anyOf)",
            Self::Combined(Criterion::One, _) => "a choice of types (oneOf)",
        }
    }
}

//! A parsed Avro schema. It is a table of types that refer to each other by index, which allows recursive types.

use std::ops::{Index, IndexMut};

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

use super::name::Name;

/// The attributes that Avro leaves to its users, `logicalType` among them.
pub(super) type Properties = Map<String, Value>;

/// The index of a type in [`Types`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Id(usize);

#[derive(Default)]
pub(super) struct Types(Vec<Type>);

pub(super) struct Type {
    pub kind: Kind,
    /// Present for Avro's named types: records, enums and fixed.
    pub named: Option<Box<NamedSchema>>,
    pub properties: Properties,
}

/// The attributes that only a named type has, as in Java's `Schema.NamedSchema`.
pub(super) struct NamedSchema {
    pub name: Name,
    pub doc: Option<String>,
    /// The aliases as full names. On a type with a namespace, an alias without a namespace starts with a dot.
    pub aliases: IndexSet<String>,
}

pub(super) enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Array(Id),
    Map(Id),
    Union(Vec<Id>),
    Fixed(usize),
    Enum(Box<Enum>),
    Record(Box<Record>),
    /// A placeholder for a name that is used before its definition. None is left in a compiled schema.
    Undefined,
}

pub(super) struct Enum {
    pub symbols: IndexSet<String>,
    pub default: Option<String>,
}

pub(super) struct Record {
    pub is_error: bool,
    pub fields: IndexMap<String, Field>,
    /// The position and type of each field that takes up bytes in a payload.
    pub encoded: Vec<(usize, Id)>,
    /// How many values are held by the other fields, which take up no bytes.
    pub empty_values: u64,
}

pub(super) struct Field {
    pub type_id: Id,
    pub doc: Option<String>,
    pub default: Option<Value>,
    /// The sort order, or `None` for the default, which is ascending.
    pub order: Option<&'static str>,
    pub aliases: IndexSet<String>,
    pub properties: Properties,
}

impl Types {
    pub fn next_id(&self) -> Id {
        Id(self.0.len())
    }

    pub fn add(&mut self, new: Type) -> Id {
        self.0.push(new);
        Id(self.0.len() - 1)
    }

    pub fn before(&self, end: Id) -> &[Type] {
        &self.0[..end.0]
    }

    pub fn since(&self, first: Id) -> &[Type] {
        &self.0[first.0..]
    }
}

impl Index<Id> for Types {
    type Output = Type;

    fn index(&self, id: Id) -> &Type {
        &self.0[id.0]
    }
}

impl IndexMut<Id> for Types {
    fn index_mut(&mut self, id: Id) -> &mut Type {
        &mut self.0[id.0]
    }
}

impl Type {
    pub fn plain(kind: Kind) -> Self {
        Self { kind, named: None, properties: Properties::new() }
    }

    /// The full name of a named type, or else the type's keyword. The branches of a union must differ in this.
    pub fn full_name(&self) -> &str {
        self.named.as_ref().map_or(self.kind.keyword(), |named| named.name.full())
    }

    /// Describes the type for a message, such as `int` or `record shop.Order`.
    pub fn describe(&self) -> String {
        let keyword = self.kind.keyword();
        self.named.as_ref().map_or(keyword.into(), |_| format!("{keyword} {}", self.full_name()))
    }
}

impl Kind {
    pub fn primitive(name: &str) -> Option<Self> {
        Some(match name {
            "null" => Self::Null,
            "boolean" => Self::Boolean,
            "int" => Self::Int,
            "long" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "bytes" => Self::Bytes,
            "string" => Self::String,
            _ => return None,
        })
    }

    pub fn keyword(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Int => "int",
            Self::Long => "long",
            Self::Float => "float",
            Self::Double => "double",
            Self::Bytes => "bytes",
            Self::String => "string",
            Self::Array(_) => "array",
            Self::Map(_) => "map",
            Self::Union(_) => "union",
            Self::Fixed(_) => "fixed",
            Self::Enum(_) => "enum",
            Self::Record(_) => "record",
            Self::Undefined => "undefined",
        }
    }

    /// If this type is known to take up no bytes in a payload, returns how many values a consumer decodes from it.
    pub fn empty_values(&self) -> Option<u64> {
        match self {
            Self::Null | Self::Fixed(0) => Some(1),
            Self::Record(record) if record.encoded.is_empty() => Some(record.empty_values.saturating_add(1)),
            _ => None,
        }
    }
}

impl Record {
    pub fn new(is_error: bool, fields: IndexMap<String, Field>, types: &Types) -> Self {
        let (mut encoded, mut empty_values) = (Vec::new(), 0_u64);
        for (position, field) in fields.values().enumerate() {
            match types[field.type_id].kind.empty_values() {
                Some(values) => empty_values = empty_values.saturating_add(values),
                None => encoded.push((position, field.type_id)),
            }
        }
        Self { is_error, fields, encoded, empty_values }
    }
}

/// One step of a path, from a type to a type nested in it.
#[derive(Clone, Copy)]
pub(super) enum PathSegment<'a> {
    Field(&'a str),
    Items,
    Values,
}

/// Describes a path from the top level for a message, such as `field 'lines[].price'`.
pub(super) fn describe_path(steps: &[PathSegment<'_>]) -> String {
    const SHOWN: usize = 12;
    if steps.is_empty() {
        return "the top level".into();
    }
    let hidden = steps.len().saturating_sub(SHOWN);
    let mut path = String::from(if hidden > 0 { ".." } else { "" });
    for step in &steps[hidden..] {
        match step {
            PathSegment::Field(name) => path.extend([if path.is_empty() { "" } else { "." }, name]),
            PathSegment::Items => path.push_str("[]"),
            PathSegment::Values => path.push_str("{}"),
        }
    }
    format!("field '{path}'")
}

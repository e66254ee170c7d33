//! Parses a schema's JSON into types, accepting and refusing what Java's `Schema.Parser` does. The depth of the JSON
//! bounds the recursion.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

use super::model::{Enum, Field, Id, Kind, NamedSchema, Properties, Record, Type, Types};
use super::name::{self, Name};
use super::text;
use crate::schema::formats::quote;

/// Each name inherits its namespace, so a short text can stand for long names.
const MAX_BYTES_OF_ALL_NAMES: usize = 16 << 20;

const TYPE_KEYS: [&str; 10] =
    ["type", "name", "namespace", "doc", "aliases", "fields", "symbols", "items", "values", "size"];
const FIELD_KEYS: [&str; 6] = ["name", "type", "doc", "default", "order", "aliases"];

type Object = Map<String, Value>;

#[derive(Default)]
pub(super) struct Parser {
    pub types: Types,
    pub invalid_name: Option<String>,
    by_name: HashMap<String, Id>,
    bytes_of_names: usize,
}

impl Parser {
    /// Parses one schema text and returns its top-level type. It may use the types of the texts parsed before it.
    pub fn document(&mut self, text: &str) -> Result<Id, String> {
        let first = self.types.next_id();
        let root = self.parse_type(&text::read(text)?, "")?;
        match self.types.since(first).iter().find(|used| matches!(used.kind, Kind::Undefined)) {
            Some(used) => Err(format!("the type {} is not defined", quote(used.full_name()))),
            None => Ok(root),
        }
    }

    fn parse_type(&mut self, json: &Value, namespace: &str) -> Result<Id, String> {
        match json {
            Value::String(name) => self.resolve_name(name, namespace),
            Value::Array(branches) => self.union(branches, namespace),
            Value::Object(object) => self.object(object, namespace),
            other => Err(format!("{other} is not a type: expected a string, an object or an array")),
        }
    }

    fn object(&mut self, object: &Object, namespace: &str) -> Result<Id, String> {
        let keyword = string(object, "type").ok_or("a type's object needs a string as its \"type\"")?;
        let mut inner = |key| match object.get(key) {
            Some(inner) => self.parse_type(inner, namespace),
            None => Err(format!("the {keyword} has no \"{key}\"")),
        };
        let kind = match (keyword, Kind::primitive(keyword)) {
            (_, Some(primitive)) => primitive,
            ("array", _) => Kind::Array(inner("items")?),
            ("map", _) => Kind::Map(inner("values")?),
            ("record" | "error" | "enum" | "fixed", _) => return self.named_type(keyword, object, namespace),
            _ => return self.resolve_name(keyword, namespace),
        };
        Ok(self.types.add(Type { kind, named: None, properties: properties(object, &TYPE_KEYS) }))
    }

    fn union(&mut self, json: &[Value], namespace: &str) -> Result<Id, String> {
        let branches =
            json.iter().map(|branch| self.parse_type(branch, namespace)).collect::<Result<Vec<_>, _>>()?;
        let mut seen = HashSet::new();
        for branch in branches.iter().map(|id| &self.types[*id]) {
            if matches!(branch.kind, Kind::Union(_)) {
                return Err("a union may not hold another union".into());
            }
            if !seen.insert(branch.full_name()) {
                return Err(format!("the union holds {} twice", quote(branch.full_name())));
            }
        }
        Ok(self.types.add(Type::plain(Kind::Union(branches))))
    }

    fn check_name(&mut self, name: &str, what: &str) -> Result<(), String> {
        if self.invalid_name.is_none() {
            self.invalid_name = name::flaw(name, what);
        }
        name::check_length(name, what)
    }

    fn name(&mut self, name: &str, namespace: &str) -> Result<Name, String> {
        let name = Name::new(name, namespace)?;
        self.check_name(name.simple(), "name")?;
        self.bytes_of_names += name.full().len();
        if self.bytes_of_names > MAX_BYTES_OF_ALL_NAMES {
            return Err(format!("its full names come to more than {MAX_BYTES_OF_ALL_NAMES} bytes"));
        }
        Ok(name)
    }

    /// Finds the type that a name refers to. A name that is not yet defined gets a placeholder, which its definition
    /// fills later.
    fn resolve_name(&mut self, written: &str, namespace: &str) -> Result<Id, String> {
        if let Some(primitive) = Kind::primitive(written) {
            return Ok(self.types.add(Type::plain(primitive)));
        }
        if written.starts_with('.') {
            return Err(format!("the type {} is not defined", quote(written)));
        }
        let name = self.name(written, namespace)?;
        let known = |name: &str| self.by_name.get(name).copied();
        let defined = |name| known(name).filter(|id| !matches!(self.types[*id].kind, Kind::Undefined));
        if let Some(id) = defined(name.full()).or_else(|| defined(written)).or_else(|| known(name.full())) {
            return Ok(id);
        }
        let named = NamedSchema { name, doc: None, aliases: IndexSet::new() };
        self.define(Type { named: Some(Box::new(named)), ..Type::plain(Kind::Undefined) })
    }

    fn named_type(&mut self, keyword: &str, object: &Object, namespace: &str) -> Result<Id, String> {
        let written = string(object, "name").ok_or_else(|| format!("the {keyword} has no \"name\""))?;
        let name = self.name(written, string(object, "namespace").unwrap_or(namespace))?;
        name.check_for_definition()?;
        for part in name.namespace().split_terminator('.') {
            self.check_name(part, "namespace part")?;
        }
        let mut properties = properties(object, &TYPE_KEYS);
        let kind = match keyword {
            "enum" => {
                properties.shift_remove("default");
                self.enumeration(object)
            }
            "fixed" => fixed(object),
            _ => self.record(object, keyword == "error", name.namespace()),
        };
        let within = |cause| within(keyword, name.full(), cause);
        let (kind, aliases) = (kind.map_err(within)?, self.type_aliases(object, &name).map_err(within)?);
        let named = NamedSchema { name, doc: string(object, "doc").map(Into::into), aliases };
        self.define(Type { kind, named: Some(Box::new(named)), properties })
    }

    fn type_aliases(&mut self, object: &Object, owner: &Name) -> Result<IndexSet<String>, String> {
        let qualify = |alias: &String| {
            let alias = self.name(alias, owner.namespace())?;
            let dot = if alias.namespace().is_empty() && !owner.namespace().is_empty() { "." } else { "" };
            Ok(format!("{dot}{}", alias.full()))
        };
        aliases(object)?.iter().map(qualify).collect()
    }

    fn define(&mut self, new: Type) -> Result<Id, String> {
        let Some(&id) = self.by_name.get(new.full_name()) else {
            self.by_name.insert(new.full_name().into(), self.types.next_id());
            return Ok(self.types.add(new));
        };
        if matches!(self.types[id].kind, Kind::Undefined) {
            self.types[id] = new;
        } else if !self.is_same_definition(&self.types[id], &new) {
            return Err(format!("{} is defined twice, in different ways", new.full_name()));
        }
        Ok(id)
    }

    /// Whether a second definition only repeats the first. Docs and aliases do not count.
    fn is_same_definition(&self, first: &Type, second: &Type) -> bool {
        let same = |a: &Id, b: &Id| {
            let (one, other) = (&self.types[*a], &self.types[*b]);
            a == b || (one.named.is_none() && other.named.is_none() && self.is_same_definition(one, other))
        };
        let same_field = |((a_name, a), (b_name, b)): ((&String, &Field), (&String, &Field))| {
            (a_name, &a.default, a.order, &a.properties) == (b_name, &b.default, b.order, &b.properties)
                && same(&a.type_id, &b.type_id)
        };
        first.properties == second.properties
            && match (&first.kind, &second.kind) {
                (Kind::Array(a), Kind::Array(b)) | (Kind::Map(a), Kind::Map(b)) => same(a, b),
                (Kind::Union(a), Kind::Union(b)) => {
                    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
                }
                (Kind::Fixed(a), Kind::Fixed(b)) => a == b,
                (Kind::Enum(a), Kind::Enum(b)) => a.symbols.iter().eq(&b.symbols),
                (Kind::Record(a), Kind::Record(b)) => {
                    a.fields.len() == b.fields.len() && a.fields.iter().zip(&b.fields).all(same_field)
                }
                (a, b) => a.keyword() == b.keyword(),
            }
    }

    fn record(&mut self, object: &Object, is_error: bool, namespace: &str) -> Result<Kind, String> {
        let mut fields = IndexMap::new();
        for json in object.get("fields").and_then(Value::as_array).ok_or("it has no array of \"fields\"")? {
            let json = json.as_object().ok_or("a field is not an object")?;
            let name = string(json, "name").ok_or("a field has no \"name\"")?;
            self.check_name(name, "field name")?;
            let field = self.field(json, namespace).map_err(|cause| within("field", name, cause))?;
            if fields.insert(name.to_owned(), field).is_some() {
                return Err(format!("it has two fields named {name}"));
            }
        }
        Ok(Kind::Record(Box::new(Record::new(is_error, fields, &self.types))))
    }

    fn field(&mut self, object: &Object, namespace: &str) -> Result<Field, String> {
        let type_id = self.parse_type(object.get("type").ok_or("it has no \"type\"")?, namespace)?;
        let order = object.get("order").map(|order| order.as_str().unwrap_or("").to_ascii_lowercase());
        let order = match order.as_deref() {
            None | Some("ascending") => None,
            Some("descending") => Some("descending"),
            Some("ignore") => Some("ignore"),
            Some(_) => return Err("its \"order\" is not ascending, descending or ignore".into()),
        };
        let default = match (object.get("default"), &self.types[type_id].kind) {
            (Some(Value::String(text)), Kind::Float | Kind::Double) => Some(quoted_number(text)?),
            (default, _) => default.cloned(),
        };
        let doc = string(object, "doc").map(Into::into);
        let properties = properties(object, &FIELD_KEYS);
        Ok(Field { type_id, doc, default, order, aliases: aliases(object)?, properties })
    }

    fn enumeration(&mut self, object: &Object) -> Result<Kind, String> {
        let mut symbols = IndexSet::new();
        for symbol in
            object.get("symbols").and_then(Value::as_array).ok_or("it has no array of \"symbols\"")?
        {
            let symbol = symbol.as_str().ok_or("a symbol is not a string")?;
            self.check_name(symbol, "symbol")?;
            if !symbols.insert(symbol.to_owned()) {
                return Err(format!("it has the symbol {symbol} twice"));
            }
        }
        match string(object, "default") {
            Some(default) if !symbols.contains(default) => {
                Err(format!("its default {} is not one of its symbols", quote(default)))
            }
            default => Ok(Kind::Enum(Box::new(Enum { symbols, default: default.map(Into::into) }))),
        }
    }
}

fn fixed(object: &Object) -> Result<Kind, String> {
    /// The length of Java's longest array.
    const MAX_SIZE: u64 = i32::MAX as u64 - 8;
    match object.get("size").and_then(Value::as_u64) {
        Some(size @ ..=MAX_SIZE) => Ok(Kind::Fixed(size as usize)),
        _ => Err(format!("its \"size\" is not a whole number from 0 to {MAX_SIZE}")),
    }
}

/// Parses a float's default that is written as a string, which is the only way to write NaN and the infinities in JSON.
fn quoted_number(text: &str) -> Result<Value, String> {
    match text.trim() {
        special @ ("NaN" | "Infinity" | "-Infinity") => Ok(special.into()),
        digits => match digits.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(digits).parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(number.into()),
            _ => Err(format!("its default {} is not a number", quote(text))),
        },
    }
}

fn aliases(object: &Object) -> Result<IndexSet<String>, String> {
    let Some(json) = object.get("aliases") else { return Ok(IndexSet::new()) };
    json.as_array()
        .and_then(|aliases| aliases.iter().map(|alias| alias.as_str().map(String::from)).collect())
        .ok_or_else(|| "its \"aliases\" are not an array of strings".into())
}

fn properties(object: &Object, reserved: &[&str]) -> Properties {
    let free = object.iter().filter(|(key, _)| !reserved.contains(&key.as_str()));
    free.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn string<'a>(object: &'a Object, key: &str) -> Option<&'a str> {
    object.get(key)?.as_str()
}

fn within(what: &str, name: &str, cause: String) -> String {
    format!("in {what} {name}: {cause}")
}

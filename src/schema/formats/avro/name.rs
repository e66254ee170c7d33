//! Avro's names and namespaces, and the rules for which are valid.

use super::model::Kind;
use crate::schema::formats::quote;

const MAX_NAME_BYTES: usize = 1024;

/// A full name, made of an optional namespace and a simple name.
pub(super) struct Name {
    full: String,
    simple_at: usize,
}

impl Name {
    /// A dotted `name` carries its own namespace, which overrides `namespace`. An empty namespace is the null one.
    pub fn new(name: &str, namespace: &str) -> Result<Self, String> {
        let (namespace, simple) = name.rsplit_once('.').unwrap_or((namespace, name));
        check_length(simple, "name")?;
        if namespace.len() + 1 + simple.len() > MAX_NAME_BYTES {
            return Err(format!("the full name of {} is over {MAX_NAME_BYTES} bytes", quote(name)));
        }
        let full = if namespace.is_empty() { simple.into() } else { format!("{namespace}.{simple}") };
        Ok(Self { simple_at: full.len() - simple.len(), full })
    }

    /// Checks the further rules for the name of a type that is being defined. An alias is exempt, so that it can name a
    /// type that was accepted by mistake.
    pub fn check_for_definition(&self) -> Result<(), String> {
        if Kind::primitive(&self.full).is_some() {
            return Err(format!("a type may not be named after the primitive {}", self.full));
        }
        match self.namespace() {
            "" => Ok(()),
            namespace => namespace.split('.').try_for_each(|part| check_length(part, "namespace part")),
        }
    }

    pub fn full(&self) -> &str {
        &self.full
    }

    pub fn simple(&self) -> &str {
        &self.full[self.simple_at..]
    }

    pub fn namespace(&self) -> &str {
        &self.full[..self.simple_at.saturating_sub(1)]
    }
}

/// Returns a full name as it is written inside `namespace`.
pub(super) fn relative<'a>(full: &'a str, namespace: &str) -> &'a str {
    let is_keyword = |name| {
        Kind::primitive(name).is_some()
            || ["record", "enum", "array", "map", "union", "fixed"].contains(&name)
    };
    match full.rsplit_once('.') {
        Some((own, simple)) if own == namespace && !is_keyword(simple) => simple,
        _ => full,
    }
}

/// Checks what every name must keep to, even in a schema that is imported.
pub(super) fn check_length(name: &str, what: &str) -> Result<(), String> {
    match name.len() {
        0 => Err(format!("the {what} \"\" is empty")),
        1..=MAX_NAME_BYTES => Ok(()),
        _ => Err(format!("the {what} {} is over {MAX_NAME_BYTES} bytes", quote(name))),
    }
}

/// Says why Avro's specification does not allow a simple name. Older libraries wrote such names, so they still parse.
pub(super) fn flaw(name: &str, what: &str) -> Option<String> {
    let flaw = match name.chars().find(|char| *char != '_' && !char.is_ascii_alphanumeric()) {
        Some(illegal) => format!("has the illegal character {illegal:?}"),
        None if name.starts_with(|first: char| first.is_ascii_digit()) => "starts with a digit".into(),
        None => return None,
    };
    Some(format!("the {what} {} {flaw}", quote(name)))
}

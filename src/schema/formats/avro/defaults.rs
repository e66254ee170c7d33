//! Validates and normalizes the default values of record fields.

use serde_json::Value;

use super::model::{Id, Kind, Types};
use super::text::MAX_DEPTH;
use crate::schema::formats::quote;

/// The limit on the work of validation, which unions of records can make exponential.
const MAX_STEPS: usize = 1 << 20;

/// Checks the defaults of the records from `first` on, as Java's `Schema.isValidDefault` does.
pub(super) fn check(types: &Types, first: Id) -> Result<(), String> {
    let mut validator = DefaultValidator { types, steps: 0 };
    for owner in types.since(first) {
        let Kind::Record(record) = &owner.kind else { continue };
        for (name, field) in &record.fields {
            let Some(default) = &field.default else { continue };
            if !validator.is_valid(field.type_id, default, 0) {
                let problem = match validator.steps {
                    ..=MAX_STEPS => format!("is not a valid {}", types[field.type_id].describe()),
                    _ => "is endless, or too complex to check".into(),
                };
                let (owner, default) = (owner.describe(), quote(&default.to_string()));
                return Err(format!("in {owner}: in field {name}: its default {default} {problem}"));
            }
        }
    }
    Ok(())
}

struct DefaultValidator<'a> {
    types: &'a Types,
    steps: usize,
}

impl DefaultValidator<'_> {
    fn is_valid(&mut self, id: Id, value: &Value, depth: usize) -> bool {
        // A field that a record's default leaves out takes its own default, which can recurse without end.
        self.steps += if depth > 2 * MAX_DEPTH { MAX_STEPS } else { 1 };
        if self.steps > MAX_STEPS {
            return false;
        }
        let types = self.types;
        let mut is_valid = |id: &Id, value| self.is_valid(*id, value, depth + 1);
        match (&types[id].kind, value) {
            (Kind::Null, Value::Null)
            | (Kind::Boolean, Value::Bool(_))
            | (Kind::Float | Kind::Double, Value::Number(_))
            | (Kind::String | Kind::Bytes | Kind::Enum(_) | Kind::Fixed(_), Value::String(_)) => true,
            (Kind::Float | Kind::Double, Value::String(text)) => {
                depth == 0 && ["NaN", "Infinity", "-Infinity"].contains(&text.as_str())
            }
            (Kind::Int, _) => value.as_i64().is_some_and(|number| i32::try_from(number).is_ok()),
            (Kind::Long, _) => value.is_i64(),
            (Kind::Array(type_id), Value::Array(items)) => items.iter().all(|item| is_valid(type_id, item)),
            (Kind::Map(type_id), Value::Object(members)) => {
                members.values().all(|member| is_valid(type_id, member))
            }
            (Kind::Union(branches), _) => branches.iter().any(|branch| is_valid(branch, value)),
            (Kind::Record(record), Value::Object(members)) => record.fields.iter().all(|(name, field)| {
                members
                    .get(name)
                    .or(field.default.as_ref())
                    .is_some_and(|member| is_valid(&field.type_id, member))
            }),
            _ => false,
        }
    }
}

/// Writes each number as its type holds it, so that `1` and `1.0` are the same default of a double.
pub(super) fn normalize(types: &Types, id: Id, value: &mut Value) {
    match (&types[id].kind, value) {
        (Kind::Double, value @ Value::Number(_)) => *value = value.as_f64().into(),
        (Kind::Float, value @ Value::Number(_)) => {
            let narrowed = value.as_f64().and_then(|number| (number as f32).to_string().parse::<f64>().ok());
            if let Some(number) = narrowed.filter(|number| number.is_finite()) {
                *value = number.into();
            }
        }
        (Kind::Array(type_id), Value::Array(items)) => {
            items.iter_mut().for_each(|item| normalize(types, *type_id, item))
        }
        (Kind::Map(type_id), Value::Object(members)) => {
            members.values_mut().for_each(|member| normalize(types, *type_id, member));
        }
        (Kind::Union(branches), value) if !branches.is_empty() => normalize(types, branches[0], value),
        (Kind::Record(record), Value::Object(members)) => {
            for (name, member) in members {
                if let Some(field) = record.fields.get(name) {
                    normalize(types, field.type_id, member);
                }
            }
        }
        _ => {}
    }
}

//! What a setting is: its type, its default, the values it allows, and what ottla does with it. Kafka's counterpart is
//! `ConfigDef`.

use std::fmt;
use std::time::Duration;

use super::{Overrides, Scoped};

/// A setting's type, like Kafka's `ConfigDef.Type`. The numbers are those of DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

/// What ottla does with a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Honoured,
    /// The setting tunes something that ottla does not have. It is accepted, and named in the log.
    None,
    /// The setting turns on this feature, which ottla lacks. Ignoring it would mislead, so only the default is
    /// accepted.
    Lacking(&'static str),
}

/// The values that a setting allows, like Kafka's `ConfigDef.Validator`.
#[derive(Clone, Copy, Debug)]
enum Validator {
    Anything,
    Between(i64, i64),
    OneOf(&'static [&'static str]),
    OneOfAnyCase(&'static [&'static str]),
    /// The Java classes whose work ottla does itself.
    Classes(&'static [&'static str]),
    GzipLevel,
    Replicas,
}

/// The definition of one setting, like Kafka's `ConfigDef.ConfigKey`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub default: Option<&'static str>,
    validator: Validator,
    pub effect: Effect,
    /// Whether the admin APIs may change the setting while the broker runs.
    pub is_dynamic: bool,
    /// Whether the setting is left out of listings unless it is set.
    pub is_internal: bool,
    /// For a topic or group setting, the broker settings that give its default, the strongest first.
    pub inherits: &'static [&'static str],
}

#[derive(Debug, thiserror::Error)]
#[error("Invalid value {value} for configuration {name}: {reason}")]
pub(crate) struct InvalidValue {
    pub name: &'static str,
    pub value: String,
    pub reason: String,
}

impl Setting {
    pub(super) const fn new(name: &'static str, kind: Kind) -> Self {
        Self {
            name,
            kind,
            default: None,
            validator: Validator::Anything,
            effect: Effect::None,
            is_dynamic: false,
            is_internal: false,
            inherits: &[],
        }
    }

    pub(super) const fn default(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }

    pub(super) const fn at_least(self, min: i64) -> Self {
        self.between(min, i64::MAX)
    }

    pub(super) const fn between(self, min: i64, max: i64) -> Self {
        Self { validator: Validator::Between(min, max), ..self }
    }

    pub(super) const fn one_of(self, choices: &'static [&'static str]) -> Self {
        Self { validator: Validator::OneOf(choices), ..self }
    }

    pub(super) const fn one_of_any_case(self, choices: &'static [&'static str]) -> Self {
        Self { validator: Validator::OneOfAnyCase(choices), ..self }
    }

    pub(super) const fn classes(self, classes: &'static [&'static str]) -> Self {
        Self { validator: Validator::Classes(classes), ..self }
    }

    pub(super) const fn gzip_level(self) -> Self {
        Self { validator: Validator::GzipLevel, ..self }
    }

    pub(super) const fn replicas(self) -> Self {
        Self { validator: Validator::Replicas, ..self }
    }

    pub(super) const fn honoured(self) -> Self {
        Self { effect: Effect::Honoured, ..self }
    }

    /// Marks the setting as one that turns on a feature that ottla lacks.
    pub(super) const fn turns_on(self, feature: &'static str) -> Self {
        Self { effect: Effect::Lacking(feature), ..self }
    }

    /// Marks the setting as honoured in a build with the cargo feature `http`, and as unsupported in any other.
    pub(super) const fn needs_http(self) -> Self {
        if cfg!(feature = "http") {
            self.honoured()
        } else {
            self.turns_on("this without its cargo feature `http`")
        }
    }

    pub(super) const fn dynamic(self) -> Self {
        Self { is_dynamic: true, ..self }
    }

    pub(super) const fn internal(self) -> Self {
        Self { is_internal: true, ..self }
    }

    pub(super) const fn inherits(self, inherits: &'static [&'static str]) -> Self {
        Self { inherits, ..self }
    }

    /// Parses and validates a value for this setting.
    pub fn parse(&self, text: &str) -> Result<Value, InvalidValue> {
        let invalid = |reason: String| self.invalid(text, reason);
        let value = Value::parse(self.kind, text.trim()).map_err(|reason| invalid(reason.into()))?;
        self.validator.check(&value).map_err(invalid)?;
        if let Effect::Lacking(feature) = self.effect
            && value.to_string() != self.default.unwrap_or_default()
        {
            return Err(invalid(format!("ottla does not support {feature}, so remove this setting")));
        }
        Ok(value)
    }

    /// Builds the error for a bad value. It hides a password, and shortens a long value.
    pub fn invalid(&self, text: &str, reason: impl Into<String>) -> InvalidValue {
        let value = if self.kind == Kind::Password { "[hidden]" } else { text };
        InvalidValue { name: self.name, value: value.chars().take(200).collect(), reason: reason.into() }
    }
}

impl Validator {
    fn check(self, value: &Value) -> Result<(), String> {
        let (is_low, is_high) = match (self, value) {
            (Self::Between(min, max), Value::Integer(number)) => (*number < min, *number > max),
            (Self::Between(min, max), Value::Double(number)) => (*number < min as f64, *number > max as f64),
            _ => (false, false),
        };
        let is_replica = |item: &String| {
            let numbers = item.split_once(':').map(|(partition, broker)| [partition, broker]);
            item.is_empty()
                || numbers.is_some_and(|pair| pair.concat().bytes().all(|byte| byte.is_ascii_digit()))
        };
        match (self, value) {
            (Self::Between(min, _), _) if is_low => Err(format!("Value must be at least {min}")),
            (Self::Between(_, max), _) if is_high => Err(format!("Value must be no more than {max}")),
            (Self::OneOf(choices), _)
                if !value.items().iter().all(|item| choices.contains(&item.as_str())) =>
            {
                Err(format!("String must be one of: {}", choices.join(", ")))
            }
            (Self::OneOfAnyCase(choices), _) => {
                let items = value.items().iter().map(|item| item.to_lowercase());
                Self::OneOf(choices).check(&Value::List(items.collect()))
            }
            (Self::Classes(classes), Value::Text(class))
                if !class.is_empty() && !classes.contains(&class.as_str()) =>
            {
                Err(format!("ottla does not support plug-ins, and has only {}", classes.join(", ")))
            }
            (Self::GzipLevel, Value::Integer(level)) if !matches!(level, -1 | 1..=9) => {
                Err("Value must be between 1 and 9 or equal to -1".into())
            }
            (Self::Replicas, Value::List(items)) if items != &["*"] && !items.iter().all(is_replica) => {
                Err("Value must be '*' or a list of [partitionId]:[brokerId]".into())
            }
            _ => Ok(()),
        }
    }
}

/// A parsed value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Boolean(bool),
    Integer(i64),
    Double(f64),
    Text(String),
    List(Vec<String>),
}

impl Value {
    fn parse(kind: Kind, text: &str) -> Result<Self, &'static str> {
        match kind {
            Kind::Boolean => text
                .to_lowercase()
                .parse()
                .map(Self::Boolean)
                .or(Err("Expected value to be either true or false")),
            Kind::Short => {
                text.parse::<i16>().map(|n| Self::Integer(n.into())).or(Err("Not a number of type SHORT"))
            }
            Kind::Int => {
                text.parse::<i32>().map(|n| Self::Integer(n.into())).or(Err("Not a number of type INT"))
            }
            Kind::Long => text.parse().map(Self::Integer).or(Err("Not a number of type LONG")),
            Kind::Double => match text.parse::<f64>() {
                Ok(number) if number.is_finite() => Ok(Self::Double(number)),
                _ => Err("Not a number of type DOUBLE"),
            },
            Kind::List if text.is_empty() => Ok(Self::List(Vec::new())),
            Kind::List => {
                let distinct: indexmap::IndexSet<&str> = text.split(',').map(str::trim).collect();
                Ok(Self::List(distinct.into_iter().map(String::from).collect()))
            }
            Kind::String | Kind::Class | Kind::Password => Ok(Self::Text(text.into())),
        }
    }

    /// The items of a list, or a text as its only item.
    pub fn items(&self) -> &[String] {
        match self {
            Self::List(items) => items,
            Self::Text(text) => std::slice::from_ref(text),
            Self::Boolean(_) | Self::Integer(_) | Self::Double(_) => &[],
        }
    }
}

/// Prints a value as Java does, since Kafka's tools show the broker's text unchanged.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(flag) => flag.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Double(number) if *number == 0.0 || (1e-3..1e7).contains(&number.abs()) => {
                write!(f, "{number:?}")
            }
            Self::Double(number) => match format!("{number:E}") {
                text if text.contains('.') => text.fmt(f),
                text => text.replace('E', ".0E").fmt(f),
            },
            Self::Text(_) | Self::List(_) => self.items().join(",").fmt(f),
        }
    }
}

/// A set of validated values, read by name. A wrong name or type is a bug in ottla, and so panics.
pub(super) trait Values {
    fn value(&self, name: &str) -> Option<Value>;

    fn optional_integer(&self, name: &str) -> Option<i64> {
        self.value(name).map(|value| match value {
            Value::Integer(number) => number,
            _ => panic!("{name} is not an integer"),
        })
    }

    fn integer(&self, name: &str) -> i64 {
        self.optional_integer(name).unwrap_or_else(|| panic!("{name} has no default"))
    }

    fn int(&self, name: &str) -> i32 {
        self.integer(name).try_into().unwrap_or_else(|_| panic!("{name} is not an INT"))
    }

    /// Reads milliseconds. The result is capped at some thirty years, so that it can be added to any instant.
    fn duration(&self, name: &str) -> Duration {
        Duration::from_millis(self.integer(name).clamp(0, 1 << 40) as u64)
    }

    fn double(&self, name: &str) -> f64 {
        match self.value(name) {
            Some(Value::Double(number)) => number,
            _ => panic!("{name} is not a DOUBLE"),
        }
    }

    fn is_on(&self, name: &str) -> bool {
        self.value(name) == Some(Value::Boolean(true))
    }

    fn text(&self, name: &str) -> Option<String> {
        self.value(name).map(|value| value.to_string())
    }

    fn list(&self, name: &str) -> Vec<String> {
        self.value(name).map(|value| value.items().to_vec()).unwrap_or_default()
    }
}

/// Definitions of settings, sorted by name for binary search.
#[derive(Clone, Copy)]
pub(crate) struct Table(pub(super) &'static [Setting]);

impl Table {
    pub fn find(self, name: &str) -> Option<&'static Setting> {
        self.0.binary_search_by(|setting| setting.name.cmp(name)).ok().map(|index| &self.0[index])
    }

    pub fn iter(self) -> impl Iterator<Item = &'static Setting> {
        self.0.iter()
    }

    /// Returns the names whose value in `after` is new or changed, but which ottla does not honour.
    pub fn changed_without_effect(self, before: &Overrides, after: &Overrides) -> Vec<String> {
        let is_honoured = |name: &str| match self.find(name) {
            Some(setting) => setting.effect == Effect::Honoured,
            None => Scoped::parse(name)
                .is_ok_and(|own| own.listener.is_some() && own.effect() == Effect::Honoured),
        };
        let changed = after.iter().filter(|(name, value)| before.get(*name) != Some(value));
        changed.map(|(name, _)| name.clone()).filter(|name| !is_honoured(name)).collect()
    }

    /// Returns the known name that is closest to a misspelt one. A name that differs in more than half of its letters
    /// was hardly meant, so it is not returned.
    pub fn nearest(self, name: &str) -> Option<&'static str> {
        let name: String = name.chars().take(100).flat_map(char::to_lowercase).collect();
        let distance = |known: &&str| strsim::damerau_levenshtein(known, &name);
        let nearest = self.iter().map(|setting| setting.name).min_by_key(distance)?;
        (distance(&nearest) <= nearest.len().max(name.len()) / 2).then_some(nearest)
    }
}

//! The config and the mode, which Confluent serves at `/config` and `/mode`. Each is set for a scope: a subject, a
//! context such as `:.eu:`, or `None` for the default context.
//!
//! A subject that has no config of its own takes its context's, and failing that the global context's. It takes that
//! config whole: the fields of different scopes are never mixed. The mode is found in the same way.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::contexts::{GLOBAL_CONTEXT, check_scope};
use super::definition::json_size;
use super::formats::CompatibilityPolicy;
use super::records::RegistryRecord;
use super::register::MAX_STORED_BYTES;
use super::{
    DEFAULT_CONTEXT, Decision, LookupFilter, Metadata, RegistryError, RuleSet, Schemas, context_of, qualify,
    split_context,
};

const MAX_SETTINGS: usize = 100_000;
const MAX_CONFIG_BYTES: usize = 64 << 10;

static NO_CONFIG: LazyLock<Config> = LazyLock::new(Config::default);

/// Which earlier versions a new one must be compatible with. A transitive level checks every earlier version, and
/// not just the latest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum CompatibilityLevel {
    None,
    #[default]
    Backward,
    BackwardTransitive,
    Forward,
    ForwardTransitive,
    Full,
    FullTransitive,
}

/// Which changes a subject, or a whole context, accepts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Mode {
    #[default]
    Readwrite,
    Readonly,
    /// Read-only. When it is set for a context, it also overrides the subjects' own modes.
    ReadonlyOverride,
    Import,
}

/// The config of one scope. A field that is `None` has its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Config {
    /// The subject that requests for this one go to.
    pub alias: Option<String>,
    pub normalize: Option<bool>,
    pub validate_fields: Option<bool>,
    pub validate_new_schemas: Option<bool>,
    pub compatibility: Option<CompatibilityLevel>,
    pub compatibility_policy: Option<CompatibilityPolicy>,
    /// A property of the metadata. A schema is compared only with the versions that have the same value of it.
    pub compatibility_group: Option<String>,
    pub default_metadata: Option<Metadata>,
    pub override_metadata: Option<Metadata>,
    pub default_rule_set: Option<RuleSet>,
    pub override_rule_set: Option<RuleSet>,
}

impl Config {
    pub fn level(&self) -> CompatibilityLevel {
        self.compatibility.unwrap_or_default()
    }

    pub(super) fn normalizes(&self, is_requested: bool) -> bool {
        is_requested || self.normalize == Some(true)
    }

    pub(super) fn has_defaults_or_overrides(&self) -> bool {
        self.default_metadata.is_some()
            || self.override_metadata.is_some()
            || self.default_rule_set.is_some()
            || self.override_rule_set.is_some()
    }

    /// Returns the qualified subject that `subject` is an alias of, if it has this config.
    pub fn alias_from(&self, subject: &str) -> Option<String> {
        let alias = self
            .alias
            .as_deref()
            .filter(|alias| !alias.is_empty() && !split_context(subject).1.is_empty())?;
        Some(qualify(context_of(subject), alias))
    }
}

/// The config and the mode that are stored together for one scope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    #[serde(flatten)]
    config: Config,
    /// Whether there is a config although it sets nothing. It still hides the context's.
    #[serde(default, rename = "empty")]
    has_empty_config: bool,
    mode: Option<Mode>,
}

impl Settings {
    fn config(&self) -> Option<&Config> {
        (self.has_empty_config || self.config != *NO_CONFIG).then_some(&self.config)
    }

    pub fn size(&self) -> usize {
        json_size(self)
    }
}

fn scope_of_context(context: &str) -> Option<String> {
    (context != DEFAULT_CONTEXT).then(|| qualify(context, ""))
}

/// Whether there is no wider scope to fall back on, so that the defaults count as this one's own settings.
fn is_outermost(scope: Option<&str>) -> bool {
    scope.is_none_or(|scope| split_context(scope) == (GLOBAL_CONTEXT, ""))
}

/// Whether a subject is in a scope.
fn covers(scope: Option<&str>, subject: &str) -> bool {
    match split_context(scope.unwrap_or_default()) {
        (GLOBAL_CONTEXT, "") => true,
        (context, "") => context_of(subject) == context,
        _ => scope == Some(subject),
    }
}

impl Schemas {
    fn settings_of(&self, scope: Option<&str>) -> Option<&Settings> {
        self.settings.get(&scope.map(String::from))
    }

    /// Lists the settings that apply to a scope, the nearest first.
    fn settings_around(&self, scope: Option<&str>) -> impl Iterator<Item = &Settings> + use<'_> {
        let [context, global] = [context_of(scope.unwrap_or_default()), GLOBAL_CONTEXT].map(scope_of_context);
        [scope.map(String::from), context, global].into_iter().filter_map(|scope| self.settings.get(&scope))
    }

    /// Returns the config in force.
    pub fn config(&self, scope: Option<&str>) -> &Config {
        self.settings_around(scope).find_map(Settings::config).unwrap_or(&NO_CONFIG)
    }

    pub fn own_config(&self, scope: Option<&str>) -> Result<&Config, RegistryError> {
        let own = self.settings_of(scope).and_then(Settings::config);
        own.or(is_outermost(scope).then_some(&*NO_CONFIG))
            .ok_or_else(|| RegistryError::NoConfig(scope.unwrap_or_default().into()))
    }

    /// Returns the subject that requests for `subject` go to. An alias of an alias is not followed further.
    pub fn resolve_alias(&self, subject: String) -> String {
        self.settings_of(Some(&subject)).and_then(|own| own.config.alias_from(&subject)).unwrap_or(subject)
    }

    /// Lists each alias with the subject that it stands for.
    pub fn aliases(&self) -> impl Iterator<Item = (&str, String)> {
        self.settings.iter().filter_map(|(scope, settings)| {
            let alias = scope.as_deref()?;
            Some((alias, settings.config.alias_from(alias)?))
        })
    }

    pub fn mode(&self, scope: Option<&str>) -> Mode {
        // The default context's override stops the whole registry.
        let mut all = self.settings_around(scope).chain(self.settings_of(None));
        if all.any(|settings| settings.mode == Some(Mode::ReadonlyOverride)) {
            return Mode::ReadonlyOverride;
        }
        self.settings_around(scope).find_map(|settings| settings.mode).unwrap_or_default()
    }

    /// Returns the scope's own mode, or the one that overrides it.
    pub fn own_mode(&self, scope: Option<&str>) -> Result<Mode, RegistryError> {
        let overriding = Some(self.mode(scope)).filter(|mode| *mode == Mode::ReadonlyOverride);
        let own = overriding.or(self.settings_of(scope).and_then(|settings| settings.mode));
        own.or(is_outermost(scope).then(Mode::default))
            .ok_or_else(|| RegistryError::NoMode(scope.unwrap_or_default().into()))
    }

    pub(super) fn require_writable(&self, scope: Option<&str>) -> Result<(), RegistryError> {
        if !matches!(self.mode(scope), Mode::Readonly | Mode::ReadonlyOverride) {
            return Ok(());
        }
        let owner = scope.map_or("The registry".into(), |subject| format!("Subject {subject}"));
        Err(RegistryError::not_permitted(format!("{owner} is in read-only mode")))
    }

    /// Changes the scope's own config, which is empty if it has none. The answer is the new config.
    pub fn update_config(
        &self,
        scope: Option<&str>,
        update: impl FnOnce(&mut Config),
    ) -> Result<Decision<Config>, RegistryError> {
        let mut settings = self.settings_of(scope).cloned().unwrap_or_default();
        update(&mut settings.config);
        let config = settings.config.clone();
        config.default_rule_set.iter().chain(&config.override_rule_set).try_for_each(RuleSet::check)?;
        config.alias.as_deref().map_or(Ok(()), check_scope)?;
        self.require_writable(scope)?;
        if settings.size() > MAX_CONFIG_BYTES {
            return Err(RegistryError::TooLarge(format!(
                "The config is too large: the limit is {MAX_CONFIG_BYTES} bytes"
            )));
        }
        if self.stored_bytes + settings.size() > MAX_STORED_BYTES {
            return Err(RegistryError::not_permitted(format!(
                "The registry holds {MAX_STORED_BYTES} bytes of schemas and configs: delete some permanently"
            )));
        }
        settings.has_empty_config = config == *NO_CONFIG;
        Ok(Decision(vec![self.settings_record(scope, settings)?], config))
    }

    /// Removes the scope's own config, which is the answer.
    pub fn delete_config(&self, scope: Option<&str>) -> Result<Decision<Config>, RegistryError> {
        let deleted = self.own_config(scope).map_err(|_| unknown(scope))?;
        self.require_writable(scope)?;
        let settings =
            Settings { mode: self.settings_of(scope).and_then(|own| own.mode), ..Settings::default() };
        Ok(Decision(vec![self.settings_record(scope, settings)?], deleted.clone()))
    }

    pub fn update_mode(
        &self,
        scope: Option<&str>,
        mode: Mode,
        is_forced: bool,
    ) -> Result<Decision<()>, RegistryError> {
        let mut records = Vec::new();
        if mode == Mode::Import && self.mode(scope) != Mode::Import && !is_forced {
            let subjects = self.subjects(LookupFilter::All).filter(|name| covers(scope, name));
            let versions = Vec::from_iter(subjects.flat_map(|name| self.versions(name, LookupFilter::All)));
            if versions.iter().any(|entry| !entry.is_deleted) {
                return Err(RegistryError::not_permitted("Cannot import since found existing subjects"));
            }
            // An import starts from nothing, so the soft-deleted versions are deleted permanently.
            records = self.hard_delete(&versions)?;
        }
        records.push(self.mode_record(scope, Some(mode))?);
        Ok(Decision(records, ()))
    }

    /// Removes the scope's own mode, which is the answer. If `is_recursive`, the subjects of a context lose theirs too.
    pub fn delete_mode(
        &self,
        scope: Option<&str>,
        is_recursive: bool,
    ) -> Result<Decision<Mode>, RegistryError> {
        let deleted = self.own_mode(scope).map_err(|_| unknown(scope))?;
        let mut records = vec![self.mode_record(scope, None)?];
        for (inner, settings) in self.settings.iter().take_while(|_| is_recursive) {
            if settings.mode.is_some() && inner.as_deref().is_some_and(|inner| covers(scope, inner)) {
                records.push(self.mode_record(inner.as_deref(), None)?);
            }
        }
        Ok(Decision(records, deleted))
    }

    fn mode_record(&self, scope: Option<&str>, mode: Option<Mode>) -> Result<RegistryRecord, RegistryError> {
        self.settings_record(scope, Settings { mode, ..self.settings_of(scope).cloned().unwrap_or_default() })
    }

    fn settings_record(
        &self,
        scope: Option<&str>,
        settings: Settings,
    ) -> Result<RegistryRecord, RegistryError> {
        scope.map_or(Ok(()), check_scope)?;
        if self.settings.size() >= MAX_SETTINGS && self.settings_of(scope).is_none() {
            return Err(RegistryError::not_permitted(format!(
                "At most {MAX_SETTINGS} subjects can have settings"
            )));
        }
        Ok(RegistryRecord::Settings(scope.map(String::from), settings.into()))
    }
}

fn unknown(scope: Option<&str>) -> RegistryError {
    RegistryError::UnknownSubject(scope.unwrap_or_default().into())
}

//! The config and the mode, which Confluent serves at `/config` and `/mode`. A `subject` of `None` means the global
//! setting.

use serde::{Deserialize, Serialize};

use super::records::RegistryRecord;
use super::register::check_subject;
use super::{Decision, LookupFilter, RegistryError, Schemas};

const MAX_SETTINGS: usize = 100_000;

/// Which earlier versions a new one must be compatible with. A transitive level checks every earlier version, and not just the latest.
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

/// Which changes a subject, or the whole registry, accepts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Mode {
    #[default]
    Readwrite,
    Readonly,
    /// Read-only. When it is set globally, it also overrides the subjects' own modes.
    ReadonlyOverride,
    Import,
}

/// A subject's config or the global one. A field that is `None` is not set at this level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Config {
    pub compatibility: Option<CompatibilityLevel>,
    pub normalize: Option<bool>,
}

impl Config {
    fn with_fallback(self, fallback: Self) -> Self {
        Self {
            compatibility: self.compatibility.or(fallback.compatibility),
            normalize: self.normalize.or(fallback.normalize),
        }
    }
}

/// The config and the mode that are stored together for one subject, or globally.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    #[serde(flatten)]
    config: Config,
    mode: Option<Mode>,
}

impl Schemas {
    fn settings_of(&self, subject: Option<&str>) -> Settings {
        self.settings.get(&subject.map(String::from)).copied().unwrap_or_default()
    }

    /// Returns the config in force: each field comes from the subject, else the global config, else the default.
    pub fn config(&self, subject: Option<&str>) -> Config {
        let default = Config { compatibility: Some(CompatibilityLevel::default()), normalize: None };
        self.settings_of(subject).config.with_fallback(self.settings_of(None).config).with_fallback(default)
    }

    /// Returns the config in force, or an error if the subject has no config of its own.
    pub fn own_config(&self, subject: &str) -> Result<Config, RegistryError> {
        if self.settings_of(Some(subject)).config == Config::default() {
            return Err(RegistryError::NoConfig(subject.into()));
        }
        Ok(self.config(Some(subject)))
    }

    pub fn mode(&self, subject: Option<&str>) -> Mode {
        match self.settings_of(None).mode {
            Some(Mode::ReadonlyOverride) => Mode::ReadonlyOverride,
            global => self.settings_of(subject).mode.or(global).unwrap_or_default(),
        }
    }

    /// Returns the mode in force, or an error if the subject has no mode of its own and none overrides it.
    pub fn own_mode(&self, subject: &str) -> Result<Mode, RegistryError> {
        let mode = self.mode(Some(subject));
        let has_own = self.settings_of(Some(subject)).mode.is_some() || mode == Mode::ReadonlyOverride;
        if has_own { Ok(mode) } else { Err(RegistryError::NoMode(subject.into())) }
    }

    pub(super) fn require_writable(&self, subject: Option<&str>) -> Result<(), RegistryError> {
        if !matches!(self.mode(subject), Mode::Readonly | Mode::ReadonlyOverride) {
            return Ok(());
        }
        let owner = subject.map_or("The registry".into(), |subject| format!("Subject {subject}"));
        Err(RegistryError::not_permitted(format!("{owner} is in read-only mode")))
    }

    /// Sets the fields that are present in `config`, and leaves the others as they are.
    pub fn update_config(
        &self,
        subject: Option<&str>,
        config: Config,
    ) -> Result<Decision<()>, RegistryError> {
        self.require_writable(subject)?;
        let old = self.settings_of(subject);
        Ok(Decision(
            vec![
                self.settings_record(subject, Settings { config: config.with_fallback(old.config), ..old })?,
            ],
            (),
        ))
    }

    /// Removes the config. The answer is the config that was in force before.
    pub fn delete_config(&self, subject: Option<&str>) -> Result<Decision<Config>, RegistryError> {
        if let Some(subject) = subject {
            self.own_config(subject).map_err(|_| RegistryError::UnknownSubject(subject.into()))?;
        }
        self.require_writable(subject)?;
        let settings = Settings { config: Config::default(), ..self.settings_of(subject) };
        Ok(Decision(vec![self.settings_record(subject, settings)?], self.config(subject)))
    }

    pub fn update_mode(
        &self,
        subject: Option<&str>,
        mode: Mode,
        is_forced: bool,
    ) -> Result<Decision<()>, RegistryError> {
        let mut records = Vec::new();
        if mode == Mode::Import && self.mode(subject) != Mode::Import && !is_forced {
            let subjects = self
                .subjects(LookupFilter::All)
                .filter(|name| subject.is_none_or(|subject| subject == *name));
            let versions = Vec::from_iter(subjects.flat_map(|name| self.versions(name, LookupFilter::All)));
            if versions.iter().any(|entry| !entry.is_deleted) {
                return Err(RegistryError::not_permitted("Cannot import since found existing subjects"));
            }
            // An import starts from nothing, so the soft-deleted versions are deleted permanently.
            records = self.hard_delete(&versions)?;
        }
        records
            .push(self.settings_record(subject, Settings { mode: Some(mode), ..self.settings_of(subject) })?);
        Ok(Decision(records, ()))
    }

    /// Removes the mode. The answer is the mode that was in force before.
    pub fn delete_mode(&self, subject: Option<&str>) -> Result<Decision<Mode>, RegistryError> {
        if let Some(subject) = subject {
            self.own_mode(subject).map_err(|_| RegistryError::UnknownSubject(subject.into()))?;
        }
        let settings = Settings { mode: None, ..self.settings_of(subject) };
        Ok(Decision(vec![self.settings_record(subject, settings)?], self.mode(subject)))
    }

    fn settings_record(
        &self,
        subject: Option<&str>,
        settings: Settings,
    ) -> Result<RegistryRecord, RegistryError> {
        if let Some(subject) = subject {
            check_subject(subject)?;
        }
        let subject = subject.map(String::from);
        if self.settings.size() >= MAX_SETTINGS && !self.settings.contains_key(&subject) {
            return Err(RegistryError::not_permitted(format!(
                "At most {MAX_SETTINGS} subjects can have settings"
            )));
        }
        Ok(RegistryRecord::Settings(subject, settings))
    }
}

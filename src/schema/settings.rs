//! The config and the mode, of one subject or (with `None`) of all.

use serde::{Deserialize, Serialize};

use super::records::RegistryRecord;
use super::register::check_subject;
use super::{Decision, RegistryError, Schemas, Visible};

const MAX_SETTINGS: usize = 100_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Level {
    None,
    #[default]
    Backward,
    BackwardTransitive,
    Forward,
    ForwardTransitive,
    Full,
    FullTransitive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Mode {
    #[default]
    Readwrite,
    Readonly,
    /// Globally, it also overrides the subjects' own modes.
    ReadonlyOverride,
    Import,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Config {
    pub compatibility: Option<Level>,
    pub normalize: Option<bool>,
}

impl Config {
    fn over(self, weaker: Self) -> Self {
        Self {
            compatibility: self.compatibility.or(weaker.compatibility),
            normalize: self.normalize.or(weaker.normalize),
        }
    }
}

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

    /// The one that is in force.
    pub fn config(&self, subject: Option<&str>) -> Config {
        let default = Config { compatibility: Some(Level::default()), normalize: None };
        self.settings_of(subject).config.over(self.settings_of(None).config).over(default)
    }

    /// The same, if the subject has one of its own.
    pub fn own_config(&self, subject: &str) -> Result<Config, RegistryError> {
        let has_own = self.settings_of(Some(subject)).config != Config::default();
        has_own.then(|| self.config(Some(subject))).ok_or_else(|| RegistryError::NoConfig(subject.into()))
    }

    pub fn mode(&self, subject: Option<&str>) -> Mode {
        match self.settings_of(None).mode {
            Some(Mode::ReadonlyOverride) => Mode::ReadonlyOverride,
            global => self.settings_of(subject).mode.or(global).unwrap_or_default(),
        }
    }

    pub fn own_mode(&self, subject: &str) -> Result<Mode, RegistryError> {
        let mode = self.mode(Some(subject));
        let has_own = self.settings_of(Some(subject)).mode.is_some() || mode == Mode::ReadonlyOverride;
        has_own.then_some(mode).ok_or_else(|| RegistryError::NoMode(subject.into()))
    }

    pub(super) fn require_writable(&self, subject: Option<&str>) -> Result<(), RegistryError> {
        if !matches!(self.mode(subject), Mode::Readonly | Mode::ReadonlyOverride) {
            return Ok(());
        }
        let owner = subject.map_or("The registry".into(), |subject| format!("Subject {subject}"));
        Err(RegistryError::NotPermitted(format!("{owner} is in read-only mode")))
    }

    /// What `config` leaves out stays as it is.
    pub fn update_config(
        &self,
        subject: Option<&str>,
        config: Config,
    ) -> Result<Decision<()>, RegistryError> {
        self.require_writable(subject)?;
        let old = self.settings_of(subject);
        Ok(Decision(
            vec![self.put_settings(subject, Settings { config: config.over(old.config), ..old })?],
            (),
        ))
    }

    /// Answers with the one that was in force.
    pub fn delete_config(&self, subject: Option<&str>) -> Result<Decision<Config>, RegistryError> {
        if let Some(subject) = subject {
            self.own_config(subject).map_err(|_| RegistryError::UnknownSubject(subject.into()))?;
        }
        self.require_writable(subject)?;
        let settings = Settings { config: Config::default(), ..self.settings_of(subject) };
        Ok(Decision(vec![self.put_settings(subject, settings)?], self.config(subject)))
    }

    pub fn update_mode(
        &self,
        subject: Option<&str>,
        mode: Mode,
        is_forced: bool,
    ) -> Result<Decision<()>, RegistryError> {
        let mut records = Vec::new();
        if mode == Mode::Import && self.mode(subject) != Mode::Import && !is_forced {
            let subjects =
                self.subjects(Visible::All).filter(|name| subject.is_none_or(|subject| subject == *name));
            let versions = Vec::from_iter(subjects.flat_map(|name| self.versions(name, Visible::All)));
            if versions.iter().any(|entry| !entry.is_deleted) {
                return Err(RegistryError::NotPermitted(
                    "Cannot import since found existing subjects".into(),
                ));
            }
            // An import starts from nothing.
            records = self.erase(&versions)?;
        }
        records.push(self.put_settings(subject, Settings { mode: Some(mode), ..self.settings_of(subject) })?);
        Ok(Decision(records, ()))
    }

    /// Answers with the one that was in force.
    pub fn delete_mode(&self, subject: Option<&str>) -> Result<Decision<Mode>, RegistryError> {
        if let Some(subject) = subject {
            self.own_mode(subject).map_err(|_| RegistryError::UnknownSubject(subject.into()))?;
        }
        let settings = Settings { mode: None, ..self.settings_of(subject) };
        Ok(Decision(vec![self.put_settings(subject, settings)?], self.mode(subject)))
    }

    fn put_settings(
        &self,
        subject: Option<&str>,
        settings: Settings,
    ) -> Result<RegistryRecord, RegistryError> {
        subject.map(check_subject).transpose()?;
        let subject = subject.map(String::from);
        if self.settings.size() >= MAX_SETTINGS && !self.settings.contains_key(&subject) {
            return Err(RegistryError::NotPermitted(format!(
                "At most {MAX_SETTINGS} subjects can have settings"
            )));
        }
        Ok(RegistryRecord::Settings(subject, settings))
    }
}

//! The JAAS file that Kafka is given through `-Djava.security.auth.login.config`.

use super::jaas::{LoginModule, parse_file};
use crate::config::ConfigError;

const SECTION: &str = "KafkaServer";

/// Returns a listener's login modules from the file or, if that has none for it, the one in its `sasl.jaas.config`. A
/// setting that cannot be parsed gives none, and is left for `LoginSettings::read` to report.
pub(super) fn modules_or_setting(
    path: Option<&str>,
    setting: Option<&str>,
    listener: &str,
) -> Result<Vec<LoginModule>, ConfigError> {
    if let Some(path) = path
        && let Some(modules) = modules_for(path, listener)?
    {
        return Ok(modules);
    }
    Ok(setting.into_iter().flat_map(LoginModule::parse).collect())
}

/// Returns the login modules of the section `LISTENER.KafkaServer`, or else of `KafkaServer`. Returns `None` if the
/// file has neither.
pub(super) fn modules_for(path: &str, listener: &str) -> Result<Option<Vec<LoginModule>>, ConfigError> {
    let failed = |cause: &dyn std::fmt::Display| {
        ConfigError::Other(format!("Cannot read the JAAS file {path}: {cause}"))
    };
    let bytes = std::fs::read(path).map_err(|error| failed(&error))?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    let mut sections = parse_file(&text).map_err(|error| failed(&error))?;
    let own = format!("{}.{SECTION}", listener.to_lowercase());
    let Some(modules) = sections.remove(&own).or_else(|| sections.remove(SECTION)) else { return Ok(None) };

    let options = modules.iter().flat_map(|module| &module.options);
    for (key, password) in options.filter(|(key, _)| key.starts_with("user_")) {
        // Java would replace `${...}` with a system property. Taken literally, it would be a password that anyone can
        // guess.
        if password.split_once("${").is_some_and(|(_, rest)| rest.contains('}')) {
            return Err(failed(&format!(
                "{key:?} refers to a Java system property, so write the password there"
            )));
        }
        if key.contains(char::REPLACEMENT_CHARACTER) || password.contains(char::REPLACEMENT_CHARACTER) {
            return Err(failed(&format!("{key:?} is not in UTF-8, so save the file in that encoding")));
        }
    }
    Ok(Some(modules))
}

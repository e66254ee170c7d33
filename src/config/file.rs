//! Reads a Java properties file, such as `server.properties`.

use std::path::Path;

use java_properties::PropertiesIter;

use super::{ConfigError, Overrides};

/// Reads the file as UTF-8, and trims each value.
pub(crate) fn read_properties(path: &Path) -> Result<Overrides, ConfigError> {
    let failed = |cause: &dyn std::fmt::Display| {
        ConfigError::Other(format!("Cannot read {}: {cause}", path.display()))
    };
    let bytes = std::fs::read(path).map_err(|error| failed(&error))?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    let mut properties = Overrides::new();
    PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|name, value| drop(properties.insert(name, value.trim().into())))
        .map_err(|error| failed(&error))?;
    // Only values are checked, so a comment may be in any encoding. A password that lost a character in decoding would
    // lock its user out.
    if let Some((name, _)) = properties.iter().find(|(_, value)| value.contains(char::REPLACEMENT_CHARACTER))
    {
        return Err(failed(&format!(
            "the value of {name:?} is not in UTF-8, so save the file in that encoding"
        )));
    }
    Ok(properties)
}

//! Chooses the data folder among those of `log.dirs`. Kafka spreads partitions over them all, and ottla uses one.

use std::path::PathBuf;

use tracing::warn;

use crate::config::{ConfigError, Layers};
use crate::storage::{IDENTITY_FILE, KAFKAS_IDENTITY_FILE};

/// The folder that has the data, wherever it stands in the list, or else the first. `None` if no folder is named.
pub(super) fn choose_data_dir(layers: &Layers) -> Result<Option<PathBuf>, ConfigError> {
    let folders = layers.data_dirs()?;
    let holding = |file: &'static str| folders.iter().filter(move |folder| folder.join(file).exists());
    if let [one, other, ..] = Vec::from_iter(holding(IDENTITY_FILE))[..] {
        return Err(ConfigError::Other(format!(
            "log.dirs names {} and {}, which each hold the data of an ottla: name only the one to serve",
            one.display(),
            other.display()
        )));
    }
    // Starting empty beside Apache Kafka's data would look like its loss. That folder is refused when it is opened.
    let chosen = holding(IDENTITY_FILE).chain(holding(KAFKAS_IDENTITY_FILE)).chain(&folders).next();
    if let Some(chosen) = chosen.filter(|_| folders.len() > 1) {
        warn!("of the folders in log.dirs, ottla uses only {}", chosen.display());
    }
    Ok(chosen.cloned())
}

//! Chooses the data folder among those of `log.dirs`. Kafka spreads partitions over them all, and ottla uses one.

use std::path::PathBuf;

use tracing::warn;

use crate::config::{ConfigError, Layers};
use crate::storage::{IDENTITY_FILE, KAFKAS_IDENTITY_FILE};

/// Returns the folder that has the data, wherever it stands in the list, or else the first. Returns `None` if the
/// settings name no folder.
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
    // A folder with Apache Kafka's data comes before an empty one, and is then refused when it is opened. Starting
    // empty beside that data would make it look lost.
    let chosen = holding(IDENTITY_FILE).chain(holding(KAFKAS_IDENTITY_FILE)).chain(&folders).next();
    if let Some(chosen) = chosen.filter(|_| folders.len() > 1) {
        warn!("of the folders in log.dirs, ottla uses only {}", chosen.display());
    }
    Ok(chosen.cloned())
}

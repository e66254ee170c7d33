//! Gives a data folder its first users, without serving it.

use std::path::PathBuf;
use std::sync::Arc;

use super::error::Cause;
use super::folder::open_folder;
use super::log_dirs::choose_data_dir;
use super::{Error, Parts};
use crate::config::{BrokerConfig, CLUSTER_SETTINGS, ConfigError, Layers, Overrides};
use crate::network::Descriptors;
use crate::security::FirstUser;
use crate::storage::{IDENTITY_FILE, complete_now};

/// A broker with SASL does not open a folder that has no user yet, so what turns SASL on is left out.
const LISTENER_SETTINGS: [&str; 5] = [
    "listeners",
    "advertised.listeners",
    "listener.security.protocol.map",
    "ottla.users",
    "ottla.client.users",
];

pub(crate) struct Formatted {
    pub data_dir: PathBuf,
    /// False if the folder has had users before, and so keeps those.
    pub has_stored_users: bool,
}

/// A new folder takes `cluster_id`, unless the settings have one.
pub(crate) fn format(
    settings: Overrides,
    cluster_id: Option<String>,
    users: Vec<FirstUser>,
) -> Result<Formatted, Error> {
    try_format(settings, cluster_id, users).map_err(|cause| Error(cause.into()))
}

fn try_format(
    settings: Overrides,
    cluster_id: Option<String>,
    users: Vec<FirstUser>,
) -> Result<Formatted, Cause> {
    let mut layers = Layers { start_up: settings, ..Layers::default() };
    layers.start_up.retain(|name, _| !LISTENER_SETTINGS.contains(&name.as_str()));
    // Whether these name another node depends on the listeners, so the broker's start checks them.
    layers.start_up.retain(|name, _| !CLUSTER_SETTINGS.contains(&name.as_str()));
    layers.fill_in_placeholders()?;
    let data_dir = choose_data_dir(&layers)?
        .ok_or_else(|| ConfigError::Other("Users need a data folder: name one with --data-dir".into()))?;
    // Start scripts make up another id each time, so it counts only for a new folder.
    if let Some(id) = cluster_id.filter(|_| !data_dir.join(IDENTITY_FILE).exists()) {
        layers.start_up.entry("ottla.cluster.id".into()).or_insert(id);
    }
    layers.check_start_up()?;

    let config = BrokerConfig::new(layers);
    let max_open_files = Descriptors::of_this_process().files;
    let (_folder, store) =
        open_folder(Some(data_dir.clone()), config.fsync, max_open_files, |disk| Arc::new(disk))?;
    let parts = Parts::open(store, config)?;
    let stored = complete_now(parts.users.store_first(users));
    parts.close();
    Ok(Formatted { data_dir, has_stored_users: stored.map_err(Cause::Users)? })
}

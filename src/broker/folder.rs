//! Takes a data folder, or makes a temporary one.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use super::error::Cause;
use crate::config::ConfigError;
use crate::log::disk::OsDisk;
use crate::log::{Durability, FolderLock, Store};

/// What keeps a data folder ours.
#[expect(dead_code, reason = "each does its work on drop")]
pub(super) enum Folder {
    Kept(FolderLock),
    Temporary(TempDir),
}

pub(super) fn open_folder(
    data_dir: Option<PathBuf>,
    fsync: bool,
    max_open_files: usize,
) -> Result<(Folder, Arc<Store>), Cause> {
    let (root, folder, durability) = match data_dir {
        Some(path) => {
            let lock = FolderLock::acquire(&path)?;
            (
                std::path::absolute(path)?,
                Folder::Kept(lock),
                if fsync { Durability::Fsync } else { Durability::Background },
            )
        }
        None if fsync => {
            return Err(
                ConfigError::Other("--fsync needs a data folder: name one with --data-dir".into()).into()
            );
        }
        None => {
            let temporary = tempfile::Builder::new()
                .prefix("ottla-")
                .permissions(Permissions::from_mode(0o700))
                .tempdir()
                .map_err(Cause::Temporary)?;
            (temporary.path().into(), Folder::Temporary(temporary), Durability::Ephemeral)
        }
    };
    let disk = Arc::new(OsDisk { syncs: durability != Durability::Ephemeral });
    Ok((folder, Arc::new(Store::new(root, disk, durability, max_open_files))))
}

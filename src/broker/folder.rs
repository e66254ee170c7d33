//! Takes a data folder, or makes a temporary one.

use std::path::PathBuf;
use std::sync::Arc;

use super::error::Cause;
use super::temporary::{self, TemporaryFolder};
use crate::clock::Clock;
use crate::config::ConfigError;
use crate::storage::disk::{Disk, OsDisk};
use crate::storage::{Durability, FolderLock, Store};

/// What keeps a data folder ours.
#[expect(dead_code, reason = "each does its work on drop")]
pub(super) enum Folder {
    Kept(FolderLock),
    Temporary(TemporaryFolder),
}

pub(super) fn open_folder(
    data_dir: Option<PathBuf>,
    fsync: bool,
    max_open_files: usize,
    wrap_disk: impl FnOnce(OsDisk) -> Arc<dyn Disk>,
) -> Result<(Folder, Arc<Store>), Cause> {
    let (root, folder, durability) = match data_dir {
        Some(path) => {
            let lock = FolderLock::acquire(&path)?;
            temporary::keep_for_good(&path)?;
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
            let temporary = TemporaryFolder::create().map_err(Cause::Temporary)?;
            (temporary.path().into(), Folder::Temporary(temporary), Durability::Ephemeral)
        }
    };
    // Only now that our own folder is locked, since it may be one that a killed broker left behind.
    temporary::remove_abandoned(&std::env::temp_dir());
    let disk = wrap_disk(OsDisk { syncs: durability != Durability::Ephemeral });
    Ok((folder, Arc::new(Store::new(root, disk, durability, max_open_files, Clock::system()))))
}

//! The traits through which logs reach their files, so that tests can fail any call and cut the power. [`OsDisk`] is
//! the real file system, and `FakeDisk` is one in memory.

#[cfg(any(test, fuzzing))]
#[cfg_attr(fuzzing, allow(dead_code, reason = "the fuzzer damages files, and injects no faults"))]
mod fake;
mod os;

use std::fs::File;
use std::io;
use std::path::Path;

#[cfg(any(test, fuzzing))]
pub(crate) use fake::FakeDisk;
#[cfg(test)]
pub(crate) use fake::Fault;
pub(crate) use os::OsDisk;

pub(crate) use crate::platform::Space;

/// A file system. A file's creation, renaming or removal survives a power cut only once its folder is synced.
pub(crate) trait Disk: Send + Sync {
    /// Makes an empty file, in place of any that has this name.
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn size(&self, path: &Path) -> io::Result<u64>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the folder and its parents.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    fn remove_folder(&self, path: &Path) -> io::Result<()>;
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    fn sync_folder(&self, path: &Path) -> io::Result<()>;
    /// Syncs the whole file system that holds `path`. Not every system can.
    fn sync_everything(&self, path: &Path) -> io::Result<()>;
    fn space(&self, path: &Path) -> io::Result<Space>;
    /// Identifies this boot of the operating system. While it stays the same, no unsynced write is lost.
    fn boot_id(&self) -> Option<String>;

    /// Reads the whole of a small file, or returns `None` if it does not exist.
    fn read(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let Some(size) = if_found(self.size(path))? else { return Ok(None) };
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize)?;
        bytes.resize(size as usize, 0);
        self.open(path)?.read_at(&mut bytes, 0)?;
        Ok(Some(bytes))
    }

    /// Creates a file with these contents, without syncing it.
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<Box<dyn DiskFile>> {
        let file = self.create(path)?;
        file.write_at([bytes, &[]], 0)?;
        Ok(file)
    }
}

pub(crate) trait DiskFile: Send + Sync {
    /// Fills `buffer`, or fails.
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;
    /// Writes both parts, one after the other. On failure, some bytes may have been written.
    fn write_at(&self, parts: [&[u8]; 2], position: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Whether `path` names this very file. It does not once the file has been removed, moved or replaced.
    fn is_at(&self, path: &Path) -> io::Result<bool>;
    /// Whether the byte at `position` is known not to be in the page cache.
    fn is_uncached(&self, position: u64) -> bool;
    /// The file for `sendfile`, if this is a real one.
    fn as_file(&self) -> Option<&File>;
}

/// Turns a "not found" error into `None`.
pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

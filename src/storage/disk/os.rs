//! Implements [`Disk`] on the operating system's file system.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::{Disk, DiskFile, Space, if_found};
use crate::platform;

pub(crate) struct OsDisk {
    /// Whether syncs are carried out. They are skipped in a temporary folder, which nothing reads after a power cut.
    pub syncs: bool,
}

struct OsFile {
    file: File,
    syncs: bool,
}

impl OsDisk {
    fn open_file(&self, path: &Path, create: bool) -> io::Result<Box<dyn DiskFile>> {
        let mut options = if create { platform::options_for_data_file(path)? } else { File::options() };
        let file = options.create(create).truncate(create).read(true).write(true).open(path)?;
        Ok(Box::new(OsFile { file, syncs: self.syncs }))
    }
}

impl Disk for OsDisk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.open_file(path, true)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.open_file(path, false)
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        Ok(fs::metadata(path)?.len())
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        platform::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        platform::remove_file(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        platform::create_folder(path)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        platform::remove_folder(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        platform::list_folder(folder)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        if self.syncs { platform::sync_folder(path) } else { Ok(()) }
    }

    fn sync_everything(&self, path: &Path) -> io::Result<()> {
        if self.syncs { platform::sync_file_system(path) } else { Ok(()) }
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        platform::space(path)
    }

    fn boot_id(&self) -> Option<String> {
        platform::boot_id()
    }
}

impl DiskFile for OsFile {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        platform::read_exact_at(&self.file, buffer, position)
    }

    fn write_at(&self, parts: [&[u8]; 2], position: u64) -> io::Result<()> {
        platform::write_all_at(&self.file, parts, position)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        if self.syncs { platform::sync_file(&self.file) } else { Ok(()) }
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        Ok(if_found(platform::is_same_file(&self.file, path))?.unwrap_or(false))
    }

    fn is_uncached(&self, position: u64) -> bool {
        platform::is_uncached(&self.file, position)
    }

    fn as_file(&self) -> Option<&File> {
        Some(&self.file)
    }
}

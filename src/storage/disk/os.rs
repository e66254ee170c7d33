//! Implements [`Disk`] on the operating system's file system.

use std::fs::{self, File};
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use super::{Disk, DiskFile, Space, access};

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
        let mut options = File::options();
        if create {
            options.create(true).truncate(true).mode(access::file_mode(path)?);
        }
        let file = options.read(true).write(true).open(path)?;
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
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        access::create_folder(path)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        if self.syncs { File::open(path)?.sync_all() } else { Ok(()) }
    }

    fn sync_everything(&self, path: &Path) -> io::Result<()> {
        if self.syncs { crate::platform::sync_file_system(&File::open(path)?) } else { Ok(()) }
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        let stats = rustix::fs::statvfs(path)?;
        Ok(Space { total: stats.f_blocks * stats.f_frsize, available: stats.f_bavail * stats.f_frsize })
    }

    fn boot_id(&self) -> Option<String> {
        crate::platform::boot_id()
    }
}

impl DiskFile for OsFile {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.file.read_exact_at(buffer, position)
    }

    fn write_at(&self, parts: [&[u8]; 2], mut position: u64) -> io::Result<()> {
        let mut slices = parts.map(IoSlice::new);
        let mut unwritten = &mut slices[..];
        while unwritten.iter().any(|slice| !slice.is_empty()) {
            let written = rustix::io::retry_on_intr(|| rustix::io::pwritev(&self.file, unwritten, position))?;
            if written == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            IoSlice::advance_slices(&mut unwritten, written);
            position += written as u64;
        }
        Ok(())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.file.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        if self.syncs { self.file.sync_data() } else { Ok(()) }
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        let own = self.file.metadata()?;
        Ok(super::if_found(fs::metadata(path))?
            .is_some_and(|named| (named.dev(), named.ino()) == (own.dev(), own.ino())))
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
    }
}

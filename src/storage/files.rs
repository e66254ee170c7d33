//! Keeps a bounded number of segment files open, closing those that were not used lately.

use std::collections::VecDeque;
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::disk::{Disk, DiskFile, if_found};
use super::{At, LogError};

/// A smaller slice is never called cold. It takes one short read at worst, and most such slices have just been written.
const MIN_COLD_BYTES: u64 = 64 * 1024;

pub(super) struct FileCache {
    disk: Arc<dyn Disk>,
    capacity: usize,
    /// How many files are open, including those that only a response still holds.
    open_count: Arc<AtomicUsize>,
    /// The open files, the oldest first. Eviction gives a second chance to a file that was used since it last looked.
    queue: Mutex<VecDeque<Weak<CachedFile>>>,
}

/// A file that may be closed, and is then opened again by name.
pub(super) struct CachedFile {
    pub path: PathBuf,
    /// The name that a compacted segment has until it is renamed over its predecessor.
    staging_path: Option<PathBuf>,
    handle: Mutex<Option<Arc<OpenFile>>>,
    is_used: AtomicBool,
    /// Every [`OpenFile`] of this file has a clone, also one that the cache has let go of.
    openings: Arc<()>,
}

/// An open file, which counts against the cache's capacity until its last holder drops it.
pub(crate) struct OpenFile {
    file: Box<dyn DiskFile>,
    open_count: Arc<AtomicUsize>,
    _opening: Arc<()>,
}

/// Published bytes of a segment. They never change, and stay readable after the segment is deleted.
#[derive(Clone)]
pub(crate) struct FileSlice {
    pub file: Arc<OpenFile>,
    pub position: u64,
    pub size: u64,
    /// Whether these bytes were not in the page cache when they were found, so that reading them waits for the device.
    pub is_cold: bool,
}

impl FileSlice {
    /// Asks the system about the last byte, since finding the first one has brought that into the cache.
    pub(super) fn new(file: Arc<OpenFile>, position: u64, size: u64) -> Self {
        let is_cold = size >= MIN_COLD_BYTES && file.is_uncached(position + size - 1);
        Self { file, position, size, is_cold }
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.size as usize];
        self.file.read_at(&mut bytes, self.position)?;
        Ok(bytes)
    }
}

impl CachedFile {
    pub fn new(path: PathBuf, staging_path: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self {
            path,
            staging_path,
            handle: Mutex::new(None),
            is_used: AtomicBool::new(false),
            openings: Arc::default(),
        })
    }

    /// Closes the cache's own handle. Returns whether the file is now closed, which it is not while a reader holds it.
    pub fn close(&self) -> bool {
        *self.handle.lock() = None;
        Arc::strong_count(&self.openings) == 1
    }
}

impl FileCache {
    pub fn new(disk: Arc<dyn Disk>, capacity: usize) -> Self {
        Self { disk, capacity, open_count: Arc::default(), queue: Mutex::default() }
    }

    pub fn open(&self, cached: &Arc<CachedFile>) -> io::Result<Arc<OpenFile>> {
        self.get_or(cached, |path| {
            let staged = cached.staging_path.as_ref().map(|staged| if_found(self.disk.open(staged)));
            staged.transpose()?.flatten().map_or_else(|| self.disk.open(path), Ok)
        })
    }

    pub fn create(&self, cached: &Arc<CachedFile>) -> io::Result<Arc<OpenFile>> {
        self.get_or(cached, |path| self.disk.create(cached.staging_path.as_deref().unwrap_or(path)))
    }

    /// Returns false while unsent responses hold so many files open that closing the cache's own does not help.
    pub fn has_room(&self) -> bool {
        self.open_count.load(Relaxed) <= self.capacity
    }

    fn get_or(
        &self,
        cached: &Arc<CachedFile>,
        open: impl FnOnce(&Path) -> io::Result<Box<dyn DiskFile>>,
    ) -> io::Result<Arc<OpenFile>> {
        let mut handle = cached.handle.lock();
        if let Some(file) = &*handle {
            cached.is_used.store(true, Relaxed);
            return Ok(file.clone());
        }
        self.make_room();
        let file = Arc::new(OpenFile {
            file: open(&cached.path)?,
            open_count: self.open_count.clone(),
            _opening: cached.openings.clone(),
        });
        self.open_count.fetch_add(1, Relaxed);
        self.queue.lock().push_back(Arc::downgrade(cached));
        Ok(handle.insert(file).clone())
    }

    fn make_room(&self) {
        let mut queue = self.queue.lock();
        if queue.len() > 2 * self.open_count.load(Relaxed) {
            queue.retain(|cached| cached.strong_count() > 0);
        }
        for _ in 0..2 * queue.len() {
            if self.open_count.load(Relaxed) < self.capacity {
                break;
            }
            let Some(oldest) = queue.pop_front().and_then(|cached| cached.upgrade()) else { continue };
            match oldest.handle.try_lock() {
                Some(mut handle) if !oldest.is_used.swap(false, Relaxed) => *handle = None,
                _ => queue.push_back(Arc::downgrade(&oldest)),
            }
        }
    }
}

impl dyn DiskFile {
    /// Fails if the file, which was opened at `path`, has been removed or moved since.
    pub(super) fn require_named(&self, path: &Path) -> Result<(), LogError> {
        if self.is_at(path).at(path)? { Ok(()) } else { Err(LogError::Removed(path.into())) }
    }
}

impl Deref for OpenFile {
    type Target = dyn DiskFile;

    fn deref(&self) -> &Self::Target {
        &*self.file
    }
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        self.open_count.fetch_sub(1, Relaxed);
    }
}

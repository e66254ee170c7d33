//! The real disk, with rules that hold up or fail chosen calls.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use testkit::wait_until;

use crate::storage::disk::{Disk, DiskFile, OsDisk, Space};

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Read,
    Write,
    Sync,
    SyncFolder,
    RemoveFolder,
}

#[derive(Clone, Default)]
pub struct SlowDisk(Arc<(Mutex<State>, Condvar)>);

#[derive(Default)]
struct State {
    rule: Option<Rule>,
    /// How many calls have met the present rule.
    hits: usize,
}

struct Rule {
    call: Call,
    path_part: &'static str,
    /// The system's code for the error. `None` holds the call up.
    error: Option<i32>,
}

/// The rule lasts until this is dropped, so that a test which fails does not hang.
pub struct InForce<'a>(&'a SlowDisk);

impl SlowDisk {
    /// These calls wait, if their path holds `path_part`.
    pub fn hold(&self, call: Call, path_part: &'static str) -> InForce<'_> {
        self.set(Some(Rule { call, path_part, error: None }));
        InForce(self)
    }

    pub fn fail(&self, call: Call, path_part: &'static str, error: i32) -> InForce<'_> {
        self.set(Some(Rule { call, path_part, error: Some(error) }));
        InForce(self)
    }

    pub fn over(&self, real: OsDisk) -> impl Disk + use<> {
        Ruled { real, path: PathBuf::new(), rules: self.clone() }
    }

    fn set(&self, rule: Option<Rule>) {
        let (state, changed) = &*self.0;
        *state.lock() = State { rule, hits: 0 };
        changed.notify_all();
    }

    fn pass(&self, call: Call, path: &Path) -> io::Result<()> {
        let (state, changed) = &*self.0;
        let mut state = state.lock();
        let applies = |rule: &&Rule| rule.call == call && path.to_string_lossy().contains(rule.path_part);
        while let Some(error) = state.rule.as_ref().filter(applies).map(|rule| rule.error) {
            state.hits += 1;
            match error {
                Some(error) => return Err(io::Error::from_raw_os_error(error)),
                None => changed.wait(&mut state),
            }
        }
        Ok(())
    }
}

impl InForce<'_> {
    pub fn hits(&self) -> usize {
        self.0.0.0.lock().hits
    }

    pub fn wait_for_a_hit(&self) {
        wait_until("a call to meet the disk's rule", || self.hits() > 0);
    }
}

impl Drop for InForce<'_> {
    fn drop(&mut self) {
        self.0.set(None);
    }
}

/// The disk, or one of its files.
struct Ruled<T> {
    real: T,
    path: PathBuf,
    rules: SlowDisk,
}

impl Ruled<OsDisk> {
    fn file(&self, path: &Path, real: Box<dyn DiskFile>) -> Box<dyn DiskFile> {
        Box::new(Ruled { real, path: path.into(), rules: self.rules.clone() })
    }
}

impl Disk for Ruled<OsDisk> {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.file(path, self.real.create(path)?))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.file(path, self.real.open(path)?))
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        self.real.size(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.real.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.real.remove(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        self.real.create_folder(path)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        self.rules.pass(Call::RemoveFolder, path)?;
        self.real.remove_folder(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.real.list(folder)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        self.rules.pass(Call::SyncFolder, path)?;
        self.real.sync_folder(path)
    }

    fn sync_everything(&self, path: &Path) -> io::Result<()> {
        self.real.sync_everything(path)
    }

    fn space(&self, path: &Path) -> io::Result<Space> {
        self.real.space(path)
    }

    fn boot_id(&self) -> Option<String> {
        self.real.boot_id()
    }
}

impl DiskFile for Ruled<Box<dyn DiskFile>> {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.rules.pass(Call::Read, &self.path)?;
        self.real.read_at(buffer, position)
    }

    fn write_at(&self, parts: [&[u8]; 2], position: u64) -> io::Result<()> {
        self.rules.pass(Call::Write, &self.path)?;
        self.real.write_at(parts, position)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.real.truncate(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.rules.pass(Call::Sync, &self.path)?;
        self.real.sync()
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        self.real.is_at(path)
    }

    fn is_uncached(&self, position: u64) -> bool {
        self.real.is_uncached(position)
    }

    fn as_file(&self) -> Option<&std::fs::File> {
        self.real.as_file()
    }
}

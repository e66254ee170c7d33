//! A disk in memory that can fail any call, and lose whatever was not synced.
//!
//! It is harsher than real file systems. At a power cut each file keeps any of its unsynced sectors, and each
//! folder any of its unsynced changes of name.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};

use super::{Disk, DiskFile, Space};

/// The sector size is small, so that even small batches get torn.
const SECTOR: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    /// This one call fails.
    Error,
    /// Nothing can grow until the next restart.
    Full,
    /// No call succeeds until the next restart, and all that was written stays.
    Kill,
    /// Like `Kill`, but the restart may lose any write that was not synced.
    PowerCut,
}

#[derive(Clone)]
pub(crate) struct FakeDisk(Arc<Mutex<Machine>>);

#[derive(Clone, Copy, PartialEq)]
enum Inode {
    Folder,
    File(usize),
}

/// One file: what reads see, what is safely on the disk, and the changes between the two.
#[derive(Default)]
struct Contents {
    cached: Vec<u8>,
    synced: Vec<u8>,
    unsynced: Vec<Change>,
    /// These first bytes count as having left the page cache, however often they are read.
    size_at_boot: u64,
}

enum Change {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

/// Changes to the names in one folder that happen together or not at all, such as the two halves of a rename.
type NameChange = Vec<(PathBuf, Option<Inode>)>;

struct Machine {
    rng: Rng,
    files: Vec<Contents>,
    names: BTreeMap<PathBuf, Inode>,
    synced_names: BTreeMap<PathBuf, Inode>,
    unsynced_names: Vec<NameChange>,
    /// A fault, and how many calls come before it.
    planned: Option<(usize, Fault)>,
    active_fault: Option<Fault>,
    has_failed_sync: bool,
    boots: u32,
}

impl FakeDisk {
    pub fn new(root: &Path, seed: u64) -> Self {
        let names = BTreeMap::from([(root.to_owned(), Inode::Folder)]);
        Self(Arc::new(Mutex::new(Machine {
            rng: Rng::with_seed(seed),
            files: Vec::new(),
            synced_names: names.clone(),
            names,
            unsynced_names: Vec::new(),
            planned: None,
            active_fault: None,
            has_failed_sync: false,
            boots: 0,
        })))
    }

    /// Makes the fault begin after this many more calls.
    pub fn plan(&self, calls: usize, fault: Fault) {
        self.0.lock().planned = Some((calls, fault));
    }

    /// Makes the fault begin now.
    pub fn inject(&self, fault: Fault) {
        self.0.lock().active_fault = Some(fault);
    }

    /// The latest fault that has begun since the last restart.
    pub fn active_fault(&self) -> Option<Fault> {
        self.0.lock().active_fault
    }

    /// Ends every fault. Returns whether unsynced writes may have been lost.
    pub fn restart(&self) -> bool {
        let machine = &mut *self.0.lock();
        machine.planned = None;
        let is_power_cut = machine.active_fault.take() == Some(Fault::PowerCut);
        if is_power_cut {
            machine.boots += 1;
            for file in &mut machine.files {
                file.lose_unsynced(&mut machine.rng);
                file.size_at_boot = file.cached.len() as u64;
            }
            for change in machine.unsynced_names.drain(..).filter(|_| machine.rng.bool()) {
                rename(&mut machine.synced_names, &change);
            }
            // What lay in a folder that was lost is lost too.
            let names = machine.synced_names.clone();
            let is_reachable =
                |path: &Path| path.ancestors().all(|up| up.parent().is_none() || names.contains_key(up));
            machine.synced_names.retain(|path, _| is_reachable(path));
            machine.names = machine.synced_names.clone();
        }
        std::mem::take(&mut machine.has_failed_sync) || is_power_cut
    }

    /// Begins a call, which fails if a fault applies to it. `grows` tells whether the call needs free space.
    fn call(&self, grows: bool) -> io::Result<MutexGuard<'_, Machine>> {
        let mut machine = self.0.lock();
        match machine.begin_call(grows) {
            Ok(()) => Ok(machine),
            Err(failure) => Err(failure.error()),
        }
    }

    fn handle(&self, index: usize) -> Box<dyn DiskFile> {
        Box::new(FakeFile { disk: self.clone(), index })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Failure {
    /// The fault came in the middle of this call.
    During(Fault),
    Full,
    Down,
}

impl Failure {
    fn error(self) -> io::Error {
        if self == Self::Full { ErrorKind::StorageFull.into() } else { io::Error::other("a planned fault") }
    }
}

impl Machine {
    fn begin_call(&mut self, grows: bool) -> Result<(), Failure> {
        let starting = self.planned.take_if(|(calls, _)| *calls == 0).map(|(_, fault)| fault);
        if let Some((calls, _)) = &mut self.planned {
            *calls -= 1;
        }
        self.active_fault = starting.or(self.active_fault);
        match (starting, self.active_fault) {
            (_, Some(Fault::Full)) if grows => Err(Failure::Full),
            (_, Some(Fault::Full) | None) | (None, Some(Fault::Error)) => Ok(()),
            (Some(fault), _) => Err(Failure::During(fault)),
            (None, Some(Fault::Kill | Fault::PowerCut)) => Err(Failure::Down),
        }
    }

    fn file(&self, path: &Path) -> io::Result<usize> {
        match self.names.get(path) {
            Some(Inode::File(index)) => Ok(*index),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    fn folder(&self, path: &Path) -> io::Result<()> {
        match self.names.get(path) {
            Some(Inode::Folder) => Ok(()),
            Some(Inode::File(_)) => Err(ErrorKind::NotADirectory.into()),
            None => Err(ErrorKind::NotFound.into()),
        }
    }

    fn change_names(&mut self, change: NameChange) {
        rename(&mut self.names, &change);
        self.unsynced_names.push(change);
    }

    fn sync_names(&mut self, is_covered: impl Fn(&Path) -> bool) {
        for change in
            self.unsynced_names.extract_if(.., |change| change[0].0.parent().is_some_and(&is_covered))
        {
            rename(&mut self.synced_names, &change);
        }
    }
}

fn rename(names: &mut BTreeMap<PathBuf, Inode>, change: &NameChange) {
    for (path, node) in change {
        match node {
            Some(node) => names.insert(path.clone(), *node),
            None => names.remove(path),
        };
    }
}

impl Change {
    fn apply(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Truncate(size) => bytes.resize(*size, 0),
            Self::Write(position, written) => {
                bytes.resize(bytes.len().max(position + written.len()), 0);
                bytes[*position..][..written.len()].copy_from_slice(written);
            }
        }
    }
}

impl Contents {
    fn change(&mut self, change: Change) {
        change.apply(&mut self.cached);
        self.unsynced.push(change);
    }

    fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.synced));
    }

    fn lose_unsynced(&mut self, rng: &mut Rng) {
        let (keeps_prefix, keeps_one_in) =
            (rng.usize(..=self.unsynced.len()), [1, 2, 2, 1000][rng.usize(..4)]);
        for (index, change) in self.unsynced.drain(..).enumerate() {
            let mut is_kept = || index < keeps_prefix || rng.usize(..keeps_one_in) == 0;
            match change {
                Change::Truncate(_) if is_kept() => change.apply(&mut self.synced),
                Change::Truncate(_) => {}
                Change::Write(mut position, written) => {
                    let (first, rest) = written.split_at(written.len().min(SECTOR - position % SECTOR));
                    for sector in std::iter::once(first).chain(rest.chunks(SECTOR)) {
                        if is_kept() {
                            Change::Write(position, sector.into()).apply(&mut self.synced);
                        }
                        position += sector.len();
                    }
                }
            }
        }
        self.cached = self.synced.clone();
    }
}

impl Disk for FakeDisk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let mut machine = self.call(false)?;
        machine.folder(path.parent().unwrap_or(path))?;
        if let Ok(index) = machine.file(path) {
            machine.files[index].change(Change::Truncate(0));
            return Ok(self.handle(index));
        }
        let index = machine.files.len();
        machine.files.push(Contents::default());
        machine.change_names(vec![(path.into(), Some(Inode::File(index)))]);
        Ok(self.handle(index))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(self.handle(self.call(false)?.file(path)?))
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        let machine = self.call(false)?;
        Ok(machine.files[machine.file(path)?].cached.len() as u64)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut machine = self.call(false)?;
        let index = machine.file(from)?;
        machine.change_names(vec![(from.into(), None), (to.into(), Some(Inode::File(index)))]);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut machine = self.call(false)?;
        machine.file(path)?;
        machine.change_names(vec![(path.into(), None)]);
        Ok(())
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        let mut machine = self.call(true)?;
        let missing: Vec<&Path> =
            path.ancestors().take_while(|folder| !machine.names.contains_key(*folder)).collect();
        for folder in missing.into_iter().rev() {
            machine.change_names(vec![(folder.into(), Some(Inode::Folder))]);
        }
        Ok(())
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        let mut machine = self.call(false)?;
        machine.folder(path)?;
        let inside: Vec<PathBuf> =
            machine.names.keys().filter(|name| name.starts_with(path)).cloned().collect();
        for name in inside.into_iter().rev() {
            machine.change_names(vec![(name, None)]);
        }
        Ok(())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let machine = self.call(false)?;
        machine.folder(folder)?;
        let inside = machine
            .names
            .range(folder.to_owned()..)
            .map(|(path, _)| path)
            .take_while(|path| path.starts_with(folder));
        let names = inside.filter(|path| path.parent() == Some(folder)).filter_map(|path| path.file_name());
        Ok(names.map(|name| name.to_string_lossy().into()).collect())
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        let mut machine = self.0.lock();
        let begun = machine.begin_call(false);
        machine.has_failed_sync |= begun == Err(Failure::During(Fault::Error));
        begun.map_err(Failure::error)?;
        machine.sync_names(|folder| folder == path);
        Ok(())
    }

    fn sync_everything(&self, _: &Path) -> io::Result<()> {
        let mut machine = self.call(false)?;
        machine.files.iter_mut().for_each(Contents::sync);
        machine.sync_names(|_| true);
        Ok(())
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        Err(ErrorKind::Unsupported.into())
    }

    fn boot_id(&self) -> Option<String> {
        Some(self.0.lock().boots.to_string())
    }
}

struct FakeFile {
    disk: FakeDisk,
    index: usize,
}

impl DiskFile for FakeFile {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        let machine = self.disk.call(false)?;
        let bytes = machine.files[self.index]
            .cached
            .get(position as usize..)
            .and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(bytes.ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, parts: [&[u8]; 2], position: u64) -> io::Result<()> {
        let (machine, mut bytes) = (&mut *self.disk.0.lock(), parts.concat());
        let grows = position as usize + bytes.len() > machine.files[self.index].cached.len();
        let begun = machine.begin_call(grows);
        if begun.is_err() {
            // A write is cut short at a page's end, so one within a sector is all or nothing.
            let whole_sectors =
                (position as usize + machine.rng.usize(..bytes.len().max(1))) / SECTOR * SECTOR;
            bytes.truncate(if begun == Err(Failure::Down) {
                0
            } else {
                whole_sectors.saturating_sub(position as usize)
            });
        }
        if !bytes.is_empty() {
            machine.files[self.index].change(Change::Write(position as usize, bytes));
        }
        begun.map_err(Failure::error)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let mut machine = self.disk.call(false)?;
        machine.files[self.index].change(Change::Truncate(size as usize));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let machine = &mut *self.disk.0.lock();
        let begun = machine.begin_call(false);
        let file = &mut machine.files[self.index];
        match begun {
            Ok(()) => file.sync(),
            Err(Failure::During(Fault::Error)) => {
                // Linux marks the pages clean without writing them, and may or may not keep them in memory.
                let cached = file.cached.clone();
                file.unsynced.retain(|change| matches!(change, Change::Truncate(_)) || machine.rng.bool());
                file.lose_unsynced(&mut machine.rng);
                if machine.rng.bool() {
                    file.cached = cached;
                }
                machine.has_failed_sync = true;
            }
            Err(_) => {}
        }
        begun.map_err(Failure::error)
    }

    fn is_at(&self, path: &Path) -> io::Result<bool> {
        Ok(self.disk.0.lock().file(path).is_ok_and(|index| index == self.index))
    }

    fn is_uncached(&self, position: u64) -> bool {
        position < self.disk.0.lock().files[self.index].size_at_boot
    }

    fn as_file(&self) -> Option<&std::fs::File> {
        None
    }
}

//! A segment's sparse index, by offset and by time.
//!
//! Its sidecar file is never synced and only ever a cache. Each entry there has its own checksum, and any
//! that is missing or wrong makes the segment rebuild them all.

use std::io;
use std::path::Path;

use super::disk::{Disk, if_found};
use super::segment::Summary;
use crate::clock::Timestamp;
use crate::protocol::{Malformed, Offset, Reader};

/// The first batch to start in each stretch of this many bytes has an entry.
pub(super) const INTERVAL: u64 = 64 * 1024;
const ENTRY_BYTES: usize = 28;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub offset: Offset,
    pub position: u64,
    pub max_timestamp_before: Timestamp,
}

impl Entry {
    fn encode(&self, segment: &Summary) -> [u8; ENTRY_BYTES] {
        let fields = [self.offset.0, self.position as i64, self.max_timestamp_before.0].map(i64::to_be_bytes);
        let fields = fields.as_flattened();
        let mut bytes = [0; ENTRY_BYTES];
        let (body, checksum) = bytes.split_at_mut(fields.len());
        body.copy_from_slice(fields);
        // Seeded, so that an entry left by the segment's predecessor does not pass.
        let seed = segment.generation ^ segment.base_offset.0 as u32;
        checksum.copy_from_slice(&crc32c::crc32c_append(seed, fields).to_be_bytes());
        bytes
    }

    fn decode(bytes: &[u8], segment: &Summary) -> Result<Self, Malformed> {
        let mut input = Reader::new(bytes);
        let (offset, position) = (Offset(input.i64()?), input.size()?);
        let entry = Self { offset, position, max_timestamp_before: Timestamp(input.i64()?) };
        if entry.encode(segment) == bytes && position < segment.size { Ok(entry) } else { Err(Malformed) }
    }
}

/// The first `count` entries of a segment's sidecar, or `None` if it cannot be trusted.
pub(super) fn read_sidecar(
    disk: &dyn Disk,
    path: &Path,
    segment: &Summary,
    count: u64,
) -> Option<Vec<Entry>> {
    let bytes = disk.read(path).ok()??;
    let stored = bytes.chunks_exact(ENTRY_BYTES).take(count as usize);
    let entries: Vec<Entry> =
        stored.map(|entry| Entry::decode(entry, segment).ok()).collect::<Option<_>>()?;
    (entries.len() as u64 == count).then_some(entries)
}

pub(super) struct Index {
    /// How many entries come before those in memory.
    unloaded: u64,
    entries: Vec<Entry>,
    /// How many entries the sidecar holds. At least `unloaded`.
    saved: u64,
    is_used: bool,
}

impl Index {
    pub fn stored(count: u64) -> Self {
        Self { unloaded: count, entries: Vec::new(), saved: count, is_used: false }
    }

    pub fn push(&mut self, entry: Entry) {
        self.entries.push(entry);
    }

    /// `None` if the answer is among the entries that are not in memory.
    pub fn seek(&mut self, is_before: impl Fn(&Entry) -> bool) -> Option<u64> {
        match self.entries.partition_point(is_before) {
            0 => (self.unloaded == 0).then_some(0),
            count => {
                self.is_used |= count as u64 + self.unloaded < self.saved;
                Some(self.entries[count - 1].position)
            }
        }
    }

    /// The last batch before `position` that the entries in memory know of.
    pub fn last_before(&self, position: u64) -> u64 {
        let count = self.entries.partition_point(|entry| entry.position < position);
        self.entries[..count].last().map_or(0, |entry| entry.position)
    }

    /// How many entries are on disk only.
    pub fn unloaded(&self) -> u64 {
        self.unloaded
    }

    /// Takes the unloaded entries, as read from the sidecar.
    pub fn load(&mut self, entries: Vec<Entry>) {
        self.prepend(entries);
    }

    /// Takes entries that were made anew from the segment, and returns how many there are now.
    pub fn restore(&mut self, entries: Vec<Entry>) -> u64 {
        self.prepend(entries);
        self.saved = 0;
        self.entries.len() as u64
    }

    fn prepend(&mut self, mut entries: Vec<Entry>) {
        entries.retain(|entry| self.entries.first().is_none_or(|first| entry.position < first.position));
        entries.append(&mut self.entries);
        (self.entries, self.unloaded, self.is_used) = (entries, 0, true);
    }

    pub fn is_saved(&self) -> bool {
        self.saved >= self.unloaded + self.entries.len() as u64
    }

    /// Adds to the sidecar the entries within `synced`. Later ones might not survive a power cut.
    pub fn save(&mut self, disk: &dyn Disk, path: &Path, synced: &Summary) -> io::Result<()> {
        let unsaved = self.entries.iter().skip((self.saved - self.unloaded) as usize);
        let bytes: Vec<u8> = unsaved
            .take_while(|entry| entry.position < synced.size)
            .flat_map(|entry| entry.encode(synced))
            .collect();
        if !bytes.is_empty() {
            let existing = if self.saved == 0 { None } else { if_found(disk.open(path))? };
            let file = existing.map_or_else(|| disk.create(path), Ok)?;
            file.write_at([&bytes, &[]], self.saved.saturating_mul(ENTRY_BYTES as u64))?;
            self.saved += (bytes.len() / ENTRY_BYTES) as u64;
        }
        Ok(())
    }

    /// Frees the saved entries, but for the last, unless one was needed since the previous call.
    pub fn unload_if_idle(&mut self) {
        if !std::mem::take(&mut self.is_used) {
            let count = ((self.saved - self.unloaded) as usize).min(self.entries.len()).saturating_sub(1);
            self.entries.drain(..count);
            self.entries.shrink_to_fit();
            self.unloaded += count as u64;
        }
    }
}

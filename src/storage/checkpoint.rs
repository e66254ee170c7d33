//! The checkpoint file lists a log's segments, with the state that reading all of them would produce. It does the work
//! of Kafka's producer snapshots and of its leader epoch, log start offset and cleaner offset checkpoints.

use std::collections::HashMap;
use std::path::Path;

use super::disk::if_found;
use super::epochs::LeaderEpochCache;
use super::producers::ProducerStateManager;
use super::segment::{SegmentSummary, base_offset_of};
use super::{At, LogError, State, Store};
use crate::protocol::{Malformed, Offset, Reader, Writer};

pub(super) const FILE: &str = "checkpoint";
pub(super) const STAGING_FILE: &str = "checkpoint.new";
const VERSION: i16 = 0;

pub(super) struct Checkpoint {
    pub start_offset: Offset,
    pub first_dirty_offset: Offset,
    /// There is always at least one segment.
    pub segments: Vec<SegmentSummary>,
    pub epochs: LeaderEpochCache,
    pub producers: ProducerStateManager,
}

impl Checkpoint {
    pub fn of(state: &State) -> Self {
        Self {
            start_offset: state.start_offset,
            first_dirty_offset: state.first_dirty_offset,
            segments: state.segments.iter().map(|segment| segment.summary).collect(),
            epochs: state.epochs.clone(),
            producers: state.producers.clone(),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer::new();
        out.i16(VERSION).i64(self.start_offset.0).i64(self.first_dirty_offset.0);
        out.array(&self.segments, |out, summary| summary.write(out));
        self.epochs.write(&mut out);
        self.producers.write(&mut out);
        let mut bytes = out.finish().expect("a checkpoint holds no string");
        bytes.extend(crc32c::crc32c(&bytes).to_be_bytes());
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let (body, checksum) = bytes.split_last_chunk().ok_or(Malformed)?;
        let mut input = Reader::new(body);
        if crc32c::crc32c(body).to_be_bytes() != *checksum || input.i16()? != VERSION {
            return Err(Malformed);
        }
        let checkpoint = Self {
            start_offset: Offset(input.i64()?),
            first_dirty_offset: Offset(input.i64()?),
            segments: input.array(SegmentSummary::read)?,
            epochs: LeaderEpochCache::read(&mut input)?,
            producers: ProducerStateManager::read(&mut input)?,
        };
        let is_ordered = checkpoint.segments.is_sorted_by(|one, next| one.end_offset <= next.base_offset);
        if is_ordered && !checkpoint.segments.is_empty() { Ok(checkpoint) } else { Err(Malformed) }
    }
}

/// Empties the checkpoint file, so that recovery reads every segment. If the file were removed instead, recovery could
/// take the log for one that has never had a checkpoint, and such a log has no gaps between offsets.
pub(super) fn invalidate(store: &Store, folder: &Path) -> Result<(), LogError> {
    let path = folder.join(FILE);
    store.disk.create(&path).at(&path)?.sync().at(&path)?;
    store.disk.sync_folder(folder).at(&path)
}

/// Makes the folder agree with a checkpoint that lists `segments`. Compacted segments are renamed into place, and files
/// that are no longer listed are removed. Segments that are newer than the checkpoint stay.
pub(super) fn reconcile_files(
    store: &Store,
    folder: &Path,
    names: &[String],
    segments: &[SegmentSummary],
) -> Result<(), LogError> {
    let listed: HashMap<Offset, &SegmentSummary> =
        segments.iter().map(|summary| (summary.base_offset, summary)).collect();
    let is_dropped = |base: Offset| {
        !listed.contains_key(&base) && segments.last().is_some_and(|last| base < last.base_offset)
    };
    let mut is_folder_synced = false;
    for name in names {
        let owner = name.get(..20).and_then(|digits| listed.get(&base_offset_of(digits, "")?));
        let new_name =
            owner.filter(|summary| summary.staging_name() == *name).map(|summary| summary.log_name());
        let is_obsolete = name.ends_with(".cleaned")
            || [".log", ".idx"]
                .iter()
                .any(|extension| base_offset_of(name, extension).is_some_and(is_dropped));
        if !is_obsolete {
            continue;
        }
        // The new checkpoint's rename must be durable before we destroy files that the previous checkpoint lists.
        if !is_folder_synced {
            store.disk.sync_folder(folder).at(folder)?;
            is_folder_synced = true;
        }
        let path = folder.join(name);
        match new_name {
            Some(new_name) => store.disk.rename(&path, &folder.join(new_name)).at(&path)?,
            None => drop(if_found(store.disk.remove(&path)).at(&path)?),
        }
    }
    Ok(())
}

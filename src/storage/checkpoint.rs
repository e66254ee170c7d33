//! The checkpoint file lists a log's segments, with the state that reading all of them would produce. It does the work
//! of Kafka's producer snapshots and of its leader epoch, log start offset and cleaner offset checkpoints.

use std::collections::HashMap;
use std::path::Path;

use super::disk::{DiskFile, if_found};
use super::epochs::LeaderEpochCache;
use super::producer_history::ProducerHistory;
use super::producers::ProducerStateManager;
use super::segment::{SegmentSummary, base_offset_of};
use super::{At, LogError, State, Store};
use crate::protocol::{Malformed, Offset, Reader, Writer};

pub(super) const FILE: &str = "checkpoint";
pub(super) const STAGING_FILE: &str = "checkpoint.new";
const LONE_VERSION: i16 = 0;
/// The version that a cluster's nodes write. It has two more fields.
const REPLICA_VERSION: i16 = 1;

pub(super) struct Checkpoint {
    pub start_offset: Offset,
    pub first_dirty_offset: Offset,
    /// There is always at least one segment.
    pub segments: Vec<SegmentSummary>,
    pub epochs: LeaderEpochCache,
    pub producers: ProducerStateManager,
    /// It is `None` if a lone node wrote the checkpoint.
    pub history: Option<ProducerHistory>,
    /// Whether the files may hold a truncated tail beyond `segments`, which [`finish_truncation`] must remove.
    pub is_truncating: bool,
}

impl Checkpoint {
    pub fn of(state: &State) -> Self {
        Self {
            start_offset: state.start_offset,
            first_dirty_offset: state.first_dirty_offset,
            segments: state.segments.iter().map(|segment| segment.summary).collect(),
            epochs: state.epochs.clone(),
            producers: state.producers.clone(),
            history: state.replica.as_ref().map(|replica| replica.history.clone()),
            is_truncating: false,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Writer::new();
        out.i16(if self.history.is_some() { REPLICA_VERSION } else { LONE_VERSION });
        out.i64(self.start_offset.0).i64(self.first_dirty_offset.0);
        out.array(&self.segments, |out, summary| summary.write(out));
        self.epochs.write(&mut out);
        self.producers.write(&mut out);
        if let Some(history) = &self.history {
            history.write(&mut out);
            out.i16(self.is_truncating.into());
        }
        seal(out)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut input = unseal(bytes)?;
        let version = input.i16()?;
        if version != LONE_VERSION && version != REPLICA_VERSION {
            return Err(Malformed);
        }
        let checkpoint = Self {
            start_offset: Offset(input.i64()?),
            first_dirty_offset: Offset(input.i64()?),
            segments: input.array(SegmentSummary::read)?,
            epochs: LeaderEpochCache::read(&mut input)?,
            producers: ProducerStateManager::read(&mut input)?,
            history: if version == REPLICA_VERSION { Some(ProducerHistory::read(&mut input)?) } else { None },
            is_truncating: version == REPLICA_VERSION && input.i16()? != 0,
        };
        if are_in_order(&checkpoint.segments) { Ok(checkpoint) } else { Err(Malformed) }
    }
}

/// Whether these can be a log's segments. Recovery and repair both rely on the list having the order of the files' names.
fn are_in_order(segments: &[SegmentSummary]) -> bool {
    segments.first().is_some_and(|first| first.base_offset >= Offset(0))
        && segments.iter().all(|segment| segment.base_offset <= segment.end_offset)
        && segments.is_sorted_by(|one, next| {
            one.base_offset < next.base_offset && one.end_offset <= next.base_offset
        })
}

/// Returns what has been written, which must hold no string, followed by its checksum.
pub(super) fn seal(out: Writer) -> Vec<u8> {
    let mut bytes = out.finish().expect("only a string can be too long");
    bytes.extend(crc32c::crc32c(&bytes).to_be_bytes());
    bytes
}

/// Verifies the checksum at the end of `bytes`, and returns a reader of what comes before it.
pub(super) fn unseal(bytes: &[u8]) -> Result<Reader<'_>, Malformed> {
    let (body, checksum) = bytes.split_last_chunk().ok_or(Malformed)?;
    if crc32c::crc32c(body).to_be_bytes() == *checksum { Ok(Reader::new(body)) } else { Err(Malformed) }
}

/// Writes a checkpoint to the staging file, without syncing it.
pub(super) fn stage(
    store: &Store,
    folder: &Path,
    checkpoint: &Checkpoint,
) -> Result<Box<dyn DiskFile>, LogError> {
    let (path, bytes) = (folder.join(STAGING_FILE), checkpoint.encode());
    store.reserve_room_for(bytes.len());
    let written = store.with_reserve(|| store.disk.write(&path, &bytes));
    if written.is_err() {
        // A partly written checkpoint would keep the space that the reserve gave up.
        let _ = store.disk.remove(&path);
    }
    written.at(&path)
}

/// Removes all that lies beyond the published checkpoint of a truncation, and then publishes it as an ordinary one.
/// After a crash it can be run again.
pub(super) fn finish_truncation(
    store: &Store,
    folder: &Path,
    checkpoint: &mut Checkpoint,
) -> Result<(), LogError> {
    let (disk, last) = (&store.disk, checkpoint.segments[checkpoint.segments.len() - 1]);
    // The checkpoint's rename must be durable before we destroy what the previous checkpoint describes.
    disk.sync_folder(folder).at(folder)?;
    let names = disk.list(folder).at(folder)?;
    reconcile_files(store, folder, &names, &checkpoint.segments)?;
    for name in names {
        if base_offset_of(&name, ".log").or(base_offset_of(&name, ".idx")) > Some(last.base_offset) {
            disk.remove(&folder.join(name)).at(folder)?;
        }
    }
    let path = folder.join(last.log_name());
    let file = disk.open(&path).at(&path)?;
    if disk.size(&path).at(&path)? > last.size {
        file.truncate(last.size).at(&path)?;
    }
    file.sync().at(&path)?;
    disk.sync_folder(folder).at(folder)?;

    checkpoint.is_truncating = false;
    let staged = folder.join(STAGING_FILE);
    stage(store, folder, checkpoint)?.sync().at(&staged)?;
    disk.rename(&staged, &folder.join(FILE)).at(&staged)?;
    disk.sync_folder(folder).at(folder)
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

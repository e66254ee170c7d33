//! The checkpoint file: which segments make up the log, and what reading them all would have told us.

use std::collections::HashMap;
use std::path::Path;

use super::disk::if_found;
use super::epochs::Epochs;
use super::producers::Producers;
use super::segment::{Summary, base_offset_of};
use super::{At, LogError, State, Store};
use crate::protocol::{Malformed, Offset, Reader, Writer};

pub(super) const FILE: &str = "checkpoint";
pub(super) const STAGING_FILE: &str = "checkpoint.new";
const VERSION: i16 = 0;

pub(super) struct Checkpoint {
    pub start_offset: Offset,
    pub first_dirty_offset: Offset,
    /// Never empty.
    pub segments: Vec<Summary>,
    pub epochs: Epochs,
    pub producers: Producers,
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
            segments: input.array(Summary::read)?,
            epochs: Epochs::read(&mut input)?,
            producers: Producers::read(&mut input)?,
        };
        let is_ordered = checkpoint.segments.is_sorted_by(|one, next| one.end_offset <= next.base_offset);
        if is_ordered && !checkpoint.segments.is_empty() { Ok(checkpoint) } else { Err(Malformed) }
    }
}

/// Empties the checkpoint, so that recovery reads every segment. With none at all, it could take the log for a
/// young one, which has no gaps.
pub(super) fn void(store: &Store, folder: &Path) -> Result<(), LogError> {
    let path = folder.join(FILE);
    store
        .disk
        .create(&path)
        .and_then(|file| file.sync())
        .and_then(|()| store.disk.sync_folder(folder))
        .at(&path)
}

/// Makes the folder agree with a checkpoint that lists `segments`: compacted segments take their names, and
/// files that are no longer listed go. Segments newer than the checkpoint stay.
pub(super) fn tidy(
    store: &Store,
    folder: &Path,
    names: &[String],
    segments: &[Summary],
) -> Result<(), LogError> {
    let listed: HashMap<Offset, &Summary> =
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
        // The checkpoint's own name must be safe before we destroy what its predecessor lists.
        if !std::mem::replace(&mut is_folder_synced, true) {
            store.disk.sync_folder(folder).at(folder)?;
        }
        let path = folder.join(name);
        match new_name {
            Some(new_name) => store.disk.rename(&path, &folder.join(new_name)).at(&path)?,
            None => drop(if_found(store.disk.remove(&path)).at(&path)?),
        }
    }
    Ok(())
}

//! Lists the batches of a read with their headers, for a reader that chooses which of them to load.

use std::collections::HashSet;

use super::scan::Headers;
use super::{FileSlice, Log, LogError, ReadLimit};
use crate::protocol::Offset;
use crate::record::BatchHeader;

/// A batch's header, and where the whole batch lies in its segment.
pub(crate) struct BatchSlice {
    pub header: BatchHeader,
    pub slice: FileSlice,
    /// Whether the batch belongs to an aborted transaction. It is always false for a `read_uncommitted` reader.
    pub is_aborted: bool,
}

/// Whether a `read_committed` consumer gets a batch, skips it, or must wait for its transaction to end.
#[cfg(feature = "http")]
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Visibility {
    Kept,
    Aborted,
    Undecided,
}

impl Log {
    /// Where this producer's open transaction begins.
    #[cfg(feature = "http")]
    pub fn transaction_start(&self, producer_id: i64) -> Option<Offset> {
        self.lock().ok()?.producers.transaction_start(producer_id)
    }

    #[cfg(feature = "http")]
    pub fn visibility_of(&self, header: &BatchHeader) -> Result<Visibility, LogError> {
        if !header.is_transactional() {
            return Ok(Visibility::Kept);
        }
        let (state, id) = (self.lock()?, header.producer.id);
        let aborted = state.producers.aborted_between(header.base_offset, header.next_offset());
        Ok(match state.producers.transaction_start(id) {
            _ if aborted.iter().any(|(producer_id, _)| *producer_id == id) => Visibility::Aborted,
            Some(start) if start <= header.base_offset => Visibility::Undecided,
            _ => Visibility::Kept,
        })
    }

    /// Lists the whole batches that [`Self::read`] returns. It stops once they span `reach` offsets, not counting a gap
    /// before the first batch.
    pub fn outline(&self, offset: Offset, reach: i64, limit: ReadLimit) -> Result<Vec<BatchSlice>, LogError> {
        let read = self.read(offset, limit)?;
        let Some(FileSlice { file, position, size, is_cold }) = read.records else { return Ok(Vec::new()) };
        let mut aborted = read.aborted;
        aborted.sort_unstable_by_key(|(_, first_offset)| *first_offset);
        let (mut aborted, mut aborting) = (aborted.into_iter().peekable(), HashSet::new());
        let mut batches = Vec::new();
        for header in Headers::new(&file, &self.folder, position..position + size) {
            let (position, header) = match header {
                Ok(found) => found,
                Err(error) if batches.is_empty() => return Err(error),
                // The read may end in the middle of a batch. If this is real damage, the next read starts at it and
                // fails.
                Err(_) => break,
            };
            while let Some((producer_id, _)) = aborted.next_if(|(_, first)| *first < header.next_offset()) {
                aborting.insert(producer_id);
            }
            if header.is_control() {
                aborting.remove(&header.producer.id);
            }
            let is_aborted = header.is_transactional() && aborting.contains(&header.producer.id);
            let slice = FileSlice { file: file.clone(), position, size: header.size, is_cold };
            batches.push(BatchSlice { header, slice, is_aborted });
            if header.next_offset() - batches[0].header.base_offset.max(offset) >= reach {
                break;
            }
        }
        Ok(batches)
    }
}

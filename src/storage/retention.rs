//! Moving the log's start: by retention, and at a client's request. The end never moves back.

use tracing::info;

use super::checkpoint::Checkpoint;
use super::{Log, LogError, State};
use crate::clock::Timestamp;
use crate::protocol::Offset;

impl Log {
    /// DeleteRecords. `None` means up to the high watermark. Returns the new start.
    pub fn delete_records(&self, before: Option<Offset>) -> Result<Offset, LogError> {
        let upkeep = self.claim_upkeep();
        let mut state = self.lock()?;
        let end = self.bounds_of(&state).high_watermark;
        let offset = before.unwrap_or(end);
        if offset < Offset(0) || offset > end {
            return Err(LogError::OutOfRange { offset, start: state.start_offset, end });
        }
        state.advance_start(offset);
        let (start, has_moved) = (state.start_offset, state.has_leftovers);
        drop(state);
        if has_moved {
            self.checkpoint(&upkeep)?;
        } else if start > Offset(0) {
            // This may repeat a request that was killed after it had renamed the checkpoint.
            self.must_hold(self.store.disk.sync_folder(&self.folder), &self.folder)?;
        }
        Ok(start)
    }

    /// Deletes the segments that are too old, or that make the log too large. Returns whether there were any.
    pub fn enforce_retention(&self, now: Timestamp) -> Result<bool, LogError> {
        // If the log is being compacted, the next check is soon enough.
        let Some(upkeep) = self.upkeep.try_lock() else { return Ok(false) };
        let mut state = self.lock()?;
        state.segments.iter_mut().for_each(|segment| segment.index.unload_if_idle());
        let expired = state.expired_segments(self.bounds_of(&state).high_watermark, now);
        if expired == 0 {
            // An earlier checkpoint may have failed, and on a full disk no append will come to ask for another.
            let has_leftovers = state.has_leftovers;
            drop(state);
            return if has_leftovers { self.checkpoint(&upkeep).map(|()| false) } else { Ok(false) };
        }
        if expired == state.segments.len() {
            // The empty segment's name is what remembers the end offset.
            self.roll(&mut state, now)?;
        }
        let start = state.segments[expired].summary.base_offset.max(state.start_offset);
        drop(state);
        self.checkpoint_change(
            &upkeep,
            |checkpoint| checkpoint.advance_start(start),
            |state| state.advance_start(start),
        )?;
        info!("retention moved the start of {} to offset {start}", self.folder.display());
        Ok(true)
    }

    /// Forgets the producers that have not written since then.
    pub fn expire_producers(&self, idle_since: Timestamp) {
        if let Ok(mut state) = self.lock()
            && state.producers.expire(idle_since)
        {
            state.outdate_checkpoint(0);
        }
    }
}

impl State {
    /// How many segments, from the oldest, may go.
    fn expired_segments(&self, high_watermark: Offset, now: Timestamp) -> usize {
        let config = &self.config;
        let max_bytes = config.retention_bytes.filter(|_| config.deletes);
        let max_age = config.retention_ms.filter(|_| config.deletes);
        let mut size_without = self.size();
        let mut count = 0;
        for (index, segment) in self.segments.iter().enumerate() {
            let summary = &segment.summary;
            let next = self.segments.get(index + 1).map(|next| next.summary.base_offset);
            size_without -= summary.size;
            let is_expired = next.unwrap_or(self.end_offset) <= self.start_offset
                || max_bytes.is_some_and(|max_bytes| size_without >= max_bytes)
                || max_age.is_some_and(|max_age| now - summary.latest_time() > max_age);
            if !is_expired || summary.end_offset > high_watermark || next.is_none() && summary.size == 0 {
                break;
            }
            count += 1;
        }
        count
    }

    fn advance_start(&mut self, offset: Offset) {
        let start = self.start_offset.max(offset);
        let below =
            self.segments.partition_point(|segment| segment.summary.base_offset <= start).saturating_sub(1);
        self.has_leftovers |= start > self.start_offset || below > 0;
        let given_up = self.segments.drain(..below);
        self.unsynced_leftovers
            .extend(given_up.filter(|segment| segment.summary.end_offset > self.synced_offset));
        self.start_offset = start;
        self.epochs.forget_before(start);
        self.producers.forget_before(start);
    }
}

impl Checkpoint {
    fn advance_start(&mut self, start: Offset) {
        let below = self.segments.partition_point(|summary| summary.base_offset <= start).saturating_sub(1);
        self.segments.drain(..below);
        self.start_offset = start;
        self.epochs.forget_before(start);
        self.producers.forget_before(start);
    }
}

//! Reads through a segment file, trusting nothing in it. Each iterator ends after its first error.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;

use super::files::OpenFile;
use super::{At, LogError};
use crate::protocol::Offset;
use crate::record::{Batch, BatchHeader, HEADER_SIZE};

const HEADER_WINDOW: u64 = 4096;
const BATCH_WINDOW: u64 = 256 * 1024;
/// A damaged length can claim the whole file, so a batch above this size has its checksum verified before it is loaded.
const TRUSTED_SIZE: u64 = 4 << 20;

/// Iterates over the batch headers in a range of a file, and gives each with its position.
pub(super) struct Headers<'a> {
    file: &'a OpenFile,
    path: &'a Path,
    unread: Range<u64>,
    read_ahead: u64,
    window: Bytes,
    window_start: u64,
}

impl<'a> Headers<'a> {
    pub fn new(file: &'a OpenFile, path: &'a Path, range: Range<u64>) -> Self {
        Self { file, path, unread: range, read_ahead: HEADER_WINDOW, window: Bytes::new(), window_start: 0 }
    }

    /// Returns at least `size` bytes from `position` on, unless the range ends first.
    fn bytes_at(&mut self, position: u64, size: u64) -> Result<Bytes, LogError> {
        let size = size.min(self.unread.end - position);
        if position < self.window_start || position + size > self.window_start + self.window.len() as u64 {
            let mut window = vec![0; size.max(self.read_ahead).min(self.unread.end - position) as usize];
            self.file.read_at(&mut window, position).at(self.path)?;
            (self.window, self.window_start) = (window.into(), position);
        }
        Ok(self.window.slice((position - self.window_start) as usize..))
    }

    fn header_at(&mut self, position: u64) -> Result<BatchHeader, LogError> {
        let header = BatchHeader::parse(&self.bytes_at(position, HEADER_SIZE as u64)?).ok();
        let is_sane =
            |header: &BatchHeader| header.size <= self.unread.end - position && header.last_offset_delta >= 0;
        header.filter(is_sane).ok_or_else(|| self.damage(position))
    }

    fn batch_at(&mut self, position: u64) -> Result<Batch, LogError> {
        let header = self.header_at(position)?;
        if header.size > TRUSTED_SIZE {
            let mut checksum = header.start_checksum();
            let end = position + header.size;
            for start in (position + HEADER_SIZE as u64..end).step_by(BATCH_WINDOW as usize) {
                let size = BATCH_WINDOW.min(end - start);
                checksum = crc32c::crc32c_append(checksum, &self.bytes_at(start, size)?[..size as usize]);
            }
            if !header.has_checksum(checksum) {
                return Err(self.damage(position));
            }
        }
        let batch = Batch::parse(&self.bytes_at(position, header.size)?).ok();
        batch.filter(Batch::is_intact).ok_or_else(|| self.damage(position))
    }

    fn step<T>(
        &mut self,
        read: impl FnOnce(&mut Self, u64) -> Result<T, LogError>,
        size: impl FnOnce(&T) -> u64,
    ) -> Option<Result<(u64, T), LogError>> {
        let position = Some(self.unread.start).filter(|_| !self.unread.is_empty())?;
        let item = read(self, position);
        self.unread.start = item.as_ref().map_or(self.unread.end, |item| position + size(item));
        Some(item.map(|item| (position, item)))
    }

    fn damage(&self, position: u64) -> LogError {
        LogError::Damaged { path: self.path.into(), position }
    }
}

impl Iterator for Headers<'_> {
    type Item = Result<(u64, BatchHeader), LogError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.step(Self::header_at, |header| header.size);
        if let Some(Ok((_, header))) = &next {
            // After a large batch the next is likely large too, and reading ahead would find no second header.
            self.read_ahead = if header.size < HEADER_WINDOW { HEADER_WINDOW } else { 0 };
        }
        next
    }
}

/// Iterates over whole batches, verifies their checksums, and gives each with its position.
pub(super) struct Batches<'a>(Headers<'a>);

impl<'a> Batches<'a> {
    pub fn new(file: &'a OpenFile, path: &'a Path, range: Range<u64>) -> Self {
        Self(Headers { read_ahead: BATCH_WINDOW, ..Headers::new(file, path, range) })
    }

    /// Searches past damage, a byte at a time, for a whole batch that `could_follow`.
    pub fn find_next(mut self, could_follow: impl Fn(&BatchHeader) -> bool) -> Result<Option<u64>, LogError> {
        let Range { mut start, end } = self.0.unread;
        while start + HEADER_SIZE as u64 <= end {
            let window = self.0.bytes_at(start, HEADER_SIZE as u64)?;
            let is_candidate =
                |bytes: &[u8]| BatchHeader::parse(bytes).is_ok_and(|header| could_follow(&header));
            match window.windows(HEADER_SIZE).position(is_candidate) {
                None => start += (window.len() - HEADER_SIZE + 1) as u64,
                Some(skipped) => match self.0.batch_at(start + skipped as u64) {
                    Ok(_) => return Ok(Some(start + skipped as u64)),
                    Err(LogError::Damaged { .. }) => start += skipped as u64 + 1,
                    Err(error) => return Err(error),
                },
            }
        }
        Ok(None)
    }
}

impl Iterator for Batches<'_> {
    type Item = Result<(u64, Batch), LogError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.step(Headers::batch_at, |batch| batch.header.size)
    }
}

/// The base offset of the batch at the start of `range`, if there is a readable header there.
pub(super) fn first_base_offset(file: &OpenFile, path: &Path, range: Range<u64>) -> Option<Offset> {
    Some(Headers::new(file, path, range).next()?.ok()?.1.base_offset)
}

//! Verifies and repairs a stopped broker's logs, for `ottla check`. A repair drops only bad bytes, and keeps a copy of
//! them.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::checkpoint::{self, Checkpoint};
use super::disk::if_found;
use super::files::CachedFile;
use super::recovery::{copy, next_good_batch};
use super::scan::{Batches, first_base_offset};
use super::segment::{SegmentSummary, base_offset_of};
use super::{At, LastStop, Log, LogError, Role, Store};
use crate::clock::Timestamp;
use crate::config::TopicConfig;
use crate::protocol::Offset;

/// A problem in one file.
pub(crate) struct Finding {
    pub path: PathBuf,
    pub problem: Problem,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Problem {
    BadBytes(Range<u64>),
    /// The end of a write that was never synced.
    TornTail(Range<u64>),
    Short {
        size: u64,
        synced: u64,
    },
    Missing,
    /// The records before this segment end at another offset.
    Gap(Offset),
    BadCheckpoint,
}

impl Finding {
    /// Whether the problem needs a repair. The next start deals with the other problems by itself.
    pub fn is_damage(&self) -> bool {
        !matches!(self.problem, Problem::TornTail(_) | Problem::BadCheckpoint)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.path.display())?;
        match &self.problem {
            Problem::BadBytes(bad) => {
                write!(f, "{} damaged bytes at position {}", bad.end - bad.start, bad.start)
            }
            Problem::TornTail(bad) => {
                write!(
                    f,
                    "a torn tail of {} bytes at position {}, which the next start cuts off",
                    bad.end - bad.start,
                    bad.start
                )
            }
            Problem::Short { size, synced } => write!(f, "it has {size} bytes, and {synced} were synced"),
            Problem::Missing => write!(f, "the file is missing"),
            Problem::Gap(end) => write!(f, "the records before it end at offset {end}"),
            Problem::BadCheckpoint => write!(f, "it is damaged, and the next start rebuilds it"),
        }
    }
}

struct SegmentFile {
    file: Arc<CachedFile>,
    base_offset: Offset,
    /// The file's size, or `None` if it is missing.
    size: Option<u64>,
    /// What the checkpoint says of the segment, if it lists it.
    synced: Option<SegmentSummary>,
}

/// One log's files, as start-up would find them.
pub(crate) struct LogFiles {
    store: Arc<Store>,
    folder: PathBuf,
    checkpoint: Option<Result<Checkpoint, crate::protocol::Malformed>>,
    segments: Vec<SegmentFile>,
}

impl LogFiles {
    /// Every log in the data folder: the folders that hold a segment or a checkpoint.
    pub fn all(store: &Arc<Store>) -> Result<Vec<Self>, LogError> {
        let mut logs = Vec::new();
        let mut folders = vec![(store.root.clone(), 0)];
        while let Some((folder, depth)) = folders.pop() {
            let names = match store.disk.list(&folder) {
                Err(error) if error.kind() == std::io::ErrorKind::NotADirectory => continue,
                names => names.at(&folder)?,
            };
            if names.iter().any(|name| name == checkpoint::FILE || base_offset_of(name, ".log").is_some()) {
                logs.push(Self::new(store, folder, &names)?);
            } else if depth < 2 {
                let ours = names.iter().filter(|name| *name != "lost+found");
                folders.extend(ours.map(|name| (folder.join(name), depth + 1)));
            }
        }
        logs.sort_by(|one, other| one.folder.cmp(&other.folder));
        Ok(logs)
    }

    pub fn in_folder(store: &Arc<Store>, folder: PathBuf) -> Result<Self, LogError> {
        let names = store.disk.list(&folder).at(&folder)?;
        Self::new(store, folder, &names)
    }

    fn new(store: &Arc<Store>, folder: PathBuf, names: &[String]) -> Result<Self, LogError> {
        let path = folder.join(checkpoint::FILE);
        let checkpoint = store.disk.read(&path).at(&path)?.map(|bytes| Checkpoint::decode(&bytes));
        let listed: &[SegmentSummary] =
            checkpoint.iter().flatten().next().map_or(&[], |checkpoint| &checkpoint.segments);
        let mut newer: Vec<Offset> = names.iter().filter_map(|name| base_offset_of(name, ".log")).collect();
        newer.retain(|base_offset| listed.last().is_none_or(|last| *base_offset > last.base_offset));
        newer.sort();
        // The next start removes whatever lies beyond the checkpoint of an unfinished truncation.
        let is_truncating = matches!(checkpoint, Some(Ok(Checkpoint { is_truncating: true, .. })));
        if is_truncating {
            newer.clear();
        }

        let listed = listed.iter().map(|summary| (*summary, Some(*summary)));
        let newer = newer
            .into_iter()
            .map(|base_offset| (SegmentSummary::empty(base_offset, 0, Timestamp::NONE), None));
        let segments = listed.chain(newer).map(|(summary, synced)| {
            let staged = Some(summary.staging_name())
                .filter(|name| names.contains(name))
                .map(|name| folder.join(name));
            let path = folder.join(summary.log_name());
            let size = if_found(store.disk.size(staged.as_ref().unwrap_or(&path))).at(&path)?;
            let size = if is_truncating { size.map(|size| size.min(summary.size)) } else { size };
            Ok(SegmentFile {
                file: CachedFile::new(path, staged),
                base_offset: summary.base_offset,
                size,
                synced,
            })
        });
        let segments = segments.collect::<Result<_, LogError>>()?;
        Ok(Self { store: store.clone(), folder, checkpoint, segments })
    }

    pub fn size(&self) -> u64 {
        self.segments.iter().filter_map(|segment| segment.size).sum()
    }

    /// Reads every byte and changes nothing. `progress` is called with the number of further bytes that have been read.
    pub fn check(&self, progress: &mut dyn FnMut(u64)) -> Result<Vec<Finding>, LogError> {
        let mut findings = Vec::new();
        if matches!(self.checkpoint, Some(Err(_))) {
            findings
                .push(Finding { path: self.folder.join(checkpoint::FILE), problem: Problem::BadCheckpoint });
        }
        let mut end_offset = None;
        for (index, segment) in self.segments.iter().enumerate() {
            let mut report = |problem| findings.push(Finding { path: segment.file.path.clone(), problem });
            let must_follow_on = segment.synced.is_none() && matches!(self.checkpoint, Some(Ok(_)));
            if let Some(end) = end_offset.take().filter(|end| must_follow_on && *end != segment.base_offset) {
                report(Problem::Gap(end));
            }
            let Some(size) = segment.size else {
                report(Problem::Missing);
                continue;
            };
            let synced = segment.synced.map_or(0, |synced| synced.size);
            if size < synced {
                report(Problem::Short { size, synced });
            }
            let next = self.segments.get(index + 1).map(|next| next.base_offset);
            let (bad_ranges, end) = self.bad_ranges(segment, size, next, progress)?;
            end_offset = Some(end);
            for bad in bad_ranges {
                let is_torn = bad.end == size && bad.start >= synced && next.is_none_or(|next| next == end);
                report(if is_torn { Problem::TornTail(bad) } else { Problem::BadBytes(bad) });
            }
        }
        Ok(findings)
    }

    /// Returns the segment's damaged byte ranges, and the offset after its last good batch.
    fn bad_ranges(
        &self,
        segment: &SegmentFile,
        size: u64,
        next_base_offset: Option<Offset>,
        progress: &mut dyn FnMut(u64),
    ) -> Result<(Vec<Range<u64>>, Offset), LogError> {
        let path = &segment.file.path;
        let file = self.store.files.open(&segment.file).at(path)?;
        let (mut bad_ranges, mut position, mut end_offset) = (Vec::new(), 0, segment.base_offset);
        while position < size {
            for batch in Batches::new(&file, path, position..size) {
                let header = match batch {
                    Ok((_, batch)) => batch.header,
                    Err(LogError::Damaged { .. }) => break,
                    Err(error) => return Err(error),
                };
                // No checksum covers the base offset, so a batch after a gap must fit before whatever follows it.
                let synced_end =
                    segment.synced.filter(|synced| position < synced.size).map(|synced| synced.end_offset);
                let fits = || {
                    let following = first_base_offset(&file, path, position + header.size..size);
                    [following, synced_end, next_base_offset]
                        .into_iter()
                        .flatten()
                        .all(|limit| header.next_offset() <= limit)
                };
                if header.base_offset < end_offset || header.base_offset > end_offset && !fits() {
                    break;
                }
                (position, end_offset) = (position + header.size, header.next_offset());
                progress(header.size);
            }
            if position < size {
                let resumes = next_good_batch(&file, path, position..size, end_offset)?.unwrap_or(size);
                bad_ranges.push(position..resumes);
                progress(resumes - position);
                position = resumes;
            }
        }
        Ok((bad_ranges, end_offset))
    }

    /// Rewrites each segment without its bad bytes, and then writes a checkpoint that matches what is left.
    pub fn repair(self, findings: &[Finding]) -> Result<(), LogError> {
        let (store, folder, disk) = (&self.store, &self.folder, &self.store.disk);
        // This comes first, so that a new leader epoch tells consumers of the loss even if the repair is interrupted.
        let is_internal = folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"__"));
        store.mark_repaired(is_internal).at(&store.root)?;
        let checkpoint = self.checkpoint.and_then(Result::ok);
        if let Some(checkpoint) = &checkpoint {
            checkpoint::reconcile_files(store, folder, &disk.list(folder).at(folder)?, &checkpoint.segments)?;
        }
        for segment in &self.segments {
            let own = findings.iter().filter(|finding| finding.path == segment.file.path);
            let bad_ranges = own.filter_map(|finding| match &finding.problem {
                Problem::BadBytes(bad) | Problem::TornTail(bad) => Some(bad.clone()),
                _ => None,
            });
            remove_bad_ranges(store, segment, bad_ranges.collect()).at(&segment.file.path)?;
        }
        checkpoint::invalidate(store, folder)?;

        let log = Log::new(store.clone(), folder.clone(), Role::Data, Arc::new(TopicConfig::with(&[])));
        log.recover(LastStop::WritesKept, store.clock.timestamp())?;
        let mut state = log.lock()?;
        state.start_offset =
            checkpoint.map_or(state.start_offset, |checkpoint| checkpoint.start_offset.min(state.end_offset));
        drop(state);
        log.checkpoint(&log.lock_maintenance())
    }
}

/// Rewrites a segment without these ranges, and saves each in a `.cut` file. A missing segment is created empty.
fn remove_bad_ranges(
    store: &Store,
    segment: &SegmentFile,
    bad_ranges: Vec<Range<u64>>,
) -> std::io::Result<()> {
    let path = &segment.file.path;
    let Some(size) = segment.size else { return store.disk.create(path).map(drop) };
    if bad_ranges.is_empty() {
        return Ok(());
    }
    let (original, staging_path) = (store.files.open(&segment.file)?, path.with_extension("repaired"));
    let repaired = store.disk.create(&staging_path)?;
    let (mut read, mut written) = (0, 0);
    for bad in bad_ranges.into_iter().chain(std::iter::once(size..size)) {
        copy(&original, read..bad.start, &*repaired, written)?;
        (read, written) = (bad.end, written + (bad.start - read));
        if !bad.is_empty() {
            let kept = store.disk.create(&path.with_extension(format!("{}.cut", bad.start)))?;
            copy(&original, bad, &*kept, 0)?;
            kept.sync()?;
        }
    }
    repaired.sync()?;
    store.disk.rename(&staging_path, path)
}

//! Raft's log and vote. All of it is in memory, which snapshots keep small, and one task writes the changes to the
//! file in order. So a slow sync does not hold up Raft's heartbeats, and changes that wait share a sync.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::entries::{Command, Entry, LogId, MemberId, Types, Vote, size_of_entry};
use super::files::{Folder, Frame, LOG, LogFile};

/// How many bytes of entries one message carries, unless its first entry is larger.
const BATCH_BYTES: usize = 1 << 20;
const MAX_WAITING_WRITES: usize = 256;

/// The log in memory. Its clones are the same log.
#[derive(Clone)]
pub(super) struct RaftLog(Arc<Mutex<Contents>>);

struct Contents {
    owner: MemberId,
    vote: Option<Vote>,
    purged: Option<LogId>,
    committed: Option<LogId>,
    entries: BTreeMap<u64, Entry>,
}

impl Contents {
    fn apply(&mut self, frame: Frame) {
        match frame {
            Frame::Owner(owner) => self.owner = owner,
            Frame::Vote(vote) => self.vote = Some(vote),
            Frame::Entry(entry) => _ = self.entries.insert(entry.log_id.index, entry),
            Frame::Truncate(index) => _ = self.entries.split_off(&index),
            Frame::Purged(last) => {
                self.entries = self.entries.split_off(&last.index.saturating_add(1));
                self.purged = Some(last);
            }
            Frame::Committed(last) => self.committed = last,
        }
    }

    fn frames(&self) -> Vec<Frame> {
        let mut frames = vec![Frame::Owner(self.owner)];
        frames.extend(self.vote.map(Frame::Vote));
        frames.extend(self.purged.map(Frame::Purged));
        frames.extend(self.entries.values().cloned().map(Frame::Entry));
        frames.push(Frame::Committed(self.committed));
        frames
    }
}

impl RaftLog {
    pub fn new(owner: MemberId) -> Self {
        let contents =
            Contents { owner, vote: None, purged: None, committed: None, entries: BTreeMap::new() };
        Self(Arc::new(Mutex::new(contents)))
    }

    /// Reads the folder's log, if it has one. It blocks.
    pub fn load(folder: &Folder) -> io::Result<Option<(Self, LogFile)>> {
        let Some((file, frames)) = LogFile::open(folder)? else { return Ok(None) };
        let Some(Frame::Owner(owner)) = frames.first() else { return Err(folder.damaged(LOG)) };
        let log = Self::new(*owner);
        frames.into_iter().for_each(|frame| log.0.lock().apply(frame));
        Ok(Some((log, file)))
    }

    /// Makes the file of a new log. It blocks.
    pub fn create_file(&self, folder: &Folder) -> io::Result<LogFile> {
        let frames = self.0.lock().frames();
        LogFile::create(folder, &frames)
    }

    pub fn owner(&self) -> MemberId {
        self.0.lock().owner
    }

    /// Whether the log has never had an entry.
    pub fn is_new(&self) -> bool {
        let contents = self.0.lock();
        contents.entries.is_empty() && contents.purged.is_none()
    }

    pub fn purged(&self) -> Option<LogId> {
        self.0.lock().purged
    }

    /// The id in the entry that founded the cluster. The founder was the only voter, so that entry is committed even if a
    /// crash has cost the note of it.
    pub fn cluster_id(&self) -> Option<String> {
        self.0.lock().entries.values().find_map(|entry| match &entry.payload {
            EntryPayload::Normal(Command::Format { cluster_id, .. }) => Some(cluster_id.clone()),
            _ => None,
        })
    }

    pub fn id_at(&self, index: u64) -> Option<LogId> {
        self.0.lock().entries.get(&index).map(|entry| entry.log_id)
    }

    /// The entries from `start` on that are known to be committed.
    pub fn committed_from(&self, start: u64) -> Vec<Entry> {
        let contents = self.0.lock();
        let end = contents.committed.next_index().max(start);
        contents.entries.range(start..end).map(|(_, entry)| entry.clone()).collect()
    }

    /// As many of these entries as fit in one message.
    pub fn batch(&self, start: u64, end: u64) -> Vec<Entry> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for (_, entry) in self.0.lock().entries.range(start..end.max(start)) {
            bytes += size_of_entry(entry);
            if bytes > BATCH_BYTES && !batch.is_empty() {
                break;
            }
            batch.push(entry.clone());
        }
        batch
    }
}

impl RaftLogReader<Types> for RaftLog {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> io::Result<Vec<Entry>> {
        // `BTreeMap::range` panics on a range that ends before it starts.
        let contents = self.0.lock();
        let from_start = contents.entries.range((range.start_bound(), std::ops::Bound::Unbounded));
        Ok(from_start
            .take_while(|(index, _)| range.contains(*index))
            .map(|(_, entry)| entry.clone())
            .collect())
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        Ok(self.0.lock().vote)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        Ok(self.batch(start, end))
    }
}

type OnSynced = Box<dyn FnOnce(io::Result<()>) + Send>;

struct Write {
    frames: Vec<Frame>,
    /// Whether the frames are the whole of a new file.
    replaces_file: bool,
    /// Without this, the frames need no sync.
    on_synced: Option<OnSynced>,
}

pub(super) struct LogStore {
    log: RaftLog,
    writes: mpsc::Sender<Write>,
}

impl LogStore {
    /// Starts the task that writes, which ends when the store is dropped.
    pub fn start(log: RaftLog, folder: Folder, file: LogFile) -> Self {
        let (writes, waiting) = mpsc::channel(MAX_WAITING_WRITES);
        tokio::spawn(write_in_order(folder, file, waiting));
        Self { log, writes }
    }

    fn change(&self, frames: Vec<Frame>) -> Write {
        let mut contents = self.log.0.lock();
        frames.iter().for_each(|frame| contents.apply(frame.clone()));
        Write { frames, replaces_file: false, on_synced: None }
    }

    async fn submit(&self, write: Write) -> io::Result<()> {
        self.writes.send(write).await.map_err(|_| stopped())
    }

    async fn sync(&self, write: Write) -> io::Result<()> {
        let (sender, synced) = oneshot::channel();
        let on_synced: OnSynced = Box::new(|outcome| _ = sender.send(outcome));
        self.submit(Write { on_synced: Some(on_synced), ..write }).await?;
        synced.await.map_err(|_| stopped())?
    }
}

fn stopped() -> io::Error {
    io::Error::other("the node is stopping")
}

async fn write_in_order(folder: Folder, file: LogFile, mut waiting: mpsc::Receiver<Write>) {
    // After a failure nobody knows what the file holds, so every later write fails too.
    let mut file: Result<LogFile, String> = Ok(file);
    loop {
        let mut writes = Vec::new();
        if waiting.recv_many(&mut writes, MAX_WAITING_WRITES).await == 0 {
            return;
        }
        let folder = folder.clone();
        let work = move || {
            let file =
                file.and_then(|file| write_all(&folder, file, &writes).map_err(|error| error.to_string()));
            for on_synced in writes.into_iter().filter_map(|write| write.on_synced) {
                on_synced(file.as_ref().map(|_| ()).map_err(|error| io::Error::other(error.clone())));
            }
            file
        };
        match tokio::task::spawn_blocking(work).await {
            Ok(returned) => file = returned,
            Err(_) => return,
        }
    }
}

fn write_all(folder: &Folder, mut file: LogFile, writes: &[Write]) -> io::Result<LogFile> {
    for write in writes {
        if write.replaces_file {
            // Windows cannot replace a file that is open.
            drop(file);
            file = LogFile::create(folder, &write.frames)?;
        } else {
            file.append(&write.frames)?;
        }
    }
    if writes.iter().any(|write| write.on_synced.is_some()) {
        file.sync()?;
    }
    Ok(file)
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = RaftLog;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let contents = self.log.0.lock();
        let last = contents.entries.last_key_value().map(|(_, entry)| entry.log_id);
        Ok(LogState { last_purged_log_id: contents.purged, last_log_id: last.or(contents.purged) })
    }

    async fn get_log_reader(&mut self) -> RaftLog {
        self.log.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        self.sync(self.change(vec![Frame::Vote(*vote)])).await
    }

    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.submit(self.change(vec![Frame::Committed(committed)])).await
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.log.0.lock().committed)
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let write = self.change(entries.into_iter().map(Frame::Entry).collect());
        let on_synced: OnSynced = Box::new(|outcome| callback.io_completed(outcome));
        self.submit(Write { on_synced: Some(on_synced), ..write }).await
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.sync(self.change(vec![Frame::Truncate(last.next_index())])).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        let frames = {
            let mut contents = self.log.0.lock();
            contents.apply(Frame::Purged(last));
            contents.frames()
        };
        self.sync(Write { frames, replaces_file: true, on_synced: None }).await
    }
}

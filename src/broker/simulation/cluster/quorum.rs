//! Stands in for Raft: one ordered log of metadata changes. A node learns of them late, may be cut off from them, and
//! may not hear what has become of its own.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::storage::{BoxFuture, METADATA_JOURNAL, QuorumError, RawRecord, SharedJournals, Turn};

#[derive(Default)]
pub struct Quorum {
    changes: Vec<Vec<RawRecord>>,
    /// A change that is still on its way, and how many changes there were when it was decided.
    late: Option<(usize, Vec<RawRecord>)>,
}

impl Quorum {
    /// Commits the change that is on its way, unless another has come first.
    pub fn deliver_late_change(&mut self) {
        if let Some((version, records)) = self.late.take()
            && version == self.changes.len()
        {
            self.changes.push(records);
        }
    }
}

/// What becomes of a node's next change.
#[derive(Clone, Copy, Default)]
pub enum Fate {
    #[default]
    Answered,
    CommittedUnanswered,
    /// The node gives up waiting, and the change may be committed later.
    Late,
}

#[derive(Default)]
pub struct View {
    pub is_cut_off: bool,
    pub next_fate: Fate,
    /// How many changes have reached the node, and how many of those it has taken.
    known: usize,
    taken: usize,
}

/// One process's link to the quorum.
#[derive(Clone)]
pub struct Link {
    quorum: Arc<Mutex<Quorum>>,
    pub view: Arc<Mutex<View>>,
}

impl Link {
    pub fn new(quorum: &Arc<Mutex<Quorum>>) -> Self {
        Self { quorum: quorum.clone(), view: Arc::default() }
    }

    /// Lets up to `count` more changes reach the node.
    pub fn receive(&self, count: usize) -> Result<(), QuorumError> {
        let view = &mut *self.view.lock();
        if view.is_cut_off {
            return Err(QuorumError::TimedOut);
        }
        view.known = view.known.saturating_add(count).min(self.quorum.lock().changes.len());
        Ok(())
    }
}

impl SharedJournals for Link {
    fn take_committed(&self, journal: &'static str) -> Vec<RawRecord> {
        if journal != METADATA_JOURNAL {
            return Vec::new();
        }
        let view = &mut *self.view.lock();
        let first = std::mem::replace(&mut view.taken, view.known);
        self.quorum.lock().changes[first..view.known].concat()
    }

    fn news(&self, journal: &'static str) -> BoxFuture<'_, ()> {
        let view = self.view.lock();
        if journal == METADATA_JOURNAL && view.taken < view.known {
            Box::pin(async {})
        } else {
            Box::pin(std::future::pending())
        }
    }

    fn catch_up(&self) -> BoxFuture<'_, Result<(), QuorumError>> {
        Box::pin(async { self.receive(usize::MAX) })
    }

    fn begin(&self, _: &'static str) -> BoxFuture<'_, Result<Box<dyn Turn>, QuorumError>> {
        Box::pin(async { self.receive(usize::MAX).map(|()| Box::new(self.clone()) as Box<dyn Turn>) })
    }
}

/// The simulation has one thread, so no other change can come between a turn's beginning and its commit.
impl Turn for Link {
    fn commit(&mut self, records: Vec<RawRecord>) -> BoxFuture<'_, Result<(), QuorumError>> {
        let (view, quorum) = (&mut *self.view.lock(), &mut *self.quorum.lock());
        let fate = std::mem::take(&mut view.next_fate);
        match fate {
            Fate::Answered | Fate::CommittedUnanswered => quorum.changes.push(records),
            Fate::Late => quorum.late = Some((view.known, records)),
        }
        let is_answered = matches!(fate, Fate::Answered);
        view.known += usize::from(is_answered);
        Box::pin(async move { if is_answered { Ok(()) } else { Err(QuorumError::TimedOut) } })
    }
}

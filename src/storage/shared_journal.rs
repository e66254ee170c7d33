//! What a [`Journal`](super::Journal) needs in a cluster, where its records are in the quorum's log and not in a local one.
//!
//! Any node may change a journal. It takes the journal's turn from the active controller, which brings it up to date,
//! and it then decides and commits. The quorum refuses the records if the journal has changed since the turn began, so
//! a node that has stalled and lost its turn can do no harm.

use std::pin::Pin;

use super::{LogError, StoredRecord};
use crate::protocol::{Malformed, Offset, StringTooLong};

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

pub(crate) const METADATA_JOURNAL: &str = "metadata";
pub(crate) const SCHEMAS_JOURNAL: &str = "schemas";
pub(crate) const ACLS_JOURNAL: &str = "acls";
pub(crate) const USERS_JOURNAL: &str = "users";
/// The names of the journals, which are also those of a lone node's folders for them. The quorum's log knows a
/// journal by its place in this list, so the order must not change.
pub(crate) const JOURNALS: [&str; 4] = [METADATA_JOURNAL, SCHEMAS_JOURNAL, ACLS_JOURNAL, USERS_JOURNAL];

/// A journal's record as it is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RawRecord {
    pub key: Vec<u8>,
    /// `None` is a tombstone.
    pub value: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum QuorumError {
    /// A change that was proposed may yet be committed.
    #[error("the controllers did not answer in time, as when most of them are down")]
    TimedOut,
    #[error("another node made a change first, so try again")]
    LostTurn,
    #[error("{0}")]
    Refused(String),
}

/// The journals that the nodes of a cluster share. Every wait but [`Self::news`] has a time limit.
pub(crate) trait SharedJournals: Send + Sync {
    /// Takes the committed records that have not been taken yet, in order. The first call gives all that this node
    /// knows, as the replay of a compacted log would.
    fn take_committed(&self, journal: &'static str) -> Vec<RawRecord>;

    /// How many records the journal has had, where it has a log of its own.
    fn end_offset(&self, _journal: &'static str) -> Result<Offset, LogError> {
        Ok(Offset(0))
    }

    /// Hears that all the records that were taken have been applied.
    fn note_applied(&self, _journal: &'static str) {}

    /// Waits until there are records to take.
    fn news(&self, journal: &'static str) -> BoxFuture<'_, ()>;

    /// Waits until all that was committed before this call can be taken.
    fn catch_up(&self) -> BoxFuture<'_, Result<(), QuorumError>>;

    /// Waits for the journal's turn, and until all of its committed records can be taken.
    fn begin(&self, journal: &'static str) -> BoxFuture<'_, Result<Box<dyn Turn>, QuorumError>>;
}

/// The right to make a journal's next changes. Dropping it passes the turn on.
pub(crate) trait Turn: Send {
    /// Commits all of the records or none, and waits until they can be taken.
    fn commit(&mut self, records: Vec<RawRecord>) -> BoxFuture<'_, Result<(), QuorumError>>;
}

impl StoredRecord for RawRecord {
    fn encode(&self) -> Result<(Vec<u8>, Option<Vec<u8>>), StringTooLong> {
        Ok((self.key.clone(), self.value.clone()))
    }

    fn decode(key: &[u8], value: Option<&[u8]>) -> Result<Self, Malformed> {
        Ok(Self { key: key.into(), value: value.map(Vec::from) })
    }
}

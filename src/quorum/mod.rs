//! The controllers of a cluster agree, through Raft, on who is the active controller and on the order of the changes to
//! the journals. openraft holds the elections, matches the logs and changes the membership. This module gives it a disk
//! and a network, lets nodes in, keeps their sessions, and offers the committed records as [`SharedJournals`].
//!
//! Invariants:
//!
//! - A member is a node id together with a random id of its disk, so a node that has lost its disk never votes as its
//!   old self.
//! - A change counts only if its journal is still at the version that it was decided on.
//! - A journal's owner is given each committed record at most once, and is never given one that is not committed.
//!
//! No lock but tokio's is held across a wait. Lock order: the snapshot's file, and then any one other lock.
//!
//! [`SharedJournals`]: crate::storage::SharedJournals

mod committed;
mod describe;
mod entries;
mod files;
mod founding;
mod heartbeats;
mod interface;
mod join;
mod journals;
mod leader;
mod log_store;
mod membership;
mod messages;
mod network;
mod observer;
mod parts;
mod raft;
mod serve;
mod sessions;
mod state;
mod state_machine;
#[cfg(test)]
mod tests;
mod turns;

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

pub(crate) use interface::{JoinError, QuorumDescription, QuorumMember, QuorumSettings};
use parking_lot::Mutex;
use tokio::sync::watch;

use self::committed::Committed;
use self::entries::{Endpoint, JournalId, MemberId, Records};
use self::files::{Folder, LOG, LogFile};
use self::journals::CatchUps;
use self::log_store::RaftLog;
use self::messages::Leader;
use self::network::{Network, Transport};
use self::parts::Parts;
use self::raft::Raft;
use self::sessions::Sessions;
use self::state_machine::StateMachine;
use self::turns::Turns;
use crate::clock::Clock;
use crate::config::ClusterConfig;
use crate::peers::Peers;
use crate::protocol::random_id;
use crate::storage::QuorumError;
use crate::storage::disk::Disk;

/// How long a caller waits for the controllers. It is time enough for several elections.
const PATIENCE: Duration = Duration::from_secs(10);
/// Raft's timers are fractions of the election timeout, in whole milliseconds.
const SHORTEST_ELECTION_TIMEOUT: Duration = Duration::from_millis(20);

pub(crate) struct Quorum {
    id: MemberId,
    /// Where the others reach this node, if it is a controller.
    endpoint: Option<Endpoint>,
    config: ClusterConfig,
    election_timeout: Duration,
    clock: Clock,
    this: Weak<Self>,
    failure: OnceLock<String>,

    log: RaftLog,
    machine: StateMachine,
    committed: Arc<Committed>,
    /// A controller has this once it has found its cluster.
    raft: OnceLock<Raft>,
    network: Arc<Network>,
    parts: Parts,

    // What the node needs until it has joined.
    unstarted: Mutex<Option<Stored>>,
    own_data: Mutex<Option<Vec<(JournalId, Records)>>>,
    /// Set once one of Raft's messages for another voter has come to this node's address.
    is_missed_by_voters: tokio::sync::SetOnce<()>,
    controller_ids: Mutex<Option<Vec<i32>>>,

    // What it needs to ask the leader.
    leader: watch::Sender<Option<Leader>>,
    looking_for_leader: tokio::sync::Mutex<()>,
    /// When the latest heartbeat that was answered had been sent.
    in_touch_at: Mutex<Option<Instant>>,
    catch_ups: CatchUps,

    // What it needs to be the leader.
    turns: Turns,
    sessions: Arc<Sessions>,
    changing_members: tokio::sync::Mutex<()>,
}

struct Stored {
    folder: Folder,
    /// A new node has no file yet.
    file: Option<LogFile>,
}

impl Quorum {
    /// The quorum's folder in the data folder. It exists only once the node has found a cluster that it may join.
    pub const FOLDER: &str = "quorum";

    /// Reads what the node knew to be committed. It blocks, and needs no runtime.
    pub fn open(
        root: &Path,
        disk: Arc<dyn Disk>,
        clock: Clock,
        settings: QuorumSettings,
        peers: Arc<Peers>,
    ) -> Result<Arc<Self>, JoinError> {
        Self::open_with(Folder { disk, path: root.join(Self::FOLDER) }, clock, settings, peers)
    }

    fn open_with(
        folder: Folder,
        clock: Clock,
        settings: QuorumSettings,
        transport: Arc<dyn Transport>,
    ) -> Result<Arc<Self>, JoinError> {
        let QuorumSettings { node_id, config, own_address, wanted_cluster_id, own_data } = settings;
        let (log, file) = match RaftLog::load(&folder)? {
            Some((log, file)) => (log, Some(file)),
            None => (RaftLog::new(MemberId { node_id, directory_id: random_id().as_u128() }), None),
        };
        let (id, machine) = (log.owner(), StateMachine::load(&folder, &log)?);
        if file.is_none() && machine.snapshot().is_some() {
            return Err(folder.damaged(LOG).into());
        }
        if id.node_id != node_id {
            return Err(JoinError(format!(
                "The data folder belongs to node {}, not {node_id}: start it with that node id, or choose another folder with --data-dir",
                id.node_id
            )));
        }

        let committed_cluster_id = machine.committed.read(|state| state.cluster_id.clone());
        let stored_cluster_id = committed_cluster_id.clone().or_else(|| log.cluster_id());
        if let (Some(found), Some(wanted)) = (&stored_cluster_id, &wanted_cluster_id)
            && found != wanted
        {
            return Err(join::other_cluster(found, wanted));
        }
        let own_data = own_data.filter(|_| committed_cluster_id.is_none()).map(|journals| {
            journals.into_iter().map(|(name, records)| (JournalId::of(name), records.into())).collect()
        });
        let network = Network::new(transport, id, config.controllers.clone());
        if let Some(cluster_id) = stored_cluster_id.or(wanted_cluster_id) {
            network.cluster_id.get_or_init(|| cluster_id);
        }

        let listed_address =
            config.controllers.iter().find(|entry| entry.id == Some(node_id)).map(|own| &own.address);
        let endpoint =
            listed_address.or(own_address.as_ref()).filter(|_| config.is_controller).map(Endpoint::from);
        if config.is_controller && endpoint.is_none() {
            return Err(JoinError(
                "A controller needs a listener: name one in controller.listener.names".into(),
            ));
        }
        let mut controller_ids: Option<Vec<i32>> = config.controllers.iter().map(|entry| entry.id).collect();
        controller_ids.iter_mut().for_each(|ids| ids.sort_unstable());

        Ok(Arc::new_cyclic(|this| Self {
            id,
            endpoint,
            election_timeout: config.election_timeout.max(SHORTEST_ELECTION_TIMEOUT),
            this: this.clone(),
            failure: OnceLock::new(),
            log,
            committed: machine.committed.clone(),
            machine,
            raft: OnceLock::new(),
            network: Arc::new(network),
            parts: Parts::default(),
            unstarted: Mutex::new(Some(Stored { folder, file })),
            own_data: Mutex::new(own_data),
            is_missed_by_voters: Default::default(),
            controller_ids: Mutex::new(controller_ids),
            leader: watch::Sender::default(),
            looking_for_leader: tokio::sync::Mutex::default(),
            in_touch_at: Mutex::default(),
            catch_ups: CatchUps::default(),
            turns: Turns::new(clock.clone()),
            sessions: Arc::new(Sessions::new(
                clock.clone(),
                config.heartbeat_interval,
                config.session_timeout,
            )),
            changing_members: tokio::sync::Mutex::default(),
            config,
            clock,
        }))
    }

    /// Why this node can no longer take part in the cluster, such as a failed disk. Only a restart mends that.
    pub fn failure(&self) -> Option<String> {
        let stopped = || self.metrics(|metrics| metrics.running_state.clone().err())?;
        self.failure.get().cloned().or_else(|| Some(format!("The controller has stopped: {}", stopped()?)))
    }

    async fn fail(&self, reason: String) {
        self.failure.get_or_init(|| reason);
        if let Some(raft) = self.raft.get() {
            let _ = raft.shutdown().await;
        }
    }

    fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("a quorum that is borrowed has not been dropped")
    }
}

impl From<io::Error> for JoinError {
    /// The quorum's errors of input and output name their file already.
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

async fn patiently<T>(work: impl Future<Output = Result<T, QuorumError>>) -> Result<T, QuorumError> {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or(Err(QuorumError::TimedOut))
}

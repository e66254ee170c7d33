//! Prepares a data folder for a node of a cluster. It may be new, a member's, or that of a node that has run alone and
//! now becomes the first of a cluster.

use std::sync::Arc;

use super::ClusterError;
use crate::broker::error::StartError;
use crate::config::BrokerConfig;
use crate::metadata::records_for_cluster;
use crate::quorum::Quorum;
use crate::storage::{
    FolderError, Format, JOURNALS, Journal, LastStop, LogError, METADATA_JOURNAL, RawRecord, Role, Store,
    USERS_JOURNAL,
};

type Journals = Vec<(&'static str, Vec<RawRecord>)>;

/// What a folder brings to its cluster.
pub(super) struct Origin {
    /// The cluster that the folder or the settings name.
    pub cluster_id: Option<String>,
    /// The journals of a node that has run alone.
    pub own_data: Option<Journals>,
    /// The users of a folder that has nothing else, as after `ottla format`. Every node of a cluster may bring some.
    pub first_users: Vec<RawRecord>,
    /// Whether the folder is new, though the cluster may count on records that this node once had.
    pub is_empty: bool,
}

impl Origin {
    fn empty(cluster_id: Option<String>) -> Self {
        Self { cluster_id, own_data: None, first_users: Vec::new(), is_empty: true }
    }
}

pub(super) fn examine(store: &Store, config: &BrokerConfig) -> Result<Origin, StartError> {
    let wanted = config.cluster_id.clone();
    let Some(identity) = store.read_identity()? else {
        // Joining as a new node would remove that data.
        if !store.topic_folders().is_empty() || JOURNALS.iter().any(|name| store.root.join(name).exists()) {
            return Err(ClusterError::NoIdentity(store.root.clone()).into());
        }
        return Ok(Origin::empty(wanted));
    };
    let mut first_users = Vec::new();
    let own_data = if identity.format == Format::Node {
        if !store.root.join(Quorum::FOLDER).exists() {
            return Err(ClusterError::NoQuorumFolder(store.root.clone()).into());
        }
        None
    } else {
        let journals = read_journals(store, config.node_id)?;
        if journals.iter().all(|(_, records)| records.is_empty()) {
            // An ottla has been started here and has stored nothing, so the id that it drew means nothing.
            return Ok(Origin::empty(wanted));
        }
        if journals.iter().all(|(name, records)| *name == USERS_JOURNAL || records.is_empty()) {
            first_users = journals.into_iter().flat_map(|(_, records)| records).collect();
            None
        } else {
            Some(journals)
        }
    };
    let is_empty = !first_users.is_empty();
    match wanted.filter(|wanted| *wanted != identity.cluster_id) {
        Some(wanted) => {
            Err(FolderError::OtherCluster { path: store.root.clone(), found: identity.cluster_id, wanted }
                .into())
        }
        None => Ok(Origin { cluster_id: Some(identity.cluster_id), own_data, first_users, is_empty }),
    }
}

fn read_journals(store: &Store, node_id: i32) -> Result<Journals, StartError> {
    // Only a lone node can abort the transactions that a power cut has torn.
    if store.last_stop()?.is_power_loss() {
        return Err(ClusterError::NotRecovered(store.root.clone()).into());
    }
    let Store { root, disk, durability, clock, .. } = store;
    let lone = Arc::new(Store::new(root.clone(), disk.clone(), *durability, JOURNALS.len(), clock.clone()));
    // Opening the registry stores any repairs that its journal needs.
    #[cfg(feature = "http")]
    crate::schema::Registry::open(&lone, LastStop::WritesKept)
        .map_err(crate::broker::parts::OpenError::Schemas)?;

    let mut journals = Vec::new();
    for name in JOURNALS {
        let mut records = Vec::new();
        Journal::open(&lone, name, Role::State, LastStop::WritesKept)
            .and_then(|journal| journal.replay(|record| records.push(record)))
            .map_err(ClusterError::OwnData)?;
        if name == METADATA_JOURNAL {
            let damaged = LogError::Damaged { path: root.join(name), position: 0 };
            records = records_for_cluster(records, node_id).or(Err(ClusterError::OwnData(damaged)))?;
        }
        journals.push((name, records));
    }
    Ok(journals)
}

/// Makes the folder a member's, once the quorum holds all that it has brought.
pub(super) fn mark_joined(store: &Store, cluster_id: &str, is_empty: bool) -> Result<(), FolderError> {
    if is_empty {
        store.mark_records_lost()?;
    }
    store.establish_cluster_identity(cluster_id)?;
    for name in JOURNALS {
        store.remove_folder(&store.root.join(name));
    }
    Ok(())
}

/// Removes what a lone node's folder has kept from an attempt to join a cluster, which its next changes would outdate.
pub(in crate::broker) fn forget_attempt_to_join(store: &Store) {
    store.remove_folder(&store.root.join(Quorum::FOLDER));
}

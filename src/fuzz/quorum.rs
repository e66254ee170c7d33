//! The quorum's files, for the target `stored`, and its messages, for the target `message`. The node never joins a
//! cluster, so it decodes every message, but refuses those that are for Raft or for a leader.

use std::io;
use std::sync::Arc;

use bytes::{BufMut, Bytes};

use super::new_store;
use crate::config::{BrokerConfig, Layers};
use crate::peers::{InProcessNetwork, Peers};
use crate::quorum::{Quorum, QuorumSettings};
use crate::storage::BoxFuture;

const NODE_ID: i32 = 1;
/// The first frame of a log, which says that it belongs to node 1 with the directory id 1.
const OWNER_FRAME: &[u8] = &[0, 2, 1];
/// The answer `Err(Refusal::Unreadable)`.
const UNREADABLE: &[u8] = &[1, 0];

struct NoNetwork;

impl InProcessNetwork for NoNetwork {
    fn exchange(&self, _: i32, _: i16, _: Bytes) -> BoxFuture<'_, io::Result<Bytes>> {
        Box::pin(async { Err(io::ErrorKind::NotConnected.into()) })
    }
}

/// The first piece is the snapshot, unless it is empty, and the others are the frames of the log.
pub(super) fn open_files<'a>(mut pieces: impl Iterator<Item = &'a [u8]>) -> bool {
    let snapshot = pieces.next().unwrap_or_default();
    open(snapshot, pieces).is_some()
}

pub(super) fn answer(message: &[u8]) -> bool {
    let quorum = open(&[], [OWNER_FRAME]).expect("open a log that has only its owner");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().expect("a runtime");
    runtime.block_on(quorum.handle(Bytes::copy_from_slice(message))) != UNREADABLE
}

/// Writes the files with their right checksums, or hardly any input would get past them, and opens the quorum.
fn open<'a>(snapshot: &[u8], frames: impl IntoIterator<Item = &'a [u8]>) -> Option<Arc<Quorum>> {
    let mut log = Vec::new();
    for frame in frames {
        let position = log.len();
        log.put_u32(frame.len() as u32);
        log.put_u64(position as u64);
        log.put_u32(crc32c::crc32c(frame));
        log.put_u32(crc32c::crc32c_append(position as u32, &log[position..]));
        log.put_slice(frame);
    }
    let store = new_store();
    let folder = store.root.join(Quorum::FOLDER);
    store.disk.create_folder(&folder).expect("make a folder");
    store.disk.write(&folder.join("log"), &log).expect("write the log");
    if !snapshot.is_empty() {
        let bytes = [&crc32c::crc32c(snapshot).to_be_bytes(), snapshot].concat();
        store.disk.write(&folder.join("snapshot"), &bytes).expect("write the snapshot");
    }

    let config = BrokerConfig::new(Layers { in_process_node: Some(NODE_ID), ..Layers::default() });
    let peers = Arc::new(Peers::in_process(&config, Arc::new(NoNetwork)));
    let settings = QuorumSettings {
        node_id: NODE_ID,
        config: config.cluster.expect("a node of a cluster"),
        own_address: None,
        wanted_cluster_id: None,
        own_data: None,
    };
    Quorum::open(&store.root, store.disk.clone(), store.clock.clone(), settings, peers).ok()
}

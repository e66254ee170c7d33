//! What a handler knows besides its request, and the lookups that many handlers share.

use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::BrokerId;
use kafka_protocol::protocol::{Decodable, StrBytes};

use super::Hangup;
use super::records::fetch_sessions::FetchSessions;
use super::refusals::RefusedPartitions;
use super::share::session::ShareSessions;
use super::strays::Strays;
use crate::auth::{Caller, Principal};
use crate::cluster::{Cluster, Partition};
use crate::log::DiskGate;
use crate::node::Node;
use crate::wire::{self, DecodeError};

/// Shared by all connections.
pub(crate) struct Service {
    pub node: Arc<Node>,
    pub(super) fetch_sessions: FetchSessions,
    pub(super) share_sessions: ShareSessions,
    pub(super) strays: Strays,
}

impl Service {
    pub fn new(node: Arc<Node>) -> Self {
        Self {
            node,
            fetch_sessions: FetchSessions::default(),
            share_sessions: ShareSessions::default(),
            strays: Strays::default(),
        }
    }
}

/// One connection's two ends.
pub(crate) struct Peer {
    /// No other connection has had it.
    pub connection_id: u64,
    /// As Java prints an address: with a slash before it.
    pub client_host: StrBytes,
    pub address: IpAddr,
    /// Set by a client certificate or a login, and then for good.
    pub principal: OnceLock<Principal>,
    pub broker_id: BrokerId,
    /// Where this client is told to find us.
    pub advertised_host: StrBytes,
    /// One for each broker, in the order of their ids.
    pub advertised_ports: Arc<[u16]>,
    /// Whether it has sent a request that only follows on finding us there.
    pub has_come_back: AtomicBool,
    /// Whether the meters know its client id.
    pub is_named: AtomicBool,
}

impl Peer {
    pub(super) fn caller(&self) -> Caller {
        Caller {
            principal: self.principal.get().unwrap_or(Principal::anonymous()).clone(),
            address: self.address,
        }
    }
}

pub(crate) struct Context<'a> {
    pub(super) service: &'a Service,
    pub(super) peer: &'a Peer,
    pub(super) key: i16,
    pub(super) version: i16,
    pub(super) correlation_id: i32,
    pub(super) began: Instant,
    pub(super) client_id: Option<StrBytes>,
    pub(super) refused: Option<Box<RefusedPartitions>>,
}

impl<'a> Context<'a> {
    /// From the part of the header that is the same in every version.
    pub(super) fn of(service: &'a Service, peer: &'a Peer, frame: &[u8]) -> Result<Self, Hangup> {
        let mut start = wire::Reader::new(frame);
        let (Ok(key), Ok(version), Ok(correlation_id)) = (start.i16(), start.i16(), start.i32()) else {
            return Err(Hangup::NoHeader);
        };
        Ok(Self {
            service,
            peer,
            key,
            version,
            correlation_id,
            began: Instant::now(),
            client_id: None,
            refused: None,
        })
    }

    pub(super) fn node(&self) -> &'a Node {
        &self.service.node
    }

    pub(super) fn cluster(&self) -> &'a Cluster {
        &self.service.node.cluster
    }

    pub(super) fn gate(&self) -> &'a DiskGate {
        self.service.node.gate()
    }

    pub(super) fn decode<R: Decodable>(&self, mut body: Bytes) -> Result<R, Hangup> {
        wire::decode(&mut body, self.version).map_err(|error| self.malformed(error))
    }

    pub(super) fn malformed(&self, cause: DecodeError) -> Hangup {
        Hangup::Malformed { key: self.key, version: self.version, cause }
    }

    pub(super) fn partition(&self, topic: &str, index: i32) -> Result<Arc<Partition>, ResponseError> {
        let topic = self.cluster().topic(topic);
        topic.and_then(|topic| topic.partition(index).cloned()).ok_or(ResponseError::UnknownTopicOrPartition)
    }
}

//! What a handler knows besides its request, and the lookups that many handlers share.

use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use bytes::Bytes;

use super::FatalRequestError;
use super::handovers::Handovers;
use super::records::fetch_sessions::FetchSessions;
use super::refusals::FaultedPartitions;
use super::share::session::ShareSessions;
use super::unreachable::UnreachableClients;
use crate::clock::Clock;
use crate::config::{BrokerConfig, Listener};
use crate::coordinator::group::GroupCoordinator;
use crate::coordinator::share::ShareCoordinator;
use crate::coordinator::txn::TransactionCoordinator;
use crate::coordinator::{Coordinators, Hosts};
use crate::faults::Faults;
use crate::metadata::{Controller, Feature, MetadataCache};
use crate::metrics::{ClientActivity, Metrics};
use crate::protocol;
use crate::protocol::messages::BrokerId;
use crate::protocol::{Decodable, DecodeError, ResponseError, StrBytes};
use crate::quorum::Quorum;
use crate::quotas::QuotaManager;
use crate::replica::{Partition, ReplicaManager};
use crate::security::{Authorizer, Caller, OAuth, Principal, Users};
use crate::storage::{BoxFuture, DiskGate};
use crate::tasks::Tasks;
use crate::telemetry::ClientMetricsManager;

/// The state that the handlers work with. All connections share one.
pub(crate) struct KafkaApis {
    pub shared: Shared,
    pub owners: Owners,
}

/// The state that any handler may use, through its [`Context`].
pub(crate) struct Shared {
    pub metadata: Arc<MetadataCache>,
    pub replicas: Arc<ReplicaManager>,
    pub metrics: Arc<Metrics>,
    pub quotas: Arc<QuotaManager>,
    pub(super) authorizer: Arc<Authorizer>,
    pub(super) faults: Arc<Faults>,
    /// Under `--faults`, requests are handled as these tasks, so that a reset can stop them.
    pub tasks: Tasks,
    pub(super) fetch_sessions: FetchSessions,
    pub(super) share_sessions: ShareSessions,
    pub(super) unreachable_clients: Arc<UnreachableClients>,
    pub(super) handovers: Arc<Handovers>,
}

/// The owners of the broker's other state. A handler gets only those that its row in the API table names.
pub(crate) struct Owners {
    pub controller: Arc<Controller>,
    pub coordinators: Arc<Coordinators>,
    pub hosts: Arc<Hosts>,
    pub group_coordinator: Arc<GroupCoordinator>,
    pub txn_coordinator: Arc<TransactionCoordinator>,
    pub share_coordinator: Arc<ShareCoordinator>,
    pub telemetry: Arc<ClientMetricsManager>,
    pub users: Arc<Users>,
    pub oauth: Arc<OAuth>,
    /// `None` unless the node is a process of its own in a cluster.
    pub quorum: Option<Arc<Quorum>>,
    /// Set on a node of a cluster, unless it was built without the HTTP port.
    pub http_answerer: OnceLock<HttpAnswerer>,
}

/// Answers a question that the HTTP port of another node has for this one.
type HttpAnswerer = Box<dyn Fn(Bytes) -> BoxFuture<'static, Bytes> + Send + Sync>;

impl Shared {
    pub fn new(
        metadata: &Arc<MetadataCache>,
        replicas: &Arc<ReplicaManager>,
        authorizer: &Arc<Authorizer>,
        faults: &Arc<Faults>,
        metrics: &Arc<Metrics>,
        quotas: &Arc<QuotaManager>,
        tasks: &Tasks,
    ) -> Self {
        Self {
            metadata: metadata.clone(),
            replicas: replicas.clone(),
            metrics: metrics.clone(),
            quotas: quotas.clone(),
            authorizer: authorizer.clone(),
            faults: faults.clone(),
            tasks: tasks.clone(),
            fetch_sessions: FetchSessions::default(),
            share_sessions: ShareSessions::default(),
            unreachable_clients: Arc::default(),
            handovers: Arc::default(),
        }
    }

    /// A client may ask one broker of this process for metadata, and then prove at another that it reaches them. And it
    /// may leave its group at one while its fetch waits at another.
    pub fn share_clients_with(&mut self, sibling: &Self) {
        self.unreachable_clients = sibling.unreachable_clients.clone();
        self.handovers = sibling.handovers.clone();
    }

    /// While a test has paused this broker, returns what a connection must wait for. It is boxed, so that it does not
    /// enlarge the task of every connection.
    pub fn pause(&self) -> Option<BoxFuture<'_, ()>> {
        let id = self.faults.is_on().then(|| self.metadata.config().node_id)?;
        self.faults.links.is_paused(id).then(|| Box::pin(self.faults.links.resumed(id)) as _)
    }

    pub fn clock(&self) -> &Clock {
        self.replicas.clock()
    }

    pub fn gate(&self) -> &DiskGate {
        self.replicas.gate()
    }
}

/// What is known about one connection: who the client is, and which broker it has reached.
pub(crate) struct Peer {
    /// Unique among all the connections that this process has served.
    pub connection_id: u64,
    /// The client's address as Java prints it, with a leading slash.
    pub client_host: StrBytes,
    pub address: IpAddr,
    pub port: u16,
    /// Set by a client certificate or a SASL login, and never changed afterwards.
    pub principal: OnceLock<Principal>,
    /// Whether the client's latest login was with a delegation token.
    pub has_token_login: AtomicBool,
    pub broker_id: BrokerId,
    /// The listener that the client came in by.
    pub listener: Arc<Listener>,
    /// The host name that this client is told to connect to.
    pub advertised_host: StrBytes,
    /// The advertised port of each broker, in the order of their ids.
    pub advertised_ports: Arc<[u16]>,
    /// Whether the client has sent a request that shows that it can reach the advertised address.
    pub has_reached_advertised_address: AtomicBool,
    /// Set by the connection's first request, which has the client id.
    pub activity: OnceLock<Arc<ClientActivity>>,
    /// Whether the current request is waiting for other clients or for time to pass. See [`Context::park`].
    pub parked: AtomicBool,
    /// How long the current request is throttled for. The connection takes it once the request has been handled.
    pub throttle_time_ms: AtomicI32,
    /// Whether the connection has outlived a reset, and has not asked where a log begins or ends since.
    pub has_positions_from_before_reset: AtomicBool,
}

impl Peer {
    pub fn is_parked(&self) -> bool {
        self.parked.load(Relaxed)
    }

    pub(super) fn caller(&self) -> Caller {
        Caller {
            principal: self.principal.get().unwrap_or(Principal::anonymous()).clone(),
            address: self.address,
        }
    }
}

/// One request's header and connection, and the way to the shared state. Kafka's counterpart is `RequestContext`.
pub(crate) struct Context<'a> {
    pub(super) shared: &'a Shared,
    pub(super) peer: &'a Peer,
    pub(super) key: i16,
    pub(super) version: i16,
    pub(super) correlation_id: i32,
    pub(super) began: Instant,
    /// The size of the request, with its header.
    pub(super) request_bytes: usize,
    /// How long the client must pause for the time that its requests have taken so far.
    pub(super) request_throttle_time_ms: i32,
    pub(super) client_id: Option<StrBytes>,
    /// The partitions that a fault rule fails for this request.
    pub(super) faulted: Option<Box<FaultedPartitions>>,
    /// Whether a fault will lose the response to this request.
    pub(super) loses_reply: bool,
}

impl<'a> Context<'a> {
    /// Reads the API key, the version and the correlation id, which start the header in every version.
    pub(super) fn of(shared: &'a Shared, peer: &'a Peer, frame: &[u8]) -> Result<Self, FatalRequestError> {
        let mut start = protocol::Reader::new(frame);
        let (Ok(key), Ok(version), Ok(correlation_id)) = (start.i16(), start.i16(), start.i32()) else {
            return Err(FatalRequestError::NoHeader);
        };
        Ok(Self {
            shared,
            peer,
            key,
            version,
            correlation_id,
            began: shared.clock().real_instant(),
            request_bytes: frame.len(),
            request_throttle_time_ms: 0,
            client_id: None,
            faulted: None,
            loses_reply: false,
        })
    }

    /// Where to note what this client does. The first call tells the metrics the connection's client id.
    pub(super) fn activity(&self) -> &'a Arc<ClientActivity> {
        self.activity_of(self.client_id.as_deref())
    }

    pub(super) fn activity_of(&self, client_id: Option<&str>) -> &'a Arc<ClientActivity> {
        let Peer { activity, connection_id, address, principal, .. } = self.peer;
        let client_id = client_id.unwrap_or_default();
        activity.get_or_init(|| {
            self.shared.metrics.identify(*connection_id, *address, client_id, principal.get())
        })
    }

    pub(super) fn metadata(&self) -> &'a MetadataCache {
        &self.shared.metadata
    }

    pub(super) fn config(&self) -> Arc<BrokerConfig> {
        self.shared.metadata.config()
    }

    pub(super) fn replicas(&self) -> &'a ReplicaManager {
        &self.shared.replicas
    }

    pub(super) fn authorizer(&self) -> &'a Authorizer {
        &self.shared.authorizer
    }

    pub(super) fn clock(&self) -> &'a Clock {
        self.shared.clock()
    }

    pub(super) fn gate(&self) -> &'a DiskGate {
        self.shared.gate()
    }

    /// Waits for other clients, or for time to pass. This is the only point at which the request of a client that has
    /// disconnected is dropped.
    pub(super) async fn park<T>(&self, wait: impl Future<Output = T>) -> T {
        self.peer.parked.store(true, Relaxed);
        let result = wait.await;
        self.peer.parked.store(false, Relaxed);
        result
    }

    /// Refuses a request whose API belongs to a feature that has been turned off.
    pub(super) fn require_feature(&self) -> Result<(), ResponseError> {
        match Feature::of_api(self.key) {
            Some(feature) if self.metadata().image().features.level(feature) == 0 => {
                Err(ResponseError::UnsupportedVersion)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn decode<R: Decodable>(&self, mut body: Bytes) -> Result<R, FatalRequestError> {
        protocol::decode(&mut body, self.version).map_err(|error| self.malformed(error))
    }

    pub(super) fn malformed(&self, cause: DecodeError) -> FatalRequestError {
        FatalRequestError::Malformed { key: self.key, version: self.version, cause }
    }

    pub(super) fn partition(&self, topic: &str, index: i32) -> Result<Arc<Partition>, ResponseError> {
        let topic = self.replicas().topic(topic);
        topic.and_then(|topic| topic.partition(index).cloned()).ok_or(ResponseError::UnknownTopicOrPartition)
    }
}

//! Checks that the broker which a client has reached leads a partition or coordinates a shard, and describes the other
//! brokers to that client.

use super::{Context, distinct};
use crate::config::ListenerRole;
use crate::coordinator::{Machine, Shard};
use crate::metadata::Placement;
use crate::peers::CLIENT_ID_PREFIX;
use crate::protocol::messages::BrokerId;
use crate::protocol::{LeaderEpoch, ResponseError, StrBytes, Writer};
use crate::replica::Partition;
use crate::security::{Operation, Resource};

/// A broker's address, as it is advertised to this client.
pub(super) struct Endpoint {
    pub id: BrokerId,
    pub host: StrBytes,
    pub port: i32,
    pub rack: Option<StrBytes>,
}

/// A partition's current leader. It saves a client that has asked the wrong broker a Metadata request (KIP-951).
#[derive(Clone, Copy)]
pub(super) struct LeaderHint {
    pub id: BrokerId,
    pub epoch: LeaderEpoch,
}

/// A partition as Metadata and DescribeTopicPartitions show it.
pub(super) struct PartitionMetadata {
    /// `None` if there is none that this client could connect to.
    pub leader: Option<BrokerId>,
    /// Whether there is a leader, but without the listener that this client came in by.
    pub lacks_listener: bool,
    pub epoch: LeaderEpoch,
    pub replicas: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
    pub offline: Vec<BrokerId>,
}

impl Context<'_> {
    pub(super) fn is_in_cluster(&self) -> bool {
        self.replicas().store.is_replicated()
    }

    /// Whether another node of the cluster has sent this request. The inter-broker listener may serve clients too, and
    /// there a request must say so and have ClusterAction, as a follower's fetch must in Kafka.
    pub(super) fn is_from_peer(&self) -> bool {
        let listener = &self.peer.listener;
        if listener.role != ListenerRole::Clients {
            return true;
        }
        self.client_id.as_deref().is_some_and(|id| id.starts_with(CLIENT_ID_PREFIX))
            && self
                .config()
                .cluster
                .as_ref()
                .is_some_and(|cluster| cluster.inter_broker_listener == listener.name)
            && self.allows(Operation::ClusterAction, Resource::Cluster)
    }

    /// Between processes, every broker gives the address that this one has registered, so that a client sees it only one
    /// way. The brokers of one process are all on the host that the client has reached.
    pub(super) fn endpoint(&self, id: i32) -> Option<Endpoint> {
        let brokers = self.metadata().brokers();
        if self.is_in_cluster() && !self.config().is_in_process() {
            let address = brokers.address_of(id, &self.peer.listener.name)?;
            let rack = brokers.registration(id)?.rack.clone().map(StrBytes::from);
            return Some(Endpoint {
                id: BrokerId(id),
                host: address.host.clone().into(),
                port: address.port.into(),
                rack,
            });
        }
        let port = *self.peer.advertised_ports.get(brokers.index_of(id)?)?;
        let rack = self.config().rack.clone().map(StrBytes::from);
        Some(Endpoint { id: BrokerId(id), host: self.peer.advertised_host.clone(), port: port.into(), rack })
    }

    /// The broker that admin clients are told is the controller. Every broker takes their requests, so it is this one,
    /// unless clients are not told of this one.
    pub(super) fn controller_id(&self) -> BrokerId {
        if !self.is_in_cluster() || self.metadata().brokers().is_live(self.peer.broker_id.0) {
            return self.peer.broker_id;
        }
        self.live_endpoints().next().map_or(BrokerId(-1), |endpoint| endpoint.id)
    }

    pub(super) fn live_endpoints(&self) -> impl Iterator<Item = Endpoint> {
        let brokers = self.metadata().brokers();
        brokers.ids().filter(move |id| brokers.is_live(*id)).filter_map(|id| self.endpoint(id))
    }

    pub(super) fn endpoints_of(&self, leaders: impl Iterator<Item = BrokerId>) -> Vec<Endpoint> {
        distinct(leaders).into_iter().filter_map(|id| self.endpoint(id.0)).collect()
    }

    /// The epoch in which this broker leads the partition, if it does.
    fn led_epoch(&self, partition: &Partition) -> Option<LeaderEpoch> {
        // A node of a cluster that the metadata names as leader may have yet to take up that role.
        if self.is_in_cluster() {
            return partition.led_epoch();
        }
        let (leader, epoch) = partition.leader();
        (leader == Some(self.peer.broker_id.0)).then_some(epoch)
    }

    fn leads(&self, partition: &Partition) -> bool {
        self.led_epoch(partition).is_some()
    }

    pub(super) fn require_leader(&self, partition: &Partition) -> Result<(), ResponseError> {
        self.check_injected_fault(partition)?;
        if self.leads(partition) { Ok(()) } else { Err(ResponseError::NotLeaderOrFollower) }
    }

    /// Like `require_leader`, but a replica first compares the client's `current_leader_epoch` with its own. An epoch
    /// of -1 skips the comparison.
    pub(super) fn require_leader_epoch(
        &self,
        partition: &Partition,
        believed: i32,
    ) -> Result<(), ResponseError> {
        self.check_injected_fault(partition)?;
        self.check_leadership(partition, believed)
    }

    /// What `require_leader_epoch` answers when no fault rule applies.
    pub(super) fn check_leadership(&self, partition: &Partition, believed: i32) -> Result<(), ResponseError> {
        let (led_epoch, believed) = (self.led_epoch(partition), LeaderEpoch(believed));
        let epoch = led_epoch.unwrap_or_else(|| partition.leader().1);
        match believed {
            _ if led_epoch == Some(believed) => Ok(()),
            _ if believed == LeaderEpoch::NONE || believed == epoch || !partition.is_hosted() => {
                led_epoch.map(drop).ok_or(ResponseError::NotLeaderOrFollower)
            }
            _ if believed < epoch => Err(ResponseError::FencedLeaderEpoch),
            _ => Err(ResponseError::UnknownLeaderEpoch),
        }
    }

    /// Returns the shard if this broker is its coordinator, which is the leader of the shard's partition.
    pub(super) fn coordinated<'a, M: Machine>(
        &self,
        shard: &'a Shard<M>,
    ) -> Result<&'a Shard<M>, ResponseError> {
        if self.leads(shard.partition()) { Ok(shard) } else { Err(ResponseError::NotCoordinator) }
    }

    /// Checks that the shard's coordinator, whichever broker that is, has enough replicas to store a record.
    pub(super) fn require_replicas<M: Machine>(&self, shard: &Shard<M>) -> Result<(), ResponseError> {
        let partition = shard.partition();
        let is_able = partition.leader().0.is_some() && partition.has_enough_replicas();
        if is_able { Ok(()) } else { Err(ResponseError::CoordinatorNotAvailable) }
    }

    pub(super) fn partition_metadata(&self, partition: &Partition) -> PartitionMetadata {
        if self.is_in_cluster() {
            return self.replicated_partition_metadata(partition);
        }
        let (placement, brokers, has_disk) =
            (partition.placement(), self.metadata().brokers(), !partition.is_offline());
        let replicas = Vec::from_iter(placement.replicas.into_iter().map(BrokerId));
        let (in_sync, offline) = replicas.iter().partition(|id| has_disk && brokers.is_live(id.0));
        PartitionMetadata {
            leader: placement.leader.filter(|_| has_disk).map(BrokerId),
            lacks_listener: false,
            epoch: placement.epoch,
            replicas,
            in_sync,
            offline,
        }
    }

    /// As in Kafka, a replica is offline if its broker is fenced or lacks the client's listener, or if its log has failed.
    fn replicated_partition_metadata(&self, partition: &Partition) -> PartitionMetadata {
        let Placement { replicas, leader, epoch, sets } = partition.placement();
        let (sets, brokers) = (sets.unwrap_or_default(), self.metadata().brokers());
        let has_listener = |id: i32| brokers.address_of(id, &self.peer.listener.name).is_some();
        // This node knows of its own log's failure before the controller does.
        let has_failed =
            |id: i32| sets.failed.contains(&id) || id == self.peer.broker_id.0 && partition.is_offline();
        let is_offline = |id: &i32| !brokers.is_live(*id) || !has_listener(*id) || has_failed(*id);
        let leader = leader.filter(|id| !has_failed(*id));
        PartitionMetadata {
            leader: leader.filter(|id| has_listener(*id)).map(BrokerId),
            lacks_listener: leader.is_some_and(|id| !has_listener(id)),
            epoch,
            in_sync: sets.in_sync.iter().copied().map(BrokerId).collect(),
            offline: replicas.iter().copied().filter(is_offline).map(BrokerId).collect(),
            replicas: replicas.into_iter().map(BrokerId).collect(),
        }
    }
}

impl Endpoint {
    /// Writes an endpoint into a response that is encoded by hand: Fetch or ShareFetch.
    pub fn write(out: &mut Writer, endpoint: &Self) {
        out.i32(endpoint.id.0).string(&endpoint.host).i32(endpoint.port);
        out.nullable_string(endpoint.rack.as_deref()).tagged_fields(&[]);
    }
}

impl LeaderHint {
    /// Returns the partition's current leader, if `error` is one that Kafka sends with a leader.
    pub fn after(error: ResponseError, partition: &Partition) -> Option<Self> {
        let (leader, epoch) = partition.leader();
        matches!(error, ResponseError::NotLeaderOrFollower | ResponseError::FencedLeaderEpoch)
            .then_some(Self { id: BrokerId(leader.unwrap_or(-1)), epoch })
    }
}

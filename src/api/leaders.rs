//! Checks that the broker which a client has reached leads a partition or coordinates a shard, and describes the other
//! brokers to that client.

use super::{Context, distinct};
use crate::coordinator::{Machine, Shard};
use crate::protocol::messages::BrokerId;
use crate::protocol::{LeaderEpoch, ResponseError, StrBytes, Writer};
use crate::replica::Partition;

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
    pub leader: Option<BrokerId>,
    pub epoch: LeaderEpoch,
    pub replicas: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
    pub offline: Vec<BrokerId>,
}

impl Context<'_> {
    pub(super) fn endpoint(&self, id: i32) -> Option<Endpoint> {
        let port = *self.peer.advertised_ports.get(self.metadata().brokers().index_of(id)?)?;
        let rack = self.config().rack.clone().map(StrBytes::from);
        Some(Endpoint { id: BrokerId(id), host: self.peer.advertised_host.clone(), port: port.into(), rack })
    }

    pub(super) fn live_endpoints(&self) -> impl Iterator<Item = Endpoint> {
        let brokers = self.metadata().brokers();
        brokers.ids().filter(move |id| brokers.is_live(*id)).filter_map(|id| self.endpoint(id))
    }

    pub(super) fn endpoints_of(&self, leaders: impl Iterator<Item = BrokerId>) -> Vec<Endpoint> {
        distinct(leaders).into_iter().filter_map(|id| self.endpoint(id.0)).collect()
    }

    pub(super) fn leads(&self, partition: &Partition) -> bool {
        partition.leader().0 == Some(self.peer.broker_id.0)
    }

    pub(super) fn has_replica(&self, partition: &Partition) -> bool {
        self.leads(partition) || partition.placement().replicas.contains(&self.peer.broker_id.0)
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
        let ((leader, epoch), believed) = (partition.leader(), LeaderEpoch(believed));
        match believed {
            _ if leader == Some(self.peer.broker_id.0) && believed == epoch => Ok(()),
            _ if believed == LeaderEpoch::NONE || believed == epoch || !self.has_replica(partition) => {
                self.require_leader(partition)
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
        let (placement, brokers, has_disk) =
            (partition.placement(), self.metadata().brokers(), !partition.is_offline());
        let replicas = Vec::from_iter(placement.replicas.into_iter().map(BrokerId));
        let (in_sync, offline) = replicas.iter().partition(|id| has_disk && brokers.is_live(id.0));
        PartitionMetadata {
            leader: placement.leader.filter(|_| has_disk).map(BrokerId),
            epoch: placement.epoch,
            replicas,
            in_sync,
            offline,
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

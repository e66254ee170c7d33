//! The APIs that deliver records to share groups, and those for their offsets. Membership is in `groups`.

mod acknowledgements;
pub(super) mod alter_offsets;
pub(super) mod delete_offsets;
pub(super) mod describe_offsets;
mod fetch_response;
pub(super) mod session;
pub(super) mod share_acknowledge;
pub(super) mod share_fetch;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{BrokerId, GroupId};
use kafka_protocol::protocol::StrBytes;
use std::sync::Arc;
use uuid::Uuid;

use super::errors::Refusal;
use super::leaders::LeaderHint;
use super::{Context, Peer, Service, groups};
use crate::auth::{Operation, Resource};
use crate::cluster::{Partition, Shard, Topic};
use crate::node::IfMissing;
use crate::share::{ShareKey, ShareRecord, Shares};
use crate::wire::{Now, own};

/// Room for a UUID in its longest spelling.
const MAX_MEMBER_ID_CHARS: usize = 36;

/// A topic's id, and a partition's index.
type PartitionId = (Uuid, i32);

/// Whoever sends a ShareFetch or a ShareAcknowledge. As in Kafka, the group coordinator is not asked about it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Member {
    /// It has a session with each broker.
    broker: BrokerId,
    group: StrBytes,
    id: StrBytes,
}

impl Member {
    fn new(cx: &Context<'_>, group: Option<&GroupId>, id: Option<&StrBytes>) -> Result<Self, ResponseError> {
        let id = id.filter(|id| !id.is_empty() && !is_too_long(id));
        let (group, id) = group.zip(id).ok_or(ResponseError::InvalidRequest)?;
        Ok(Self { broker: cx.peer.broker_id, group: own(group), id: own(id) })
    }

    fn key(&self, (topic, index): PartitionId) -> ShareKey {
        ShareKey { group: self.group.clone(), topic, index }
    }
}

pub(super) fn is_too_long(member_id: &str) -> bool {
    member_id.encode_utf16().count() > MAX_MEMBER_ID_CHARS
}

/// The shard that holds this group's state. The first use of any share group creates the internal topic.
pub(super) async fn shard<'a>(cx: &Context<'a>, group_id: &str) -> Result<&'a Shard<Shares>, ResponseError> {
    let node = cx.node();
    if node.shares.shards().is_empty() {
        node.start_shares(Now::read()).await.or(Err(ResponseError::CoordinatorNotAvailable))?;
    }
    node.shares.shard(group_id).ok_or(ResponseError::CoordinatorNotAvailable)
}

/// Ends when the group's state is as durable as the broker promises.
async fn synced(cx: &Context<'_>, group_id: &str) -> Result<(), ResponseError> {
    match cx.node().shares.shard(group_id) {
        Some(shard) => shard.synced().await,
        None => Ok(()),
    }
}

/// Gives the group state for these topics, unless it has it. In a settled group it never waits for the disk.
pub(super) async fn subscribe(
    cx: &Context<'_>,
    group_id: &StrBytes,
    mut topics: Vec<Arc<Topic>>,
) -> Result<(), ResponseError> {
    topics.retain(|topic| !cx.node().is_sharing(group_id, topic));
    if topics.is_empty() {
        return Ok(());
    }
    topics.sort_by_key(|topic| topic.id);
    topics.dedup_by_key(|topic| topic.id);
    let shard = shard(cx, group_id).await?;
    cx.node().start_sharing(group_id, &topics, Now::read()).await?;
    shard.synced().await
}

/// Changes the state of a share group that has no members, and answers once that is durable.
async fn change_idle_group(
    cx: &Context<'_>,
    group_id: &StrBytes,
    if_missing: IfMissing,
    decide: impl FnOnce(&Shares) -> Vec<ShareRecord>,
) -> Result<(), Refusal> {
    if group_id.is_empty() {
        return Err(Refusal::new(ResponseError::InvalidGroupId, "The group id is empty."));
    }
    let (groups, shares) = (groups::shard(cx, group_id).await?, shard(cx, group_id).await?);
    cx.node().change_idle_share_group(group_id, if_missing, Now::read(), decide).await?;
    groups.synced().await?;
    Ok(shares.synced().await?)
}

fn find_partition(cx: &Context<'_>, (topic, index): PartitionId) -> Result<Arc<Partition>, ResponseError> {
    let topic = cx.cluster().topic_by_id(topic).ok_or(ResponseError::UnknownTopicId)?;
    cx.authorize(Operation::Read, Resource::Topic(&topic.name))?;
    let partition = topic.partition(index).ok_or(ResponseError::UnknownTopicOrPartition)?;
    cx.require_leader(partition).map(|()| partition.clone())
}

fn leader_hint<T>(
    cx: &Context<'_>,
    (topic, index): PartitionId,
    outcome: &Result<T, Refusal>,
) -> Option<LeaderHint> {
    let error = outcome.as_ref().err()?.error;
    LeaderHint::after(error, cx.cluster().topic_by_id(topic)?.partition(index)?)
}

/// A request that names no group is refused for that.
fn authorize_group(cx: &Context<'_>, id: Option<&GroupId>) -> Result<(), ResponseError> {
    id.map_or(Ok(()), |id| cx.authorize(Operation::Read, Resource::Group(id)))
}

/// Ends a member's session, and frees the records that it holds.
async fn close_session(service: &Service, member: &Member, connection_id: Option<u64>) {
    // The session goes last. If the client hangs up first, its disconnection finds the session and does this again.
    let partitions = service.share_sessions.partitions_if_on(member, connection_id);
    let keys = partitions.into_iter().map(|id| member.key(id)).collect();
    service.node.release_shares(keys, &member.id, Now::read()).await;
    service.share_sessions.close(member, connection_id);
}

impl Service {
    /// A share session ends with the connection that opened it, so a crashed member's records are free at once.
    pub async fn disconnect(&self, peer: &Peer) {
        for member in self.share_sessions.opened_by(peer.connection_id) {
            close_session(self, &member, Some(peer.connection_id)).await;
        }
    }
}

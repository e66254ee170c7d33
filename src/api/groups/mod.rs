//! The APIs of the group coordinator.

mod beat;
pub(super) mod commit;
pub(super) mod consumer_group_describe;
pub(super) mod consumer_group_heartbeat;
pub(super) mod delete_groups;
pub(super) mod describe_groups;
pub(super) mod heartbeat;
pub(super) mod join_group;
pub(super) mod leave_group;
pub(super) mod list_groups;
pub(super) mod offset_commit;
pub(super) mod offset_delete;
pub(super) mod offset_fetch;
pub(super) mod share_group_describe;
pub(super) mod share_group_heartbeat;
pub(super) mod sync_group;
mod view;

use indexmap::IndexMap;

use super::Context;
use super::errors::Refusal;
use super::rights::is_denial;
use crate::clock::Now;
use crate::coordinator::group::{GroupCoordinator, GroupError, GroupRecord, Groups};
use crate::coordinator::{Decision, Shard};
use crate::protocol::messages::TopicName;
use crate::protocol::{ResponseError, StrBytes};
use crate::security::{Operation, Resource};

/// The shard that holds this group, if this broker is its coordinator.
pub(super) async fn shard<'a>(
    cx: &Context<'_>,
    group_coordinator: &'a GroupCoordinator,
    group_id: &str,
) -> Result<&'a Shard<Groups>, ResponseError> {
    cx.coordinated(group_coordinator.runtime.shard_for(group_id).await?)
}

/// Decides, stores and applies, and answers once the result is durable.
pub(super) async fn write<T>(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    group_id: &str,
    decide: impl FnOnce(&mut Groups, Now) -> Decision<GroupRecord, T>,
) -> Result<T, ResponseError> {
    let shard = shard(cx, group_coordinator, group_id).await?;
    cx.require_replicas(shard)?;
    let writing = shard.lock().await;
    let now = cx.clock().now();
    let answer = writing.write(now, |groups| decide(groups, now)).await?;
    drop(writing);
    shard.synced().await.map(|()| answer)
}

/// Matches the group's patterns against any new topics, so that its shard need not be locked meanwhile.
async fn match_patterns_ahead(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    group_id: &StrBytes,
    new: Option<&StrBytes>,
) -> Result<(), ResponseError> {
    let patterns = shard(cx, group_coordinator, group_id).await?.machine()?.patterns(group_id);
    for pattern in patterns.iter().chain(new) {
        if !pattern.is_empty() {
            cx.metadata().match_ahead(pattern, cx.gate()).await;
        }
    }
    Ok(())
}

/// Looks at a group that must have a name, for a caller who may describe it.
pub(super) async fn read_named<T>(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    group_id: &str,
    look: impl FnOnce(&Groups) -> Result<T, GroupError>,
) -> Result<T, Refusal> {
    cx.authorize(Operation::Describe, Resource::Group(group_id))?;
    require_name(group_id)?;
    Ok(look(&*shard(cx, group_coordinator, group_id).await?.machine()?)?)
}

/// Waits for an answer that another request or a deadline will bring about, and for its record to be durable.
async fn parked<T>(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    group_id: &str,
    answer: tokio::sync::oneshot::Receiver<T>,
) -> Result<T, ResponseError> {
    // Only a shard that has gone offline drops a request without answering it.
    let answer = cx.park(answer).await.or(Err(ResponseError::CoordinatorNotAvailable))?;
    shard(cx, group_coordinator, group_id).await?.synced().await.map(|()| answer)
}

/// Offsets may be kept under the empty group id, but nobody can be a member of it.
fn require_name(group_id: &str) -> Result<(), ResponseError> {
    if group_id.is_empty() { Err(ResponseError::InvalidGroupId) } else { Ok(()) }
}

/// Whether a partition with this answer exists, and its topic is not denied.
fn is_known(error_code: i16) -> bool {
    error_code != ResponseError::UnknownTopicOrPartition.code() && !is_denial(error_code)
}

/// Kafka answers for the denied and unknown partitions first, and then adds the others to their topics.
fn unknown_first<P: Clone>(
    topics: Vec<(TopicName, Vec<P>)>,
    error_code: impl Fn(&P) -> i16,
) -> Vec<(TopicName, Vec<P>)> {
    let is_known = |answer: &P| is_known(error_code(answer));
    if topics.iter().flat_map(|(_, answers)| answers).all(is_known) {
        return topics;
    }
    let mut merged: IndexMap<TopicName, Vec<P>> = IndexMap::new();
    for known in [false, true] {
        for (name, answers) in &topics {
            for answer in answers.iter().filter(|answer| is_known(answer) == known) {
                merged.entry(name.clone()).or_default().push(answer.clone());
            }
        }
    }
    merged.into_iter().collect()
}

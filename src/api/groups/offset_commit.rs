//! OffsetCommit (key 8). Versions 2 to 4 may name a retention time.

use super::commit::{self, Asked};
use super::{shard, write};
use crate::api::Context;
use crate::coordinator::group::{Caller, GroupCoordinator, NewOffset};
use crate::protocol::ResponseError;
use crate::protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use crate::protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: OffsetCommitRequest,
) -> OffsetCommitResponse {
    let asked = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|partition| Asked {
            index: partition.partition_index,
            offset: partition.committed_offset,
            leader_epoch: partition.committed_leader_epoch,
            metadata: partition.committed_metadata.as_deref(),
        });
        (&topic.name, partitions)
    });
    let (offsets, mut answers) =
        commit::check(cx, asked, Some(request.retention_time_ms).filter(|millis| *millis != -1));
    if answers.has_known_partitions() {
        answers.note(store(cx, group_coordinator, &request, offsets).await);
    }
    let topics = answers.by_topic(|index, code| {
        OffsetCommitResponsePartition::default().with_partition_index(index).with_error_code(code)
    });
    let topics = topics
        .map(|(name, answers)| OffsetCommitResponseTopic::default().with_name(name).with_partitions(answers));
    OffsetCommitResponse::default().with_topics(topics.collect())
}

async fn store(
    cx: &Context<'_>,
    group_coordinator: &GroupCoordinator,
    request: &OffsetCommitRequest,
    offsets: Vec<NewOffset>,
) -> Result<(), ResponseError> {
    shard(cx, group_coordinator, &request.group_id).await?;
    commit::check_size(cx, &request.group_id, &offsets)?;
    let caller = Caller {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_ref(),
        generation: request.generation_id_or_member_epoch,
    };
    let (group_id, knows_member_epochs) = (&request.group_id, cx.version >= 9);
    write(cx, group_coordinator, group_id, |groups, now| {
        groups.commit(group_id, caller, knows_member_epochs, offsets, now)
    })
    .await
}

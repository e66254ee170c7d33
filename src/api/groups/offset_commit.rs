//! OffsetCommit (key 8). Versions 2 to 4 may name a retention time.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_response::{
    OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};
use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::{unknown_first, write};
use crate::api::Context;
use crate::api::errors::error_code;
use crate::group::{Caller, Committed, NewOffset};
use crate::wire::{LeaderEpoch, Offset, Timestamp, own};

pub(in crate::api) async fn handle(cx: &Context<'_>, request: OffsetCommitRequest) -> OffsetCommitResponse {
    let (now, max_metadata_bytes) = (Timestamp::now(), cx.cluster().config().max_offset_metadata_bytes);
    let (mut offsets, mut topics) = (Vec::new(), Vec::new());
    for asked in &request.topics {
        let topic = cx.cluster().topic(&asked.name);
        let partitions = asked.partitions.iter().map(|partition| {
            let (index, metadata) =
                (partition.partition_index, partition.committed_metadata.as_deref().unwrap_or_default());
            let checked = match topic.as_ref().filter(|topic| topic.partition(index).is_some()) {
                None => Err(ResponseError::UnknownTopicOrPartition),
                Some(_) if metadata.encode_utf16().count() > max_metadata_bytes => {
                    Err(ResponseError::OffsetMetadataTooLarge)
                }
                Some(topic) => {
                    let committed = Committed {
                        offset: Offset(partition.committed_offset),
                        leader_epoch: LeaderEpoch(partition.committed_leader_epoch.max(-1)),
                        metadata: own(metadata),
                        committed_at: now,
                        expires_at: (request.retention_time_ms != -1)
                            .then(|| now + request.retention_time_ms),
                        topic_id: topic.id,
                    };
                    offsets.push(NewOffset { topic: topic.name.0.clone(), partition: index, committed });
                    Ok(())
                }
            };
            OffsetCommitResponsePartition::default()
                .with_partition_index(index)
                .with_error_code(error_code(&checked))
        });
        topics.push((asked.name.clone(), partitions.collect::<Vec<_>>()));
    }

    // The group's verdict goes for every partition that exists.
    let unknown = ResponseError::UnknownTopicOrPartition.code();
    let known =
        topics.iter_mut().flat_map(|(_, answers)| answers).filter(|answer| answer.error_code != unknown);
    let known: Vec<_> = known.collect();
    if !known.is_empty()
        && let Err(error) = commit(cx, &request, offsets).await
    {
        known.into_iter().for_each(|answer| answer.error_code = error.code());
    }
    let topics = unknown_first(topics, |answer| answer.error_code)
        .into_iter()
        .map(|(name, answers)| OffsetCommitResponseTopic::default().with_name(name).with_partitions(answers));
    OffsetCommitResponse::default().with_topics(topics.collect())
}

async fn commit(
    cx: &Context<'_>,
    request: &OffsetCommitRequest,
    offsets: Vec<NewOffset>,
) -> Result<(), ResponseError> {
    let caller = Caller {
        member_id: &request.member_id,
        instance_id: request.group_instance_id.as_ref(),
        generation: request.generation_id_or_member_epoch,
    };
    match write(cx, &request.group_id, |groups, now| groups.commit(&request.group_id, caller, offsets, now))
        .await
    {
        Err(ResponseError::GroupIdNotFound) if cx.version < 9 => Err(ResponseError::IllegalGeneration),
        committed => committed,
    }
}

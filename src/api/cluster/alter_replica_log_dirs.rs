//! AlterReplicaLogDirs (key 34). The broker has one log directory, so a move there has nothing left to do, and a move
//! anywhere else is refused.

use indexmap::IndexMap;

use crate::api::Context;
use crate::api::errors::{ToResponseError, error_code};
use crate::protocol::ResponseError;
use crate::protocol::messages::alter_replica_log_dirs_response::{
    AlterReplicaLogDirPartitionResult, AlterReplicaLogDirTopicResult,
};
use crate::protocol::messages::{AlterReplicaLogDirsRequest, AlterReplicaLogDirsResponse, TopicName};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: AlterReplicaLogDirsRequest,
) -> AlterReplicaLogDirsResponse {
    let log_dir = cx.replicas().store.root.display().to_string();
    // A partition that is named twice gets one answer, for the last directory that names it.
    let mut codes: IndexMap<&TopicName, IndexMap<i32, i16>> = IndexMap::new();
    for dir in &request.dirs {
        let found = if *dir.path == *log_dir { Ok(()) } else { Err(ResponseError::LogDirNotFound) };
        for topic in &dir.topics {
            for &index in &topic.partitions {
                let moved = found.and_then(|()| require_replica(cx, &topic.name, index));
                codes.entry(&topic.name).or_default().insert(index, error_code(&moved));
            }
        }
    }
    let results = codes.into_iter().map(|(name, codes)| {
        let partitions = codes.into_iter().map(|(index, code)| {
            AlterReplicaLogDirPartitionResult::default().with_partition_index(index).with_error_code(code)
        });
        AlterReplicaLogDirTopicResult::default()
            .with_topic_name(name.clone())
            .with_partitions(partitions.collect())
    });
    AlterReplicaLogDirsResponse::default().with_results(results.collect())
}

fn require_replica(cx: &Context<'_>, topic: &str, index: i32) -> Result<(), ResponseError> {
    let partition = cx.partition(topic, index)?;
    if !partition.is_hosted() {
        return Err(ResponseError::ReplicaNotAvailable);
    }
    partition.bounds().map(drop).map_err(|error| error.code())
}

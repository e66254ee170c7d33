//! DescribeLogDirs (key 35). Partitions that do not exist are left out, without an error.

use std::collections::HashSet;

use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName};

use crate::api::Context;
use crate::cluster::Topic;

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    let asked: Option<HashSet<(&TopicName, i32)>> = request.topics.as_ref().map(|topics| {
        topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (&topic.topic, *index))).collect()
    });
    let describe = |topic: &Topic| {
        let partitions = (0..).zip(&topic.partitions).filter(|(_, partition)| cx.has_replica(partition));
        let partitions = partitions
            .filter(|(index, _)| asked.as_ref().is_none_or(|asked| asked.contains(&(&topic.name, *index))));
        let partitions = partitions.map(|(index, partition)| {
            DescribeLogDirsPartition::default()
                .with_partition_index(index)
                .with_partition_size(partition.log.size() as i64)
        });
        DescribeLogDirsTopic::default().with_name(topic.name.clone()).with_partitions(partitions.collect())
    };
    let store = &cx.cluster().store;
    let measure = || {
        let topics = cx.cluster().topics();
        let topics = topics.iter().map(|topic| describe(topic)).filter(|topic| !topic.partitions.is_empty());
        let space = store
            .disk
            .space(&store.root)
            .map_or((-1, -1), |space| (space.total as i64, space.available as i64));
        DescribeLogDirsResult::default()
            .with_log_dir(store.root.display().to_string().into())
            .with_topics(topics.collect())
            .with_total_bytes(space.0)
            .with_usable_bytes(space.1)
    };
    DescribeLogDirsResponse::default().with_results(vec![cx.gate().slow(measure).await])
}

//! DescribeLogDirs (key 35). Partitions that do not exist are left out, without an error.

use std::collections::HashSet;

use crate::api::Context;
use crate::protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use crate::protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse, TopicName};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    let requested: Option<HashSet<(&TopicName, i32)>> = request.topics.as_ref().map(|topics| {
        topics.iter().flat_map(|topic| topic.partitions.iter().map(|index| (&topic.topic, *index))).collect()
    });
    let mut topics = Vec::new();
    for topic in cx.replicas().topics() {
        let mut partitions = Vec::new();
        for (index, partition) in (0..).zip(&topic.partitions) {
            if partition.is_hosted()
                && requested.as_ref().is_none_or(|requested| requested.contains(&(&topic.name, index)))
            {
                let size = partition.size().await;
                partitions.push(
                    DescribeLogDirsPartition::default()
                        .with_partition_index(index)
                        .with_partition_size(size as i64),
                );
            }
        }
        if !partitions.is_empty() {
            topics.push(
                DescribeLogDirsTopic::default().with_name(topic.name.clone()).with_partitions(partitions),
            );
        }
    }
    let store = &cx.replicas().store;
    let space = cx.gate().read(|| store.disk.space(&store.root)).await;
    let (total, usable) = space.map_or((-1, -1), |space| (space.total as i64, space.available as i64));
    let folder = DescribeLogDirsResult::default()
        .with_log_dir(store.root.display().to_string().into())
        .with_topics(topics)
        .with_total_bytes(total)
        .with_usable_bytes(usable);
    DescribeLogDirsResponse::default().with_results(vec![folder])
}

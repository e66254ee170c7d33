//! ListPartitionReassignments (key 46). As in Kafka, a partition that is unknown or is not being moved is left out. A
//! lone node never lists any, since it has no other broker to move a partition to.

use std::collections::{BTreeMap, HashSet};

use super::broker_ids;
use crate::api::Context;
use crate::metadata::{Controller, Placement};
use crate::protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use crate::protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse, TopicName,
};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    controller: &Controller,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    controller.try_to_catch_up().await;
    let image = cx.metadata().image();
    // Each topic comes with the partitions that are asked for, or with `None` for all.
    let mut wanted: BTreeMap<&str, Option<HashSet<i32>>> = BTreeMap::new();
    match &request.topics {
        None => wanted.extend(image.topics.iter().map(|topic| (topic.name.as_str(), None))),
        Some(topics) => {
            for topic in topics {
                let indexes = wanted.entry(topic.name.as_str()).or_default().get_or_insert_default();
                indexes.extend(&topic.partition_indexes);
            }
        }
    }

    let mut response = ListPartitionReassignmentsResponse::default().with_error_message(None);
    for (name, indexes) in wanted {
        let Some(topic) = image.topics.by_name(name) else { continue };
        let placements = (0..).zip(topic.placements(&image.brokers));
        let asked_for =
            placements.filter(|(index, _)| indexes.as_ref().is_none_or(|set| set.contains(index)));
        let partitions = Vec::from_iter(asked_for.filter_map(|(index, placement)| ongoing(index, placement)));
        if !partitions.is_empty() {
            let listed = OngoingTopicReassignment::default().with_name(TopicName(topic.name.clone()));
            response.topics.push(listed.with_partitions(partitions));
        }
    }
    response
}

fn ongoing(index: i32, placement: Placement) -> Option<OngoingPartitionReassignment> {
    let sets = placement.sets.filter(|sets| sets.is_reassigning())?;
    let reassignment = OngoingPartitionReassignment::default()
        .with_partition_index(index)
        .with_replicas(broker_ids(&placement.replicas))
        .with_adding_replicas(broker_ids(&sets.adding))
        .with_removing_replicas(broker_ids(&sets.removing));
    Some(reassignment)
}

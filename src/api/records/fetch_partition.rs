//! The partitions that a fetch asks for, and finding them.

use std::sync::Arc;

use indexmap::IndexMap;
use uuid::Uuid;

use crate::api::Context;
use crate::protocol::messages::{FetchRequest, TopicName};
use crate::protocol::{Offset, ResponseError, StrBytes, own};
use crate::replica::{Partition, Topic};
use crate::security::{Operation, Resource};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum TopicRef {
    Name(StrBytes),
    Id(Uuid),
}

pub(super) type Key = (TopicRef, i32);
pub(super) type Target = (FetchPartition, Result<Arc<Partition>, ResponseError>);

#[derive(Clone, Debug)]
pub(super) struct FetchPartition {
    pub topic: TopicRef,
    /// The name behind a topic id, once known. A session keeps it after the topic is deleted.
    pub known_as: Option<StrBytes>,
    pub index: i32,
    pub offset: Offset,
    pub max_bytes: i32,
    pub current_leader_epoch: i32,
    pub last_fetched_epoch: i32,
}

impl TopicRef {
    pub fn new(name: &TopicName, id: Uuid, uses_ids: bool) -> Self {
        if uses_ids { Self::Id(id) } else { Self::Name(own(name)) }
    }
}

impl FetchPartition {
    pub fn key(&self) -> Key {
        (self.topic.clone(), self.index)
    }
}

/// A partition that is named twice keeps its first place and its last parameters.
pub(super) fn named_partitions(request: &FetchRequest, uses_ids: bool) -> Vec<FetchPartition> {
    let named = request.topics.iter().flat_map(|topic| {
        let reference = TopicRef::new(&topic.topic, topic.topic_id, uses_ids);
        topic.partitions.iter().map(move |partition| FetchPartition {
            topic: reference.clone(),
            known_as: None,
            index: partition.partition,
            offset: Offset(partition.fetch_offset),
            max_bytes: partition.partition_max_bytes,
            current_leader_epoch: partition.current_leader_epoch.max(-1),
            last_fetched_epoch: partition.last_fetched_epoch,
        })
    });
    named.map(|wanted| (wanted.key(), wanted)).collect::<IndexMap<_, _>>().into_values().collect()
}

pub(super) fn forgotten_partitions(request: &FetchRequest, uses_ids: bool) -> impl Iterator<Item = Key> {
    request.forgotten_topics_data.iter().flat_map(move |topic| {
        let reference = TopicRef::new(&topic.topic, topic.topic_id, uses_ids);
        topic.partitions.iter().map(move |index| (reference.clone(), *index))
    })
}

/// Looks the partitions up. As in Kafka, unknown ids go to the back, and the denied and unknown behind them.
pub(super) fn resolve(cx: &Context<'_>, wanted: Vec<FetchPartition>, is_from_replica: bool) -> Vec<Target> {
    let mut targets = Vec::with_capacity(wanted.len());
    for same_topic in wanted.chunk_by(|one, next| one.topic == next.topic) {
        let topic = match &same_topic[0].topic {
            TopicRef::Name(name) => cx.replicas().topic(name),
            TopicRef::Id(id) => cx.replicas().topic_by_id(*id),
        };
        let allowed = authorize(cx, &same_topic[0], topic.as_deref(), is_from_replica);
        targets.extend(same_topic.iter().cloned().map(|mut wanted| {
            let partition = match &topic {
                Some(topic) => {
                    wanted.known_as.get_or_insert_with(|| topic.name.0.clone());
                    topic.partition(wanted.index).cloned().ok_or(ResponseError::UnknownTopicOrPartition)
                }
                None => Err(missing_topic(cx, &wanted)),
            };
            (wanted, allowed.and(partition))
        }));
    }
    targets.sort_by_key(|(_, partition): &Target| match partition {
        Err(ResponseError::UnknownTopicId) => 1,
        Err(ResponseError::UnknownTopicOrPartition | ResponseError::TopicAuthorizationFailed) => 2,
        _ => 0,
    });
    targets
}

fn authorize(
    cx: &Context<'_>,
    wanted: &FetchPartition,
    topic: Option<&Topic>,
    is_from_replica: bool,
) -> Result<(), ResponseError> {
    if is_from_replica {
        let allowed = cx.authorize(Operation::ClusterAction, Resource::Cluster);
        return allowed.or(Err(ResponseError::TopicAuthorizationFailed));
    }
    let name = match &wanted.topic {
        TopicRef::Name(name) => Some(name),
        TopicRef::Id(_) => topic.map(|topic| &topic.name.0).or(wanted.known_as.as_ref()),
    };
    name.map_or(Ok(()), |name| cx.authorize(Operation::Read, Resource::Topic(name)))
}

fn missing_topic(cx: &Context<'_>, wanted: &FetchPartition) -> ResponseError {
    match (&wanted.topic, &wanted.known_as) {
        (TopicRef::Id(_), None) => ResponseError::UnknownTopicId,
        (TopicRef::Id(_), Some(name)) if cx.partition(name, wanted.index).is_ok() => {
            ResponseError::InconsistentTopicId
        }
        _ => ResponseError::UnknownTopicOrPartition,
    }
}

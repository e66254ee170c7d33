//! Reads partitions' offsets from their leaders, and reads and commits groups' offsets at their coordinators.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{ApiError, Client, ToolResult};
use crate::clock::Timestamp;
use crate::protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use crate::protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use crate::protocol::messages::{ListOffsetsRequest, OffsetCommitRequest, OffsetFetchRequest, TopicName};
use crate::protocol::{Offset, ResponseError, own};

pub(crate) const LATEST: Timestamp = Timestamp(-1);
pub(crate) const EARLIEST: Timestamp = Timestamp(-2);

pub(crate) type Offsets = BTreeMap<TopicPartition, Offset>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TopicPartition {
    /// The name shares the bytes of the response that it came from.
    pub topic: TopicName,
    pub index: i32,
}

impl TopicPartition {
    pub fn new(topic: &TopicName, index: i32) -> Self {
        Self { topic: topic.clone(), index }
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic.as_str(), self.index)
    }
}

pub(crate) struct CommittedOffset {
    pub offset: Offset,
    pub leader_epoch: Option<i32>,
}

/// Groups entries by topic, as requests nest them.
pub(crate) fn by_topic<'a, T>(
    entries: impl IntoIterator<Item = (&'a TopicPartition, T)>,
) -> impl Iterator<Item = (TopicName, Vec<T>)> {
    let mut topics = BTreeMap::<TopicName, Vec<T>>::new();
    for (partition, entry) in entries {
        topics.entry(partition.topic.clone()).or_default().push(entry);
    }
    topics.into_iter()
}

impl Client {
    /// Returns the leader of each of these partitions that exists, or `None` for one that has no leader.
    pub fn leaders(
        &mut self,
        partitions: &BTreeSet<TopicPartition>,
    ) -> ToolResult<BTreeMap<TopicPartition, Option<i32>>> {
        let names = BTreeSet::from_iter(partitions.iter().map(|partition| partition.topic.as_str()));
        let mut leaders = BTreeMap::new();
        for (name, topic) in self.topics(Some(&Vec::from_iter(names)))? {
            if topic.error_code != ResponseError::UnknownTopicOrPartition.code() {
                ApiError::check(topic.error_code, None)?;
            }
            let name = own(&name).into();
            leaders.extend(topic.partitions.iter().map(|found| {
                (
                    TopicPartition::new(&name, found.partition_index),
                    Some(found.leader_id.0).filter(|id| *id >= 0),
                )
            }));
        }
        leaders.retain(|partition, _| partitions.contains(partition));
        Ok(leaders)
    }

    /// Returns each partition's first offset at or after `time`. A partition with no such record, or no leader, is left
    /// out.
    pub fn offsets_at(
        &mut self,
        partitions: &BTreeSet<TopicPartition>,
        time: Timestamp,
    ) -> ToolResult<Offsets> {
        self.retry(|client| {
            let mut led = BTreeMap::<i32, Vec<TopicPartition>>::new();
            for (partition, leader) in client.leaders(partitions)? {
                if let Some(leader) = leader {
                    led.entry(leader).or_default().push(partition);
                }
            }
            let mut offsets = Offsets::new();
            for (leader, partitions) in led {
                offsets.extend(client.list_offsets(leader, &partitions, time)?);
            }
            offsets.retain(|partition, offset| offset.0 >= 0 && partitions.contains(partition));
            Ok(offsets)
        })
    }

    /// Returns the `EARLIEST` or the `LATEST` offset of every one of these partitions. It waits for any that has no
    /// leader.
    pub fn bounds(&mut self, partitions: &BTreeSet<TopicPartition>, which: Timestamp) -> ToolResult<Offsets> {
        self.retry_reconnecting(|client| {
            let offsets = client.offsets_at(partitions, which)?;
            if offsets.len() < partitions.len() {
                return Err(ApiError::from(ResponseError::LeaderNotAvailable).into());
            }
            Ok(offsets)
        })
    }

    fn list_offsets(
        &mut self,
        leader: i32,
        partitions: &[TopicPartition],
        time: Timestamp,
    ) -> ToolResult<Offsets> {
        let entry =
            |index| ListOffsetsPartition::default().with_partition_index(index).with_timestamp(time.0);
        let topics = by_topic(partitions.iter().map(|partition| (partition, entry(partition.index))))
            .map(|(name, entries)| ListOffsetsTopic::default().with_name(name).with_partitions(entries));
        let request = ListOffsetsRequest::default()
            .with_replica_id((-1).into())
            .with_isolation_level(self.reads_committed.into())
            .with_timeout_ms(self.timeout_ms())
            .with_topics(topics.collect());
        let mut offsets = Offsets::new();
        for topic in self.broker(leader)?.call(&request)?.topics {
            for found in topic.partitions {
                ApiError::check(found.error_code, None)?;
                offsets.insert(TopicPartition::new(&topic.name, found.partition_index), Offset(found.offset));
            }
        }
        Ok(offsets)
    }

    pub fn committed(&mut self, group: &str) -> ToolResult<BTreeMap<TopicPartition, CommittedOffset>> {
        let request = OffsetFetchRequest::default().with_group_id(own(group).into()).with_topics(None);
        self.retry(|client| {
            let response = client.call_coordinator(group, &request)?;
            ApiError::check(response.error_code, None)?;
            let mut commits = BTreeMap::new();
            for topic in response.topics {
                for found in topic.partitions {
                    ApiError::check(found.error_code, None)?;
                    let leader_epoch = Some(found.committed_leader_epoch).filter(|epoch| *epoch >= 0);
                    let commit = CommittedOffset { offset: Offset(found.committed_offset), leader_epoch };
                    commits.insert(TopicPartition::new(&topic.name, found.partition_index), commit);
                }
            }
            commits.retain(|_, commit| commit.offset.0 >= 0);
            Ok(commits)
        })
    }

    /// Commits offsets for a group that has no members.
    pub fn commit(&mut self, group: &str, offsets: &Offsets) -> ToolResult {
        self.commit_as(group, "", -1, offsets)
    }

    pub(super) fn commit_as(
        &mut self,
        group: &str,
        member: &str,
        epoch: i32,
        offsets: &Offsets,
    ) -> ToolResult {
        let entries = offsets.iter().map(|(partition, offset)| {
            let entry = OffsetCommitRequestPartition::default().with_partition_index(partition.index);
            (partition, entry.with_committed_offset(offset.0))
        });
        let topics = by_topic(entries).map(|(name, entries)| {
            OffsetCommitRequestTopic::default().with_name(name).with_partitions(entries)
        });
        let request = OffsetCommitRequest::default()
            .with_group_id(own(group).into())
            .with_member_id(own(member))
            .with_generation_id_or_member_epoch(epoch)
            .with_topics(topics.collect());
        self.retry(|client| {
            let topics = client.call_coordinator(group, &request)?.topics;
            let mut results = topics.iter().flat_map(|topic| &topic.partitions);
            Ok(results.try_for_each(|result| ApiError::check(result.error_code, None))?)
        })
    }
}

//! What OffsetCommit and TxnOffsetCommit share: checking each partition, and answering for all of them.

use super::{is_known, unknown_first};
use crate::api::Context;
use crate::api::errors::error_code;
use crate::coordinator::group::{Committed, NewOffset};
use crate::metadata::OFFSETS_TOPIC;
use crate::protocol::messages::TopicName;
use crate::protocol::{LeaderEpoch, Offset, ResponseError, own};
use crate::security::{Operation, Resource};

/// An offset's record, without its three strings.
const RECORD_OVERHEAD_BYTES: usize = 60;

pub(in crate::api) struct Asked<'a> {
    pub index: i32,
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: Option<&'a str>,
}

type Answer = (i32, Result<(), ResponseError>);

pub(in crate::api) struct Answers(Vec<(TopicName, Vec<Answer>)>);

/// Gives the offsets that may be stored, and an answer for every partition.
pub(in crate::api) fn check<'a>(
    cx: &Context<'_>,
    topics: impl Iterator<Item = (&'a TopicName, impl Iterator<Item = Asked<'a>>)>,
    retention_ms: Option<i64>,
) -> (Vec<NewOffset>, Answers) {
    let (now, max_metadata_bytes) = (cx.clock().timestamp(), cx.config().max_offset_metadata_bytes);
    let (mut offsets, mut answers) = (Vec::new(), Vec::new());
    for (name, partitions) in topics {
        let (allowed, topic) =
            (cx.authorize(Operation::Read, Resource::Topic(name)), cx.replicas().topic(name));
        let mut check = |asked: &Asked<'_>| {
            allowed?;
            let topic = topic.as_ref().filter(|topic| topic.partition(asked.index).is_some());
            let (topic, metadata) =
                (topic.ok_or(ResponseError::UnknownTopicOrPartition)?, asked.metadata.unwrap_or_default());
            // Kafka measures it as a Java string.
            if metadata.encode_utf16().count() > max_metadata_bytes {
                return Err(ResponseError::OffsetMetadataTooLarge);
            }
            let committed = Committed {
                offset: Offset(asked.offset),
                leader_epoch: LeaderEpoch(asked.leader_epoch.max(-1)),
                metadata: own(metadata),
                committed_at: now,
                expires_at: retention_ms.map(|retention_ms| now + retention_ms),
                topic_id: topic.id,
            };
            offsets.push(NewOffset { topic: topic.name.0.clone(), partition: asked.index, committed });
            Ok(())
        };
        answers.push((name.clone(), partitions.map(|asked| (asked.index, check(&asked))).collect()));
    }
    (offsets, Answers(answers))
}

/// The offsets are stored as one batch, which the internal topic's `max.message.bytes` limits.
pub(in crate::api) fn check_size(
    cx: &Context<'_>,
    group_id: &str,
    offsets: &[NewOffset],
) -> Result<(), ResponseError> {
    let size = |offset: &NewOffset| {
        RECORD_OVERHEAD_BYTES + group_id.len() + offset.topic.len() + offset.committed.metadata.len()
    };
    let limit =
        cx.replicas().topic(OFFSETS_TOPIC).map_or(u64::MAX, |topic| topic.config.batch_rules.max_batch_bytes);
    if offsets.iter().map(size).sum::<usize>() as u64 > limit {
        Err(ResponseError::InvalidCommitOffsetSize)
    } else {
        Ok(())
    }
}

impl Answers {
    fn known(&mut self) -> impl Iterator<Item = &mut Result<(), ResponseError>> {
        let results = self.0.iter_mut().flat_map(|(_, answers)| answers).map(|(_, result)| result);
        results.filter(|result| is_known(error_code(result)))
    }

    /// If not, the group is not asked at all.
    pub fn has_known_partitions(&mut self) -> bool {
        self.known().next().is_some()
    }

    /// The group's refusal goes for every partition that exists.
    pub fn note(&mut self, verdict: Result<(), ResponseError>) {
        self.known().for_each(|result| *result = verdict.and(*result));
    }

    pub fn by_topic<P>(self, answer: fn(i32, i16) -> P) -> impl Iterator<Item = (TopicName, Vec<P>)> {
        let topics = unknown_first(self.0, |(_, result)| error_code(result)).into_iter();
        topics.map(move |(name, answers)| {
            (name, answers.iter().map(|(index, result)| answer(*index, error_code(result))).collect())
        })
    }
}

//! Error responses and fault subjects for the APIs that administer topics.

use super::{PARTITIONS, Refusable, RequestSubjects, Subject, TOPICS, denial_message, each};
use crate::api::Context;
use crate::protocol::messages::*;

impl Refusable for CreateTopicsRequest {
    const SUBJECTS: &'static [Subject] = TOPICS;

    fn collect_subjects(&self, _: &Context<'_>, subjects: &mut RequestSubjects) {
        for topic in &self.topics {
            subjects.topic(&topic.name);
        }
    }

    fn error_response(&self, code: i16, _: i16) -> CreateTopicsResponse {
        use create_topics_response::CreatableTopicResult;
        CreateTopicsResponse::default().with_topics(each(&self.topics, |topic| {
            CreatableTopicResult::default()
                .with_name(topic.name.clone())
                .with_error_code(code)
                .with_error_message(None)
        }))
    }
}

impl Refusable for DeleteTopicsRequest {
    const SUBJECTS: &'static [Subject] = TOPICS;

    fn collect_subjects(&self, cx: &Context<'_>, subjects: &mut RequestSubjects) {
        for name in &self.topic_names {
            subjects.topic(name);
        }
        for topic in &self.topics {
            match &topic.name {
                Some(name) if topic.topic_id.is_nil() => subjects.topic(name),
                _ => subjects.topic_by_id(cx, topic.topic_id),
            }
        }
    }

    fn error_response(&self, code: i16, version: i16) -> DeleteTopicsResponse {
        use delete_topics_response::DeletableTopicResult;
        let refused = |name| DeletableTopicResult::default().with_name(name).with_error_code(code);
        DeleteTopicsResponse::default().with_responses(match version {
            ..6 => each(&self.topic_names, |name| refused(Some(name.clone()))),
            6.. => each(&self.topics, |topic| refused(topic.name.clone()).with_topic_id(topic.topic_id)),
        })
    }
}

impl Refusable for CreatePartitionsRequest {
    const SUBJECTS: &'static [Subject] = TOPICS;

    fn collect_subjects(&self, _: &Context<'_>, subjects: &mut RequestSubjects) {
        for topic in &self.topics {
            subjects.topic(&topic.name);
        }
    }

    fn error_response(&self, code: i16, _: i16) -> CreatePartitionsResponse {
        use create_partitions_response::CreatePartitionsTopicResult;
        CreatePartitionsResponse::default().with_results(each(&self.topics, |topic| {
            CreatePartitionsTopicResult::default().with_name(topic.name.clone()).with_error_code(code)
        }))
    }
}

impl Refusable for DescribeTopicPartitionsRequest {
    const SUBJECTS: &'static [Subject] = TOPICS;

    fn collect_subjects(&self, _: &Context<'_>, subjects: &mut RequestSubjects) {
        for topic in &self.topics {
            subjects.topic(&topic.name);
        }
    }

    fn error_response(&self, code: i16, _: i16) -> DescribeTopicPartitionsResponse {
        use describe_topic_partitions_response::DescribeTopicPartitionsResponseTopic;
        let refused = DescribeTopicPartitionsResponseTopic::default().with_error_code(code);
        DescribeTopicPartitionsResponse::default()
            .with_topics(each(&self.topics, |topic| refused.clone().with_name(Some(topic.name.clone()))))
    }
}

impl Refusable for ElectLeadersRequest {
    const SUBJECTS: &'static [Subject] = PARTITIONS;

    fn collect_subjects(&self, _: &Context<'_>, subjects: &mut RequestSubjects) {
        for topic in self.topic_partitions.iter().flatten() {
            subjects.partitions(&topic.topic, topic.partitions.iter().copied());
        }
    }

    fn error_response(&self, code: i16, version: i16) -> ElectLeadersResponse {
        use elect_leaders_response::{PartitionResult, ReplicaElectionResult};
        let refused =
            PartitionResult::default().with_error_code(code).with_error_message(denial_message(code));
        let topics = each(self.topic_partitions.as_deref().unwrap_or_default(), |topic| {
            let partitions = each(&topic.partitions, |index| refused.clone().with_partition_id(*index));
            ReplicaElectionResult::default().with_topic(topic.topic.clone()).with_partition_result(partitions)
        });
        ElectLeadersResponse::default()
            .with_error_code(if version >= 1 { code } else { 0 })
            .with_replica_election_results(topics)
    }
}

impl Refusable for AlterPartitionReassignmentsRequest {
    const SUBJECTS: &'static [Subject] = PARTITIONS;

    fn collect_subjects(&self, _: &Context<'_>, subjects: &mut RequestSubjects) {
        for topic in &self.topics {
            subjects
                .partitions(&topic.name, topic.partitions.iter().map(|partition| partition.partition_index));
        }
    }

    fn error_response(&self, code: i16, _: i16) -> AlterPartitionReassignmentsResponse {
        use alter_partition_reassignments_response::{
            ReassignablePartitionResponse, ReassignableTopicResponse,
        };
        let refused = ReassignablePartitionResponse::default()
            .with_error_code(code)
            .with_error_message(denial_message(code));
        let topics = each(&self.topics, |topic| {
            let partitions = each(&topic.partitions, |requested| {
                refused.clone().with_partition_index(requested.partition_index)
            });
            ReassignableTopicResponse::default().with_name(topic.name.clone()).with_partitions(partitions)
        });
        AlterPartitionReassignmentsResponse::default()
            .with_error_code(code)
            .with_error_message(denial_message(code))
            .with_responses(topics)
    }
}

impl Refusable for ListPartitionReassignmentsRequest {
    const SUBJECTS: &'static [Subject] = PARTITIONS;

    fn collect_subjects(&self, _: &Context<'_>, subjects: &mut RequestSubjects) {
        for topic in self.topics.iter().flatten() {
            subjects.partitions(&topic.name, topic.partition_indexes.iter().copied());
        }
    }

    fn error_response(&self, code: i16, _: i16) -> ListPartitionReassignmentsResponse {
        use list_partition_reassignments_response::{OngoingPartitionReassignment, OngoingTopicReassignment};
        let topics = each(self.topics.as_deref().unwrap_or_default(), |topic| {
            let partitions = each(&topic.partition_indexes, |index| {
                OngoingPartitionReassignment::default().with_partition_index(*index)
            });
            OngoingTopicReassignment::default().with_name(topic.name.clone()).with_partitions(partitions)
        });
        ListPartitionReassignmentsResponse::default()
            .with_error_code(code)
            .with_error_message(denial_message(code))
            .with_topics(topics)
    }
}

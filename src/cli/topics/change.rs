//! Creating, growing and deleting topics, all of which is the controller's work.

use std::collections::{BTreeMap, BTreeSet};

use super::Topics;
use crate::cli::print::{joined, say};
use crate::client::{Attempt, Client, Failure, Refusal};
use crate::protocol::messages::create_partitions_request::{
    CreatePartitionsAssignment, CreatePartitionsTopic,
};
use crate::protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use crate::protocol::messages::{
    BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest,
};
use crate::protocol::{ResponseError, StrBytes, own};

const COLLISION_WARNING: &str = "WARNING: Due to limitations in metric names, topics with a period ('.') or \
    underscore ('_') could collide. To avoid issues it is best to use either, but not both.";

impl Topics {
    pub(super) fn create(&self, client: &mut Client) -> Attempt {
        let name = self.topic.as_deref().unwrap_or_default();
        let assignments = self.assignment()?.into_iter().zip(0..).map(|(brokers, index)| {
            CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(brokers)
        });
        let configs = self.settings()?;
        if name.contains(['.', '_']) {
            say(COLLISION_WARNING);
        }
        let copies = match self.replication_factor {
            None => -1,
            Some(copies @ 1..=32767) => copies as i16,
            Some(_) => return Err(usage("The replication factor must be between 1 and 32767 inclusive")),
        };
        if self.partitions.is_some_and(|count| count < 1) {
            return Err(usage("The partitions must be greater than 0"));
        }
        let topic = CreatableTopic::default()
            .with_name(own(name).into())
            .with_num_partitions(self.partitions.unwrap_or(-1))
            .with_replication_factor(copies)
            .with_assignments(assignments.collect())
            .with_configs(configs);
        let request =
            CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(client.timeout_ms());
        let created = client.retry(|client| {
            let results = client.call_controller(&request)?.topics;
            all_done(1, results.iter().map(|result| (result.error_code, &result.error_message)))
        });
        match created {
            Err(Failure::Refused(Refusal { error: ResponseError::TopicAlreadyExists, .. }))
                if self.if_not_exists =>
            {
                Ok(())
            }
            created => created.map(|()| say(format!("Created topic {name}."))),
        }
    }

    pub(super) fn alter(&self, client: &mut Client) -> Attempt {
        let assignment = self.assignment()?;
        let topics = Vec::from_iter(self.existing(client)?.into_iter().map(|(name, topic)| {
            let added = assignment.iter().skip(topic.partitions.len()).cloned();
            let added = added.map(|brokers| CreatePartitionsAssignment::default().with_broker_ids(brokers));
            CreatePartitionsTopic::default()
                .with_name(own(&name).into())
                .with_count(self.partitions.unwrap_or_default())
                .with_assignments((!assignment.is_empty()).then(|| added.collect()))
        }));
        if topics.is_empty() {
            return Ok(());
        }
        let request =
            CreatePartitionsRequest::default().with_topics(topics).with_timeout_ms(client.timeout_ms());
        client.retry(|client| {
            let results = client.call_controller(&request)?.results;
            all_done(
                request.topics.len(),
                results.iter().map(|result| (result.error_code, &result.error_message)),
            )
        })
    }

    pub(super) fn delete(&self, client: &mut Client) -> Attempt {
        let names = Vec::from_iter(self.existing(client)?.keys().map(|name| own(name).into()));
        if names.is_empty() {
            return Ok(());
        }
        let request =
            DeleteTopicsRequest::default().with_topic_names(names).with_timeout_ms(client.timeout_ms());
        client.retry(|client| {
            let results = client.call_controller(&request)?.responses;
            let results = results.iter().map(|result| (result.error_code, &result.error_message));
            all_done(request.topic_names.len(), results)
        })
    }

    /// The last value of a name counts.
    fn settings(&self) -> Attempt<Vec<CreatableTopicConfig>> {
        let malformed = "requirement failed: Invalid topic config: all configs to be added must be in the format \"key=val\".";
        let mut settings = BTreeMap::new();
        for setting in &self.config {
            let (name, value) = setting
                .split_once('=')
                .filter(|(_, value)| !value.trim().is_empty())
                .ok_or_else(|| usage(malformed))?;
            settings.insert(name.trim(), value.trim());
        }
        let entry =
            |(name, value)| CreatableTopicConfig::default().with_name(own(name)).with_value(Some(own(value)));
        Ok(settings.into_iter().map(entry).collect())
    }

    /// The brokers of each partition.
    fn assignment(&self) -> Attempt<Vec<Vec<BrokerId>>> {
        let mut partitions: Vec<Vec<BrokerId>> = Vec::new();
        for list in self.replica_assignment.as_deref().unwrap_or_default().split_terminator(',') {
            let parse = |id: &str| id.parse().map_err(|_| usage(format!("For input string: \"{id}\"")));
            let ids: Vec<i32> = list.split(':').map(str::trim).map(parse).collect::<Attempt<_>>()?;
            let mut seen = BTreeSet::new();
            let repeated = BTreeSet::from_iter(ids.iter().filter(|id| !seen.insert(**id)));
            if !repeated.is_empty() {
                let repeated = joined(repeated, ",");
                return Err(usage(format!(
                    "Partition replica lists may not contain duplicate entries: {repeated}"
                )));
            }
            if partitions.first().is_some_and(|first| first.len() != ids.len()) {
                let (index, ids) = (partitions.len(), joined(ids, ", "));
                return Err(usage(format!("Partition {index} has different replication factor: [{ids}]")));
            }
            partitions.push(ids.into_iter().map(BrokerId).collect());
        }
        Ok(partitions)
    }
}

fn usage(why: impl Into<String>) -> Failure {
    Failure::Usage(why.into())
}

fn all_done<'a>(
    asked: usize,
    mut results: impl ExactSizeIterator<Item = (i16, &'a Option<StrBytes>)>,
) -> Attempt {
    if results.len() < asked {
        return Err(Failure::left_out("a topic"));
    }
    Ok(results.try_for_each(|(code, message)| Refusal::check(code, message.as_ref()))?)
}

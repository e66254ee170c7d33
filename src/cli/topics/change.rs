//! `--create`, `--alter` and `--delete`. All three send their request to the controller.

use std::collections::{BTreeMap, BTreeSet};

use super::Topics;
use crate::cli::action::usage;
use crate::cli::print::{joined, say};
use crate::client::{ApiError, Client, ToolError, ToolResult};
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
    pub(super) fn create(&self, client: &mut Client) -> ToolResult {
        let name = self.topic.as_deref().unwrap_or_default();
        let assignments = self.assignment()?.into_iter().zip(0..).map(|(brokers, index)| {
            CreatableReplicaAssignment::default().with_partition_index(index).with_broker_ids(brokers)
        });
        let configs = self.settings()?;
        if name.contains(['.', '_']) {
            say(COLLISION_WARNING);
        }
        let replication_factor = match self.replication_factor {
            None => -1,
            Some(replication_factor @ 1..=32767) => replication_factor as i16,
            Some(_) => return Err(usage("The replication factor must be between 1 and 32767 inclusive")),
        };
        if self.partitions.is_some_and(|count| count < 1) {
            return Err(usage("The partitions must be greater than 0"));
        }
        let topic = CreatableTopic::default()
            .with_name(own(name).into())
            .with_num_partitions(self.partitions.unwrap_or(-1))
            .with_replication_factor(replication_factor)
            .with_assignments(assignments.collect())
            .with_configs(configs);
        let request =
            CreateTopicsRequest::default().with_topics(vec![topic]).with_timeout_ms(client.timeout_ms());
        let created = client.retry(|client| {
            let results = client.call_controller(&request)?.topics;
            check_results(1, results.iter().map(|result| (result.error_code, &result.error_message)))
        });
        match created {
            Err(ToolError::Refused(ApiError { error: ResponseError::TopicAlreadyExists, .. }))
                if self.if_not_exists =>
            {
                Ok(())
            }
            Err(failure) => Err(failure),
            Ok(()) => {
                say(format!("Created topic {name}."));
                Ok(())
            }
        }
    }

    pub(super) fn alter(&self, client: &mut Client) -> ToolResult {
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
            check_results(
                request.topics.len(),
                results.iter().map(|result| (result.error_code, &result.error_message)),
            )
        })
    }

    pub(super) fn delete(&self, client: &mut Client) -> ToolResult {
        let names = Vec::from_iter(self.existing(client)?.keys().map(|name| own(name).into()));
        if names.is_empty() {
            return Ok(());
        }
        let request =
            DeleteTopicsRequest::default().with_topic_names(names).with_timeout_ms(client.timeout_ms());
        client.retry(|client| {
            let results = client.call_controller(&request)?.responses;
            let results = results.iter().map(|result| (result.error_code, &result.error_message));
            check_results(request.topic_names.len(), results)
        })
    }

    /// Parses the `--config` options. If a name is repeated, its last value wins.
    fn settings(&self) -> ToolResult<Vec<CreatableTopicConfig>> {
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

    /// Parses `--replica-assignment` into the brokers of each partition.
    fn assignment(&self) -> ToolResult<Vec<Vec<BrokerId>>> {
        let mut partitions: Vec<Vec<BrokerId>> = Vec::new();
        for list in self.replica_assignment.as_deref().unwrap_or_default().split_terminator(',') {
            let parse = |id: &str| id.parse().map_err(|_| usage(format!("For input string: \"{id}\"")));
            let ids: Vec<i32> = list.split(':').map(str::trim).map(parse).collect::<ToolResult<_>>()?;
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

/// Fails if the response has fewer results than `expected`, or with the first error among them.
fn check_results<'a>(
    expected: usize,
    mut results: impl ExactSizeIterator<Item = (i16, &'a Option<StrBytes>)>,
) -> ToolResult {
    if results.len() < expected {
        return Err(ToolError::missing_from_response("a topic"));
    }
    Ok(results.try_for_each(|(code, message)| ApiError::check(code, message.as_ref()))?)
}

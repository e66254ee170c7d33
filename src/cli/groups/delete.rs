//! `--delete` and `--delete-offsets`. Each group or partition succeeds or fails on its own.

use std::collections::{BTreeMap, BTreeSet};

use super::{Groups, say_error};
use crate::cli::print::Width::{AtLeast, Fixed};
use crate::cli::print::{joined, say, table};
use crate::client::{ApiError, Client, ToolError, ToolResult, TopicPartition, by_topic};
use crate::protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use crate::protocol::messages::{DeleteGroupsRequest, OffsetDeleteRequest};
use crate::protocol::{ResponseError, own};

type Results = BTreeMap<TopicPartition, Result<(), ApiError>>;

impl Groups {
    pub(super) fn delete(&self, client: &mut Client) -> ToolResult {
        let (mut deleted, mut failed) = (Vec::new(), Vec::new());
        for name in self.chosen_groups(client)? {
            match client.retry(|client| delete_group(client, &name)) {
                Ok(()) => deleted.push(format!("'{name}'")),
                Err(ToolError::Refused(why)) => {
                    failed.push(format!("* Group '{name}' could not be deleted due to: {why}"))
                }
                Err(failure) => return Err(failure),
            }
        }
        let deleted = joined(deleted, ", ");
        if failed.is_empty() {
            say(format!("Deletion of requested consumer groups ({deleted}) was successful."));
            return Ok(());
        }
        say_error("Deletion of some consumer groups failed:");
        failed.iter().for_each(say);
        if !deleted.is_empty() {
            say("");
            say(format!("These consumer groups were deleted successfully: {deleted}"));
        }
        Ok(())
    }

    pub(super) fn delete_offsets(&self, client: &mut Client) -> ToolResult {
        let group = &self.group[0];
        let (partitions, unknown_topics) = self.chosen_partitions(client)?;
        let results = match client.retry(|client| delete_offsets(client, group, &partitions)) {
            Ok(results) if results.values().all(Result::is_ok) => {
                say(format!("Request succeeded for deleting offsets from group {group}."));
                results
            }
            Ok(results) => {
                say_error("Encountered some partition-level error, see the follow-up details.");
                results
            }
            Err(ToolError::Refused(refusal)) => {
                say_error(&refusal.message);
                partitions.into_iter().map(|partition| (partition, Err(refusal.clone()))).collect()
            }
            Err(failure) => return Err(failure),
        };
        let status = |result: Result<(), ApiError>| {
            result.map_or_else(|why| format!("Error: {why}"), |()| "Successful".into())
        };
        let mut rows = Vec::from_iter(
            results
                .into_iter()
                .map(|(it, result)| [it.topic.to_string(), it.index.to_string(), status(result)]),
        );
        rows.extend(
            unknown_topics.into_iter().map(|(topic, refusal)| [topic, "-".into(), status(Err(refusal))]),
        );
        rows.sort_by(|a, b| a[0].cmp(&b[0]));
        say("");
        table([("TOPIC", AtLeast(15)), ("PARTITION", Fixed(10)), ("STATUS", Fixed(15))], rows.into_iter());
        Ok(())
    }
}

fn delete_group(client: &mut Client, name: &str) -> ToolResult {
    let request = DeleteGroupsRequest::default().with_groups_names(vec![own(name).into()]);
    let result = client
        .call_coordinator(name, &request)?
        .results
        .pop()
        .ok_or_else(|| ToolError::missing_from_response(name))?;
    Ok(ApiError::check(result.error_code, None)?)
}

fn delete_offsets(
    client: &mut Client,
    group: &str,
    partitions: &BTreeSet<TopicPartition>,
) -> ToolResult<Results> {
    let entry = |index| OffsetDeleteRequestPartition::default().with_partition_index(index);
    let topics = by_topic(partitions.iter().map(|partition| (partition, entry(partition.index))))
        .map(|(name, entries)| OffsetDeleteRequestTopic::default().with_name(name).with_partitions(entries));
    let request =
        OffsetDeleteRequest::default().with_group_id(own(group).into()).with_topics(topics.collect());
    let response = client.call_coordinator(group, &request)?;
    ApiError::check(response.error_code, None)?;
    let unanswered = || Err(ResponseError::UnknownServerError.into());
    let mut results =
        Results::from_iter(partitions.iter().map(|partition| (partition.clone(), unanswered())));
    for topic in response.topics {
        for result in topic.partitions {
            results.insert(
                TopicPartition::new(&topic.name, result.partition_index),
                ApiError::check(result.error_code, None),
            );
        }
    }
    Ok(results)
}

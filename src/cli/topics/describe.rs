//! `--describe`: prints a line for each topic, and one for each of its partitions.

use std::collections::{BTreeMap, BTreeSet};

use clap::Args;
use uuid::Uuid;

use super::{Topics, TopicsByName};
use crate::cli::print::{joined, say, say_fields};
use crate::client::{ApiError, Client, ResourceType, ToolError, ToolResult, TopicPartition};
use crate::config::Source;
use crate::protocol::messages::describe_configs_request::DescribeConfigsResource;
use crate::protocol::messages::describe_topic_partitions_request::{Cursor, TopicRequest};
use crate::protocol::messages::list_partition_reassignments_response::OngoingPartitionReassignment;
use crate::protocol::messages::metadata_response::MetadataResponsePartition;
use crate::protocol::messages::{
    BrokerId, DescribeConfigsRequest, DescribeTopicPartitionsRequest, ListPartitionReassignmentsRequest,
};
use crate::protocol::{ResponseError, decode_id, format_id, own};

const PARTITIONS_PER_PAGE: i32 = 2000;
/// Keeps a DescribeConfigs response, with all the configs of its topics, well within the limits of `protocol::decode`.
const TOPICS_PER_REQUEST: usize = 500;

#[derive(Args)]
pub(super) struct Filters {
    /// Describe only partitions with a copy that is not in sync
    #[arg(long, conflicts_with = "topics_with_overrides")]
    pub under_replicated_partitions: bool,

    /// Describe only partitions without a leader
    #[arg(long, conflicts_with = "topics_with_overrides")]
    pub unavailable_partitions: bool,

    /// Describe only partitions with fewer copies in sync than min.insync.replicas
    #[arg(long, conflicts_with = "topics_with_overrides")]
    pub under_min_isr_partitions: bool,

    /// Describe only partitions with just as many copies in sync as min.insync.replicas
    #[arg(long, conflicts_with = "topics_with_overrides")]
    pub at_min_isr_partitions: bool,

    /// Describe only topics with a setting that is not the default, without their partitions
    #[arg(long)]
    pub topics_with_overrides: bool,
}

impl Filters {
    fn picks_partitions(&self) -> bool {
        self.under_replicated_partitions
            || self.unavailable_partitions
            || self.under_min_isr_partitions
            || self.at_min_isr_partitions
    }

    fn shows(&self, in_sync: usize, replica_count: usize, min_in_sync: usize, has_leader: bool) -> bool {
        !self.picks_partitions() && !self.topics_with_overrides
            || self.under_replicated_partitions && in_sync < replica_count
            || self.unavailable_partitions && !has_leader
            || self.under_min_isr_partitions && (!has_leader || in_sync < min_in_sync)
            || self.at_min_isr_partitions && in_sync == min_in_sync
    }
}

#[derive(Default)]
struct Settings {
    overrides: BTreeSet<String>,
    min_in_sync: usize,
}

/// The eligible leader replicas of a partition, and the last known ones (KIP-966).
type Eligible = [String; 2];

impl Topics {
    pub(super) fn describe(&self, client: &mut Client) -> ToolResult {
        if self.if_exists && self.topic.is_some() && self.topic_id.is_some() {
            say(
                "Only topic id will be used when both --topic and --topic-id are specified and topicId is not \
                 Uuid.ZERO_UUID",
            );
        }
        let id = self.topic_id.as_deref().map(parse_id).transpose()?.filter(|id| !id.is_nil());
        let (topics, eligible) = match id {
            // Kafka's tool has no eligible replicas for a topic that it finds by id.
            Some(id) => (self.with_id(client, id)?, BTreeMap::new()),
            None => {
                let topics = self.existing(client)?;
                let page = self.partition_size_limit_per_response.unwrap_or(PARTITIONS_PER_PAGE);
                let eligible = eligible_replicas(client, &topics, page)?;
                (topics, eligible)
            }
        };
        let (settings, reassigning) = (settings(client, &topics)?, reassignments(client)?);
        let live = client.broker_ids()?;

        for (name, mut topic) in topics {
            ApiError::check(topic.error_code, None)?;
            let settings = settings.get(&name).ok_or_else(|| ToolError::missing_from_response(&name))?;
            let topic_name = own(&name).into();
            let key = |partition: &MetadataResponsePartition| {
                TopicPartition::new(&topic_name, partition.partition_index)
            };
            let replica_count = |partition: &MetadataResponsePartition| {
                replica_count(partition, reassigning.get(&key(partition)))
            };
            topic.partitions.sort_by_key(|partition| partition.partition_index);
            let is_plain = self.filters.topics_with_overrides && settings.overrides.is_empty();
            if !self.filters.picks_partitions() && !is_plain {
                let mut fields = vec![format!("Topic: {name}")];
                if !topic.topic_id.is_nil() {
                    fields.push(format!("TopicId: {}", format_id(topic.topic_id)));
                }
                fields.push(format!("PartitionCount: {}", topic.partitions.len()));
                fields.push(format!(
                    "ReplicationFactor: {}",
                    topic.partitions.first().map_or(0, replica_count)
                ));
                fields.push(format!("Configs: {}", joined(&settings.overrides, ",")));
                say_fields(&fields);
            }
            for partition in &topic.partitions {
                let leader = Some(partition.leader_id.0).filter(|id| live.contains(id));
                let in_sync = partition.isr_nodes.len();
                if self.filters.shows(
                    in_sync,
                    replica_count(partition),
                    settings.min_in_sync,
                    leader.is_some(),
                ) {
                    let key = key(partition);
                    print_partition(&name, partition, leader, reassigning.get(&key), eligible.get(&key));
                }
            }
        }
        Ok(())
    }

    fn with_id(&self, client: &mut Client, id: Uuid) -> ToolResult<TopicsByName> {
        let mut topics = self.visible(client)?;
        topics.retain(|_, topic| topic.topic_id == id);
        if topics.is_empty() && !self.if_exists {
            return Err(ToolError::Impossible(format!(
                "TopicId '{}' does not exist as expected",
                format_id(id)
            )));
        }
        Ok(topics)
    }
}

fn parse_id(text: &str) -> ToolResult<Uuid> {
    decode_id(text.trim_end_matches('='))
        .ok_or_else(|| ToolError::Usage(format!("'{text}' is not a topic id")))
}

fn print_partition(
    topic: &str,
    partition: &MetadataResponsePartition,
    leader: Option<i32>,
    reassignment: Option<&OngoingPartitionReassignment>,
    eligible: Option<&Eligible>,
) {
    let mut fields = vec![
        String::new(),
        format!("Topic: {topic}"),
        format!("Partition: {}", partition.partition_index),
        format!("Leader: {}", leader.map_or("none".into(), |id| id.to_string())),
        format!("Replicas: {}", ids(&partition.replica_nodes)),
        format!("Isr: {}", ids(&partition.isr_nodes)),
    ];
    if let Some(reassignment) = reassignment {
        fields.push(format!("Adding Replicas: {}", ids(&reassignment.adding_replicas)));
        fields.push(format!("Removing Replicas: {}", ids(&reassignment.removing_replicas)));
    }
    let [now, last_known] = eligible.map_or(["N/A"; 2], |lists| lists.each_ref().map(String::as_str));
    fields.extend([format!("Elr: {now}"), format!("LastKnownElr: {last_known}")]);
    say_fields(&fields);
}

fn ids(brokers: &[BrokerId]) -> String {
    joined(brokers.iter().map(|id| id.0), ",")
}

/// Returns the replication factor, which leaves out the replicas that a reassignment is still adding.
fn replica_count(
    partition: &MetadataResponsePartition,
    reassignment: Option<&OngoingPartitionReassignment>,
) -> usize {
    let adding = reassignment.map_or(&[][..], |reassignment| &reassignment.adding_replicas);
    partition.replica_nodes.iter().filter(|id| !adding.contains(id)).count()
}

fn settings(client: &mut Client, topics: &TopicsByName) -> ToolResult<BTreeMap<String, Settings>> {
    let resources = Vec::from_iter(topics.keys().map(|name| {
        DescribeConfigsResource::default()
            .with_resource_type(ResourceType::Topic as i8)
            .with_resource_name(own(name))
            .with_configuration_keys(None)
    }));
    let mut all = BTreeMap::<String, Settings>::new();
    for some in resources.chunks(TOPICS_PER_REQUEST) {
        let request = DescribeConfigsRequest::default().with_resources(some.into());
        for result in client.any_broker().call(&request)?.results {
            ApiError::check(result.error_code, result.error_message.as_ref())?;
            let settings = all.entry(result.resource_name.to_string()).or_default();
            for setting in result.configs {
                let (name, value) = (setting.name.as_str(), setting.value.as_deref().unwrap_or("null"));
                if name == "min.insync.replicas" {
                    settings.min_in_sync = value.parse().unwrap_or_default();
                }
                if setting.config_source != Source::Default as i8 {
                    settings.overrides.insert(format!("{name}={value}"));
                }
            }
        }
    }
    Ok(all)
}

/// Returns each partition's eligible leader replicas, or nothing if the broker lacks DescribeTopicPartitions.
fn eligible_replicas(
    client: &mut Client,
    topics: &TopicsByName,
    page: i32,
) -> ToolResult<BTreeMap<TopicPartition, Eligible>> {
    let mut eligible = BTreeMap::new();
    if topics.is_empty() || client.any_broker().version::<DescribeTopicPartitionsRequest>().is_none() {
        return Ok(eligible);
    }
    let names = topics.keys().map(|name| TopicRequest::default().with_name(own(name).into()));
    let mut request = DescribeTopicPartitionsRequest::default()
        .with_topics(names.collect())
        .with_response_partition_limit(page);
    // Each page has at least one partition. Bounding the pages by that count keeps a cursor that never ends from
    // hanging the tool or filling its memory.
    let expected: usize = topics.values().map(|topic| topic.partitions.len()).sum();
    for _ in 0..expected {
        let response = client.any_broker().call(&request)?;
        for topic in response.topics {
            ApiError::check(topic.error_code, None)?;
            let name = topic.name.unwrap_or_default();
            for partition in topic.partitions {
                let lists = [partition.eligible_leader_replicas, partition.last_known_elr];
                let lists = lists.map(|list| ids(&list.unwrap_or_default()));
                eligible.insert(TopicPartition::new(&name, partition.partition_index), lists);
            }
        }
        let Some(next) = response.next_cursor.filter(|_| eligible.len() < 2 * expected) else { break };
        request.topics.retain(|topic| topic.name >= next.topic_name);
        request.cursor = Some(
            Cursor::default().with_topic_name(next.topic_name).with_partition_index(next.partition_index),
        );
    }
    Ok(eligible)
}

/// Returns the ongoing reassignments, or nothing if the broker lacks the API or the user may not list them.
fn reassignments(client: &mut Client) -> ToolResult<BTreeMap<TopicPartition, OngoingPartitionReassignment>> {
    let mut reassigning = BTreeMap::new();
    if client.any_broker().version::<ListPartitionReassignmentsRequest>().is_none() {
        return Ok(reassigning);
    }
    let request =
        ListPartitionReassignmentsRequest::default().with_topics(None).with_timeout_ms(client.timeout_ms());
    let topics = client.retry(|client| {
        let response = client.call_controller(&request)?;
        if response.error_code != ResponseError::ClusterAuthorizationFailed.code() {
            ApiError::check(response.error_code, response.error_message.as_ref())?;
        }
        Ok(response.topics)
    })?;
    for topic in topics {
        let keyed =
            |it: OngoingPartitionReassignment| (TopicPartition::new(&topic.name, it.partition_index), it);
        reassigning.extend(topic.partitions.into_iter().map(keyed));
    }
    Ok(reassigning)
}

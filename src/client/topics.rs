//! Reads and sets the partition count and the settings of one topic.

use super::{ApiError, Client, ResourceType, ToolError, ToolResult};
use crate::config::{Overrides, Source};
use crate::protocol::messages::create_partitions_request::CreatePartitionsTopic;
use crate::protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use crate::protocol::messages::metadata_request::MetadataRequestTopic;
use crate::protocol::messages::{CreatePartitionsRequest, CreateTopicsRequest, MetadataRequest};
use crate::protocol::{ResponseError, own};

#[derive(Default)]
pub(crate) struct TopicSettings {
    /// The settings that were given for this topic.
    pub own: Overrides,
    /// Those and the ones that it inherits.
    pub in_force: Overrides,
}

impl Client {
    /// Returns `None` if there is no such topic.
    pub fn partition_count(&mut self, topic: &str) -> ToolResult<Option<usize>> {
        self.retry_reconnecting(|client| {
            let found = client.metadata(Some(&[topic]))?.topics.pop();
            let found = found.ok_or_else(|| ToolError::missing_from_response(topic))?;
            if found.error_code == ResponseError::UnknownTopicOrPartition.code() {
                return Ok(None);
            }
            ApiError::check(found.error_code, None)?;
            Ok(Some(found.partitions.len()))
        })
    }

    /// Asks for a topic as a producer does, so that the broker creates it if `auto.create.topics.enable` is on.
    pub fn auto_create(&mut self, topic: &str) -> ToolResult {
        let wanted = MetadataRequestTopic::default().with_name(Some(own(topic).into()));
        let request =
            MetadataRequest::default().with_topics(Some(vec![wanted])).with_allow_auto_topic_creation(true);
        self.retry_reconnecting(|client| client.bootstrap.call(&request).map(drop))
    }

    /// Returns false only if a broker says that `auto.create.topics.enable` is off. Not every user may ask.
    pub fn may_auto_create(&mut self) -> bool {
        let settings = self.resource_settings(ResourceType::Broker, &self.controller.to_string());
        let mut settings = settings.iter().flatten();
        !settings
            .any(|it| it.name.as_str() == "auto.create.topics.enable" && it.value.as_deref() == Some("false"))
    }

    pub fn topic_settings(&mut self, topic: &str) -> ToolResult<TopicSettings> {
        let mut settings = TopicSettings::default();
        for setting in
            self.retry_reconnecting(|client| client.resource_settings(ResourceType::Topic, topic))?
        {
            let Some(value) = setting.value else { continue };
            if setting.config_source == Source::Topic as i8 {
                settings.own.insert(setting.name.to_string(), value.to_string());
            }
            settings.in_force.insert(setting.name.to_string(), value.to_string());
        }
        Ok(settings)
    }

    /// Returns the new topic's partition count, and all the settings that the broker reports for it.
    pub fn create_topic(
        &mut self,
        topic: &str,
        partitions: Option<i32>,
        settings: &Overrides,
        validate_only: bool,
    ) -> ToolResult<(usize, Overrides)> {
        let configs = settings.iter().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(own(name)).with_value(Some(own(value)))
        });
        let wanted = CreatableTopic::default()
            .with_name(own(topic).into())
            .with_num_partitions(partitions.unwrap_or(-1))
            .with_replication_factor(-1)
            .with_configs(configs.collect());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![wanted])
            .with_timeout_ms(self.timeout_ms())
            .with_validate_only(validate_only);
        self.retry(|client| {
            let result = client.call_controller(&request)?.topics.pop();
            let result = result.ok_or_else(|| ToolError::missing_from_response(topic))?;
            ApiError::check(result.error_code, result.error_message.as_ref())?;
            let reported = result.configs.into_iter().flatten();
            let reported = reported.filter_map(|it| Some((it.name.to_string(), it.value?.to_string())));
            // A user who may not describe the topic's settings is not told its partition count either.
            let count = result.num_partitions.max(partitions.unwrap_or(1));
            Ok((count as usize, settings.clone().into_iter().chain(reported).collect()))
        })
    }

    pub fn grow_topic(&mut self, topic: &str, partitions: i32, validate_only: bool) -> ToolResult {
        let wanted = CreatePartitionsTopic::default()
            .with_name(own(topic).into())
            .with_count(partitions)
            .with_assignments(None);
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![wanted])
            .with_timeout_ms(self.timeout_ms())
            .with_validate_only(validate_only);
        self.retry(|client| {
            let result = client.call_controller(&request)?.results.pop();
            let result = result.ok_or_else(|| ToolError::missing_from_response(topic))?;
            Ok(ApiError::check(result.error_code, result.error_message.as_ref())?)
        })
    }

    /// Sets these settings, and leaves the topic's others as they are.
    pub fn configure_topic(&mut self, topic: &str, settings: &Overrides, validate_only: bool) -> ToolResult {
        let changes = || settings.iter().map(|(name, value)| (name.as_str(), Some(value.as_str())));
        self.retry_reconnecting(|client| {
            client.change_settings(ResourceType::Topic, topic, changes(), validate_only)
        })
    }
}

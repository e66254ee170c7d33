use std::collections::BTreeMap;

use pollster::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{ClientConfig, Offset};

use crate::consumer::list_of;
use crate::{Result, TIMEOUT};

pub struct Admin {
    client: AdminClient<DefaultClientContext>,
    options: AdminOptions,
}

impl Admin {
    pub fn connect(config: &ClientConfig) -> Result<Self> {
        Ok(Self { client: config.create()?, options: AdminOptions::new() })
    }

    pub fn list_topics(&self) -> Result<BTreeMap<String, usize>> {
        let metadata = self.client.inner().fetch_metadata(None, TIMEOUT)?;
        Ok(metadata.topics().iter().map(|topic| (topic.name().into(), topic.partitions().len())).collect())
    }

    pub fn create_topic(&self, topic: &str, partitions: i32) -> Result<()> {
        let topic = NewTopic::new(topic, partitions, TopicReplication::Fixed(-1));
        check(block_on(self.client.create_topics([&topic], &self.options))?)
    }

    pub fn set_partition_count(&self, topic: &str, partitions: i32) -> Result<()> {
        let count = NewPartitions::new(topic, partitions.try_into()?);
        check(block_on(self.client.create_partitions([&count], &self.options))?)
    }

    pub fn delete_topic(&self, topic: &str) -> Result<()> {
        check(block_on(self.client.delete_topics(&[topic], &self.options))?)
    }

    pub fn topic_setting(&self, topic: &str, name: &str) -> Result<Option<String>> {
        let resource = ResourceSpecifier::Topic(topic);
        let settings = block_on(self.client.describe_configs([&resource], &self.options))?.remove(0)?;
        Ok(settings.get(name).and_then(|entry| entry.value.clone()))
    }

    pub fn set_topic_setting(&self, topic: &str, name: &str, value: &str) -> Result<()> {
        let change = AlterConfig::new(ResourceSpecifier::Topic(topic)).set(name, value);
        check(block_on(self.client.alter_configs([&change], &self.options))?)
    }

    pub fn list_groups(&self) -> Result<Vec<String>> {
        let list = self.client.inner().fetch_group_list(None, TIMEOUT)?;
        Ok(list.groups().iter().map(|group| group.name().into()).collect())
    }

    pub fn describe_group(&self, group: &str) -> Result<Vec<String>> {
        let list = self.client.inner().fetch_group_list(Some(group), TIMEOUT)?;
        let members = list.groups().iter().flat_map(|group| group.members());
        Ok(members.map(|member| member.client_id().into()).collect())
    }

    pub fn delete_group(&self, group: &str) -> Result<()> {
        check(block_on(self.client.delete_groups(&[group], &self.options))?)
    }

    pub fn delete_records(&self, topic: &str, partition: i32, offset: i64) -> Result<()> {
        let before = list_of(topic, partition, Offset::Offset(offset))?;
        Ok(block_on(self.client.delete_records(&before, &self.options))?.elements()[0].error()?)
    }
}

fn check<T>(results: Vec<std::result::Result<T, (T, RDKafkaErrorCode)>>) -> Result<()> {
    results.into_iter().try_for_each(|result| result.map(drop).map_err(|(_, code)| code.into()))
}

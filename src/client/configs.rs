//! Reads and changes the settings of topics, brokers, groups and the other things that Kafka calls config resources.

use std::collections::BTreeSet;

use super::{ApiError, Client, Connection, ToolError, ToolResult};
use crate::protocol::messages::describe_configs_request::DescribeConfigsResource;
use crate::protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use crate::protocol::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use crate::protocol::messages::{
    DescribeConfigsRequest, IncrementalAlterConfigsRequest, ListConfigResourcesRequest,
};
use crate::protocol::{ResponseError, own};

const SET: i8 = 0;
const DELETE: i8 = 1;

/// The numbers are the protocol's codes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ResourceType {
    Topic = 2,
    Broker = 4,
    BrokerLogger = 8,
    ClientMetrics = 16,
    Group = 32,
}

impl Client {
    /// Returns all of a resource's settings with their synonyms, sorted by name.
    pub fn resource_settings(
        &mut self,
        kind: ResourceType,
        name: &str,
    ) -> ToolResult<Vec<DescribeConfigsResourceResult>> {
        let resource = DescribeConfigsResource::default()
            .with_resource_type(kind as i8)
            .with_resource_name(own(name))
            .with_configuration_keys(None);
        let request =
            DescribeConfigsRequest::default().with_resources(vec![resource]).with_include_synonyms(true);
        self.retry(|client| {
            let result = client.owner_of(kind, name)?.call(&request)?.results.pop();
            let mut result = result.ok_or_else(|| ToolError::missing_from_response(name))?;
            ApiError::check(result.error_code, result.error_message.as_ref())?;
            result.configs.sort_by(|one, other| one.name.cmp(&other.name));
            Ok(result.configs)
        })
    }

    /// Makes all of the changes or none. A setting without a value is deleted.
    pub fn change_settings<'a>(
        &mut self,
        kind: ResourceType,
        name: &str,
        changes: impl Iterator<Item = (&'a str, Option<&'a str>)>,
        validate_only: bool,
    ) -> ToolResult {
        let changes = changes.map(|(name, value)| {
            let operation = if value.is_some() { SET } else { DELETE };
            AlterableConfig::default()
                .with_name(own(name))
                .with_config_operation(operation)
                .with_value(value.map(own))
        });
        let resource = AlterConfigsResource::default()
            .with_resource_type(kind as i8)
            .with_resource_name(own(name))
            .with_configs(changes.collect());
        let request = IncrementalAlterConfigsRequest::default()
            .with_resources(vec![resource])
            .with_validate_only(validate_only);
        self.retry(|client| {
            let result = client.owner_of(kind, name)?.call(&request)?.responses.pop();
            let result = result.ok_or_else(|| ToolError::missing_from_response(name))?;
            Ok(ApiError::check(result.error_code, result.error_message.as_ref())?)
        })
    }

    /// Returns the names of the groups, or of the subscriptions to client metrics, that have settings.
    pub fn resource_names(&mut self, kind: ResourceType) -> ToolResult<BTreeSet<String>> {
        let request = match self.bootstrap.version::<ListConfigResourcesRequest>() {
            Some(1..) => ListConfigResourcesRequest::default().with_resource_types(vec![kind as i8]),
            // Version 0 lists client metrics alone.
            Some(0) if kind == ResourceType::ClientMetrics => ListConfigResourcesRequest::default(),
            _ => return Err(ApiError::from(ResponseError::UnsupportedVersion).into()),
        };
        let response = self.bootstrap.call(&request)?;
        ApiError::check(response.error_code, None)?;
        Ok(response.config_resources.iter().map(|resource| resource.resource_name.to_string()).collect())
    }

    /// One broker's settings are known to that broker alone. Any broker answers for the rest.
    fn owner_of(&mut self, kind: ResourceType, name: &str) -> ToolResult<&mut Connection> {
        match (kind, name.parse()) {
            (ResourceType::Broker | ResourceType::BrokerLogger, Ok(id)) => {
                if !self.broker_ids()?.contains(&id) {
                    return Err(ToolError::Impossible(format!("No broker with the id {id} is running")));
                }
                self.broker(id)
            }
            _ => Ok(&mut self.bootstrap),
        }
    }
}

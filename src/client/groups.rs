//! Lists a cluster's groups.

use std::collections::BTreeMap;

use super::{ApiError, Client, ToolResult};
use crate::protocol::messages::ListGroupsRequest;
use crate::protocol::messages::list_groups_response::ListedGroup;

impl Client {
    /// Lists the groups of every type. It asks every broker, because each knows only the groups that it coordinates.
    pub fn groups(&mut self) -> ToolResult<BTreeMap<String, ListedGroup>> {
        self.retry(|client| {
            let mut groups = BTreeMap::new();
            for id in client.broker_ids()? {
                let response = client.broker(id)?.call(&ListGroupsRequest::default())?;
                ApiError::check(response.error_code, None)?;
                groups.extend(response.groups.into_iter().map(|group| (group.group_id.to_string(), group)));
            }
            Ok(groups)
        })
    }

    /// Lists the consumer groups. It leaves out share and streams groups, and those of other protocols such as Connect's.
    pub fn consumer_groups(&mut self) -> ToolResult<BTreeMap<String, ListedGroup>> {
        let mut groups = self.groups()?;
        groups.retain(|_, group| matches!(group.protocol_type.as_str(), "" | "consumer"));
        Ok(groups)
    }
}

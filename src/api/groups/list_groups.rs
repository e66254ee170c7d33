//! ListGroups (key 16). An empty filter lets everything through.

use std::collections::HashSet;

use kafka_protocol::messages::{ListGroupsRequest, ListGroupsResponse};

use crate::api::Context;
use crate::auth::{Operation, Resource};

pub(in crate::api) async fn handle(cx: &Context<'_>, request: ListGroupsRequest) -> ListGroupsResponse {
    let states: HashSet<String> =
        request.states_filter.iter().map(|state| state.trim().to_lowercase()).collect();
    let types: HashSet<String> = request.types_filter.iter().map(|kind| kind.to_lowercase()).collect();
    let passes =
        |filter: &HashSet<String>, value: &str| filter.is_empty() || filter.contains(&value.to_lowercase());
    let mut listed = Vec::new();
    for groups in
        cx.node().groups.shards().iter().filter_map(|shard| cx.coordinated(shard).ok()?.machine().ok())
    {
        listed.extend(
            groups
                .list()
                .filter(|group| passes(&states, &group.group_state) && passes(&types, &group.group_type)),
        );
    }
    if !cx.allows(Operation::Describe, Resource::Cluster) {
        listed.retain(|group| cx.allows(Operation::Describe, Resource::Group(&group.group_id)));
    }
    ListGroupsResponse::default().with_groups(listed)
}

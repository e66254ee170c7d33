//! ListPartitionReassignments (key 46). With one copy of the data, no move is ever under way.

use crate::api::Context;
use crate::protocol::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};

pub(in crate::api) async fn handle(
    _: &Context<'_>,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    ListPartitionReassignmentsResponse::default().with_error_message(None)
}

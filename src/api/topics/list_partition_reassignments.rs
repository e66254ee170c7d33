//! ListPartitionReassignments (key 46). The brokers share one copy of the data, so no reassignment is ever in progress.

use crate::api::Context;
use crate::protocol::messages::{ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse};

pub(in crate::api) async fn handle(
    _: &Context<'_>,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    ListPartitionReassignmentsResponse::default().with_error_message(None)
}

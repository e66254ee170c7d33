//! CreatePartitions (key 37). A topic can only grow.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use kafka_protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::ids;
use crate::api::errors::Refusal;
use crate::api::{Context, repeated};
use crate::auth::{Operation, Resource};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let repeats = repeated(request.topics.iter().map(|topic| &topic.name));
    let grow = |topic: &CreatePartitionsTopic| {
        cx.authorize(Operation::Alter, Resource::Topic(&topic.name))?;
        let assignments: Option<Vec<_>> =
            topic.assignments.as_ref().map(|all| all.iter().map(|one| ids(&one.broker_ids)).collect());
        cx.cluster()
            .add_partitions(&topic.name, topic.count, assignments.as_deref(), request.validate_only)
            .map_err(Refusal::from)
    };
    let answer_all = || {
        let refused =
            repeats.iter().map(|name| (*name, Err(Refusal::invalid_request("Duplicate topic name."))));
        let grown = request
            .topics
            .iter()
            .filter(|topic| !repeats.contains(&topic.name))
            .map(|topic| (&topic.name, grow(topic)));
        let results = refused.chain(grown).map(|(name, outcome)| {
            let (code, message) = Refusal::fields(&outcome);
            CreatePartitionsTopicResult::default()
                .with_name(name.clone())
                .with_error_code(code)
                .with_error_message(message)
        });
        results.collect()
    };
    CreatePartitionsResponse::default().with_results(cx.gate().slow(answer_all).await)
}

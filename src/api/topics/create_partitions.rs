//! CreatePartitions (key 37). A topic can only grow.

use super::ids;
use crate::api::errors::ApiError;
use crate::api::{Context, repeated};
use crate::metadata::Controller;
use crate::protocol::messages::create_partitions_request::CreatePartitionsTopic;
use crate::protocol::messages::create_partitions_response::CreatePartitionsTopicResult;
use crate::protocol::messages::{CreatePartitionsRequest, CreatePartitionsResponse};
use crate::security::{Operation, Resource};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    controller: &Controller,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let repeats = repeated(request.topics.iter().map(|topic| &topic.name));
    let duplicate = || Err(ApiError::invalid_request("Duplicate topic name."));
    let mut outcomes = Vec::from_iter(repeats.iter().map(|name| (*name, duplicate())));
    for topic in &request.topics {
        if !repeats.contains(&topic.name) {
            outcomes.push((&topic.name, grow(cx, controller, topic, request.validate_only).await));
        }
    }
    let results = outcomes.into_iter().map(|(name, outcome)| {
        let (code, message) = ApiError::fields(&outcome);
        CreatePartitionsTopicResult::default()
            .with_name(name.clone())
            .with_error_code(code)
            .with_error_message(message)
    });
    CreatePartitionsResponse::default().with_results(results.collect())
}

async fn grow(
    cx: &Context<'_>,
    controller: &Controller,
    topic: &CreatePartitionsTopic,
    validate_only: bool,
) -> Result<(), ApiError> {
    cx.authorize(Operation::Alter, Resource::Topic(&topic.name))?;
    let assignments: Option<Vec<_>> =
        topic.assignments.as_ref().map(|all| all.iter().map(|one| ids(&one.broker_ids)).collect());
    Ok(controller.add_partitions(&topic.name, topic.count, assignments.as_deref(), validate_only).await?)
}

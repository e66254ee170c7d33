//! DeleteTopics (key 20). From version 6 a topic may be named by its id.

use uuid::Uuid;

use crate::api::errors::Refusal;
use crate::api::{Context, distinct, repeated};
use crate::coordinator::Coordinators;
use crate::metadata::AdminError;
use crate::protocol::ResponseError;
use crate::protocol::messages::delete_topics_response::DeletableTopicResult;
use crate::protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse, TopicName};
use crate::security::{Operation, Resource};

type Reference = (Option<TopicName>, Uuid);

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    coordinators: &Coordinators,
    request: DeleteTopicsRequest,
) -> DeleteTopicsResponse {
    let by_name = request.topic_names.into_iter().map(|name| (Some(name), Uuid::nil()));
    let named: Vec<Reference> =
        by_name.chain(request.topics.into_iter().map(|topic| (topic.name, topic.topic_id))).collect();
    let repeats = repeated(&named);
    let mut outcomes: Vec<(Reference, Result<(), Refusal>)> = Vec::new();
    for reference in distinct(&named) {
        let found = if repeats.contains(reference) {
            Err(Refusal::invalid_request("Duplicate topic."))
        } else {
            find(cx, reference)
        };
        outcomes.push(match found {
            Ok(found) => authorize_found(cx, reference, found),
            Err(refusal) => (reference.clone(), Err(refusal)),
        });
    }

    let named_both_ways =
        repeated(outcomes.iter().filter(|(_, found)| found.is_ok()).map(|((_, id), _)| *id));
    let mut seen = std::collections::HashSet::new();
    outcomes.retain_mut(|((_, id), outcome)| {
        if outcome.is_ok() && named_both_ways.contains(id) {
            *outcome = Err(Refusal::invalid_request(
                "The provided topic name maps to an ID that was already supplied.",
            ));
            return seen.insert(*id);
        }
        true
    });

    let mut doomed: Vec<_> = outcomes.iter_mut().filter(|(_, outcome)| outcome.is_ok()).collect();
    let ids: Vec<Uuid> = doomed.iter().map(|((_, id), _)| *id).collect();
    let deleted = coordinators.delete_topics(&ids).await;
    doomed
        .iter_mut()
        .zip(deleted)
        .for_each(|((_, outcome), deleted)| *outcome = deleted.map_err(Refusal::from));

    let results = outcomes.into_iter().map(|((name, id), outcome)| {
        let (code, message) = Refusal::fields(&outcome);
        DeletableTopicResult::default()
            .with_name(name)
            .with_topic_id(id)
            .with_error_code(code)
            .with_error_message(message)
    });
    DeleteTopicsResponse::default().with_responses(results.collect())
}

/// Whoever may delete on the cluster needs no right to a topic.
fn authorize(cx: &Context<'_>, operation: Operation, name: &str) -> Result<(), ResponseError> {
    if cx.allows(Operation::Delete, Resource::Cluster) {
        Ok(())
    } else {
        cx.authorize(operation, Resource::Topic(name))
    }
}

/// A refusal tells the name behind an id only to those who may describe the topic.
fn authorize_found(
    cx: &Context<'_>,
    asked: &Reference,
    found: Reference,
) -> (Reference, Result<(), Refusal>) {
    let name = found.0.clone().unwrap_or_default();
    let allowed = authorize(cx, Operation::Delete, &name);
    let may_know =
        allowed.is_ok() || asked.0.is_none() && cx.allows(Operation::Describe, Resource::Topic(&name));
    (if may_know { found } else { asked.clone() }, allowed.map_err(Refusal::denied))
}

/// Gives both the name and the id.
fn find(cx: &Context<'_>, (name, id): &Reference) -> Result<Reference, Refusal> {
    if !cx.config().can_delete_topics {
        let error =
            if cx.version < 3 { ResponseError::InvalidRequest } else { ResponseError::TopicDeletionDisabled };
        return Err(Refusal::new(error, "Topic deletion is disabled by delete.topic.enable."));
    }
    let topic = match (name, id.is_nil()) {
        (Some(name), true) => {
            authorize(cx, Operation::Describe, name).map_err(Refusal::denied)?;
            cx.replicas().topic(name).ok_or(AdminError::UnknownTopic)?
        }
        (None, false) => {
            let unknown =
                || Refusal::new(ResponseError::UnknownTopicId, "This server does not host this topic ID.");
            cx.replicas().topic_by_id(*id).ok_or_else(unknown)?
        }
        _ => return Err(Refusal::invalid_request("Specify either a topic name or a topic id.")),
    };
    Ok((Some(topic.name.clone()), topic.id))
}

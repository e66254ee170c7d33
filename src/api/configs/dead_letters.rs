//! The broker writes a group's dead letters on behalf of whoever asks for them, so that takes the rights that it
//! would take to move the records by hand. Kafka asks for none.

use kafka_protocol::ResponseError;

use super::alter::{Edit, SET};
use crate::api::{Context, distinct};
use crate::auth::{Operation, Resource};
use crate::cluster::Shard;
use crate::config::Values;
use crate::wire::own;

pub(super) fn authorize(cx: &Context<'_>, group_id: &str, edit: &Edit<'_>) -> Result<(), ResponseError> {
    let value = edit.value.unwrap_or_default().trim();
    match edit.name {
        _ if edit.operation != SET || !cx.node().authorizer.is_on() => Ok(()),
        "errors.deadletterqueue.topic.name" if !value.is_empty() => {
            authorize_writing(cx, value).and_then(|()| authorize_reading(cx, group_id))
        }
        "errors.deadletterqueue.copy.record.enable" if value.eq_ignore_ascii_case("true") => {
            authorize_reading(cx, group_id)
        }
        _ => Ok(()),
    }
}

fn authorize_writing(cx: &Context<'_>, topic: &str) -> Result<(), ResponseError> {
    cx.authorize(Operation::Write, Resource::Topic(topic))?;
    let would_create = cx.cluster().config().is_on("errors.deadletterqueue.auto.create.topics.enable")
        && cx.cluster().topic(topic).is_none();
    if would_create { cx.authorize_creating(topic) } else { Ok(()) }
}

fn authorize_reading(cx: &Context<'_>, group_id: &str) -> Result<(), ResponseError> {
    let (group, shares) = (own(group_id), cx.node().shares.shard(group_id).map(Shard::machine).transpose()?);
    let ids = distinct(shares.iter().flat_map(|shares| shares.keys_of(&group)).map(|key| key.topic));
    drop(shares);
    let mut topics = ids.into_iter().filter_map(|id| cx.cluster().topic_by_id(id));
    topics.try_for_each(|topic| cx.authorize(Operation::Read, Resource::Topic(&topic.name)))
}

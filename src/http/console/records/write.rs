//! Producing a record, and sending a stored one again. Both pass the checks that a client's record does.

use axum::response::Redirect;
use murmur2::{KAFKA_SEED, murmur2};
use serde::Deserialize;

use super::{find, letters};
use crate::http::Visitor;
use crate::http::console::links;
use crate::http::console::page::{Done, Form, Problem, number};
use crate::http::extract::Path;
use crate::record::{BatchBuilder, Headers};
use crate::replica::{AppendError, LeaderAppend};
use crate::security::Operation;

struct NewRecord<'a> {
    partition: Option<i32>,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: Vec<(&'a [u8], Option<&'a [u8]>)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::http::console) struct Typed {
    partition: String,
    key: String,
    value: String,
    /// `name=value`, one to a line.
    headers: String,
    hex: Option<String>,
    tombstone: Option<String>,
}

pub(in crate::http::console) async fn produce(
    visitor: Visitor,
    Path(name): Path<String>,
    Form(typed): Form<Typed>,
) -> Done {
    let bytes = |label: &str, text: &str| match typed.hex {
        // A browser sends each line break as CRLF.
        None => Ok(text.replace("\r\n", "\n").into_bytes()),
        Some(_) => hex::decode(String::from_iter(text.split_whitespace()))
            .map_err(|error| Problem::refused(format!("The {label} is not hex: {error}."))),
    };
    let (key, value) = (bytes("key", &typed.key)?, bytes("value", &typed.value)?);
    let headers =
        typed.headers.lines().filter(|line| !line.trim().is_empty()).map(|line| match line.split_once('=') {
            Some((name, value)) => (name.trim().as_bytes(), Some(value.trim().as_bytes())),
            None => (line.trim().as_bytes(), None),
        });
    let record = NewRecord {
        partition: number("The partition", &typed.partition)?,
        key: Some(&key[..]).filter(|key| !key.is_empty()),
        value: typed.tombstone.is_none().then_some(&value),
        headers: headers.collect(),
    };
    append(&visitor, &name, record).await
}

#[derive(Deserialize)]
pub(in crate::http::console) struct Resending {
    partition: i32,
    offset: i64,
    to: String,
}

/// It loses the headers that tell why it was a dead letter.
pub(in crate::http::console) async fn resend(
    visitor: Visitor,
    Path(name): Path<String>,
    Form(asked): Form<Resending>,
) -> Done {
    let topic = visitor.topic(&name, Operation::Read)?;
    let found = visitor.work(|_| find(&topic, asked.partition, asked.offset, visitor.clock())).await?;
    if found.offset.0 != asked.offset || found.is_unreadable {
        return Err(Problem::not_found(format!(
            "The record at offset {} is gone, or cannot be read.",
            asked.offset
        )));
    }
    let headers = Headers::new(&found.headers).filter(|(name, _)| !letters::tells_of_failure(name)).collect();
    let record =
        NewRecord { partition: None, key: found.key.as_deref(), value: found.value.as_deref(), headers };
    append(&visitor, asked.to.trim(), record).await
}

async fn append(visitor: &Visitor, name: &str, record: NewRecord<'_>) -> Done {
    let topic = visitor.topic(name, Operation::Write)?;
    if topic.is_internal() {
        return Err(Problem::refused(format!("{name} is internal: only the broker writes to it.")));
    }
    // Where Java's producer puts it.
    let hash = record.key.map_or_else(|| fastrand::u32(..), |key| murmur2(key, KAFKA_SEED));
    let index = record.partition.unwrap_or((hash & 0x7fff_ffff) as i32 % topic.partitions.len() as i32);
    let partition = topic
        .partition(index)
        .ok_or_else(|| Problem::refused(format!("{name} has no partition {index}.")))?;
    let mut builder = BatchBuilder::new(visitor.clock().timestamp());
    builder.push_with_headers(record.key, record.value, &record.headers);
    let appended =
        partition.append_outside_transaction(LeaderAppend::from_this_process(builder.finish())).await;
    let appended = appended.map_err(|error| match error {
        AppendError::NotLeader | AppendError::NotEnoughReplicas => {
            Problem::refused(format!("Too few of the brokers of partition {index} are running."))
        }
        AppendError::Log(error) => error.into(),
        error => Problem::refused(format!("The topic refuses it: {error}.")),
    })?;
    if let Some(offset) = appended.must_sync_to {
        partition.sync_to(offset).await?;
    }
    Ok(Redirect::to(&links::record(name, index, appended.base_offset.0)))
}

//! The forms that produce a record and resend a stored one. Both records go through the same validation as a client's.

use axum::response::Redirect;
use murmur2::{KAFKA_SEED, murmur2};
use serde::Deserialize;

use super::{dead_letters, find};
use crate::http::HttpContext;
use crate::http::console::links;
use crate::http::console::page::{ErrorPage, Form, FormResult, number};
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
pub(in crate::http::console) struct ProduceForm {
    partition: String,
    key: String,
    value: String,
    /// The headers as `name=value`, one to a line.
    headers: String,
    hex: Option<String>,
    tombstone: Option<String>,
}

pub(in crate::http::console) async fn produce(
    cx: HttpContext,
    Path(name): Path<String>,
    Form(form): Form<ProduceForm>,
) -> FormResult {
    let bytes = |label: &str, text: &str| match form.hex {
        // A browser sends each line break as CRLF.
        None => Ok(text.replace("\r\n", "\n").into_bytes()),
        Some(_) => hex::decode(String::from_iter(text.split_whitespace()))
            .map_err(|error| ErrorPage::refused(format!("The {label} is not hex: {error}."))),
    };
    let (key, value) = (bytes("key", &form.key)?, bytes("value", &form.value)?);
    let headers =
        form.headers.lines().filter(|line| !line.trim().is_empty()).map(|line| match line.split_once('=') {
            Some((name, value)) => (name.trim().as_bytes(), Some(value.trim().as_bytes())),
            None => (line.trim().as_bytes(), None),
        });
    let record = NewRecord {
        partition: number("The partition", &form.partition)?,
        key: Some(&key[..]).filter(|key| !key.is_empty()),
        value: form.tombstone.is_none().then_some(&value),
        headers: headers.collect(),
    };
    append(&cx, &name, record).await
}

#[derive(Deserialize)]
pub(in crate::http::console) struct ResendForm {
    partition: i32,
    offset: i64,
    to: String,
}

/// Copies a stored record to a topic, without the headers that say why it was a dead letter.
pub(in crate::http::console) async fn resend(
    cx: HttpContext,
    Path(name): Path<String>,
    Form(form): Form<ResendForm>,
) -> FormResult {
    let topic = cx.topic(&name, Operation::Read)?;
    let found = cx.work(|_| find(&topic, form.partition, form.offset, cx.clock())).await?;
    if found.offset.0 != form.offset || found.is_unreadable {
        return Err(ErrorPage::not_found(format!(
            "The record at offset {} is gone, or cannot be read.",
            form.offset
        )));
    }
    let headers =
        Headers::new(&found.headers).filter(|(name, _)| !dead_letters::is_dead_letter_header(name)).collect();
    let record =
        NewRecord { partition: None, key: found.key.as_deref(), value: found.value.as_deref(), headers };
    append(&cx, form.to.trim(), record).await
}

async fn append(cx: &HttpContext, name: &str, record: NewRecord<'_>) -> FormResult {
    let topic = cx.topic(name, Operation::Write)?;
    if topic.is_internal() {
        return Err(ErrorPage::refused(format!("{name} is internal: only the broker writes to it.")));
    }
    // A record with a key goes to the partition that Java's producer would choose.
    let hash = record.key.map_or_else(|| fastrand::u32(..), |key| murmur2(key, KAFKA_SEED));
    let index = record.partition.unwrap_or((hash & 0x7fff_ffff) as i32 % topic.partitions.len() as i32);
    let partition = topic
        .partition(index)
        .ok_or_else(|| ErrorPage::refused(format!("{name} has no partition {index}.")))?;
    let mut builder = BatchBuilder::new(cx.clock().timestamp());
    builder.push_with_headers(record.key, record.value, &record.headers);
    let appended =
        partition.append_outside_transaction(LeaderAppend::from_this_process(builder.finish())).await;
    let appended = appended.map_err(|error| match error {
        AppendError::NotLeader | AppendError::NotEnoughReplicas => {
            ErrorPage::refused(format!("Too few of the brokers of partition {index} are running."))
        }
        AppendError::Log(error) => error.into(),
        error => ErrorPage::refused(format!("The topic refuses it: {error}.")),
    })?;
    if let Some(offset) = appended.must_sync_to {
        partition.sync_to(offset).await?;
    }
    Ok(Redirect::to(&links::record(name, index, appended.base_offset.0)))
}

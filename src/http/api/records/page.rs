//! One answer to a GET of records: what the query asks for, and what has been found so far.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use uuid::Uuid;

use super::unreadable;
use crate::http::cluster::logs::ReadError;
use crate::http::records::{Direction, PartitionCursor, PartitionLog, StoredRecord, VisibleSchemas, visit};
use crate::http::{HttpContext, HttpError};
use crate::protocol::Offset;
use crate::record_json::{Part, UnderSchema, to_json};
use crate::replica::Topic;
use crate::schema::Json;
use crate::storage::{LogError, Visibility};

const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 100_000;
/// A page ends with the record that takes it past this size.
const MAX_PAGE_BYTES: usize = 16 << 20;
const DEFAULT_TIMEOUT_MS: u64 = 30_000;
const MAX_TIMEOUT_MS: u64 = 600_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::http::api) struct RecordsQuery {
    partition: Option<u32>,
    offset: Option<u64>,
    limit: Option<usize>,
    key: Option<String>,
    contains: Option<String>,
    #[serde(default)]
    pub(super) min: usize,
    timeout_ms: Option<u64>,
    /// The next offset of each partition, as in `0.17_1.4` for offset 17 of partition 0 and offset 4 of partition 1.
    cursor: Option<String>,
}

impl RecordsQuery {
    pub(super) fn timeout(&self) -> Result<Duration, HttpError> {
        match self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS) {
            ms @ ..=MAX_TIMEOUT_MS => Ok(Duration::from_millis(ms)),
            _ => Err(HttpError::new(400, format!("timeout_ms may be at most {MAX_TIMEOUT_MS}"))),
        }
    }

    fn limit(&self) -> Result<usize, HttpError> {
        let limit = self.limit.unwrap_or(self.min.max(DEFAULT_LIMIT));
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(HttpError::new(400, format!("limit must be from 1 to {MAX_LIMIT}, and min no more")));
        }
        if self.min > limit {
            return Err(HttpError::new(400, format!("min ({}) is more than limit ({limit})", self.min)));
        }
        Ok(limit)
    }

    fn positions(&self) -> Result<BTreeMap<i32, Offset>, HttpError> {
        let position = |entry: &str| {
            let (partition, offset) = entry.split_once('.')?;
            Some((partition.parse().ok()?, Offset(offset.parse().ok()?)))
        };
        let entries = self.cursor.as_deref().unwrap_or_default().split_terminator('_');
        let positions: Option<_> = entries.map(position).collect();
        positions.ok_or_else(|| HttpError::new(400, r#"cursor must be the "next" of an earlier answer"#))
    }

    fn matches(&self, record: &StoredRecord, schemas: &VisibleSchemas<'_>) -> bool {
        let has_key = |wanted: &str| {
            let Some(key) = &record.key else { return false };
            match schemas.decode(key, &record.schema_headers(), Part::Key) {
                Some(UnderSchema { decoded: Ok(decoded), .. }) => {
                    decoded.json.as_str() == Some(wanted)
                        || Json::parse(wanted).is_ok_and(|wanted| wanted.means_the_same_as(&decoded.json))
                }
                _ => key == wanted,
            }
        };
        let contains = |text: &str| {
            Part::BOTH.into_iter().any(|part| schemas.has_text(record, part, |it| it.contains(text)))
        };
        self.key.as_deref().is_none_or(has_key) && self.contains.as_deref().is_none_or(contains)
    }
}

/// How far a turn of reading has come.
pub(super) enum Reached {
    /// The end of the committed records.
    End,
    Middle,
    /// A partition whose leader gives no answer, for this reason.
    Gap(String),
}

pub(super) struct Page<'a> {
    query: &'a RecordsQuery,
    limit: usize,
    /// The topic that has been read so far. A topic that replaces it under the same name is read from the start.
    topic_id: Option<Uuid>,
    positions: BTreeMap<i32, Offset>,
    count: usize,
    /// The records as JSON, with commas between them.
    text: String,
}

impl<'a> Page<'a> {
    pub fn new(query: &'a RecordsQuery) -> Result<Self, HttpError> {
        let (limit, positions) = (query.limit()?, query.positions()?);
        Ok(Self { query, limit, topic_id: None, positions, count: 0, text: String::new() })
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    pub fn is_full(&self) -> bool {
        self.count == self.limit || self.size() > MAX_PAGE_BYTES
    }

    /// Reads on for a short time.
    pub fn read_more(&mut self, cx: &HttpContext, topic: &Arc<Topic>) -> Result<Reached, HttpError> {
        if self.topic_id.is_some_and(|id| id != topic.id) {
            *self = Self { positions: BTreeMap::new(), ..Self::new(self.query)? };
        }
        self.topic_id = Some(topic.id);
        if let Some(index) = self.query.partition.filter(|index| *index as usize >= topic.partitions.len()) {
            return Err(HttpError::new(404, format!("{} has no partition {index}", topic.name.as_str())));
        }
        match self.scan(cx, topic) {
            Ok(is_at_end) => Ok(if is_at_end? { Reached::End } else { Reached::Middle }),
            // The caller finds the topic gone when it looks again.
            Err(ReadError::Log(LogError::Deleted)) => Ok(Reached::Middle),
            Err(ReadError::Log(error)) => Err(unreadable(error)),
            Err(ReadError::Unavailable(cause)) => Ok(Reached::Gap(cause)),
        }
    }

    fn scan(&mut self, cx: &HttpContext, topic: &Arc<Topic>) -> Result<Result<bool, HttpError>, ReadError> {
        let first = Offset(self.query.offset.unwrap_or(0).try_into().unwrap_or(i64::MAX));
        let mut cursors = Vec::new();
        let mut indexes = Vec::from_iter(0..topic.partitions.len() as i32);
        indexes.retain(|index| self.query.partition.is_none_or(|wanted| wanted == *index as u32));
        for log in PartitionLog::open_all(&cx.state.services, topic, &indexes) {
            let log = log?;
            let position = *self.positions.entry(log.index).or_insert(first);
            cursors.push(PartitionCursor::over_committed(log, position));
        }
        let (schemas, mut added) = (VisibleSchemas::new(cx, &topic.name), Ok(()));
        let visited = visit(&mut cursors, Direction::Newer, cx.clock(), |record| {
            if record.visibility == Visibility::Kept
                && (record.is_unreadable || self.query.matches(&record, &schemas))
            {
                added = self.add(topic, &record, &schemas);
            }
            if added.is_err() || self.is_full() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        // The positions move also after a failure, or the next attempt would add the same records again.
        for cursor in &cursors {
            // A position past the end stays, so that a request can wait for an offset to come.
            self.positions
                .entry(cursor.index)
                .and_modify(|position| *position = cursor.position.max(*position));
        }
        // `visit` looks ahead after the last record that it passes on. If only that has failed, a retry would overfill
        // the page, or pass over the record that could not be added.
        if added.is_ok() && !self.is_full() {
            visited?;
        }
        Ok(added.map(|()| cursors.iter().all(|cursor| cursor.remaining() <= 0)))
    }

    fn add(
        &mut self,
        topic: &Topic,
        stored: &StoredRecord,
        mut schemas: &VisibleSchemas<'_>,
    ) -> Result<(), HttpError> {
        let record = stored.to_record().ok_or_else(|| {
            let place = format!("offset {} of partition {}", stored.offset, stored.partition);
            HttpError::new(422, format!("The batch at {place} is damaged, or too large to return as JSON"))
        })?;
        let json = to_json(&topic.name, &record, &mut schemas).map_err(|error| HttpError::new(500, error))?;
        self.text.extend([if self.count == 0 { "" } else { "," }, &json.to_string()]);
        self.count += 1;
        Ok(())
    }

    /// The answer to a request that timed out has the records that were found, beside the message.
    pub fn into_response(self, timeout_message: Option<&str>) -> Response {
        // A partition that is left out is read from its start, which keeps the cursor of a wide topic short.
        let moved = self.positions.iter().filter(|(_, position)| position.0 != 0);
        let next = Vec::from_iter(moved.map(|(index, position)| format!("{index}.{position}"))).join("_");
        let next = if next.is_empty() && self.query.offset.is_none() { "0.0" } else { &next };
        let (status, error) = match timeout_message.map(Json::from) {
            Some(message) => {
                (StatusCode::REQUEST_TIMEOUT, format!(r#""error_code":408,"message":{message},"#))
            }
            None => (StatusCode::OK, String::new()),
        };
        let body = format!(r#"{{{error}"records":[{}],"next":"{next}"}}"#, self.text);
        (status, [(CONTENT_TYPE, "application/json")], body).into_response()
    }
}

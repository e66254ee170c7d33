//! Writes one topic as a fixture, with its settings, schemas and committed records. `ottla dump` makes the same lines.

use std::ops::ControlFlow;
use std::sync::Arc;

use uuid::Uuid;

use super::{Direction, PartitionCursor, PartitionLog, VisibleSchemas, visit};
use crate::fixture::{Output, OutputError, SchemaArchive};
use crate::http::cluster::logs::ReadError;
use crate::http::{HttpContext, HttpError};
use crate::protocol::Offset;
use crate::record_json::{FoundSchema, SchemaSource, SourceError};
use crate::replica::Topic;
use crate::schema::{Compatibility, LookupFilter, Schema, SubjectVersion};
use crate::security::{Operation, Resource};
use crate::storage::Visibility;

/// The fixture is made in memory.
const MAX_BYTES: usize = 32 << 20;
const MAX_SECONDS: u64 = 20;

/// Returns the fixture's text. It blocks.
pub(in crate::http) fn export(cx: &HttpContext, topic: &Arc<Topic>) -> Result<String, HttpError> {
    let (name, count, began) =
        (topic.name.as_str(), topic.partitions.len() as i32, cx.clock().real_instant());
    let refuse = |problem: &dyn std::fmt::Display| {
        HttpError::new(422, format!("{name} cannot be exported: {problem}."))
    };
    let unreadable = |error: ReadError| HttpError::new(503, format!("{name} cannot be read now: {error}."));
    let settings =
        cx.allows(Operation::DescribeConfigs, Resource::Topic(name)).then(|| topic.overrides.clone());
    let (mut out, mut text) = (Output::new(Archive(VisibleSchemas::new(cx, name))), String::new());
    out.topic(name, count, settings.unwrap_or_default()).map_err(|error| refuse(&error))?;
    text.extend(out.lines.drain(..).map(|line| line + "\n"));

    for log in PartitionLog::open_all(&cx.state.services, topic, &Vec::from_iter(0..count)) {
        let mut cursors = [PartitionCursor::over_committed(log.map_err(unreadable)?, Offset(0))];
        while cursors[0].remaining() > 0 {
            let mut written = Ok(());
            visit(&mut cursors, Direction::Newer, cx.clock(), |found| {
                if found.visibility == Visibility::Kept {
                    let damaged =
                        || OutputError::Impossible(format!("offset {} cannot be read", found.offset));
                    written =
                        found.to_record().ok_or_else(damaged).and_then(|record| out.record(name, &record));
                    text.extend(out.lines.drain(..).map(|line| line + "\n"));
                }
                if written.is_ok() && text.len() <= MAX_BYTES {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            })
            .map_err(unreadable)?;
            written.map_err(|error| refuse(&error))?;
            if text.len() > MAX_BYTES || cx.clock().real_elapsed(began).as_secs() >= MAX_SECONDS {
                let limits = format!("{} MiB or {MAX_SECONDS} seconds", MAX_BYTES >> 20);
                return Err(refuse(&format!("it takes more than {limits}. Use ottla dump --topic {name}")));
            }
        }
    }
    Ok(text)
}

struct Archive<'a>(VisibleSchemas<'a>);

impl SchemaSource for Archive<'_> {
    fn by_id(&mut self, id: i32) -> Result<Option<Arc<Schema>>, SourceError> {
        (&self.0).by_id(id)
    }

    fn by_guid(&mut self, guid: Uuid) -> Result<Option<FoundSchema>, SourceError> {
        (&self.0).by_guid(guid)
    }

    fn latest(&mut self, subject: &str) -> Result<Option<(i32, Arc<Schema>)>, SourceError> {
        (&self.0).latest(subject)
    }
}

impl SchemaArchive for Archive<'_> {
    fn begin_topic(&mut self, topic: &str) {
        self.0 = VisibleSchemas::new(self.0.cx, topic);
    }

    fn context(&mut self) -> Result<String, String> {
        Ok(self.0.context_of_subjects().into())
    }

    fn versions_of(&mut self, subject: &str) -> Result<Vec<SubjectVersion>, String> {
        let VisibleSchemas { cx, snapshot, .. } = &self.0;
        for name in [subject, &snapshot.resolve_alias(subject.into())] {
            cx.authorize_subject(Operation::Describe, Some(name)).map_err(|error| error.message)?;
        }
        Ok(snapshot.export(subject))
    }

    fn levels_of(&mut self, subject: &str) -> Result<Compatibility, String> {
        Ok(self.0.snapshot.compatibility(subject))
    }

    fn subjects_with(&mut self, id: i32) -> Result<Vec<(String, i32)>, String> {
        let Some(key) = self.0.stored(id).map(|stored| stored.key()) else { return Ok(Vec::new()) };
        let uses = self.0.snapshot.uses_of(&key, LookupFilter::All);
        let visible = uses.filter(|entry| self.0.cx.can_describe_subject(entry.subject));
        Ok(visible.map(|entry| (entry.subject.into(), entry.version)).collect())
    }

    fn orphan(&mut self, id: i32) -> Result<SubjectVersion, String> {
        let stored = self.0.stored(id).ok_or_else(|| format!("there is no schema {id}"))?;
        let (guid, definition) = (Some(stored.guid), stored.definition.clone());
        Ok(SubjectVersion { version: 0, id, guid, definition, is_deleted: false })
    }
}

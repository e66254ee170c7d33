//! `/schemas`: by id, whatever the subject.

use axum::Json;
use serde_json::{Value, json};

use super::Answer;
use super::shapes::Parameters;
use crate::http::extract::{Path, Query};
use crate::http::{Refusal, Visitor};
use crate::schema::{Entry, RegistryError, Schemas};

pub(super) async fn list(visitor: Visitor, Query(asked): Query<Parameters>) -> Answer {
    let list = |schemas: &Schemas| {
        let subjects = schemas
            .subjects(asked.visible())
            .filter(|subject| asked.has_prefix(subject) && visitor.sees_subject(subject));
        let entries = subjects.flat_map(|subject| {
            let versions = schemas.versions(subject, asked.visible());
            let older =
                if asked.latest_only.0 { schemas.versions(subject, asked.visible()).count() - 1 } else { 0 };
            versions.skip(older)
        });
        asked.page_with(entries, |entry| asked.show_entry(schemas, entry))
    };
    visitor.read(list).await.map(Json)
}

pub(super) async fn by_id(visitor: Visitor, Path(id): Path<i32>, Query(asked): Query<Parameters>) -> Answer {
    let show = |schemas: &Schemas| {
        let mut shown = asked.show_schema(schemas, visitor.schema(schemas, id)?)?;
        if asked.fetch_max_id.0 {
            shown["maxId"] = schemas.max_id().into();
        }
        Ok(shown)
    };
    visitor.read_one(&asked, show).await.map(Json)
}

pub(super) async fn by_guid(
    visitor: Visitor,
    Path(guid): Path<String>,
    Query(asked): Query<Parameters>,
) -> Answer {
    let show = |schemas: &Schemas| {
        let stored =
            guid.parse().ok().and_then(|guid| visitor.schema(schemas, schemas.by_guid(guid)?.id).ok());
        asked.show_schema(schemas, stored.ok_or(RegistryError::UnknownId(guid))?)
    };
    visitor.read_one(&asked, show).await.map(Json)
}

pub(super) async fn text(
    visitor: Visitor,
    Path(id): Path<i32>,
    Query(asked): Query<Parameters>,
) -> Result<String, Refusal> {
    visitor.read_one(&asked, |schemas| asked.text(schemas, visitor.schema(schemas, id)?)).await
}

pub(super) async fn subjects(visitor: Visitor, id: Path<i32>, asked: Query<Parameters>) -> Answer {
    uses(visitor, id, asked, |entry| entry.subject.into()).await
}

pub(super) async fn versions(visitor: Visitor, id: Path<i32>, asked: Query<Parameters>) -> Answer {
    uses(visitor, id, asked, |entry| json!({"subject": entry.subject, "version": entry.version})).await
}

async fn uses(
    visitor: Visitor,
    Path(id): Path<i32>,
    Query(asked): Query<Parameters>,
    show: fn(Entry<'_>) -> Value,
) -> Answer {
    let list = |schemas: &Schemas| {
        let uses = schemas.uses_of(visitor.schema(schemas, id)?.id, asked.visible());
        let shown = uses.filter(|entry| visitor.sees_subject(entry.subject)).map(show);
        // A subject's versions come together.
        let mut last = None;
        asked.page(shown.filter(|shown| last.replace(shown.clone()).as_ref() != Some(shown)))
    };
    visitor.read(list).await.map(Json)
}

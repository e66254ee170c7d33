//! The routes under `/schemas`, which list schemas or find one by its id or GUID, whatever its subject.

use axum::Json;
use serde_json::{Value, json};

use super::JsonResult;
use super::params::Parameters;
use crate::http::extract::{Path, Query};
use crate::http::{HttpContext, HttpError};
use crate::schema::{Entry, RegistryError, Schemas};

pub(super) async fn list(cx: HttpContext, Query(params): Query<Parameters>) -> JsonResult {
    let list = |schemas: &Schemas| {
        let subjects = schemas
            .subjects(params.visible())
            .filter(|subject| params.has_prefix(subject) && cx.can_describe_subject(subject));
        let entries = subjects.flat_map(|subject| {
            let versions = schemas.versions(subject, params.visible());
            let older = if params.latest_only.0 {
                schemas.versions(subject, params.visible()).count() - 1
            } else {
                0
            };
            versions.skip(older)
        });
        params.page_with(entries, |entry| params.show_entry(schemas, entry))
    };
    cx.read(list).await.map(Json)
}

pub(super) async fn by_id(
    cx: HttpContext,
    Path(id): Path<i32>,
    Query(params): Query<Parameters>,
) -> JsonResult {
    let show = |schemas: &Schemas| {
        let mut shown = params.show_schema(schemas, cx.schema(schemas, id)?)?;
        if params.fetch_max_id.0 {
            shown["maxId"] = schemas.max_id().into();
        }
        Ok(shown)
    };
    cx.read_one(&params, show).await.map(Json)
}

pub(super) async fn by_guid(
    cx: HttpContext,
    Path(guid): Path<String>,
    Query(params): Query<Parameters>,
) -> JsonResult {
    let show = |schemas: &Schemas| {
        let stored = guid.parse().ok().and_then(|guid| cx.schema(schemas, schemas.by_guid(guid)?.id).ok());
        params.show_schema(schemas, stored.ok_or(RegistryError::UnknownId(guid))?)
    };
    cx.read_one(&params, show).await.map(Json)
}

pub(super) async fn text(
    cx: HttpContext,
    Path(id): Path<i32>,
    Query(params): Query<Parameters>,
) -> Result<String, HttpError> {
    cx.read_one(&params, |schemas| params.text(schemas, cx.schema(schemas, id)?)).await
}

pub(super) async fn subjects(cx: HttpContext, id: Path<i32>, params: Query<Parameters>) -> JsonResult {
    uses(cx, id, params, |entry| entry.subject.into()).await
}

pub(super) async fn versions(cx: HttpContext, id: Path<i32>, params: Query<Parameters>) -> JsonResult {
    uses(cx, id, params, |entry| json!({"subject": entry.subject, "version": entry.version})).await
}

/// Lists the subject versions that have a schema, each as `show` renders it.
async fn uses(
    cx: HttpContext,
    Path(id): Path<i32>,
    Query(params): Query<Parameters>,
    show: fn(Entry<'_>) -> Value,
) -> JsonResult {
    let list = |schemas: &Schemas| {
        let uses = schemas.uses_of(cx.schema(schemas, id)?.id, params.visible());
        let shown = uses.filter(|entry| cx.can_describe_subject(entry.subject)).map(show);
        // A subject's versions are adjacent, so comparing with the last item is enough to remove duplicates.
        let mut last = None;
        params.page(shown.filter(|shown| last.replace(shown.clone()).as_ref() != Some(shown)))
    };
    cx.read(list).await.map(Json)
}

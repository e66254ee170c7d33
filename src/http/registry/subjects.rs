//! The routes under `/subjects` and `/compatibility`, which register, look up, test and delete a subject's versions.

use axum::Json;
use serde::Deserialize;
use serde_json::json;

use super::JsonResult;
use super::params::{Parameters, SchemaBody, parse_version};
use crate::http::extract::{JsonBody, Path, Query};
use crate::http::{HttpContext, HttpError};
use crate::schema::{LookupFilter, Registration, RegistryError, Schemas, VersionId};
use crate::security::Operation;

pub(super) async fn list(cx: HttpContext, Query(params): Query<Parameters>) -> JsonResult {
    let list = |schemas: &Schemas| {
        params.page(
            schemas
                .subjects(params.visible())
                .filter(|subject| params.has_prefix(subject) && cx.can_describe_subject(subject)),
        )
    };
    cx.read(list).await.map(Json)
}

pub(super) async fn versions(
    cx: HttpContext,
    Path(subject): Path<String>,
    Query(params): Query<Parameters>,
) -> JsonResult {
    cx.authorize_subject(Operation::Describe, Some(&subject))?;
    let list = |schemas: &Schemas| {
        schemas.require_subject(
            &subject,
            if params.visible() == LookupFilter::Live { LookupFilter::Live } else { LookupFilter::All },
        )?;
        params.page(schemas.versions(&subject, params.visible()).map(|entry| entry.version))
    };
    cx.read(list).await.map(Json)
}

pub(super) async fn version(
    cx: HttpContext,
    Path((subject, version)): Path<(String, String)>,
    Query(params): Query<Parameters>,
) -> JsonResult {
    let choice = authorize_version(&cx, Operation::Describe, &subject, &version)?;
    cx.read_one(&params, |schemas| {
        params.show_entry(schemas, schemas.version(&subject, choice, params.visible())?)
    })
    .await
    .map(Json)
}

pub(super) async fn text(
    cx: HttpContext,
    Path((subject, version)): Path<(String, String)>,
    Query(params): Query<Parameters>,
) -> Result<String, HttpError> {
    let choice = authorize_version(&cx, Operation::Describe, &subject, &version)?;
    cx.read_one(&params, |schemas| {
        params.text(schemas, schemas.version(&subject, choice, params.visible())?.schema)
    })
    .await
}

pub(super) async fn referenced_by(
    cx: HttpContext,
    Path((subject, version)): Path<(String, String)>,
    Query(params): Query<Parameters>,
) -> JsonResult {
    let choice = authorize_version(&cx, Operation::Describe, &subject, &version)?;
    let list = |schemas: &Schemas| {
        let entry = schemas.version(&subject, choice, LookupFilter::Live).or(schemas.version(
            &subject,
            choice,
            LookupFilter::All,
        ))?;
        params.page(
            schemas
                .referrers(&subject, entry.version, params.visible())
                .filter(|id| cx.schema(schemas, *id).is_ok()),
        )
    };
    cx.read(list).await.map(Json)
}

pub(super) async fn register(
    cx: HttpContext,
    Path(subject): Path<String>,
    Query(params): Query<Parameters>,
    JsonBody(body): JsonBody<SchemaBody>,
) -> JsonResult {
    // Clients send an id of -1 and a version of 0 to mean that they give none.
    let (id, version) = (body.id.filter(|id| *id >= 0), body.version.filter(|version| *version > 0));
    let registration = Registration {
        definition: cx.definition(Operation::Write, &subject, body)?,
        normalize: params.normalize.0,
        id,
        version,
    };
    let (version, stored) = cx.register(&subject, &registration).await?;
    let mut shown = cx.read_one(&params, |schemas| params.show_schema(schemas, &stored)).await?;
    shown["version"] = version.into();
    Ok(Json(shown))
}

pub(super) async fn look_up(
    cx: HttpContext,
    Path(subject): Path<String>,
    Query(params): Query<Parameters>,
    JsonBody(body): JsonBody<SchemaBody>,
) -> JsonResult {
    let definition = cx.definition(Operation::Describe, &subject, body)?;
    let size = definition.size();
    let find = |schemas: &Schemas| {
        params
            .show_entry(schemas, schemas.look_up(&subject, definition, params.normalize.0, params.visible())?)
    };
    cx.compile(size, find).await.map(Json)
}

#[derive(Deserialize)]
pub(super) struct CompatibilityPath {
    subject: String,
    version: Option<String>,
}

pub(super) async fn test(
    cx: HttpContext,
    Path(CompatibilityPath { subject, version }): Path<CompatibilityPath>,
    Query(params): Query<Parameters>,
    JsonBody(body): JsonBody<SchemaBody>,
) -> JsonResult {
    let against = version.as_deref().map(parse_version).transpose()?;
    let definition = cx.definition(Operation::Describe, &subject, body)?;
    let size = definition.size();
    let test = |schemas: &Schemas| match schemas.test(&subject, against, definition, params.normalize.0) {
        Err(error @ RegistryError::Invalid(_)) if params.verbose.0 => Ok(vec![error.to_string()]),
        tested => tested,
    };
    let messages = cx.compile(size, test).await?;
    let mut verdict = json!({"is_compatible": messages.is_empty()});
    if params.verbose.0 {
        verdict["messages"] = messages.into();
    }
    Ok(Json(verdict))
}

pub(super) async fn delete(
    cx: HttpContext,
    Path(subject): Path<String>,
    Query(params): Query<Parameters>,
) -> JsonResult {
    cx.authorize_subject(Operation::Delete, Some(&subject))?;
    let deleted = cx.change(|schemas| schemas.delete_subject(&subject, params.permanent.0)).await?;
    Ok(Json(deleted.into()))
}

pub(super) async fn delete_version(
    cx: HttpContext,
    Path((subject, version)): Path<(String, String)>,
    Query(params): Query<Parameters>,
) -> JsonResult {
    let choice = authorize_version(&cx, Operation::Delete, &subject, &version)?;
    let deleted = cx.change(|schemas| schemas.delete_version(&subject, choice, params.permanent.0)).await?;
    Ok(Json(deleted.into()))
}

/// Authorizes `operation` on the subject, and only then parses the version in the request's path.
fn authorize_version(
    cx: &HttpContext,
    operation: Operation,
    subject: &str,
    version: &str,
) -> Result<VersionId, HttpError> {
    cx.authorize_subject(operation, Some(subject))?;
    parse_version(version)
}

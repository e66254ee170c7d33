//! `/subjects` and `/compatibility`.

use axum::Json;
use serde::Deserialize;
use serde_json::json;

use super::Answer;
use super::shapes::{Parameters, SchemaBody, parse_version};
use crate::http::extract::{JsonBody, Path, Query};
use crate::http::{Refusal, Visitor};
use crate::schema::{Registration, RegistryError, Schemas, Visible};
use crate::security::Operation;

pub(super) async fn list(visitor: Visitor, Query(asked): Query<Parameters>) -> Answer {
    let list = |schemas: &Schemas| {
        asked.page(
            schemas
                .subjects(asked.visible())
                .filter(|subject| asked.has_prefix(subject) && visitor.sees_subject(subject)),
        )
    };
    visitor.read(list).await.map(Json)
}

pub(super) async fn versions(
    visitor: Visitor,
    Path(subject): Path<String>,
    Query(asked): Query<Parameters>,
) -> Answer {
    visitor.authorize_subject(Operation::Describe, Some(&subject))?;
    let list = |schemas: &Schemas| {
        schemas.require_subject(
            &subject,
            if asked.visible() == Visible::Live { Visible::Live } else { Visible::All },
        )?;
        asked.page(schemas.versions(&subject, asked.visible()).map(|entry| entry.version))
    };
    visitor.read(list).await.map(Json)
}

pub(super) async fn version(
    visitor: Visitor,
    Path((subject, version)): Path<(String, String)>,
    Query(asked): Query<Parameters>,
) -> Answer {
    visitor.authorize_subject(Operation::Describe, Some(&subject))?;
    let choice = parse_version(&version)?;
    visitor
        .read_one(&asked, |schemas| {
            asked.show_entry(schemas, schemas.version(&subject, choice, asked.visible())?)
        })
        .await
        .map(Json)
}

pub(super) async fn text(
    visitor: Visitor,
    Path((subject, version)): Path<(String, String)>,
    Query(asked): Query<Parameters>,
) -> Result<String, Refusal> {
    visitor.authorize_subject(Operation::Describe, Some(&subject))?;
    let choice = parse_version(&version)?;
    visitor
        .read_one(&asked, |schemas| {
            asked.text(schemas, schemas.version(&subject, choice, asked.visible())?.schema)
        })
        .await
}

pub(super) async fn referenced_by(
    visitor: Visitor,
    Path((subject, version)): Path<(String, String)>,
    Query(asked): Query<Parameters>,
) -> Answer {
    visitor.authorize_subject(Operation::Describe, Some(&subject))?;
    let choice = parse_version(&version)?;
    let list = |schemas: &Schemas| {
        let entry = schemas.version(&subject, choice, Visible::Live).or(schemas.version(
            &subject,
            choice,
            Visible::All,
        ))?;
        asked.page(
            schemas
                .referrers(&subject, entry.version, asked.visible())
                .filter(|id| visitor.schema(schemas, *id).is_ok()),
        )
    };
    visitor.read(list).await.map(Json)
}

pub(super) async fn register(
    visitor: Visitor,
    Path(subject): Path<String>,
    Query(asked): Query<Parameters>,
    JsonBody(body): JsonBody<SchemaBody>,
) -> Answer {
    // Clients send -1 and 0 for none.
    let (id, version) = (body.id.filter(|id| *id >= 0), body.version.filter(|version| *version > 0));
    let registration = Registration {
        definition: visitor.definition(Operation::Write, &subject, body)?,
        normalize: asked.normalize.0,
        id,
        version,
    };
    let (version, stored) = visitor.register(&subject, &registration).await?;
    let mut shown = visitor.read_one(&asked, |schemas| asked.show_schema(schemas, &stored)).await?;
    shown["version"] = version.into();
    Ok(Json(shown))
}

pub(super) async fn look_up(
    visitor: Visitor,
    Path(subject): Path<String>,
    Query(asked): Query<Parameters>,
    JsonBody(body): JsonBody<SchemaBody>,
) -> Answer {
    let definition = visitor.definition(Operation::Describe, &subject, body)?;
    let size = definition.size();
    let find = |schemas: &Schemas| {
        asked.show_entry(schemas, schemas.look_up(&subject, definition, asked.normalize.0, asked.visible())?)
    };
    visitor.compile(size, find).await.map(Json)
}

#[derive(Deserialize)]
pub(super) struct Tested {
    subject: String,
    version: Option<String>,
}

pub(super) async fn test(
    visitor: Visitor,
    Path(Tested { subject, version }): Path<Tested>,
    Query(asked): Query<Parameters>,
    JsonBody(body): JsonBody<SchemaBody>,
) -> Answer {
    let (against, definition) = (
        version.as_deref().map(parse_version).transpose()?,
        visitor.definition(Operation::Describe, &subject, body)?,
    );
    let size = definition.size();
    let test = |schemas: &Schemas| match schemas.test(&subject, against, definition, asked.normalize.0) {
        Err(error @ RegistryError::Invalid(_)) if asked.verbose.0 => Ok(vec![error.to_string()]),
        tested => tested,
    };
    let messages = visitor.compile(size, test).await?;
    let mut verdict = json!({"is_compatible": messages.is_empty()});
    if asked.verbose.0 {
        verdict["messages"] = messages.into();
    }
    Ok(Json(verdict))
}

pub(super) async fn delete(
    visitor: Visitor,
    Path(subject): Path<String>,
    Query(asked): Query<Parameters>,
) -> Answer {
    visitor.authorize_subject(Operation::Delete, Some(&subject))?;
    Ok(Json(visitor.change(|schemas| schemas.delete_subject(&subject, asked.permanent.0)).await?.into()))
}

pub(super) async fn delete_version(
    visitor: Visitor,
    Path((subject, version)): Path<(String, String)>,
    Query(asked): Query<Parameters>,
) -> Answer {
    visitor.authorize_subject(Operation::Delete, Some(&subject))?;
    let choice = parse_version(&version)?;
    Ok(Json(
        visitor.change(|schemas| schemas.delete_version(&subject, choice, asked.permanent.0)).await?.into(),
    ))
}

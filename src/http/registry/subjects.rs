//! `/subjects` and `/compatibility`.

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::json;

use super::Answer;
use super::shapes::{Parameters, SchemaBody, parse_version};
use crate::http::extract::{JsonBody, Path, Query};
use crate::http::{Refusal, Shared};
use crate::registry::{Registration, RegistryError, Schemas, Visible};

pub(super) async fn list(State(front): Shared, Query(asked): Query<Parameters>) -> Answer {
    let list = |schemas: &Schemas| {
        Ok(asked
            .page(schemas.subjects(asked.visible()).filter(|subject| asked.has_prefix(subject)))
            .collect())
    };
    front.read(list).await.map(Json)
}

pub(super) async fn versions(
    State(front): Shared,
    Path(subject): Path<String>,
    Query(asked): Query<Parameters>,
) -> Answer {
    let list = |schemas: &Schemas| {
        schemas.require_subject(
            &subject,
            if asked.visible() == Visible::Live { Visible::Live } else { Visible::All },
        )?;
        Ok(asked.page(schemas.versions(&subject, asked.visible()).map(|entry| entry.version)).collect())
    };
    front.read(list).await.map(Json)
}

pub(super) async fn version(
    State(front): Shared,
    Path((subject, version)): Path<(String, String)>,
    Query(asked): Query<Parameters>,
) -> Answer {
    let choice = parse_version(&version)?;
    front
        .read(|schemas| asked.show_entry(schemas, schemas.version(&subject, choice, asked.visible())?))
        .await
        .map(Json)
}

pub(super) async fn text(
    State(front): Shared,
    Path((subject, version)): Path<(String, String)>,
    Query(asked): Query<Parameters>,
) -> Result<String, Refusal> {
    let choice = parse_version(&version)?;
    front
        .read(|schemas| asked.text(schemas, schemas.version(&subject, choice, asked.visible())?.schema))
        .await
}

pub(super) async fn referenced_by(
    State(front): Shared,
    Path((subject, version)): Path<(String, String)>,
    Query(asked): Query<Parameters>,
) -> Answer {
    let choice = parse_version(&version)?;
    let list = |schemas: &Schemas| {
        let entry = schemas.version(&subject, choice, Visible::Live).or(schemas.version(
            &subject,
            choice,
            Visible::All,
        ))?;
        Ok(asked.page(schemas.referenced_by(&subject, entry.version)).collect())
    };
    front.read(list).await.map(Json)
}

pub(super) async fn register(
    State(front): Shared,
    Path(subject): Path<String>,
    Query(asked): Query<Parameters>,
    JsonBody(body): JsonBody<SchemaBody>,
) -> Answer {
    // Clients send -1 and 0 for none.
    let (id, version) = (body.id.filter(|id| *id >= 0), body.version.filter(|version| *version > 0));
    let registration =
        Registration { definition: body.definition()?, normalize: asked.normalize.0, id, version };
    let (version, stored) = front.change(|schemas| schemas.register(&subject, registration)).await?;
    let mut shown = front.read(|schemas| asked.show_schema(schemas, &stored)).await?;
    shown["version"] = version.into();
    Ok(Json(shown))
}

pub(super) async fn look_up(
    State(front): Shared,
    Path(subject): Path<String>,
    Query(asked): Query<Parameters>,
    JsonBody(body): JsonBody<SchemaBody>,
) -> Answer {
    let definition = body.definition()?;
    let find = |schemas: &Schemas| {
        asked.show_entry(schemas, schemas.look_up(&subject, definition, asked.normalize.0, asked.visible())?)
    };
    front.read(find).await.map(Json)
}

#[derive(Deserialize)]
pub(super) struct Tested {
    subject: String,
    version: Option<String>,
}

pub(super) async fn test(
    State(front): Shared,
    Path(Tested { subject, version }): Path<Tested>,
    Query(asked): Query<Parameters>,
    JsonBody(body): JsonBody<SchemaBody>,
) -> Answer {
    let (against, definition) = (version.as_deref().map(parse_version).transpose()?, body.definition()?);
    let test = |schemas: &Schemas| match schemas.test(&subject, against, definition, asked.normalize.0) {
        Err(error @ RegistryError::Invalid(_)) if asked.verbose.0 => Ok(vec![error.to_string()]),
        tested => tested,
    };
    let messages = front.read(test).await?;
    let mut verdict = json!({"is_compatible": messages.is_empty()});
    if asked.verbose.0 {
        verdict["messages"] = messages.into();
    }
    Ok(Json(verdict))
}

pub(super) async fn delete(
    State(front): Shared,
    Path(subject): Path<String>,
    Query(asked): Query<Parameters>,
) -> Answer {
    Ok(Json(front.change(|schemas| schemas.delete_subject(&subject, asked.permanent.0)).await?.into()))
}

pub(super) async fn delete_version(
    State(front): Shared,
    Path((subject, version)): Path<(String, String)>,
    Query(asked): Query<Parameters>,
) -> Answer {
    let choice = parse_version(&version)?;
    Ok(Json(
        front.change(|schemas| schemas.delete_version(&subject, choice, asked.permanent.0)).await?.into(),
    ))
}

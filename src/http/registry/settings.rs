//! `/config` and `/mode`, each with or without a subject.

use std::collections::BTreeMap;

use axum::Json;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Answer;
use super::shapes::{Parameters, refuse_any};
use crate::http::extract::{JsonBody, Path, Query};
use crate::http::{Refusal, Visitor};
use crate::schema::{Config, Mode, Schemas};
use crate::security::Operation;

const LACKING_CONFIG: &[&str] = &[
    "alias",
    "compatibilityGroup",
    "compatibilityPolicy",
    "defaultMetadata",
    "defaultRuleSet",
    "overrideMetadata",
    "overrideRuleSet",
    "validateFields",
    "validateRules",
];

#[derive(Deserialize)]
pub(super) struct Scope {
    subject: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct ConfigBody {
    compatibility: Option<String>,
    normalize: Option<bool>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
pub(super) struct ModeBody {
    mode: Option<String>,
}

pub(super) async fn config(
    visitor: Visitor,
    Path(scope): Path<Scope>,
    Query(asked): Query<Parameters>,
) -> Answer {
    visitor.authorize_subject(Operation::DescribeConfigs, scope.subject.as_deref())?;
    let read = |schemas: &Schemas| match scope.subject.as_deref() {
        Some(subject) if !asked.default_to_global.0 => schemas.own_config(subject),
        subject => Ok(schemas.config(subject)),
    };
    Ok(show_config("compatibilityLevel", visitor.peek(read)?))
}

pub(super) async fn update_config(
    visitor: Visitor,
    Path(scope): Path<Scope>,
    JsonBody(body): JsonBody<ConfigBody>,
) -> Answer {
    visitor.authorize_subject(Operation::AlterConfigs, scope.subject.as_deref())?;
    refuse_any(body.others, LACKING_CONFIG)?;
    let compatibility =
        body.compatibility.map(|name| choice(&name, 42203, "compatibility level")).transpose()?;
    let config = Config { compatibility, normalize: body.normalize };
    visitor.change(|schemas| schemas.update_config(scope.subject.as_deref(), config)).await?;
    Ok(show_config("compatibility", config))
}

pub(super) async fn delete_config(visitor: Visitor, Path(scope): Path<Scope>) -> Answer {
    visitor.authorize_subject(Operation::AlterConfigs, scope.subject.as_deref())?;
    Ok(show_config(
        "compatibilityLevel",
        visitor.change(|schemas| schemas.delete_config(scope.subject.as_deref())).await?,
    ))
}

fn show_config(level_name: &str, config: Config) -> Json<Value> {
    let fields = [(level_name, json!(config.compatibility)), ("normalize", json!(config.normalize))];
    Json(fields.into_iter().filter(|(_, value)| !value.is_null()).collect())
}

pub(super) async fn mode(
    visitor: Visitor,
    Path(scope): Path<Scope>,
    Query(asked): Query<Parameters>,
) -> Answer {
    visitor.authorize_subject(Operation::DescribeConfigs, scope.subject.as_deref())?;
    let read = |schemas: &Schemas| match scope.subject.as_deref() {
        Some(subject) if !asked.default_to_global.0 => schemas.own_mode(subject),
        subject => Ok(schemas.mode(subject)),
    };
    Ok(Json(json!({"mode": visitor.peek(read)?})))
}

pub(super) async fn update_mode(
    visitor: Visitor,
    Path(scope): Path<Scope>,
    Query(asked): Query<Parameters>,
    JsonBody(body): JsonBody<ModeBody>,
) -> Answer {
    visitor.authorize_subject(Operation::AlterConfigs, scope.subject.as_deref())?;
    let mode = choice(&body.mode.unwrap_or_default(), 42204, "mode")?;
    if mode == Mode::Import {
        // An import chooses ids, which all subjects share.
        visitor.authorize_subject(Operation::AlterConfigs, None)?;
    }
    visitor.change(|schemas| schemas.update_mode(scope.subject.as_deref(), mode, asked.force.0)).await?;
    Ok(Json(json!({"mode": mode})))
}

pub(super) async fn delete_mode(visitor: Visitor, Path(scope): Path<Scope>) -> Answer {
    visitor.authorize_subject(Operation::AlterConfigs, scope.subject.as_deref())?;
    Ok(Json(json!({"mode": visitor.change(|schemas| schemas.delete_mode(scope.subject.as_deref())).await?})))
}

fn choice<T: DeserializeOwned>(name: &str, code: u32, what: &str) -> Result<T, Refusal> {
    serde_json::from_value(json!(name.to_uppercase()))
        .map_err(|error| Refusal::new(code, format!("Invalid {what}: {error}")))
}

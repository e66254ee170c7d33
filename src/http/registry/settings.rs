//! `/config` and `/mode`, for one subject or for the whole registry.

use std::collections::BTreeMap;

use axum::Json;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::JsonResult;
use super::params::{Parameters, reject_unsupported};
use crate::http::extract::{JsonBody, Path, Query};
use crate::http::{HttpContext, HttpError};
use crate::schema::{Config, Mode, RegistryError, Schemas};
use crate::security::Operation;

/// The fields of Confluent's config that this registry does not implement.
const UNSUPPORTED_CONFIG: &[&str] = &[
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

/// The subject in the request's path. Without one, the request is about the whole registry.
#[derive(Deserialize)]
pub(super) struct Scope {
    subject: Option<String>,
}

impl Scope {
    /// Returns the subject, once the caller is known to have the right to `operation` on it.
    fn authorize(&self, cx: &HttpContext, operation: Operation) -> Result<Option<&str>, HttpError> {
        let subject = self.subject.as_deref();
        cx.authorize_subject(operation, subject)?;
        Ok(subject)
    }

    /// Reads a subject's `own` setting. With `defaultToGlobal`, or without a subject, it reads the `effective` one.
    fn read<T>(
        &self,
        cx: &HttpContext,
        params: &Parameters,
        own: impl FnOnce(&Schemas, &str) -> Result<T, RegistryError>,
        effective: impl FnOnce(&Schemas, Option<&str>) -> T,
    ) -> Result<T, HttpError> {
        let subject = self.authorize(cx, Operation::DescribeConfigs)?;
        cx.peek(|schemas| match subject {
            Some(subject) if !params.default_to_global.0 => own(schemas, subject),
            subject => Ok(effective(schemas, subject)),
        })
    }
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
    cx: HttpContext,
    Path(scope): Path<Scope>,
    Query(params): Query<Parameters>,
) -> JsonResult {
    let config = scope.read(&cx, &params, Schemas::own_config, Schemas::config)?;
    Ok(show_config("compatibilityLevel", config))
}

pub(super) async fn update_config(
    cx: HttpContext,
    Path(scope): Path<Scope>,
    JsonBody(body): JsonBody<ConfigBody>,
) -> JsonResult {
    let subject = scope.authorize(&cx, Operation::AlterConfigs)?;
    reject_unsupported(body.others, UNSUPPORTED_CONFIG)?;
    let compatibility =
        body.compatibility.map(|name| parse_enum(&name, 42203, "compatibility level")).transpose()?;
    let config = Config { compatibility, normalize: body.normalize };
    cx.change(|schemas| schemas.update_config(subject, config)).await?;
    Ok(show_config("compatibility", config))
}

pub(super) async fn delete_config(cx: HttpContext, Path(scope): Path<Scope>) -> JsonResult {
    let subject = scope.authorize(&cx, Operation::AlterConfigs)?;
    let deleted = cx.change(|schemas| schemas.delete_config(subject)).await?;
    Ok(show_config("compatibilityLevel", deleted))
}

fn show_config(level_name: &str, config: Config) -> Json<Value> {
    let fields = [(level_name, json!(config.compatibility)), ("normalize", json!(config.normalize))];
    Json(fields.into_iter().filter(|(_, value)| !value.is_null()).collect())
}

pub(super) async fn mode(
    cx: HttpContext,
    Path(scope): Path<Scope>,
    Query(params): Query<Parameters>,
) -> JsonResult {
    let mode = scope.read(&cx, &params, Schemas::own_mode, Schemas::mode)?;
    Ok(Json(json!({"mode": mode})))
}

pub(super) async fn update_mode(
    cx: HttpContext,
    Path(scope): Path<Scope>,
    Query(params): Query<Parameters>,
    JsonBody(body): JsonBody<ModeBody>,
) -> JsonResult {
    let subject = scope.authorize(&cx, Operation::AlterConfigs)?;
    let mode = parse_enum(&body.mode.unwrap_or_default(), 42204, "mode")?;
    if mode == Mode::Import {
        // An import chooses ids, which all subjects share.
        cx.authorize_subject(Operation::AlterConfigs, None)?;
    }
    cx.change(|schemas| schemas.update_mode(subject, mode, params.force.0)).await?;
    Ok(Json(json!({"mode": mode})))
}

pub(super) async fn delete_mode(cx: HttpContext, Path(scope): Path<Scope>) -> JsonResult {
    let subject = scope.authorize(&cx, Operation::AlterConfigs)?;
    let deleted = cx.change(|schemas| schemas.delete_mode(subject)).await?;
    Ok(Json(json!({"mode": deleted})))
}

/// Parses a variant's name in any case. An unknown name fails with Confluent's error `code`.
fn parse_enum<T: DeserializeOwned>(name: &str, code: u32, what: &str) -> Result<T, HttpError> {
    serde_json::from_value(json!(name.to_uppercase()))
        .map_err(|error| HttpError::new(code, format!("Invalid {what}: {error}")))
}

//! The routes of the built-in OAuth issuer: discovery, the keys, and tokens for client credentials (RFC 6749, section
//! 4.4). A client is one of Kafka's users, and its secret is that user's password. These routes need no login.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Bytes;
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, HOST};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::login::read_basic;
use super::{HttpContext, HttpError, HttpState, SharedState};
use crate::security::{Grant, Issuer};

const DISCOVERY: &str = "/.well-known/openid-configuration";
const KEYS: &str = "/oauth/jwks";
const TOKEN: &str = "/oauth/token";
pub(super) const PATHS: [&str; 3] = [DISCOVERY, KEYS, TOKEN];
const GRANT_TYPE: &str = "client_credentials";
const DEFAULT_AUDIENCE: &str = "kafka";

pub(super) fn routes() -> Router<Arc<HttpState>> {
    Router::new().route(DISCOVERY, get(discovery)).route(KEYS, get(keys)).route(TOKEN, post(token))
}

impl HttpState {
    fn issuer(&self) -> Result<&Issuer, HttpError> {
        let off = "The OAuth issuer is off: start ottla with --oauth, or call `Builder::oauth`";
        self.services.oauth.issuer().ok_or_else(|| HttpError::new(404, off))
    }

    /// OpenID clients require that an issuer calls itself by the URL at which they found it, and a broker in a container
    /// has several. The guard has checked that the Host is one of ours.
    fn issuer_url(&self, headers: &HeaderMap) -> Result<String, HttpError> {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok());
        let host = host.ok_or_else(|| HttpError::new(400, "The request needs a Host header"))?;
        Ok(self.ports.url_at(host))
    }
}

async fn discovery(state: SharedState, headers: HeaderMap) -> Result<Json<Value>, HttpError> {
    state.issuer()?;
    let url = state.issuer_url(&headers)?;
    Ok(Json(json!({
        "issuer": url,
        "token_endpoint": format!("{url}{TOKEN}"),
        "jwks_uri": format!("{url}{KEYS}"),
        "grant_types_supported": [GRANT_TYPE],
        "token_endpoint_auth_methods_supported": ["client_secret_basic", "client_secret_post"],
        "response_types_supported": [],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": [Issuer::ALGORITHM],
    })))
}

async fn keys(state: SharedState) -> Result<Json<Value>, HttpError> {
    Ok(Json(state.issuer()?.jwks.clone()))
}

async fn token(cx: HttpContext, headers: HeaderMap, body: Bytes) -> Result<Response, HttpError> {
    let (issuer, url) = (cx.state.issuer()?, cx.state.issuer_url(&headers)?);
    let form: HashMap<String, String> = form_urlencoded::parse(&body).into_owned().collect();
    let field = |name: &str| form.get(name).map(String::as_str).filter(|value| !value.is_empty());
    match field("grant_type") {
        Some(GRANT_TYPE) => {}
        Some(_) => {
            return Ok(refusal(
                StatusCode::BAD_REQUEST,
                "unsupported_grant_type",
                "The only grant type is client_credentials",
            ));
        }
        None => {
            return Ok(refusal(
                StatusCode::BAD_REQUEST,
                "invalid_request",
                "Send a form with grant_type=client_credentials",
            ));
        }
    }

    let basic = headers.get(AUTHORIZATION).and_then(read_basic);
    let in_header = basic.as_deref().and_then(|basic| basic.split_once(':'));
    let Some((id, secret)) = in_header.or(field("client_id").zip(field("client_secret"))) else {
        let advice =
            "Give the client's id and secret in Basic authentication, or as client_id and client_secret";
        return Ok(refusal(StatusCode::UNAUTHORIZED, "invalid_client", advice));
    };
    // The RFC has the header's two parts encoded as in a form. Java's client and librdkafka send them as they are.
    let decode = |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned();
    let (decoded_id, decoded_secret) = (decode(id), decode(secret));
    let mut spellings = vec![(id, secret)];
    spellings.extend(in_header.map(|_| (decoded_id.as_str(), decoded_secret.as_str())));
    spellings.dedup();
    let Some(client) = cx.state.check_password(&spellings, cx.caller.address).await else {
        return Ok(refusal(StatusCode::UNAUTHORIZED, "invalid_client", "Wrong client id or secret"));
    };

    let (audience, scope) = (field("audience").unwrap_or(DEFAULT_AUDIENCE), field("scope").map(str::trim));
    let grant = Grant { issuer_url: &url, client: client.name(), audience, scope };
    let token = issuer.issue(&grant, cx.clock().real_timestamp()).map_err(|why| HttpError::new(500, why))?;
    let mut answer =
        json!({"access_token": token, "token_type": "Bearer", "expires_in": issuer.lifetime.as_secs()});
    if let Some(scope) = scope {
        answer["scope"] = scope.into();
    }
    Ok(([(CACHE_CONTROL, "no-store")], Json(answer)).into_response())
}

/// An error in the form that OAuth clients read.
fn refusal(status: StatusCode, error: &str, description: &str) -> Response {
    (status, Json(json!({"error": error, "error_description": description}))).into_response()
}

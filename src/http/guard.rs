//! What every request passes first: it is not from another site's page, it has logged in if need be, and its
//! body is bounded in size and time.

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::Pin;
use std::time::Duration;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, HOST, ORIGIN, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::time::timeout;

use super::{Front, Refusal, Shared};
use crate::registry::MAX_SCHEMA_BYTES;

/// Room for the largest schema with its quotes escaped.
const MAX_BODY_BYTES: usize = 2 * MAX_SCHEMA_BYTES;
pub(super) const MAX_BODY_BYTES_IN_ALL: usize = 32 * MAX_BODY_BYTES;
const MAX_DISCARD_TIME: Duration = Duration::from_secs(1);
/// The one route that answers before a login.
pub(super) const HEALTH: &str = "/health";

pub(super) async fn guard(State(front): Shared, request: Request, next: Next) -> Response {
    let mut response = admit(&front, request, next).await.into_response();
    let (status, headers) = (response.status(), response.headers_mut());
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static(r#"Basic realm="ottla", charset="UTF-8""#));
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    response
}

async fn admit(front: &Front, request: Request, next: Next) -> Result<Response, Refusal> {
    check_site(request.headers(), &front.hosts)?;
    let (mut head, body) = request.into_parts();
    let is_open = head.uri.path() == HEALTH && body.size_hint().exact() == Some(0);
    if !is_open {
        front.log_in(&mut head).await?;
    }
    let too_large =
        || Refusal::new(413, format!("The request is too large: the limit is {MAX_BODY_BYTES} bytes"));
    let size = body.size_hint().exact().unwrap_or(MAX_BODY_BYTES as u64);
    let patience: Duration = front.node.cluster.config().max_stall;
    if size > MAX_BODY_BYTES as u64 {
        discard(body, patience).await;
        return Err(too_large());
    }
    let _share = match size {
        0 => None,
        _ => Some(
            timeout(patience, front.body_bytes.acquire_many(size as u32))
                .await
                .or(Err(StatusCode::SERVICE_UNAVAILABLE))?,
        ),
    };
    let body =
        timeout(patience, to_bytes(body, MAX_BODY_BYTES)).await.or(Err(StatusCode::REQUEST_TIMEOUT))?;
    Ok(next.run(Request::from_parts(head, Body::from(body.map_err(|_| too_large())?))).await)
}

/// Most clients read no answer until they have sent all, and would see only a reset connection.
async fn discard(mut body: Body, patience: Duration) {
    if body.size_hint().lower() <= MAX_BODY_BYTES_IN_ALL as u64 {
        let drain =
            async { while let Some(Ok(_)) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {} };
        let _ = timeout(patience.min(MAX_DISCARD_TIME), drain).await;
    }
}

/// A page can make a browser send requests here, and can even point its own domain at us. But the browser then names
/// that page in Origin, or that domain in Host.
fn check_site(headers: &HeaderMap, known_hosts: &[String]) -> Result<(), Refusal> {
    let host = headers.get(HOST).map(|host| host.to_str().unwrap_or_default());
    if let Some(host) = host
        && !host.parse().is_ok_and(|host: Authority| is_ours(host.host(), known_hosts))
    {
        let problem = format!(
            "The Host {host:?} is not one that ottla listens on or advertises: name it with --advertise"
        );
        return Err(Refusal::new(403, problem));
    }
    let is_foreign = |origin: &&HeaderValue| {
        let authority =
            origin.to_str().ok().and_then(|origin| origin.split_once("://")).map(|(_, rest)| rest);
        authority.zip(host).is_none_or(|(authority, host)| !authority.eq_ignore_ascii_case(host))
    };
    match headers.get_all(ORIGIN).iter().find(is_foreign) {
        Some(origin) => {
            Err(Refusal::new(403, format!("Requests from the Origin {origin:?} are not allowed")))
        }
        None => Ok(()),
    }
}

/// Nobody can register an address, or a name without a dot.
fn is_ours(host: &str, known_hosts: &[String]) -> bool {
    !host.contains('.')
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || known_hosts.iter().any(|known| known.eq_ignore_ascii_case(host))
}

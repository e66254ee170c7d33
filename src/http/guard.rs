//! The middleware that every request passes first. It refuses requests from another site's pages, requires a login if
//! Kafka's listeners do, and bounds the body's size and time.

use std::net::IpAddr;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::header::{CONNECTION, HOST, ORIGIN, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::body::{charge, receive, receive_from_stranger};
use super::{HttpError, HttpState, SharedState, console, issuer};

pub(super) const HEALTH: &str = "/health";

/// The domains that are set aside for private networks, and the two that Kubernetes and `/etc/hosts` use by custom.
const PRIVATE_SUFFIXES: [&str; 7] =
    [".localhost", ".local", ".internal", ".test", ".home.arpa", ".svc", ".localdomain"];

pub(super) async fn guard(State(state): SharedState, request: Request, next: Next) -> Response {
    let is_open = is_open(&state, &request);
    let wanted_page = console::page_for_browser(&request);
    let mut response = match (admit(&state, request, is_open, next).await, wanted_page) {
        (Err(error), Some(page)) if error.status() == StatusCode::UNAUTHORIZED => {
            console::ask_to_log_in(page)
        }
        (response, _) => response.into_response(),
    };
    let (status, headers) = (response.status(), response.headers_mut());
    if status == StatusCode::UNAUTHORIZED && !headers.contains_key(WWW_AUTHENTICATE) {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static(r#"Basic realm="ottla", charset="UTF-8""#));
        if state.services.oauth.serves_http() {
            headers.append(WWW_AUTHENTICATE, HeaderValue::from_static(r#"Bearer realm="ottla""#));
        }
    }
    // Only a client that has logged in may keep its connection. A 403 closes it too, because the Origin is checked
    // before the login.
    if state.ports.needs_login
        && (is_open || matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
    {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert("cross-origin-resource-policy", HeaderValue::from_static("same-origin"));
    response
}

/// Whether the request is one of the few that are answered before a login.
fn is_open(state: &HttpState, request: &Request) -> bool {
    let (path, size) = (request.uri().path(), request.body().size_hint().exact());
    let is_for_issuer = state.services.oauth.issuer().is_some() && issuer::PATHS.contains(&path);
    (path == HEALTH || console::is_asset(path)) && size == Some(0)
        || is_for_issuer
        || path == console::LOGIN_PATH
}

async fn admit(
    state: &HttpState,
    request: Request,
    is_open: bool,
    next: Next,
) -> Result<Response, HttpError> {
    check_site(request.headers(), &state.ports.host_names)?;
    let (mut head, body) = request.into_parts();
    let body = if is_open {
        receive_from_stranger(body, state.services.metadata.config().max_stall).await?
    } else {
        state.log_in(&mut head).await?;
        body
    };
    let (bytes, _permit) = receive(
        body,
        &state.request_budget,
        state.services.metadata.config().max_stall,
        state.services.replicas.clock(),
    )
    .await?;
    let (head, response) = next.run(Request::from_parts(head, Body::from(bytes))).await.into_parts();
    Ok(Response::from_parts(head, charge(response, &state.response_budget).await?))
}

/// Guards against cross-site requests and DNS rebinding. A web page can make a browser send requests here, and can even
/// point its own domain at this host. The browser then names that page in Origin, or that domain in Host.
fn check_site(headers: &HeaderMap, known_hosts: &[String]) -> Result<(), HttpError> {
    let host = headers.get(HOST).map(|host| host.to_str().unwrap_or_default());
    if let Some(host) = host
        && !host.parse().is_ok_and(|host: Authority| is_ours(host.host(), known_hosts))
    {
        let problem = format!(
            "The Host {host:?} is not one that ottla listens on or advertises: name it with --advertise"
        );
        return Err(HttpError::new(403, problem));
    }
    let is_foreign = |origin: &&HeaderValue| {
        let authority =
            origin.to_str().ok().and_then(|origin| origin.split_once("://")).map(|(_, rest)| rest);
        authority.zip(host).is_none_or(|(authority, host)| !authority.eq_ignore_ascii_case(host))
    };
    match headers.get_all(ORIGIN).iter().find(is_foreign) {
        Some(origin) => {
            Err(HttpError::new(403, format!("Requests from the Origin {origin:?} are not allowed")))
        }
        None => Ok(()),
    }
}

/// Whether no other site can own this host: it is an IP address, one of the broker's configured names, or a name that
/// public DNS cannot hold.
fn is_ours(host: &str, known_hosts: &[String]) -> bool {
    let name = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
    name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || known_hosts.iter().any(|known| known.trim_end_matches('.').eq_ignore_ascii_case(&name))
        || is_private_name(&name)
}

/// Whether public DNS cannot hold `name`, which must be in lower case.
fn is_private_name(name: &str) -> bool {
    let Some((_, last_label)) = name.rsplit_once('.') else { return true };
    // A top-level domain is all letters, or in Punycode. A Compose network such as `shop_default` is neither.
    let may_be_top_level =
        last_label.starts_with("xn--") || last_label.bytes().all(|byte| byte.is_ascii_alphabetic());
    !may_be_top_level || PRIVATE_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

#[test]
fn a_host_is_ours_only_if_nobody_can_register_it() {
    let known = ["kafka.example.com".to_owned()];
    for host in [
        "host.docker.internal",
        "host.testcontainers.internal",
        "kafka.default.svc",
        "x.svc.cluster.local.",
        "Ottla.LOCALHOST",
        "nas.home.arpa",
        "kafka.shop_default",
        "kafka.team-1",
        "kafka",
        "[::1]",
        "KAFKA.example.com.",
    ] {
        assert!(is_ours(host, &known), "{host}");
    }
    for host in [
        "example.com",
        "example.com.",
        "example.com..",
        "localhost.example.com",
        "x.internal.example.org",
        "a_b.example.net",
        "x.notlocal",
        "x.in-addr.arpa",
        "example.XN--P1AI",
    ] {
        assert!(!is_ours(host, &known), "{host}");
    }
}

//! The web console: pages, rendered on the server, that show the broker's state and have forms to change it. A GET
//! changes nothing, and every view has a plain link. A form is posted to the address of its own page.
//!
//! Text that clients wrote reaches a page only through askama's escaping, and reaches a link only through `links`.

mod access;
mod chart;
mod client_metrics;
mod diff;
mod faults;
mod findings;
mod form;
mod group;
mod groups;
mod login;
mod overview;
mod page;
mod pager;
mod pretty;
mod records;
mod requests;
mod reset;
mod schemas;
mod topic;
mod topics;

use std::sync::Arc;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::{Redirect, Response};
use axum::routing::{get, post};

pub(super) use self::login::{LOGIN_PATH, ask_to_log_in, page_for_browser};
use self::page::ErrorPage;
use super::HttpState;
use super::cluster::catch_up::before_page;
use super::cluster::forward::to_coordinator;
use super::view::{links, show};

/// The path, the media type and the text of each file that the pages load.
const ASSETS: [(&str, &str, &str); 4] = [
    ("/console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("/records.js", "text/javascript; charset=utf-8", include_str!("assets/records.js")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// The content security policy, which allows no inline script or style, and nothing from another origin.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) fn is_console(path: &str) -> bool {
    path.strip_prefix("/console").is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub(super) fn is_asset(path: &str) -> bool {
    ASSETS.iter().any(|(name, ..)| path.strip_prefix("/console") == Some(name))
}

pub(super) fn routes(state: &Arc<HttpState>) -> Router<Arc<HttpState>> {
    let pages = Router::new()
        .route("/", get(overview::show))
        .route("/acls", get(access::acls::list).post(access::acls::submit))
        .route("/client", get(client_metrics::show))
        .route("/clients", get(client_metrics::list))
        .route("/faults", get(faults::show).post(faults::submit))
        .route("/findings", get(findings::show))
        .route("/groups", get(groups::list))
        .merge(group_routes().route_layer(from_fn_with_state(state.clone(), to_coordinator::<ErrorPage>)))
        .route("/quotas", get(access::quotas::list).post(access::quotas::submit))
        .route("/requests", get(requests::list))
        .route("/schema", get(schemas::show).post(schemas::register::add_version))
        .route("/schema/text", get(schemas::text))
        .route("/schemas", get(schemas::list).post(schemas::register::add_subject))
        .route("/topics", get(topics::list).post(topics::submit))
        .route("/topics/{name}", get(topic::show).post(topic::changes::submit))
        .route("/topics/{name}/download", get(records::record::download))
        .route("/topics/{name}/fixture", get(topic::export))
        .route("/topics/{name}/produce", get(records::produce::show).post(records::produce::submit))
        .route("/topics/{name}/record", get(records::record::show).post(records::record::submit))
        .route("/topics/{name}/records", get(records::list))
        .route("/topics/{name}/settings", get(topic::settings).post(topic::changes::configure))
        .route("/users", get(access::users::list).post(access::users::submit))
        .route_layer(from_fn_with_state(state.clone(), before_page))
        .route("/login", get(login::show).post(login::log_in))
        .route("/logout", post(login::log_out));
    let pages = ASSETS
        .into_iter()
        .fold(pages, |pages, (path, kind, text)| {
            pages.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
        })
        .fallback(async || ErrorPage::new(StatusCode::NOT_FOUND, "There is no such page."))
        .method_not_allowed_fallback(async || {
            ErrorPage::new(StatusCode::METHOD_NOT_ALLOWED, "Only a form leads here.")
        })
        .layer(map_response(async |response| with_security_headers(response)));
    Router::new().nest("/console", pages).route("/console/", get(async || Redirect::to("/console")))
}

/// In a cluster, the group's coordinator serves these.
pub(super) fn group_routes() -> Router<Arc<HttpState>> {
    Router::new().route("/group", get(group::show).post(group::submit))
}

fn with_security_headers(mut response: Response) -> Response {
    let headers =
        [(CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "same-origin"), (CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

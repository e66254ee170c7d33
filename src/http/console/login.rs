//! The page on which a browser logs in, and the way to log out.

use askama::Template;
use axum::extract::Request;
use axum::http::header::{SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::uri::PathAndQuery;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};

use super::form::Typed;
use super::page::{ErrorPage, Frame};
use super::{is_console, with_security_headers};
use crate::http::HttpContext;
use crate::http::registry::is_from_browser;

pub(in crate::http) const LOGIN_PATH: &str = "/console/login";
const HOME: &str = "/console";

#[derive(Template)]
#[template(path = "login.html")]
struct Login<'a> {
    /// The page to go on to.
    next: &'a str,
    name: &'a str,
    has_failed: bool,
}

impl IntoResponse for Login<'_> {
    fn into_response(self) -> Response {
        // A browser would answer a Basic challenge with a dialog of its own, after which nobody could log out.
        let challenge = [(WWW_AUTHENTICATE, r#"Cookie realm="ottla""#)];
        (StatusCode::UNAUTHORIZED, challenge, Frame::plain("Log in", &self)).into_response()
    }
}

/// Returns the page that a request is for, if it is a browser's request for the console.
pub(in crate::http) fn page_for_browser(request: &Request) -> Option<String> {
    let address = request.uri().path_and_query().filter(|_| is_from_browser(request.headers()))?;
    match address.path() {
        "/" | "/console/logout" => Some(HOME.into()),
        path => is_console(path).then(|| address.to_string()),
    }
}

pub(in crate::http) fn ask_to_log_in(next: String) -> Response {
    with_security_headers(Login { next: &next, name: "", has_failed: false }.into_response())
}

pub(super) async fn show(cx: HttpContext) -> Response {
    if !cx.state.ports.needs_login {
        return Redirect::to(HOME).into_response();
    }
    Frame::plain("Log in", &Login { next: HOME, name: "", has_failed: false }).into_response()
}

pub(super) async fn log_in(cx: HttpContext, headers: HeaderMap, typed: Typed) -> Result<Response, ErrorPage> {
    if !cx.state.ports.needs_login {
        return Ok(Redirect::to(HOME).into_response());
    }
    let next = typed.text("next").parse::<PathAndQuery>().ok().filter(|next| is_console(next.path()));
    let (name, next) = (typed.text("name"), next.as_ref().map_or(HOME, PathAndQuery::as_str));
    let fingerprint = cx.state.services.users.fingerprint(name);
    let Some(principal) = cx.state.check_password(&[(name, typed.raw("password"))], cx.caller.address).await
    else {
        return Ok(Login { next, name, has_failed: true }.into_response());
    };
    let cookie = cx.state.begin_session(&headers, principal, fingerprint);
    let cookie = cookie.ok_or_else(|| ErrorPage::unavailable("The system gives no random numbers."))?;
    Ok(([(SET_COOKIE, cookie)], Redirect::to(next)).into_response())
}

pub(super) async fn log_out(cx: HttpContext, headers: HeaderMap) -> Response {
    ([(SET_COOKIE, cx.state.end_session(&headers))], Redirect::to(LOGIN_PATH)).into_response()
}

//! The frame around every page, and the page that says what went wrong.

use askama::Template;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use serde::de::DeserializeOwned;

use crate::clock::Timestamp;
use crate::http::{Refusal, Visitor};
use crate::storage::LogError;

pub(super) type Page = Result<Html<String>, Problem>;
/// A form's outcome. It leads to a page, so that reloading does not do it again.
pub(super) type Done = Result<Redirect, Problem>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Overview,
    Topics,
    Groups,
    Findings,
    Schemas,
    Faults,
}

const SECTIONS: [(Section, &str, &str); 6] = [
    (Section::Overview, "Overview", "/console"),
    (Section::Topics, "Topics", "/console/topics"),
    (Section::Groups, "Groups", "/console/groups"),
    (Section::Findings, "Findings", "/console/findings"),
    (Section::Schemas, "Schemas", "/console/schemas"),
    (Section::Faults, "Faults", "/console/faults"),
];

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame<'a> {
    section: Option<Section>,
    title: &'a str,
    user: Option<&'a str>,
    /// Rendered by another template.
    body: String,
}

impl Visitor {
    pub(super) fn page(&self, section: Section, title: &str, body: &impl Template) -> Page {
        Ok(Html(Frame { section: Some(section), title, user: self.user(), body: body.render()? }.render()?))
    }
}

#[derive(Template)]
#[template(path = "problem.html")]
pub(super) struct Problem {
    status: StatusCode,
    message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Refusal::new(status.as_u16().into(), message).into()
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    /// For what a form asked for and cannot have.
    pub fn refused(message: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        Self { status: refusal.status(), message: refusal.message }
    }
}

impl From<LogError> for Problem {
    fn from(error: LogError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, format!("The log cannot be used: {error}."))
    }
}

impl From<askama::Error> for Problem {
    fn from(error: askama::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let title = self.status.canonical_reason().unwrap_or_default();
        let page = self.render().and_then(|body| Frame { section: None, title, user: None, body }.render());
        (self.status, Html(page.unwrap_or_default())).into_response()
    }
}

/// The query of a GET, or the body of a POST.
pub(super) struct Form<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Form<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let form = axum::Form::from_request(request, state).await;
        form.map(|form| Self(form.0)).map_err(|problem| Problem::new(problem.status(), problem.body_text()))
    }
}

/// A field's number, or `None` if it is left blank.
pub(super) fn number<T: std::str::FromStr>(label: &str, text: &str) -> Result<Option<T>, Problem> {
    let text = Some(text.trim()).filter(|text| !text.is_empty());
    text.map(|text| text.parse().map_err(|_| Problem::refused(format!("{label} cannot be {text:?}."))))
        .transpose()
}

/// Milliseconds since 1970, or a date and time, which is in UTC unless it says otherwise.
pub(super) fn time(text: &str) -> Result<Timestamp, Problem> {
    let text = text.trim();
    // Pages write times with this ending.
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.trim_end_matches(" UTC").parse().ok()?).ok();
    let dated = || text.parse::<jiff::Timestamp>().ok().or_else(in_utc).map(|time| time.as_millisecond());
    text.parse().ok().or_else(dated).map(Timestamp).ok_or_else(|| {
        Problem::refused(format!(
            "The time cannot be {text:?}. Write it as 2026-03-01 14:30, in UTC, or in milliseconds."
        ))
    })
}

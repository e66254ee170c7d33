//! What all pages share: the frame around them, the error page, and the reading of their queries.

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::http::cluster::logs::ReadError;
use crate::http::{HttpContext, HttpError};
use crate::metadata::AdminError;
use crate::security::{Operation, Resource};

pub(super) type Page = Result<Html<String>, ErrorPage>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Section {
    Overview,
    Topics,
    Groups,
    Clients,
    Findings,
    Schemas,
    Access,
    Faults,
}

const SECTIONS: [(Section, &str, &str); 8] = [
    (Section::Overview, "Overview", "/console"),
    (Section::Topics, "Topics", "/console/topics"),
    (Section::Groups, "Groups", "/console/groups"),
    (Section::Clients, "Clients", "/console/clients"),
    (Section::Findings, "Findings", "/console/findings"),
    (Section::Schemas, "Schemas", "/console/schemas"),
    (Section::Access, "Access", "/console/users"),
    (Section::Faults, "Faults", "/console/faults"),
];

#[derive(Default, Template)]
#[template(path = "frame.html")]
pub(super) struct Frame<'a> {
    sections: Vec<(Section, &'a str, &'a str)>,
    section: Option<Section>,
    title: &'a str,
    user: Option<&'a str>,
    can_log_out: bool,
    run_id: u32,
    /// HTML that another template has rendered and escaped.
    body: String,
}

impl Frame<'_> {
    /// Renders a page that does not depend on who asks.
    pub fn plain(title: &str, body: &impl Template) -> Html<String> {
        Html(
            body.render()
                .and_then(|body| Frame { title, body, ..Frame::default() }.render())
                .unwrap_or_default(),
        )
    }
}

impl HttpContext {
    /// In a cluster, returns the id of this node, for the parts of a page that show only its own clients.
    pub(super) fn cluster_node(&self) -> Option<i32> {
        let services = &self.state.services;
        services.quorum.is_some().then(|| services.metadata.config().node_id)
    }

    pub(super) fn allows_on_cluster(&self, operation: Operation) -> bool {
        self.allows(operation, Resource::Cluster)
    }

    /// Renders `body` inside the frame, which offers only the sections that the caller may open.
    pub(super) fn page(&self, section: Section, title: &str, body: &impl Template) -> Page {
        let is_open = |(each, ..): &(Section, &str, &str)| match each {
            Section::Clients | Section::Access => self.allows_on_cluster(Operation::Describe),
            Section::Faults => {
                !self.state.services.metadata.config().allows_faults || self.authorize_faults().is_ok()
            }
            _ => true,
        };
        let frame = Frame {
            sections: SECTIONS.into_iter().filter(is_open).collect(),
            section: Some(section),
            title,
            user: self.user(),
            can_log_out: self.state.ports.needs_login,
            run_id: self.state.run_id,
            body: body.render()?,
        };
        Ok(Html(frame.render()?))
    }
}

/// Answers with a file to save. Its name is made of a topic's name and numbers, and so needs no escaping.
pub(super) fn download(file_name: &str, bytes: Bytes) -> Response {
    let disposition = format!("attachment; filename=\"{file_name}\"");
    ([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, &disposition)], bytes).into_response()
}

/// Why a page cannot be shown, or a form was refused.
#[derive(Clone, Template)]
#[template(path = "problem.html")]
pub(super) struct ErrorPage {
    pub status: StatusCode,
    pub message: String,
    /// The name of the form's field that is at fault.
    pub field: Option<&'static str>,
    /// The text and the address of a link that leads on.
    link: Option<Box<(String, String)>>,
}

impl ErrorPage {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        HttpError::new(status.as_u16().into(), message).into()
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    /// The error for a form whose request is invalid or cannot be carried out.
    pub fn refused(message: impl ToString) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn in_field(self, field: &'static str) -> Self {
        Self { field: Some(field), ..self }
    }

    pub fn with_link(self, text: String, address: String) -> Self {
        Self { link: Some((text, address).into()), ..self }
    }
}

impl From<HttpError> for ErrorPage {
    fn from(error: HttpError) -> Self {
        Self { status: error.status(), message: error.message, field: None, link: None }
    }
}

impl From<AdminError> for ErrorPage {
    fn from(error: AdminError) -> Self {
        match error {
            AdminError::Quorum(_) => Self::unavailable(error),
            error => Self::refused(error),
        }
    }
}

impl From<ReadError> for ErrorPage {
    fn from(error: ReadError) -> Self {
        Self::unavailable(format!("The log cannot be used: {error}."))
    }
}

impl From<askama::Error> for ErrorPage {
    fn from(error: askama::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        (self.status, Frame::plain(self.status.canonical_reason().unwrap_or_default(), &self)).into_response()
    }
}

/// Extracts a page's query, and rejects a bad one with an error page.
pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ErrorPage;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ErrorPage> {
        Ok(Self(crate::http::extract::Query::from_request_parts(parts, state).await?.0))
    }
}

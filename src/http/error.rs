//! The error of an HTTP request, which is sent as `{"error_code": ..., "message": ...}`, as Confluent's REST services
//! do.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

/// Messages are cut to this length, because they may quote the request.
const MAX_MESSAGE_CHARS: usize = 10_000;

pub(super) struct HttpError {
    /// The HTTP status, or one of Confluent's codes, which append two digits to the status, as in 40401.
    code: u32,
    pub message: String,
}

impl HttpError {
    pub fn new(code: u32, message: impl ToString) -> Self {
        Self { code, message: message.to_string().chars().take(MAX_MESSAGE_CHARS).collect() }
    }

    pub fn status(&self) -> StatusCode {
        let status = if self.code < 1000 { self.code } else { self.code / 100 };
        StatusCode::from_u16(status as u16).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }
}

impl From<StatusCode> for HttpError {
    fn from(status: StatusCode) -> Self {
        Self::new(status.as_u16().into(), format!("HTTP {status}"))
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.status(), Json(json!({"error_code": self.code, "message": self.message}))).into_response()
    }
}

//! A client of the HTTP port, for which no status is an error.

use serde_json::Value;
use ureq::Agent;
use ureq::http::Request;
use ureq::tls::TlsConfig;

use crate::{PATIENCE, Tls};

pub struct Http {
    url: String,
    agent: Agent,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub content_type: String,
    pub text: String,
}

impl Response {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{self:?} is not JSON: {error}"))
    }
}

impl Http {
    pub fn new(url: &str) -> Self {
        Self::with(url, TlsConfig::default())
    }

    pub fn over_tls(url: &str, tls: &Tls) -> Self {
        Self::with(url, tls.for_http())
    }

    fn with(url: &str, tls: TlsConfig) -> Self {
        let config =
            Agent::config_builder().tls_config(tls).http_status_as_error(false).max_redirects(0).proxy(None);
        Self { url: url.into(), agent: config.timeout_global(Some(PATIENCE)).build().into() }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        self.send("GET", path, &[], b"")
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Response {
        self.send("DELETE", path, &[], b"")
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.send("POST", path, &[("Content-Type", "application/json")], body.to_string().as_bytes())
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Response {
        self.send("PUT", path, &[("Content-Type", "application/json")], body.to_string().as_bytes())
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Response {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let sent = if body.is_empty() && ["GET", "DELETE"].contains(&method) {
            self.agent.run(request.body(()).expect("a valid request"))
        } else {
            self.agent.run(request.body(body).expect("a valid request"))
        };
        let mut response = sent.unwrap_or_else(|error| panic!("{method} {path:.200} failed: {error}"));
        let content_type = response.headers().get("Content-Type").and_then(|value| value.to_str().ok());
        Response {
            status: response.status().as_u16(),
            content_type: content_type.unwrap_or_default().into(),
            text: response.body_mut().with_config().read_to_string().expect("a body in UTF-8"),
        }
    }
}

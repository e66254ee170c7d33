//! HTTP Basic authentication against Kafka's users. It is required whenever a Kafka listener uses SASL.

use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{HttpError, HttpState};
use crate::security::{Caller, Principal, Quoted};

impl HttpState {
    /// Authenticates the request, and stores the principal in its `Caller`.
    pub(super) async fn log_in(&self, head: &mut Parts) -> Result<(), HttpError> {
        let caller = head.extensions.get_mut::<Caller>().ok_or(StatusCode::UNAUTHORIZED)?;
        // If Kafka's first listener authenticates by client certificate, the caller has a principal already.
        if !self.needs_login || caller.principal != *Principal::anonymous() {
            return Ok(());
        }
        let credentials = head.headers.get(AUTHORIZATION).and_then(read_basic);
        let credentials = credentials.ok_or_else(|| {
            HttpError::new(401, "Log in with Basic authentication, as one of Kafka's users")
        })?;
        let (name, password) = credentials.split_once(':').unwrap_or_default();
        let permit = self.password_permit.acquire().await;
        let verified =
            self.services.replicas.gate().blocking(|| self.services.users.verify(name, password)).await;
        drop(permit);
        if let Some(principal) = verified {
            caller.principal = principal;
            return Ok(());
        }
        let address = caller.address;
        self.warnings.warn(format_args!(
            "refused the HTTP login of {} from {address}: wrong name or password",
            Quoted(name)
        ));
        tokio::time::sleep(self.services.metadata.config().failed_login_delay).await;
        Err(HttpError::new(401, "Invalid username or password"))
    }
}

/// Returns the `name:password` in a Basic Authorization header.
fn read_basic(header: &HeaderValue) -> Option<String> {
    let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
    let decoded =
        BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("Basic"))?;
    String::from_utf8(decoded).ok()
}

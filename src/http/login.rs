//! HTTP authentication, with the password of one of Kafka's users, an OAuth bearer token or the console's cookie. It is
//! required whenever a Kafka listener uses SASL.

use std::net::IpAddr;

use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{HttpError, HttpState, console};
use crate::security::{Caller, Principal, Quoted};

impl HttpState {
    /// Authenticates the request, and stores the principal in its `Caller`.
    pub(super) async fn log_in(&self, head: &mut Parts) -> Result<(), HttpError> {
        let caller = head.extensions.get_mut::<Caller>().ok_or(StatusCode::UNAUTHORIZED)?;
        // If Kafka's first listener authenticates by client certificate, the caller has a principal already.
        if !self.ports.needs_login || caller.principal != *Principal::anonymous() {
            return Ok(());
        }
        let session = console::is_console(head.uri.path()).then(|| self.user_of_session(&head.headers));
        if let Some(principal) = session.flatten() {
            caller.principal = principal;
            return Ok(());
        }
        let (header, takes_tokens) = (head.headers.get(AUTHORIZATION), self.services.oauth.serves_http());
        if let Some(token) = header.and_then(|header| credentials_of(header, "Bearer"))
            && takes_tokens
        {
            let principal = self.check_token(token, caller.address).await;
            caller.principal =
                principal.ok_or_else(|| HttpError::new(401, "Invalid or expired bearer token"))?;
            return Ok(());
        }
        let credentials = header.and_then(read_basic).ok_or_else(|| {
            let or_token = if takes_tokens { ", or with a bearer token" } else { "" };
            HttpError::new(
                401,
                format!("Log in with Basic authentication, as one of Kafka's users{or_token}"),
            )
        })?;
        let principal =
            self.check_password(&[credentials.split_once(':').unwrap_or_default()], caller.address).await;
        caller.principal = principal.ok_or_else(|| HttpError::new(401, "Invalid username or password"))?;
        Ok(())
    }

    /// Returns the user, if one of these spellings of a name and a password is right.
    pub(super) async fn check_password(
        &self,
        spellings: &[(&str, &str)],
        address: IpAddr,
    ) -> Option<Principal> {
        let permit = self.password_permit.acquire().await;
        let verify =
            || spellings.iter().find_map(|(name, password)| self.services.users.verify(name, password));
        let verified = self.services.replicas.gate().blocking(verify).await;
        drop(permit);
        if verified.is_none() {
            let name = Quoted(spellings.first()?.0);
            self.refuse(format!("refused the HTTP login of {name} from {address}: wrong name or password"))
                .await;
        }
        verified
    }

    async fn check_token(&self, token: &str, address: IpAddr) -> Option<Principal> {
        match self.services.oauth.validate_for_http(token, self.services.replicas.clock()).await {
            Ok(user) => Some(Principal::user(&user)),
            Err(refusal) => {
                self.refuse(format!("refused an HTTP login from {address}: {}", refusal.cause)).await;
                None
            }
        }
    }

    /// Logs a failed login, and holds its answer back.
    async fn refuse(&self, warning: String) {
        self.warnings.warn(format_args!("{warning}"));
        let delay = self.services.metadata.config().failed_login_delay;
        tokio::time::sleep(delay).await;
    }
}

/// Returns what follows the scheme in an Authorization header, if it has this scheme.
fn credentials_of<'a>(header: &'a HeaderValue, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = header.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| credentials.trim())
}

/// Returns the `name:password` in a Basic Authorization header.
pub(super) fn read_basic(header: &HeaderValue) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(credentials_of(header, "Basic")?).ok()?).ok()
}

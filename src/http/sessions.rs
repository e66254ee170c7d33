//! The console's logins. A browser proves its password once, and then shows a cookie, so that it can also log out.
//! Sessions are kept in memory, on the node that began them.

use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HOST};
use axum::http::uri::Authority;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::HttpState;
use crate::clock::Timestamp;
use crate::security::{Principal, random_bytes};

/// Beyond this, a login ends the oldest session.
const MAX_SESSIONS: usize = 1000;
const LIFETIME_MS: i64 = 12 * 60 * 60_000;

/// Keyed by the cookie's value, with the oldest first.
#[derive(Default)]
pub(super) struct Sessions(Mutex<IndexMap<String, Session>>);

struct Session {
    principal: Principal,
    /// The session ends when the user is deleted or gets a new password, which changes this.
    fingerprint: Vec<u8>,
    began: Timestamp,
}

/// A browser shares cookies among the ports of a host, so each port needs a name of its own.
fn cookie_name(headers: &HeaderMap) -> String {
    let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    format!("ottla-{}", authority.and_then(|authority| authority.port_u16()).unwrap_or_default())
}

fn token(headers: &HeaderMap) -> Option<&str> {
    let lists = headers.get_all(COOKIE).iter().filter_map(|list| list.to_str().ok());
    let mut cookies =
        lists.flat_map(|list| list.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    let wanted = cookie_name(headers);
    cookies.find(|(name, _)| *name == wanted).map(|(_, token)| token)
}

impl HttpState {
    /// Returns the `Set-Cookie` value for a new session. `fingerprint` is from before the password was checked.
    pub(super) fn begin_session(
        &self,
        headers: &HeaderMap,
        principal: Principal,
        fingerprint: Vec<u8>,
    ) -> Option<String> {
        let (token, began) = (hex::encode(random_bytes()?), self.services.replicas.clock().real_timestamp());
        let mut sessions = self.ports.sessions.0.lock();
        if sessions.len() == MAX_SESSIONS {
            sessions.shift_remove_index(0);
        }
        sessions.insert(token.clone(), Session { principal, fingerprint, began });
        Some(self.cookie(headers, &token))
    }

    /// Returns the `Set-Cookie` value that removes the cookie.
    pub(super) fn end_session(&self, headers: &HeaderMap) -> String {
        if let Some(token) = token(headers) {
            self.ports.sessions.0.lock().shift_remove(token);
        }
        self.cookie(headers, "") + "; Max-Age=0"
    }

    pub(super) fn user_of_session(&self, headers: &HeaderMap) -> Option<Principal> {
        let sessions = self.ports.sessions.0.lock();
        let Session { principal, fingerprint, began } = sessions.get(token(headers)?)?;
        let is_current = self.services.replicas.clock().real_timestamp() - *began < LIFETIME_MS;
        (is_current && *fingerprint == self.services.users.fingerprint(principal.name()))
            .then(|| principal.clone())
    }

    fn cookie(&self, headers: &HeaderMap, token: &str) -> String {
        let secure = if self.ports.protocol.has_tls { "; Secure" } else { "" };
        format!("{}={token}; Path=/console; HttpOnly; SameSite=Lax{secure}", cookie_name(headers))
    }
}

//! A login that has succeeded, and when it must or may be repeated (KIP-368).

use std::time::{Duration, Instant};

use super::LoginError;
use crate::clock::Clock;
use crate::protocol::Request;
use crate::protocol::messages::SaslHandshakeRequest;
use crate::security::Mechanism;

/// Kafka's minimum time between two re-authentications.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Session {
    pub(super) mechanism: Mechanism,
    pub(super) user: String,
    pub(super) expires_at: Option<Instant>,
    pub(super) renewed_at: Option<Instant>,
}

impl Session {
    /// Whether this request begins a re-authentication. Any other request is an error once the session has expired.
    pub fn is_renewed_by(&self, frame: &[u8], clock: &Clock) -> Result<bool, LoginError> {
        match self.expires_at {
            None => Ok(false),
            _ if is_handshake(frame)
                && self.renewed_at.is_none_or(|at| clock.real_elapsed(at) >= RENEWAL_INTERVAL) =>
            {
                Ok(true)
            }
            Some(end) if clock.real_instant() > end => Err(LoginError::Expired(self.user.clone())),
            Some(_) => Ok(false),
        }
    }
}

pub(crate) fn is_handshake(frame: &[u8]) -> bool {
    frame.starts_with(&SaslHandshakeRequest::KEY.to_be_bytes())
}

//! A login that has succeeded, and when it must or may be repeated (KIP-368).

use std::time::{Duration, Instant};

use kafka_protocol::messages::SaslHandshakeRequest;
use kafka_protocol::protocol::Request;

use super::LoginError;
use crate::auth::Mechanism;

/// Kafka's least time between two re-authentications.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Session {
    pub(super) mechanism: Mechanism,
    pub(super) user: String,
    pub(super) expires_at: Option<Instant>,
    pub(super) renewed_at: Option<Instant>,
}

impl Session {
    /// Whether this request begins a re-authentication. No other may come once the session has expired.
    pub fn is_renewed_by(&self, frame: &[u8]) -> Result<bool, LoginError> {
        match self.expires_at {
            None => Ok(false),
            _ if is_handshake(frame) && self.renewed_at.is_none_or(|at| at.elapsed() >= RENEWAL_INTERVAL) => {
                Ok(true)
            }
            Some(end) if Instant::now() > end => Err(LoginError::Expired(self.user.clone())),
            Some(_) => Ok(false),
        }
    }
}

pub(crate) fn is_handshake(frame: &[u8]) -> bool {
    frame.starts_with(&SaslHandshakeRequest::KEY.to_be_bytes())
}

//! The outcome of a request (a response now, later or never, or a closed connection), and the framing of responses.

use std::fmt;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::time::Instant;

use super::Context;
use super::repeats::MAX_REPEATS;
use super::responses::Response;
use crate::protocol::messages::ApiKey;
use crate::protocol::{DecodeError, Encodable, HeaderVersion};
use crate::storage::FileSlice;

/// A response as it goes on the wire, with its size before it.
pub(crate) struct Frame {
    pub bytes: Vec<u8>,
    /// Ranges of log files to send, each with the position in `bytes` at which it is inserted.
    pub files: Vec<(usize, FileSlice)>,
    /// `None` for a bare SASL token, which is not counted as a request.
    pub metrics: Option<ResponseMetrics>,
}

/// What the request metrics record about a response.
pub(crate) struct ResponseMetrics {
    pub key: i16,
    pub began: Instant,
    pub error_codes: Vec<i16>,
}

pub(crate) enum Reply {
    Now(Frame),
    /// The request has taken effect, and its response waits for an fsync or for followers. The connection may read on
    /// meanwhile.
    Later(Pin<Box<dyn Future<Output = Result<Frame, FatalRequestError>> + Send>>),
    /// No response is sent, as for a Produce with acks=0.
    Never,
}

/// An error for which the connection is closed, and no response is sent.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FatalRequestError {
    #[error("a request is too short to hold a header")]
    NoHeader,
    #[error("{} is not supported", ApiName(*.0))]
    UnknownApi(i16),
    #[error("{} version {version} is not supported, only {} to {}", ApiName(*.key), .served.start(), .served.end())]
    UnsupportedVersion { key: i16, version: i16, served: RangeInclusive<i16> },
    #[error("a {} request of version {version} is malformed: {cause}", ApiName(*.key))]
    Malformed { key: i16, version: i16, cause: DecodeError },
    #[error("a {} request repeats its items more than {MAX_REPEATS} times", ApiName(*.0))]
    TooManyRepeats(i16),
    #[error("a produce with acks=0 failed with {0}, and closing is the only way to say so")]
    UnacknowledgedFailure(crate::protocol::ResponseError),
    #[error("the response to a {} request cannot be encoded: {cause}", ApiName(*.key))]
    Unencodable { key: i16, cause: String },
    #[error("a fault says so")]
    Fault,
    /// The connection handles the request again once the new state is there, and closes only if that does not come.
    #[error("the broker is being reset")]
    Reset,
}

/// Displays an API key by its name.
pub(super) struct ApiName(pub i16);

impl fmt::Display for ApiName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match ApiKey::try_from(self.0) {
            Ok(key) => write!(f, "{key:?}"),
            Err(()) => write!(f, "API key {}", self.0),
        }
    }
}

/// The parts of a request that are needed to frame its response, so that a deferred response need not keep the request.
#[derive(Clone, Copy)]
pub(super) struct ResponseFramer {
    pub key: i16,
    pub version: i16,
    pub correlation_id: i32,
    pub throttle_time_ms: i32,
    began: Instant,
}

impl Context<'_> {
    pub(super) fn framer(&self) -> ResponseFramer {
        ResponseFramer {
            key: self.key,
            version: self.version,
            correlation_id: self.correlation_id,
            throttle_time_ms: self.final_throttle_time_ms(),
            began: self.began,
        }
    }
}

impl ResponseFramer {
    /// Starts a frame with room for the size, followed by the header of a response of type `R`.
    pub fn start<R: HeaderVersion>(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(128);
        bytes.extend([0; 4]);
        bytes.extend(self.correlation_id.to_be_bytes());
        if R::header_version(self.version) >= 1 {
            // A flexible header ends with its count of tagged fields.
            bytes.push(0);
        }
        bytes
    }

    /// Completes a frame that `start` began, by filling in its size.
    pub fn finish(
        self,
        mut bytes: Vec<u8>,
        files: Vec<(usize, FileSlice)>,
        error_codes: Vec<i16>,
    ) -> Result<Frame, FatalRequestError> {
        let size = bytes.len() as u64 - 4 + files.iter().map(|(_, slice)| slice.size).sum::<u64>();
        let size = i32::try_from(size).map_err(|_| self.unencodable("it is larger than 2 GiB"))?;
        bytes[..4].copy_from_slice(&size.to_be_bytes());
        Ok(Frame {
            bytes,
            files,
            metrics: Some(ResponseMetrics { key: self.key, began: self.began, error_codes }),
        })
    }

    /// Encodes a whole response as a frame.
    pub fn encode<R: Encodable + HeaderVersion + Response>(
        self,
        mut response: R,
    ) -> Result<Frame, FatalRequestError> {
        response.set_throttle_time(self.throttle_time_ms);
        let mut bytes = self.start::<R>();
        response.encode(&mut bytes, self.version).map_err(|cause| self.unencodable(cause))?;
        self.finish(bytes, Vec::new(), response.error_codes())
    }

    pub fn unencodable(self, cause: impl fmt::Display) -> FatalRequestError {
        FatalRequestError::Unencodable { key: self.key, cause: cause.to_string() }
    }
}

/// What a handler may return.
pub(super) trait IntoReply {
    fn into_reply(self, cx: &Context<'_>) -> Result<Reply, FatalRequestError>;
}

impl<R: Encodable + HeaderVersion + Response> IntoReply for R {
    fn into_reply(self, cx: &Context<'_>) -> Result<Reply, FatalRequestError> {
        cx.framer().encode(self).map(Reply::Now)
    }
}

/// The result of a handler that frames its own response.
pub(super) struct Framed(pub Result<Reply, FatalRequestError>);

impl IntoReply for Framed {
    fn into_reply(self, _: &Context<'_>) -> Result<Reply, FatalRequestError> {
        self.0
    }
}

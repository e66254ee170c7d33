//! What comes of a request: a response now, later or never, or the end of the connection.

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
    /// Ranges of files, each with the position in `bytes` that it goes before.
    pub files: Vec<(usize, FileSlice)>,
    /// `None` for a bare SASL token.
    pub tally: Option<Tally>,
}

/// What the metrics count of a response.
pub(crate) struct Tally {
    pub key: i16,
    pub began: Instant,
    pub error_codes: Vec<i16>,
}

pub(crate) enum Reply {
    Now(Frame),
    /// The request has taken effect, and the connection may read on while its answer waits for a sync.
    Later(Pin<Box<dyn Future<Output = Result<Frame, Hangup>> + Send>>),
    Never,
}

/// Why a request costs its connection.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Hangup {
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
    #[error("fault rule {0} says so")]
    Fault(u64),
}

pub(super) struct ApiName(pub i16);

impl fmt::Display for ApiName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match ApiKey::try_from(self.0) {
            Ok(key) => write!(f, "{key:?}"),
            Err(()) => write!(f, "API key {}", self.0),
        }
    }
}

/// All that it takes to frame a response, so that a deferred one need not keep its request.
#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub key: i16,
    pub version: i16,
    pub correlation_id: i32,
    pub throttle_time_ms: i32,
    began: Instant,
}

impl Context<'_> {
    pub(super) fn envelope(&self) -> Envelope {
        Envelope {
            key: self.key,
            version: self.version,
            correlation_id: self.correlation_id,
            throttle_time_ms: self.throttle_time_ms,
            began: self.began,
        }
    }
}

impl Envelope {
    /// Room for the size, then the header of a response of type `R`.
    pub fn start<R: HeaderVersion>(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(128);
        bytes.extend([0; 4]);
        bytes.extend(self.correlation_id.to_be_bytes());
        let no_tagged_fields = (R::header_version(self.version) >= 1).then_some(0);
        bytes.extend(no_tagged_fields);
        bytes
    }

    pub fn finish(
        self,
        mut bytes: Vec<u8>,
        files: Vec<(usize, FileSlice)>,
        error_codes: Vec<i16>,
    ) -> Result<Frame, Hangup> {
        let size = bytes.len() as u64 - 4 + files.iter().map(|(_, slice)| slice.size).sum::<u64>();
        let size = i32::try_from(size).map_err(|_| self.unencodable("it is larger than 2 GiB"))?;
        bytes[..4].copy_from_slice(&size.to_be_bytes());
        Ok(Frame { bytes, files, tally: Some(Tally { key: self.key, began: self.began, error_codes }) })
    }

    pub fn seal<R: Encodable + HeaderVersion + Response>(self, mut response: R) -> Result<Frame, Hangup> {
        response.set_throttle_time(self.throttle_time_ms);
        let mut bytes = self.start::<R>();
        response.encode(&mut bytes, self.version).map_err(|cause| self.unencodable(cause))?;
        self.finish(bytes, Vec::new(), response.error_codes())
    }

    pub fn unencodable(self, cause: impl fmt::Display) -> Hangup {
        Hangup::Unencodable { key: self.key, cause: cause.to_string() }
    }
}

pub(super) trait IntoReply {
    fn into_reply(self, cx: &Context<'_>) -> Result<Reply, Hangup>;
}

impl<R: Encodable + HeaderVersion + Response> IntoReply for R {
    fn into_reply(self, cx: &Context<'_>) -> Result<Reply, Hangup> {
        cx.envelope().seal(self).map(Reply::Now)
    }
}

/// For the handlers that frame their own response.
pub(super) struct Framed(pub Result<Reply, Hangup>);

impl IntoReply for Framed {
    fn into_reply(self, _: &Context<'_>) -> Result<Reply, Hangup> {
        self.0
    }
}

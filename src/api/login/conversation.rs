//! The frames of one login: ApiVersions if the client likes, SaslHandshake, then the mechanism's tokens.
//!
//! Until it ends, a connection's frames come here and not to the table of APIs, so no handler or fault rule
//! sees them. The tokens come in SaslAuthenticate, or bare after a handshake of version 0.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::Session;
use crate::api::cluster::api_versions;
use crate::api::reply::ApiName;
use crate::api::{Context, Frame, Hangup, KafkaApis, Peer};
use crate::protocol;
use crate::protocol::messages::{
    ApiVersionsRequest, ApiVersionsResponse, RequestHeader, SaslAuthenticateRequest,
    SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use crate::protocol::{Request, ResponseError};
use crate::security::{Exchange, ListenerLogins, Mechanism, Principal, Quoted, Rejection};

/// The longest login has five: ApiVersions twice, the handshake, and SCRAM's two tokens.
const MAX_FRAMES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoginError {
    #[error("it sent {} without logging in, and this listener needs SASL", ApiName(*.0))]
    NotLoggedIn(i16),
    #[error("it sent {} out of turn", ApiName(*.0))]
    OutOfTurn(i16),
    #[error("it sent more than {MAX_FRAMES} requests")]
    TooManyFrames,
    #[error("it asked for the SASL mechanism {}, and this listener has {}", Quoted(.asked), .enabled.join(", "))]
    UnknownMechanism { asked: String, enabled: Vec<&'static str> },
    #[error("it logged in with {0}, and asked for another mechanism to re-authenticate")]
    OtherMechanism(Mechanism),
    #[error("{0}")]
    Rejected(String),
    #[error("{} did not re-authenticate within connections.max.reauth.ms", Quoted(.0))]
    Expired(String),
    #[error(transparent)]
    Request(#[from] Hangup),
}

/// The end of a connection, and the last thing that it is told.
pub(crate) struct Failure {
    pub error: LoginError,
    pub farewell: Option<Box<Frame>>,
}

impl<E: Into<LoginError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { error: error.into(), farewell: None }
    }
}

pub(crate) struct Conversation<'a> {
    apis: &'a KafkaApis,
    peer: &'a Peer,
    listener: &'a ListenerLogins,
    /// The one that is being renewed.
    previous: Option<Session>,
    started_at: Instant,
    frames: usize,
    has_versions: bool,
    agreed: Option<Agreed>,
    /// Set when the client has logged in.
    pub session: Option<Session>,
}

/// What the handshake settled.
struct Agreed {
    exchange: Exchange,
    lifetime: Option<Duration>,
    has_bare_tokens: bool,
}

impl<'a> Conversation<'a> {
    pub fn new(
        apis: &'a KafkaApis,
        peer: &'a Peer,
        listener: &'a ListenerLogins,
        previous: Option<Session>,
    ) -> Self {
        let started_at = apis.shared.clock().real_instant();
        Self {
            apis,
            peer,
            listener,
            previous,
            started_at,
            frames: 0,
            has_versions: false,
            agreed: None,
            session: None,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.frames > 0
    }

    pub async fn answer(&mut self, frame: Bytes) -> Result<Frame, Failure> {
        self.frames += 1;
        if self.frames > MAX_FRAMES {
            return Err(LoginError::TooManyFrames.into());
        }
        let Some(mut agreed) = self.agreed.take() else { return self.negotiate(frame).await };
        if let Some(previous) =
            self.previous.as_ref().filter(|old| old.mechanism != agreed.exchange.mechanism)
        {
            return Err(LoginError::OtherMechanism(previous.mechanism).into());
        }
        let answer = if agreed.has_bare_tokens {
            let token =
                self.step(&mut agreed, &frame).await.map_err(|why| LoginError::Rejected(why.cause))?;
            Frame {
                bytes: [&(token.len() as u32).to_be_bytes()[..], &token].concat(),
                files: Vec::new(),
                tally: None,
            }
        } else {
            self.authenticate(&mut agreed, frame).await?
        };
        self.agreed = Some(agreed);
        Ok(answer)
    }

    async fn negotiate(&mut self, frame: Bytes) -> Result<Frame, Failure> {
        let mut cx = Context::of(&self.apis.shared, self.peer, &frame)?;
        match cx.key {
            SaslHandshakeRequest::KEY => self.shake_hands(&cx, &read(&cx, frame)?),
            ApiVersionsRequest::KEY if !self.has_versions => {
                let response = match read(&cx, frame) {
                    Err(Hangup::UnsupportedVersion { .. }) => {
                        cx.version = 0;
                        api_versions::unsupported()
                    }
                    request => api_versions::handle(&cx, request?).await,
                };
                self.has_versions = response.error_code == 0;
                Ok(cx.envelope().seal(response)?)
            }
            key @ (ApiVersionsRequest::KEY | SaslAuthenticateRequest::KEY) => {
                Err(LoginError::OutOfTurn(key).into())
            }
            key => Err(LoginError::NotLoggedIn(key).into()),
        }
    }

    fn shake_hands(&mut self, cx: &Context<'_>, request: &SaslHandshakeRequest) -> Result<Frame, Failure> {
        let (mechanisms, asked) = (&self.listener.mechanisms, request.mechanism.as_str());
        let enabled = Vec::from_iter(mechanisms.iter().map(|(mechanism, _)| mechanism.name()));
        let response = SaslHandshakeResponse::default()
            .with_mechanisms(enabled.iter().map(|name| (*name).into()).collect());
        let Some(&(mechanism, lifetime)) = mechanisms.iter().find(|(mechanism, _)| mechanism.name() == asked)
        else {
            let response = response.with_error_code(ResponseError::UnsupportedSaslMechanism.code());
            let error = LoginError::UnknownMechanism { asked: asked.into(), enabled };
            // In a re-authentication, Kafka just hangs up.
            let farewell =
                cx.envelope().seal(response).ok().filter(|_| self.previous.is_none()).map(Box::new);
            return Err(Failure { error, farewell });
        };
        self.agreed =
            Some(Agreed { exchange: Exchange::new(mechanism), lifetime, has_bare_tokens: cx.version == 0 });
        Ok(cx.envelope().seal(response)?)
    }

    async fn authenticate(&mut self, agreed: &mut Agreed, frame: Bytes) -> Result<Frame, Failure> {
        let cx = Context::of(&self.apis.shared, self.peer, &frame)?;
        if cx.key != SaslAuthenticateRequest::KEY {
            return Err(Failure {
                error: LoginError::OutOfTurn(cx.key),
                farewell: illegal_state(&cx).map(Box::new),
            });
        }
        let request: SaslAuthenticateRequest = read(&cx, frame)?;
        let response = SaslAuthenticateResponse::default();
        match self.step(agreed, &request.auth_bytes).await {
            Ok(token) => {
                let lifetime = agreed.lifetime.filter(|_| self.session.is_some()).unwrap_or_default();
                let response = response
                    .with_auth_bytes(token.into())
                    .with_session_lifetime_ms(lifetime.as_millis() as i64);
                Ok(cx.envelope().seal(response)?)
            }
            Err(Rejection { cause, message }) => {
                let message = message.unwrap_or_else(|| {
                    let again = if self.previous.is_some() { "re-" } else { "" };
                    format!(
                        "Authentication failed during {again}authentication due to invalid credentials with SASL mechanism {}",
                        agreed.exchange.mechanism
                    )
                });
                let response = response
                    .with_error_code(ResponseError::SaslAuthenticationFailed.code())
                    .with_error_message(Some(message.into()));
                Err(Failure {
                    error: LoginError::Rejected(cause),
                    farewell: cx.envelope().seal(response).ok().map(Box::new),
                })
            }
        }
    }

    async fn step(&mut self, agreed: &mut Agreed, token: &[u8]) -> Result<Vec<u8>, Rejection> {
        let step = agreed
            .exchange
            .step(token, &self.apis.owners.users, self.listener, self.apis.shared.gate())
            .await?;
        let Some(user) = step.user else { return Ok(step.token) };
        if let Some(Session { user: before, .. }) = self.previous.as_ref().filter(|old| old.user != user) {
            return Err(Rejection {
                cause: format!(
                    "it logged in as {}, and re-authenticated as {}",
                    Quoted(before),
                    Quoted(&user)
                ),
                message: Some(format!(
                    "Cannot change principals during re-authentication from User.{before}: User.{user}"
                )),
            });
        }
        self.peer.principal.get_or_init(|| Principal::user(&user));
        self.session = Some(Session {
            mechanism: agreed.exchange.mechanism,
            user,
            expires_at: agreed.lifetime.map(|lifetime| self.apis.shared.clock().real_instant() + lifetime),
            renewed_at: self.previous.is_some().then_some(self.started_at),
        });
        Ok(step.token)
    }
}

fn read<R: Request>(cx: &Context<'_>, mut frame: Bytes) -> Result<R, Hangup> {
    let served = R::VERSIONS.min..=R::VERSIONS.max;
    if !served.contains(&cx.version) {
        return Err(Hangup::UnsupportedVersion { key: cx.key, version: cx.version, served });
    }
    let header = protocol::decode::<RequestHeader>(&mut frame, R::header_version(cx.version));
    header.and_then(|_| protocol::decode(&mut frame, cx.version)).map_err(|error| cx.malformed(error))
}

/// Kafka answers any request in this way. We decode no other for a client that has not logged in.
fn illegal_state(cx: &Context<'_>) -> Option<Frame> {
    let code = ResponseError::IllegalSaslState.code();
    match cx.key {
        ApiVersionsRequest::KEY => {
            cx.envelope().seal(ApiVersionsResponse::default().with_error_code(code)).ok()
        }
        SaslHandshakeRequest::KEY => {
            cx.envelope().seal(SaslHandshakeResponse::default().with_error_code(code)).ok()
        }
        _ => None,
    }
}

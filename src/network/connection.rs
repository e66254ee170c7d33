//! One Kafka connection: the loop that reads requests, dispatches them and sends their responses.
//!
//! Requests take effect, and are answered, in the order in which they arrive. They are handled one at a time, with one
//! overlap: a Produce whose response is waiting for an fsync or for followers is deferred, and further Produce requests
//! are handled meanwhile so that they can share that wait. Any other request first waits for the deferred ones.
//!
//! A response moves from `deferred`, if it has to wait, to the [`ResponseWriter`], which sends small ones together.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;

use super::Server;
use super::frames::FrameReader;
use super::login::log_in;
use super::stream::Stream;
use super::writer::ResponseWriter;
use crate::api::{self, FatalRequestError, LoginError, Peer, Reply, SaslAuthenticator, Session};
use crate::config::BrokerConfig;
use crate::security::ListenerLogins;

/// The most responses that may be deferred. At this number the connection stops reading until they have been sent.
const MAX_DEFERRED: usize = 128;
/// How long a client may leave its responses unread, if `connections.max.idle.ms` sets no limit.
const WRITE_TIMEOUT: Duration = Duration::from_secs(600);

/// Why a connection was closed. In the messages, "it" is the client.
#[derive(Debug, thiserror::Error)]
pub(super) enum CloseReason {
    #[error(transparent)]
    Request(#[from] FatalRequestError),
    #[error("it announced a request of {size} bytes, and socket.request.max.bytes allows {limit}")]
    Oversized { size: i32, limit: usize },
    #[error(transparent)]
    Login(#[from] LoginError),
    #[error("it announced a request of {size} bytes, and sasl.server.max.receive.size allows {limit}")]
    LargeLogin { size: i32, limit: usize },
    #[error("it took more than {0:?}")]
    SlowLogin(Duration),
    /// A failure before the client had logged in. Anyone can cause one, so their logging is rate-limited.
    #[error(transparent)]
    BeforeLogin(Box<CloseReason>),
    #[error("it sent HTTP, and this port speaks the Kafka protocol")]
    Http,
    #[error("it began a TLS handshake, and this listener has no TLS")]
    Tls,
    #[cfg(feature = "tls")]
    #[error("{0}")]
    Handshake(String),
    #[error("it sent part of a request and then nothing for {0:?}")]
    Stalled(Duration),
    #[error("it sent a large request at under 64 KiB a second")]
    Trickling,
    #[error("it took none of its response for {0:?}")]
    NotReading(Duration),
    #[error("other large requests kept the memory that queued.max.request.bytes allows")]
    NoMemory,
    #[error("it was idle for connections.max.idle.ms")]
    Idle,
    #[error(transparent)]
    Socket(#[from] io::Error),
}

impl CloseReason {
    /// Whether the operator should be warned. Socket errors outside TLS, idleness and injected faults are routine.
    pub fn deserves_warning(&self) -> bool {
        match self {
            #[cfg(feature = "tls")]
            Self::Socket(error) if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) => true,
            Self::Socket(_) => false,
            _ => !matches!(self, Self::Idle | Self::Request(FatalRequestError::Fault)),
        }
    }
}

struct Connection<'a> {
    server: &'a Server,
    peer: &'a Peer,
    frames: FrameReader<'a>,
    writer: ResponseWriter<'a>,
    /// The replies that are waiting for an fsync or for followers, and those queued behind them, in request order.
    deferred: VecDeque<Reply>,
    /// Set when a request was dropped because the client disconnected. No later response may be sent after that gap.
    has_disconnected: bool,
    /// The listener's SASL settings, or `None` on a listener without SASL.
    logins: Option<&'a ListenerLogins>,
    /// The SASL session, once the client has logged in.
    session: Option<Session>,
}

/// Serves a connection until the client closes it, or until there is a reason to close it.
pub(super) async fn serve(
    server: &Server,
    mut stream: Stream,
    peer: &Peer,
    config: &BrokerConfig,
    logins: Option<&ListenerLogins>,
) -> Result<(), CloseReason> {
    let (reading, writing) = stream.split();
    let mut connection = Connection {
        server,
        peer,
        frames: FrameReader::new(reading, config, &server.budget, &server.clock),
        writer: ResponseWriter::new(writing, server.apis(), config.max_idle.unwrap_or(WRITE_TIMEOUT)),
        deferred: VecDeque::new(),
        has_disconnected: false,
        logins,
        session: None,
    };
    let served = connection.run().await;
    if matches!(served, Err(CloseReason::Request(_) | CloseReason::Login(_) | CloseReason::Oversized { .. }))
    {
        // The requests before the bad one still get their responses.
        let _ = tokio::time::timeout(config.max_stall, connection.flush()).await;
    }
    served
}

impl Connection<'_> {
    async fn run(&mut self) -> Result<(), CloseReason> {
        self.log_in(None).await?;
        loop {
            while let Some((frame, reservation)) = self.frames.next()? {
                self.handle(frame).await?;
                // The request's memory counts against the limit until it has been handled.
                drop(reservation);
                if let Some(throttle_time) = self.peer.take_throttle_time() {
                    // The pause is boxed, so that its state does not enlarge the task of every connection.
                    Box::pin(self.mute(throttle_time)).await?;
                }
                if self.writer.is_full() || self.deferred.len() >= MAX_DEFERRED {
                    self.flush().await?;
                }
            }
            self.writer.flush().await?;
            // Reading on while an fsync runs lets the requests that arrive meanwhile share the next fsync.
            let has_deferred = !self.deferred.is_empty();
            let is_open = tokio::select! {
                biased;
                drained = queue_ready_replies(&mut self.deferred, &mut self.writer), if has_deferred => {
                    drained?;
                    true
                }
                filled = self.frames.fill() => filled?,
            };
            if !is_open {
                return self.flush().await;
            }
        }
    }

    /// Sends the outstanding responses, and handles no request until the throttle time is over. A reset ends the pause.
    /// So does the client's leaving, after which its last few requests still take effect.
    async fn mute(&mut self, throttle_time: Duration) -> Result<(), CloseReason> {
        let apis = self.writer.apis.clone();
        let max_idle = apis.shared.metadata.config().max_idle.unwrap_or(Duration::MAX);
        let pause = tokio::time::sleep(throttle_time.min(max_idle));
        self.flush().await?;
        tokio::select! {
            is_over = apis.shared.tasks.run(pause) => {
                // As in Kafka, a muted connection counts as idle.
                if is_over.is_some() && throttle_time > max_idle { Err(CloseReason::Idle) } else { Ok(()) }
            }
            () = self.frames.wait_for_disconnect() => Ok(()),
        }
    }

    /// Runs a SASL login, if the listener has SASL. No request is handled until it has succeeded. `handshake` is the
    /// first frame of a re-authentication, which has already been read.
    async fn log_in(&mut self, handshake: Option<Bytes>) -> Result<(), CloseReason> {
        let Some(logins) = self.logins else { return Ok(()) };
        self.flush().await?;
        let apis = self.server.apis();
        let authenticator = SaslAuthenticator::new(&apis, self.peer, logins, self.session.take());
        let socket = (&mut self.frames, &mut self.writer);
        let time_limit = apis.shared.metadata.config().max_stall;
        // The login is boxed, so that its state does not enlarge every connection's task for the task's whole life.
        self.session = Some(Box::pin(log_in(authenticator, handshake, socket, logins, time_limit)).await?);
        Ok(())
    }

    /// Handles one request, and queues its response behind the earlier ones.
    async fn handle(&mut self, frame: Bytes) -> Result<(), CloseReason> {
        match &self.session {
            Some(session) if session.is_renewed_by(&frame, self.frames.clock)? => {
                return self.log_in(Some(frame)).await;
            }
            None if api::is_handshake(&frame) => self.server.quotas.warn(format_args!(
                "a client at {} tried to log in, and this listener has no SASL: --user turns it on",
                self.peer.address
            )),
            _ => {}
        }
        loop {
            match self.answer(frame.clone()).await {
                // Whatever the request has done is gone with the old state, so it starts again on the new one.
                Err(CloseReason::Request(FatalRequestError::Reset)) => {
                    self.writer.apis =
                        self.server.apis_after_reset().await.ok_or(FatalRequestError::Reset)?;
                    self.peer.has_positions_from_before_reset.store(true, Relaxed);
                    self.peer.parked.store(false, Relaxed);
                    self.peer.throttle_time_ms.store(0, Relaxed);
                }
                answered => return answered,
            }
        }
    }

    async fn answer(&mut self, frame: Bytes) -> Result<(), CloseReason> {
        let apis = self.writer.apis.clone();
        if let Some(resumed) = apis.shared.pause() {
            resumed.await;
        }
        let mut call = api::dispatch(&apis, self.peer, frame)?;
        if call.has_fault {
            // The fault may delay this request or close the connection, and must not affect earlier responses.
            self.flush().await?;
        } else if !call.is_produce {
            // This request must see the effect of the Produce requests before it, including the high watermark.
            self.drain_deferred().await?;
        }
        let reply = if call.parks {
            // This request may wait for a long time, and earlier responses must not wait with it.
            self.writer.flush().await?;
            tokio::select! {
                biased;
                reply = &mut call.answer => reply?,
                () = self.frames.wait_for_disconnect() => {
                    self.has_disconnected = true;
                    run_until_parked(call, self.peer).await;
                    Reply::Never
                }
            }
        } else {
            call.answer.await?
        };
        match reply {
            _ if self.has_disconnected => {}
            Reply::Now(frame) if self.deferred.is_empty() => self.writer.push(frame),
            Reply::Never => {}
            reply => self.deferred.push_back(reply),
        }
        Ok(())
    }

    /// Waits for every deferred reply, and moves it to the writer.
    async fn drain_deferred(&mut self) -> Result<(), CloseReason> {
        while !self.deferred.is_empty() {
            queue_ready_replies(&mut self.deferred, &mut self.writer).await?;
        }
        Ok(())
    }

    /// Sends every outstanding response, including the deferred ones.
    async fn flush(&mut self) -> Result<(), CloseReason> {
        self.drain_deferred().await?;
        self.writer.flush().await
    }
}

/// Runs the request of a client that has disconnected, and drops it where it would wait for other clients or for time
/// to pass. What it does before that point, such as a ShareFetch's acknowledgements, must still take effect.
pub(super) async fn run_until_parked(mut call: api::DispatchedRequest<'_>, peer: &Peer) {
    poll_fn(|context| match call.answer.as_mut().poll(context) {
        Poll::Pending if !peer.is_parked() => Poll::Pending,
        _ => Poll::Ready(()),
    })
    .await;
    peer.parked.store(false, Relaxed);
}

/// Waits for the first deferred reply, then moves it and the ready ones behind it to the writer. It is safe to cancel.
async fn queue_ready_replies(
    deferred: &mut VecDeque<Reply>,
    writer: &mut ResponseWriter<'_>,
) -> Result<(), CloseReason> {
    let waiting = deferred.len();
    poll_fn(|cx| {
        while let Some(reply) = deferred.pop_front() {
            match reply {
                Reply::Now(frame) => writer.push(frame),
                Reply::Never => {}
                Reply::Later(mut later) => match later.as_mut().poll(cx) {
                    Poll::Ready(frame) => writer.push(frame?),
                    Poll::Pending => {
                        deferred.push_front(Reply::Later(later));
                        break;
                    }
                },
            }
        }
        if deferred.len() < waiting { Poll::Ready(Ok(())) } else { Poll::Pending }
    })
    .await
}

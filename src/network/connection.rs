//! One connection. Its requests take effect, and are answered, in the order in which they arrive.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;

use super::Server;
use super::frames::Frames;
use super::login::log_in;
use super::outbox::Outbox;
use super::stream::Stream;
use crate::api::{self, Conversation, Hangup, LoginError, Peer, Reply, Session};
use crate::config::BrokerConfig;
use crate::security::ListenerLogins;

/// How many produce requests may wait for a sync while we read on.
const MAX_DEFERRED: usize = 128;
/// For a client that does not read its responses, if `connections.max.idle.ms` sets no limit.
const WRITE_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
pub(super) enum Closed {
    #[error(transparent)]
    Request(#[from] Hangup),
    #[error("it announced a request of {size} bytes, and socket.request.max.bytes allows {limit}")]
    Oversized { size: i32, limit: usize },
    #[error(transparent)]
    Login(#[from] LoginError),
    #[error("it announced a request of {size} bytes, and sasl.server.max.receive.size allows {limit}")]
    LargeLogin { size: i32, limit: usize },
    #[error("it took more than {0:?}")]
    SlowLogin(Duration),
    /// Anyone can cause these, so the log does not get them all.
    #[error(transparent)]
    BeforeLogin(Box<Closed>),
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

impl Closed {
    pub fn is_noteworthy(&self) -> bool {
        match self {
            #[cfg(feature = "tls")]
            Self::Socket(error) if error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>()) => true,
            Self::Socket(_) => false,
            _ => !matches!(self, Self::Idle | Self::Request(Hangup::Fault(_))),
        }
    }
}

struct Connection<'a> {
    server: &'a Server,
    peer: &'a Peer,
    frames: Frames<'a>,
    outbox: Outbox<'a>,
    /// Replies that wait for a sync, and those that wait behind them.
    deferred: VecDeque<Reply>,
    /// Once a reply has been given up, no later one may be sent.
    has_hung_up: bool,
    /// `None` on a listener without SASL.
    logins: Option<&'a ListenerLogins>,
    session: Option<Session>,
}

pub(super) async fn serve(
    server: &Server,
    mut stream: Stream,
    peer: &Peer,
    config: &BrokerConfig,
    logins: Option<&ListenerLogins>,
) -> Result<(), Closed> {
    let (reading, writing) = stream.split();
    let mut connection = Connection {
        server,
        peer,
        frames: Frames::new(reading, config, &server.budget, server.apis.shared.clock()),
        outbox: Outbox::new(writing, &server.apis, config.max_idle.unwrap_or(WRITE_PATIENCE)),
        deferred: VecDeque::new(),
        has_hung_up: false,
        logins,
        session: None,
    };
    let served = connection.run().await;
    if matches!(served, Err(Closed::Request(_) | Closed::Login(_) | Closed::Oversized { .. })) {
        // The requests before the bad one still get their answers.
        let _ = tokio::time::timeout(config.max_stall, connection.flush()).await;
    }
    served
}

impl Connection<'_> {
    async fn run(&mut self) -> Result<(), Closed> {
        self.log_in(None).await?;
        loop {
            while let Some((frame, charge)) = self.frames.next()? {
                self.handle(frame).await?;
                drop(charge);
                if self.outbox.is_full() || self.deferred.len() >= MAX_DEFERRED {
                    self.flush().await?;
                }
            }
            self.outbox.flush().await?;
            // Reading on while a sync runs is what lets the next requests share the next one.
            let has_deferred = !self.deferred.is_empty();
            let is_open = tokio::select! {
                biased;
                settled = settle_next(&mut self.deferred, &mut self.outbox), if has_deferred => settled.map(|()| true),
                filled = self.frames.fill() => filled,
            };
            if !is_open? {
                return self.flush().await;
            }
        }
    }

    /// On a listener with SASL, no request is handled until this has succeeded.
    async fn log_in(&mut self, handshake: Option<Bytes>) -> Result<(), Closed> {
        let Some(logins) = self.logins else { return Ok(()) };
        self.flush().await?;
        let apis = &self.server.apis;
        let conversation = Conversation::new(apis, self.peer, logins, self.session.take());
        let (socket, patience) =
            ((&mut self.frames, &mut self.outbox), apis.shared.metadata.config().max_stall);
        // Boxed, so that its state does not add to every connection's for good.
        self.session = Some(Box::pin(log_in(conversation, handshake, socket, logins, patience)).await?);
        Ok(())
    }

    async fn handle(&mut self, frame: Bytes) -> Result<(), Closed> {
        match &self.session {
            Some(session) if session.is_renewed_by(&frame, self.frames.clock)? => {
                return self.log_in(Some(frame)).await;
            }
            None if api::is_handshake(&frame) => self.server.admission.warn(format_args!(
                "a client at {} tried to log in, and this listener has no SASL: --user turns it on",
                self.peer.address
            )),
            _ => {}
        }
        let mut call = api::dispatch(&self.server.apis, self.peer, frame)?;
        if call.has_fault {
            // Earlier responses must not share its fate.
            self.flush().await?;
        } else if !call.is_produce {
            // It must see the effect of the produce requests before it, high watermark included.
            self.settle().await?;
        }
        let reply = if call.parks {
            // Earlier responses must not wait with it.
            self.outbox.flush().await?;
            tokio::select! {
                           biased;
                           reply = &mut call.answer => reply?,
                           () = self.frames.hang_up() => {
                               self.has_hung_up = true;
                               // The request still takes effect, as acknowledgements must. It is given up where it would wait for others.
                               poll_fn(|context| match call.answer.as_mut().poll(context) {
                                   Poll::Pending if !self.peer.is_parked() => Poll::Pending,
                                   _ => Poll::Ready(()),
                               })
                               .await;
            self.peer.parked.store(false, std::sync::atomic::Ordering::Relaxed);
                               Reply::Never
                           }
                       }
        } else {
            call.answer.await?
        };
        match reply {
            _ if self.has_hung_up => {}
            Reply::Now(frame) if self.deferred.is_empty() => self.outbox.push(frame),
            Reply::Never => {}
            reply => self.deferred.push_back(reply),
        }
        Ok(())
    }

    async fn settle(&mut self) -> Result<(), Closed> {
        while !self.deferred.is_empty() {
            settle_next(&mut self.deferred, &mut self.outbox).await?;
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Closed> {
        self.settle().await?;
        self.outbox.flush().await
    }
}

/// Moves deferred replies to the outbox for as long as they are ready, and waits for the first.
async fn settle_next(deferred: &mut VecDeque<Reply>, outbox: &mut Outbox<'_>) -> Result<(), Closed> {
    let waiting = deferred.len();
    poll_fn(|cx| {
        while let Some(reply) = deferred.pop_front() {
            match reply {
                Reply::Now(frame) => outbox.push(frame),
                Reply::Never => {}
                Reply::Later(mut later) => match later.as_mut().poll(cx) {
                    Poll::Ready(frame) => outbox.push(frame?),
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

//! Carries a login's frames: small ones, one at a time, and not for long.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};

use super::connection::Closed;
use super::frames::Frames;
use super::outbox::Outbox;
use crate::api::{Conversation, Failure, Session};
use crate::security::ListenerLogins;

/// kafka-python drops an answer that it reads together with the end of the connection.
const LINGER: Duration = Duration::from_millis(250);

enum Ending {
    LoggedIn(Session),
    /// With when the client may be told.
    Refused(Failure, Instant),
}

/// `arrived` is the handshake of a re-authentication, which has been read already.
pub(super) async fn log_in(
    mut conversation: Conversation<'_>,
    mut arrived: Option<Bytes>,
    (frames, outbox): (&mut Frames<'_>, &mut Outbox<'_>),
    listener: &ListenerLogins,
    patience: Duration,
) -> Result<Session, Closed> {
    let (deadline, usual_limit) = (Instant::from_std(frames.clock.real_instant()) + patience, frames.limit);
    frames.limit = usual_limit.min(listener.max_frame_bytes);
    let talk = async {
        loop {
            let frame = match arrived.take() {
                Some(frame) => frame,
                None => next_frame(frames).await?,
            };
            // Counted from here, so that the delay also hides how long the check took.
            let failure_time = Instant::from_std(frames.clock.real_instant()) + listener.failure_delay;
            match conversation.answer(frame).await {
                Ok(answer) => outbox.push(answer),
                Err(failure) => return Ok(Ending::Refused(failure, failure_time)),
            }
            outbox.flush().await?;
            if let Some(session) = conversation.session.take() {
                return Ok(Ending::LoggedIn(session));
            }
        }
    };
    let closed = match timeout_at(deadline, talk).await {
        Ok(Ok(Ending::LoggedIn(session))) => {
            frames.limit = usual_limit;
            return Ok(session);
        }
        Ok(Ok(Ending::Refused(Failure { error, farewell }, failure_time))) => {
            sleep_until(failure_time).await;
            let linger = if farewell.is_some() { LINGER } else { Duration::ZERO };
            farewell.into_iter().for_each(|frame| outbox.push(*frame));
            // The cause is worth logging even if the client has gone.
            let _ = timeout_at(failure_time + patience, outbox.flush()).await;
            let _ = timeout(linger, frames.hang_up()).await;
            error.into()
        }
        Ok(Err(Closed::Oversized { size, limit })) => Closed::LargeLogin { size, limit },
        Ok(Err(closed)) => closed,
        Err(_) if conversation.has_begun() => Closed::SlowLogin(patience),
        Err(_) => Closed::Idle,
    };
    Err(if closed.is_noteworthy() { Closed::BeforeLogin(closed.into()) } else { closed })
}

async fn next_frame(frames: &mut Frames<'_>) -> Result<Bytes, Closed> {
    loop {
        if let Some((frame, _)) = frames.next()? {
            return Ok(frame);
        }
        if !frames.fill().await? {
            return Err(Closed::Socket(std::io::ErrorKind::UnexpectedEof.into()));
        }
    }
}

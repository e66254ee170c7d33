//! Bounds on bodies: a request's size and time, and the memory of all requests, and of all answers, together.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::Refusal;
use crate::clock::Clock;
use crate::schema::MAX_SCHEMA_BYTES;

/// Room for the largest schema with its quotes escaped.
const MAX_BODY_BYTES: usize = 2 * MAX_SCHEMA_BYTES;
pub(super) const MAX_BODY_BYTES_IN_ALL: usize = 32 * MAX_BODY_BYTES;
pub(super) const MAX_UNREAD_BYTES: usize = 128 << 20;
/// Any connection may send or get this much without a share of a budget, so stalled bodies hold up no usual request.
const FREE_BYTES: usize = 64 * 1024;
const MAX_DISCARD_TIME: Duration = Duration::from_secs(1);

/// A large body comes with its share of the budget. It takes that whole, so that no two wait for each other.
pub(super) async fn receive<'a>(
    mut body: Body,
    budget: &'a Semaphore,
    patience: Duration,
    clock: &Clock,
) -> Result<(Vec<u8>, Option<SemaphorePermit<'a>>), Refusal> {
    let size = body.size_hint().exact().unwrap_or(MAX_BODY_BYTES as u64);
    if size <= MAX_BODY_BYTES as u64 {
        let (mut bytes, began) = (Vec::new(), clock.real_instant());
        if ends_within(&mut body, &mut bytes, FREE_BYTES, patience).await? {
            return Ok((bytes, None));
        }
        let time_left = patience.saturating_sub(clock.real_elapsed(began));
        let share = timeout(patience, budget.acquire_many(size as u32)).await;
        let share = share.ok().and_then(Result::ok).ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
        bytes.reserve_exact((size as usize).saturating_sub(bytes.len()));
        if ends_within(&mut body, &mut bytes, MAX_BODY_BYTES, time_left).await? {
            return Ok((bytes, Some(share)));
        }
    }
    discard(body, patience).await;
    Err(Refusal::new(413, format!("The request is too large: the limit is {MAX_BODY_BYTES} bytes")))
}

/// Reads until the body ends, or `bytes` is longer than `limit`.
async fn ends_within(
    body: &mut Body,
    bytes: &mut Vec<u8>,
    limit: usize,
    patience: Duration,
) -> Result<bool, Refusal> {
    let read = async {
        while bytes.len() <= limit {
            match poll_fn(|cx| Pin::new(&mut *body).poll_frame(cx)).await {
                None => return Ok(true),
                Some(Ok(frame)) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
                Some(Err(_)) => {
                    return Err(Refusal::new(400, "The request's body is cut short, or wrongly chunked"));
                }
            }
        }
        Ok(false)
    };
    timeout(patience, read).await.unwrap_or_else(|_| Err(StatusCode::REQUEST_TIMEOUT.into()))
}

/// Most clients read no answer until they have sent all, and would see only a reset connection.
async fn discard(mut body: Body, patience: Duration) {
    if body.size_hint().lower() <= MAX_BODY_BYTES_IN_ALL as u64 {
        let drain =
            async { while let Some(Ok(_)) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {} };
        let _ = timeout(patience.min(MAX_DISCARD_TIME), drain).await;
    }
}

/// A large answer keeps its share of the budget until the socket has taken it. To wait for one would be to keep it too.
pub(super) async fn charge(answer: Body, budget: &Arc<Semaphore>) -> Result<Body, Refusal> {
    let size = answer.size_hint().lower().min(MAX_UNREAD_BYTES as u64);
    if size <= FREE_BYTES as u64 {
        return Ok(answer);
    }
    let _share = budget.clone().try_acquire_many_owned(size as u32).map_err(|_| {
        Refusal::new(
            503,
            format!("Clients have yet to read large answers, of up to {MAX_UNREAD_BYTES} bytes in all"),
        )
    })?;
    let bytes = to_bytes(answer, usize::MAX).await.or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok(Bytes::from_owner(Charged { bytes, _share }).into())
}

struct Charged {
    bytes: Bytes,
    _share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

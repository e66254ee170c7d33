//! Receives a request's body, within bounds on its size, its time, and the memory of all bodies together.

use std::future::poll_fn;
use std::pin::Pin;
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::Refusal;
use crate::registry::MAX_SCHEMA_BYTES;

/// Room for the largest schema with its quotes escaped.
const MAX_BODY_BYTES: usize = 2 * MAX_SCHEMA_BYTES;
pub(super) const MAX_BODY_BYTES_IN_ALL: usize = 32 * MAX_BODY_BYTES;
/// Any connection may send this much without a share of the budget, so stalled bodies hold up no usual request.
const FREE_BYTES: usize = 64 * 1024;
const MAX_DISCARD_TIME: Duration = Duration::from_secs(1);

/// A large body comes with its share of the budget. It takes that whole, so that no two wait for each other.
pub(super) async fn receive(
    mut body: Body,
    budget: &Semaphore,
    patience: Duration,
) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>), Refusal> {
    let size = body.size_hint().exact().unwrap_or(MAX_BODY_BYTES as u64);
    if size <= MAX_BODY_BYTES as u64 {
        let (mut bytes, began) = (Vec::new(), Instant::now());
        if ends_within(&mut body, &mut bytes, FREE_BYTES, patience).await? {
            return Ok((bytes, None));
        }
        let time_left = patience.saturating_sub(began.elapsed());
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

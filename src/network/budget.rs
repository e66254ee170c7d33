//! Limits the memory that all connections together may hold in large requests that are still arriving. Kafka's
//! counterpart is the `MemoryPool` behind `queued.max.request.bytes`.

use tokio::sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit};

/// The limit if `queued.max.request.bytes` is not set.
const DEFAULT_BYTES: usize = 96 << 20;
/// Frames up to this size have a pool of their own. Clients at their default settings stay below it, and so never queue
/// behind larger frames.
const ORDINARY_FRAME_BYTES: usize = 2 << 20;

pub(super) struct RequestMemory {
    ordinary: Pool,
    large: Pool,
}

struct Pool {
    bytes: Semaphore,
    /// Half-read frames could fill the pool and wait for each other for ever, so the frame that holds this lock may
    /// exceed the limit.
    overdraft: Mutex<()>,
}

/// The memory that one frame has reserved. It is released on drop.
pub(super) struct Reservation<'a> {
    pool: &'a Pool,
    permit: Option<SemaphorePermit<'a>>,
    overdraft: Option<MutexGuard<'a, ()>>,
}

impl RequestMemory {
    pub fn new(queued_max_request_bytes: i64) -> Self {
        let total = usize::try_from(queued_max_request_bytes)
            .ok()
            .filter(|bytes| *bytes > 0)
            .unwrap_or(DEFAULT_BYTES);
        let pool = || Pool {
            bytes: Semaphore::new((total / 2).min(Semaphore::MAX_PERMITS)),
            overdraft: Mutex::new(()),
        };
        Self { ordinary: pool(), large: pool() }
    }

    /// Returns an empty reservation in the pool for frames of this size.
    pub fn reserve(&self, frame_bytes: usize) -> Reservation<'_> {
        let pool = if frame_bytes <= ORDINARY_FRAME_BYTES { &self.ordinary } else { &self.large };
        Reservation { pool, permit: None, overdraft: None }
    }
}

impl Reservation<'_> {
    /// Waits until the frame may hold this many bytes.
    pub async fn raise_to(&mut self, bytes: usize) {
        let more = bytes.saturating_sub(self.permit.as_ref().map_or(0, SemaphorePermit::num_permits));
        if self.overdraft.is_some() {
            return;
        }
        tokio::select! {
            biased;
            Ok(permit) = self.pool.bytes.acquire_many(more as u32) => match &mut self.permit {
                Some(held) => held.merge(permit),
                None => self.permit = Some(permit),
            },
            overdraft = self.pool.overdraft.lock() => self.overdraft = Some(overdraft),
        }
    }
}

//! The memory that all connections together may hold in large requests that are still arriving.

use tokio::sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit};

/// Unless `queued.max.request.bytes` is set.
const DEFAULT_BYTES: usize = 96 << 20;
/// Clients at their default settings stay below this, and need not queue behind those that do not.
const ORDINARY_FRAME_BYTES: usize = 2 << 20;

pub(super) struct Budget {
    ordinary: Pool,
    large: Pool,
}

struct Pool {
    bytes: Semaphore,
    /// Half-read frames could fill the pool and wait for each other for ever, so one at a time may overdraw.
    overdraft: Mutex<()>,
}

/// What one frame has taken, given back on drop.
pub(super) struct Charge<'a> {
    pool: &'a Pool,
    permit: Option<SemaphorePermit<'a>>,
    overdraft: Option<MutexGuard<'a, ()>>,
}

impl Budget {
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

    pub fn open_charge(&self, frame_bytes: usize) -> Charge<'_> {
        let pool = if frame_bytes <= ORDINARY_FRAME_BYTES { &self.ordinary } else { &self.large };
        Charge { pool, permit: None, overdraft: None }
    }
}

impl Charge<'_> {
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

//! Warnings that a client can cause at will. Refused clients come straight back, so not every time is a warning.

use std::fmt;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::{debug, warn};

use crate::clock::Clock;

const INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct RateLimitedLog {
    last_warning: Mutex<Option<Instant>>,
    clock: Clock,
}

impl RateLimitedLog {
    pub fn new(clock: Clock) -> Self {
        Self { last_warning: Mutex::default(), clock }
    }

    /// Logs at most one warning a second, and the rest at debug level.
    pub fn warn(&self, message: fmt::Arguments<'_>) {
        let (now, mut last) = (self.clock.real_instant(), self.last_warning.lock());
        if last.is_none_or(|last| now - last >= INTERVAL) {
            *last = Some(now);
            warn!("{message}");
        } else {
            debug!("{message}");
        }
    }
}

//! Warnings that a client can cause at will. Refused clients come straight back, so not every time is a warning.

use std::fmt;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::{debug, warn};

const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Complaints(Mutex<Option<Instant>>);

impl Complaints {
    pub fn warn(&self, message: fmt::Arguments<'_>) {
        let mut last = self.0.lock();
        if last.is_none_or(|last| last.elapsed() >= INTERVAL) {
            *last = Some(Instant::now());
            warn!("{message}");
        } else {
            debug!("{message}");
        }
    }
}

//! Latency at a steady rate.

use std::time::{Duration, Instant};

use super::millis;

/// Calls `exchange` once per interval, and returns the milliseconds until the instant that each call gives.
///
/// A call that the one before it held up is timed from when it was due. Otherwise a long stall would be
/// a single sample, and vanish from the percentiles.
pub fn latencies(interval: Duration, span: Duration, mut exchange: impl FnMut() -> Instant) -> Vec<f64> {
    let mut due = Instant::now();
    // How far behind the exchanges alone have put us: oversleeping is not the server's doing.
    let mut backlog = Duration::ZERO;
    let calls = span.div_duration_f64(interval) as usize;
    let time_one = |_| {
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        let start = Instant::now();
        let latency = backlog + (exchange() - start);
        backlog = (backlog + start.elapsed()).saturating_sub(interval);
        due += interval;
        millis(latency)
    };
    (0..calls).map(time_one).collect()
}

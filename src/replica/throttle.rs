//! Limits the rate at which replicas that are out of sync are copied, so that a reassignment leaves room for clients
//! (KIP-73). Kafka's counterpart is `ReplicationQuotaManager`. A replica that is in sync is counted, but never held back.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Partition;

/// Time in which nothing was copied can be made up for, up to this much. A held fetch is not woken when its time comes.
const MAX_CREDIT: Duration = Duration::from_secs(1);
/// The most that a very low rate can put copying off, so that raising the rate soon takes effect.
const MAX_DEBT: Duration = Duration::from_secs(11);

/// Which end of a fetch this broker is.
#[derive(Clone, Copy)]
pub(crate) enum Side {
    Leader,
    Follower,
}

/// Holds the time at which the allowed rate catches up with the bytes that have been copied so far.
#[derive(Default)]
pub(super) struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    fn record(&self, bytes: u64, bytes_per_second: u64, now: Instant) {
        let cost = Duration::try_from_secs_f64(bytes as f64 / bytes_per_second as f64).unwrap_or(MAX_DEBT);
        let mut paid_at = self.0.lock();
        let earliest = now.checked_sub(MAX_CREDIT).unwrap_or(now);
        *paid_at = Some((paid_at.unwrap_or(now).max(earliest) + cost.min(MAX_DEBT)).min(now + MAX_DEBT));
    }

    fn exceeded_until(&self, now: Instant) -> Option<Instant> {
        self.0.lock().filter(|paid_at| *paid_at > now)
    }
}

impl Partition {
    /// Counts bytes that this broker has sent to a follower, or has got from a leader.
    pub fn count_replicated(&self, side: Side, bytes: u64) {
        if bytes > 0
            && let Some((throttle, rate)) = self.throttle(side)
        {
            throttle.record(bytes, rate, self.context.clock.real_instant());
        }
    }

    /// Until when a replica that is out of sync has to wait, if it has to.
    pub fn throttled_until(&self, side: Side) -> Option<Instant> {
        self.throttle(side)?.0.exceeded_until(self.context.clock.real_instant())
    }

    fn throttle(&self, side: Side) -> Option<(&Throttle, u64)> {
        let (context, topic) = (&self.context, self.config());
        let replicas = match side {
            Side::Leader => &topic.throttled_leaders,
            Side::Follower => &topic.throttled_followers,
        };
        if !replicas.contains(self.index, context.broker.get()?.id) {
            return None;
        }
        let config = context.metadata.config();
        Some(match side {
            Side::Leader => (&context.leader_throttle, config.leader_throttled_rate),
            Side::Follower => (&context.follower_throttle, config.follower_throttled_rate),
        })
    }
}

#[test]
fn copying_waits_until_its_bytes_are_paid_for_and_saves_up_little() {
    let start = crate::clock::Clock::simulated(crate::clock::Timestamp(0)).now().instant;
    let (throttle, at) = (Throttle::default(), |seconds| start + Duration::from_secs(seconds));
    throttle.record(3000, 1000, start);
    assert_eq!([2, 3].map(|seconds| throttle.exceeded_until(at(seconds))), [Some(at(3)), None]);
    throttle.record(3000, 1000, at(100));
    assert_eq!(throttle.exceeded_until(at(100)), Some(at(102)));
    throttle.record(1, 0, at(200));
    assert_eq!(throttle.exceeded_until(at(200)), Some(at(210)));
}

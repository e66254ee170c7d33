//! The last quarter of an hour of throughput and lag, sampled into rings in memory.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Services;
use super::lag::Lag;
use crate::clock::Timestamp;
use crate::protocol::{Offset, StrBytes};
use crate::replica::Totals;

const INTERVAL: Duration = Duration::from_secs(2);
const POINTS: usize = 450;
/// Sampling may take this part of one core. With very many offsets, it is done less often.
const SHARE_OF_TIME: u32 = 500;
const MARK_INTERVAL: Duration = Duration::from_secs(300);
const MAX_LAG_SERIES: usize = 1000;
const MAX_STALLS: usize = 20_000;

/// The oldest first.
pub(crate) type Series<T> = VecDeque<(Timestamp, T)>;

/// A group's position in a partition where it has something to read.
#[derive(Clone, Copy)]
pub(crate) struct Stall {
    pub position: Offset,
    pub since: Timestamp,
    pub lag_then: i64,
    /// When its lag was first seen to have grown.
    pub grew_at: Option<Timestamp>,
}

#[derive(Default)]
pub(crate) struct History {
    /// With how many requests had been answered.
    pub traffic: Mutex<Series<(Totals, u64)>>,
    /// By group and topic.
    pub lags: Mutex<HashMap<(StrBytes, StrBytes), Series<i64>>>,
    /// By group, topic and partition.
    pub stalls: Mutex<HashMap<(StrBytes, StrBytes, i32), Stall>>,
}

fn push<T>(series: &mut Series<T>, time: Timestamp, value: T) {
    if series.len() == POINTS {
        series.pop_front();
    }
    series.push_back((time, value));
}

/// Runs until the runtime ends. Nobody can look without the HTTP port, so only that starts it.
pub(crate) async fn keep_history(services: Arc<Services>) {
    let clock = services.replicas.clock();
    let (mut pause, mut marked) = (INTERVAL, clock.real_instant());
    push(&mut services.history.traffic.lock(), clock.timestamp(), Default::default());
    loop {
        tokio::time::sleep(pause).await;
        let (started, now) = (clock.real_instant(), clock.timestamp());
        services.sample_traffic(now);
        if clock.real_elapsed(marked) >= MARK_INTERVAL {
            marked = started;
            services.replicas.partitions().iter().for_each(|partition| partition.traffic.mark());
        }
        // Without groups, no thread is started for this.
        if !services.coordinators.groups.runtime.shards().is_empty() {
            services.replicas.gate().blocking(|| services.sample_lags(now)).await;
        }
        pause = (clock.real_elapsed(started) * SHARE_OF_TIME).clamp(INTERVAL, 15 * INTERVAL);
    }
}

impl Services {
    fn sample_traffic(&self, now: Timestamp) {
        let topics = self.replicas.topics();
        let totals =
            Totals::of(topics.iter().flat_map(|topic| &topic.partitions).map(|partition| &partition.traffic));
        let requests = self.metrics.requests().flat_map(|reading| reading.buckets).sum();
        push(&mut self.history.traffic.lock(), now, (totals, requests));
    }

    fn sample_lags(&self, now: Timestamp) {
        let (mut sums, mut stalls) = (HashMap::<_, i64>::new(), HashMap::new());
        for report in self.group_ids().iter().filter_map(|id| self.report_on(id)) {
            for lags in report.lags.chunk_by(|one, next| one.topic == next.topic) {
                let sum = lags.iter().map(Lag::unread).reduce(i64::saturating_add);
                sums.extend(sum.map(|sum| ((report.id.clone(), lags[0].topic.clone()), sum)));
            }
            let known = self.history.stalls.lock();
            for lag in report.lags.iter().filter(|lag| lag.unread() > 0).take(MAX_STALLS - stalls.len()) {
                let key = (report.id.clone(), lag.topic.clone(), lag.partition);
                let fresh =
                    Stall { position: lag.position, since: now, lag_then: lag.unread(), grew_at: None };
                let stall = known.get(&key).copied().filter(|stall| stall.position == fresh.position);
                let mut stall = stall.unwrap_or(fresh);
                stall.grew_at = stall.grew_at.or((lag.unread() > stall.lag_then).then_some(now));
                stalls.insert(key, stall);
            }
        }
        *self.history.stalls.lock() = stalls;
        let mut lags = self.history.lags.lock();
        lags.retain(|key, _| sums.contains_key(key));
        for (key, sum) in sums {
            if lags.len() < MAX_LAG_SERIES || lags.contains_key(&key) {
                push(lags.entry(key).or_default(), now, sum);
            }
        }
    }
}

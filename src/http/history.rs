//! Samples throughput and lag into ring buffers in memory, for the console's charts and findings. At the usual interval
//! they hold the last quarter of an hour.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use uuid::Uuid;

use super::Services;
use super::lag::Lag;
use crate::clock::Timestamp;
use crate::protocol::{Offset, StrBytes};
use crate::replica::{Topic, Totals};

const INTERVAL: Duration = Duration::from_secs(2);
const POINTS: usize = 450;
/// The pause after a sample is this many times as long as the sample took, so with very many offsets samples are rarer.
const PAUSE_FACTOR: u32 = 500;
/// A sample of few offsets is slow only on a busy machine, which must not delay the findings.
const MAX_PAUSE_PER_OFFSET: Duration = Duration::from_millis(2);
/// How often each partition's traffic is marked. Its count of recent records starts at the mark before the last.
const MARK_INTERVAL: Duration = Duration::from_secs(300);
const MAX_LAG_SERIES: usize = 1000;
const MAX_STALLS: usize = 20_000;
/// How much of the logs may be read in a second in order to count records, and the least that one read counts as.
const COUNTING_BYTES: u64 = 64 << 20;
const LEAST_READ_BYTES: u64 = 16 << 10;

/// Samples with their times, the oldest first.
pub(crate) type Series<T> = VecDeque<(Timestamp, T)>;

/// A group's position in a partition where it has records to read, and since when it has stayed there.
#[derive(Clone, Copy)]
pub(crate) struct Stall {
    pub position: Offset,
    pub since: Timestamp,
    pub initial_lag: i64,
    /// When the lag was first seen to exceed `initial_lag`.
    pub grew_at: Option<Timestamp>,
}

/// The samples. No code holds two of these locks at once.
#[derive(Default)]
pub(crate) struct History {
    /// The traffic of all partitions, and the number of requests answered so far.
    pub traffic: Mutex<Series<(Totals, u64)>>,
    /// The lag of each group in each topic.
    pub lags: Mutex<HashMap<(StrBytes, StrBytes), Series<i64>>>,
    /// Keyed by group, topic and partition.
    pub stalls: Mutex<HashMap<(StrBytes, StrBytes, i32), Stall>>,
    /// In a cluster, for each topic: the sum of its leader epochs, and when that was first seen.
    leader_changes: Mutex<HashMap<Uuid, (i64, Timestamp)>>,
    /// When the current second of counting records began, and how many bytes have been read in it.
    counting: Mutex<Option<(Instant, u64)>>,
}

impl History {
    /// Charges a read that was made to count records, and returns whether another may follow.
    pub fn may_read(&self, bytes: u64, now: Instant) -> bool {
        let mut counting = self.counting.lock();
        counting.take_if(|(began, _)| now.saturating_duration_since(*began).as_secs() > 0);
        let (_, spent) = counting.get_or_insert((now, 0));
        *spent += bytes.max(LEAST_READ_BYTES);
        *spent <= COUNTING_BYTES
    }

    /// Whether the counts of a topic's recent records can be compared. In a cluster each is its leader's own, and
    /// starts again when the leader changes.
    pub fn has_steady_leaders(&self, topic: &Topic, now: Timestamp) -> bool {
        let epochs = sum_of_epochs(topic);
        let is_old = |(known, since): &(i64, Timestamp)| {
            *known == epochs && now - *since >= 2 * MARK_INTERVAL.as_millis() as i64
        };
        epochs == 0 || self.leader_changes.lock().get(&topic.id).is_some_and(is_old)
    }
}

fn sum_of_epochs(topic: &Topic) -> i64 {
    topic.partitions.iter().map(|partition| i64::from(partition.leader_epoch().0)).sum()
}

fn push<T>(series: &mut Series<T>, time: Timestamp, value: T) {
    if series.len() == POINTS {
        series.pop_front();
    }
    series.push_back((time, value));
}

/// Takes samples until the broker stops or is reset. A lone broker starts it only with the HTTP port, since nothing else
/// shows its history.
pub(crate) async fn sample_history(services: Arc<Services>) {
    let clock = services.replicas.clock();
    let (mut pause, mut marked) = (INTERVAL, clock.real_instant());
    push(&mut services.history.traffic.lock(), clock.timestamp(), Default::default());
    loop {
        tokio::time::sleep(pause).await;
        let (started, now) = (clock.real_instant(), clock.timestamp());
        services.sample_traffic(now);
        if services.is_cluster() {
            services.sample_leaders(now);
        }
        if clock.real_elapsed(marked) >= MARK_INTERVAL {
            marked = started;
            for partition in services.replicas.partitions().iter() {
                partition.traffic.mark();
            }
        }
        // Sampling lag can block, so it is skipped while there are no groups, to avoid starting a thread.
        let mut offsets = 0;
        if !services.coordinators.groups.runtime.shards().is_empty() {
            offsets = services.replicas.gate().blocking(|| services.sample_lags(now)).await;
        }
        pause = (clock.real_elapsed(started) * PAUSE_FACTOR).min(MAX_PAUSE_PER_OFFSET * offsets);
        pause = pause.clamp(INTERVAL, 15 * INTERVAL);
    }
}

impl Services {
    fn sample_traffic(&self, now: Timestamp) {
        let partitions = Vec::from_iter(self.hosts.all().iter().flat_map(|host| host.replicas.partitions()));
        let totals = Totals::of(partitions.iter().map(|partition| &partition.traffic));
        let requests = self.metrics.requests().flat_map(|reading| reading.buckets).sum();
        push(&mut self.history.traffic.lock(), now, (totals, requests));
    }

    fn sample_leaders(&self, now: Timestamp) {
        let topics = self.replicas.topics();
        let is_in_process = self.metadata.config().is_in_process();
        let mut changes = self.history.leader_changes.lock();
        let current = topics.iter().map(|topic| {
            let epochs = sum_of_epochs(topic);
            let unchanged = changes.get(&topic.id).filter(|(known, _)| *known == epochs);
            // The brokers of one process began to count together, so only a change that has been seen upsets that.
            let is_first = is_in_process && !changes.contains_key(&topic.id);
            (topic.id, unchanged.copied().unwrap_or((epochs, if is_first { Timestamp(0) } else { now })))
        });
        *changes = current.collect();
    }

    /// Returns how many offsets it has looked at.
    fn sample_lags(&self, now: Timestamp) -> u32 {
        let mut offsets = 0_u32;
        let (mut sums, mut stalls) = (HashMap::<_, i64>::new(), HashMap::new());
        for report in self.group_ids().iter().filter_map(|id| self.group_report(id).ok()?) {
            offsets = offsets.saturating_add(report.lags.len() as u32);
            for lags in report.lags.chunk_by(|one, next| one.topic == next.topic) {
                let sum = lags.iter().map(Lag::unread).reduce(i64::saturating_add);
                let is_whole = report.unknown_lags.iter().all(|unknown| unknown.topic != lags[0].topic);
                if let Some(sum) = sum.filter(|_| is_whole) {
                    sums.insert((report.id.clone(), lags[0].topic.clone()), sum);
                }
            }
            let known = self.history.stalls.lock();
            for lag in report.lags.iter().filter(|lag| lag.unread() > 0).take(MAX_STALLS - stalls.len()) {
                let key = (report.id.clone(), lag.topic.clone(), lag.partition);
                let fresh =
                    Stall { position: lag.position, since: now, initial_lag: lag.unread(), grew_at: None };
                let stall = known.get(&key).copied().filter(|stall| stall.position == fresh.position);
                let mut stall = stall.unwrap_or(fresh);
                if stall.grew_at.is_none() && lag.unread() > stall.initial_lag {
                    stall.grew_at = Some(now);
                }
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
        offsets
    }
}

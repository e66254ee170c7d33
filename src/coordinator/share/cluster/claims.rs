//! Makes, stores and gives up the claims on the partitions that this broker leads.
//!
//! To claim a partition, a leader reads the group's state and writes it back with its own leader epoch. The new version
//! fences every earlier leader's writes, and the epoch keeps those leaders from claiming it again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep_until, timeout};
use uuid::Uuid;

use super::{Change, Claim, Cluster, PeerRequest};
use crate::clock::Now;
use crate::config::OffsetReset;
use crate::coordinator::Machine;
use crate::coordinator::share::delivery::offset_by_age;
use crate::coordinator::share::{
    ShareCoordinator, ShareError, ShareKey, SharePartition, ShareRecord, Shares, Window,
};
use crate::protocol::share_peers::{PartitionId, ResumeDeadLettersRequest, ResumeDeadLettersResponse};
use crate::protocol::{LeaderEpoch, Offset, ResponseError, StrBytes, own};
use crate::replica::Partition;

/// How soon the changes that no request waits for are stored, such as the release of a lock that has run out.
const STORE_INTERVAL: Duration = Duration::from_millis(500);
/// How often claims are compared with what is stored. A member that begins to fetch causes a comparison at once.
const COMPARE_INTERVAL: Duration = Duration::from_secs(5);
/// How often a share coordinator reminds leaders of the dead letters that are waiting.
const REMIND_INTERVAL: Duration = Duration::from_secs(2);
/// A claim that no member has asked for in this time is given up.
const MAX_IDLE: Duration = Duration::from_secs(120);
/// A fetch claims its partitions only as it begins, so it must end well before its claims count as idle.
const MAX_FETCH_WAIT: Duration = Duration::from_secs(30);

/// The claims of this broker, by group.
#[derive(Default)]
pub(in crate::coordinator::share) struct Claims {
    groups: Mutex<HashMap<StrBytes, Arc<GroupClaims>>>,
    first_group: Notify,
}

#[derive(Default)]
struct GroupClaims {
    /// Held across each exchange with the group's share coordinator, so that no answer overtakes another.
    turn: tokio::sync::Mutex<()>,
    claims: Mutex<BTreeMap<ShareKey, Arc<Claim>>>,
}

impl GroupClaims {
    fn get(&self, key: &ShareKey) -> Option<Arc<Claim>> {
        self.claims.lock().get(key).filter(|claim| !claim.is_lost()).cloned()
    }

    fn all(&self) -> Vec<Arc<Claim>> {
        self.claims.lock().values().cloned().collect()
    }

    fn pending_changes(&self) -> Vec<Change> {
        self.claims.lock().values().map(Claim::latest_change).filter(Change::is_pending).collect()
    }
}

impl Claims {
    pub fn get(&self, key: &ShareKey) -> Option<Arc<Claim>> {
        self.of_group(&key.group)?.get(key)
    }

    pub fn with_dead_letters(&self) -> Vec<ShareKey> {
        let claims = Vec::from_iter(self.groups.lock().values().flat_map(|group| group.all()));
        let has_letters =
            |claim: &Claim| claim.shares().is_ok_and(|it| it.with_dead_letters().next().is_some());
        claims.iter().filter(|claim| has_letters(claim)).map(|claim| claim.key.clone()).collect()
    }

    fn of_group(&self, group: &StrBytes) -> Option<Arc<GroupClaims>> {
        self.groups.lock().get(group).cloned()
    }

    fn add_group(&self, group: &StrBytes) -> Arc<GroupClaims> {
        let mut groups = self.groups.lock();
        if groups.is_empty() {
            self.first_group.notify_one();
        }
        groups.entry(group.clone()).or_default().clone()
    }

    /// Forgets the lost claims and the groups that are left with none, and returns the other groups.
    fn sweep(&self) -> Vec<(StrBytes, Arc<GroupClaims>)> {
        let mut groups = self.groups.lock();
        groups.retain(|_, group| {
            let mut claims = group.claims.lock();
            claims.retain(|_, claim| !claim.is_lost());
            // Whoever else holds the group is about to add a claim to it.
            !claims.is_empty() || Arc::strong_count(group) > 1
        });
        groups.iter().map(|(id, group)| (id.clone(), group.clone())).collect()
    }
}

impl ShareCoordinator {
    /// The longest that a fetch may wait for records.
    pub fn max_fetch_wait(&self) -> Duration {
        if self.cluster.is_some() { MAX_FETCH_WAIT } else { Duration::MAX }
    }

    /// Readies these partitions of a group for delivery, and returns those that a fetch must fail. A lone node has
    /// nothing to do. While the share coordinator is away, a partition that is not claimed yet just has no records,
    /// because clients know no error for that.
    ///
    /// `must_compare` is for a member that begins to fetch, since the group may have been altered while it was empty.
    pub async fn claim(
        &self,
        group: &StrBytes,
        partitions: &[((Uuid, i32), Arc<Partition>)],
        must_compare: bool,
    ) -> Vec<(ShareKey, ShareError)> {
        let Some(cluster) = &self.cluster else { return Vec::new() };
        let (claims, now) = (cluster.claims.add_group(group), self.replicas.clock().now());
        let mut wanted = Vec::new();
        for ((topic, index), partition) in partitions {
            let key = ShareKey { group: group.clone(), topic: *topic, index: *index };
            if let Some(claim) = claims.get(&key) {
                claim.note_use(now);
                if partition.led_epoch() != Some(claim.leader_epoch) {
                    claim.give_up();
                }
                if !claim.is_lost() && !must_compare {
                    continue;
                }
            }
            wanted.push((key, partition.clone()));
        }
        if wanted.is_empty() {
            return Vec::new();
        }
        // Boxed, so that the future of a fetch on a lone node stays small.
        let claiming = Box::pin(self.make_claims(cluster, group, &claims, wanted));
        cluster.patiently(claiming).await.unwrap_or_default()
    }

    async fn make_claims(
        &self,
        cluster: &Cluster,
        group: &StrBytes,
        claims: &GroupClaims,
        mut wanted: Vec<(ShareKey, Arc<Partition>)>,
    ) -> Result<Vec<(ShareKey, ShareError)>, ResponseError> {
        let _turn = claims.turn.lock().await;
        let keys = Vec::from_iter(wanted.iter().map(|(key, _)| key.clone()));
        let stored = self.compare_claims(cluster, group, claims, &keys).await?;
        wanted.retain(|(key, _)| claims.get(key).is_none());
        // The group's settings may have been made just now, through another broker.
        let has_settings = wanted.iter().any(|(key, _)| stored.has(key))
            && matches!(timeout(cluster.timeout, self.controller.catch_up()).await, Ok(Ok(())));

        let now = self.replicas.clock().now();
        let (mut records, mut failed) = (Vec::new(), Vec::new());
        for (key, partition) in wanted {
            // A start offset is chosen for good, so never under settings that may be old.
            if stored.unread_since(&key).is_some() && !has_settings {
                continue;
            }
            match self.claiming_record(&stored, &key, &partition, now).await {
                Ok((record, epoch)) => records.push((record, epoch, partition)),
                Err(error) => failed.push((key, error)),
            }
        }
        let states =
            records.iter().map(|(record, ..)| record.replacing(stored.version(&record.key))).collect();
        let results = self.write_state(cluster, group, states).await?;
        for ((record, epoch, partition), result) in records.into_iter().zip(results) {
            // If someone else has written meanwhile, the next fetch tries again.
            if result.error_code == 0 {
                let claim = Claim::new(record, Offset(result.version), epoch, now);
                claims.claims.lock().insert(claim.key.clone(), Arc::new(claim));
                partition.wake_readers();
            }
        }
        self.dead_letters.notify_one();
        Ok(failed)
    }

    /// Builds the record with which this broker claims a partition, and returns it with the leader epoch.
    async fn claiming_record(
        &self,
        stored: &Shares,
        key: &ShareKey,
        partition: &Partition,
        now: Now,
    ) -> Result<(ShareRecord, LeaderEpoch), ShareError> {
        let state = stored.get(key).ok_or(ShareError::NotSubscribed)?;
        let epoch = partition.led_epoch().filter(|epoch| state.leader_epoch <= Some(*epoch));
        let epoch = epoch.ok_or(ResponseError::NotLeaderOrFollower)?;
        let mut window = match &state.window {
            Some(window) => window.clone(),
            None => Window::new(match self.metadata.group_config(&key.group).share.offset_reset {
                OffsetReset::Earliest => partition.bounds()?.log_start_offset,
                OffsetReset::Latest => partition.bounds()?.high_watermark,
                OffsetReset::ByDuration(age) => offset_by_age(partition, age, now).await?,
            }),
        };
        // After an unclean election, other records have the offsets that the earlier leader delivered last.
        if let Some(earlier) = state.leader_epoch.filter(|earlier| *earlier < epoch)
            && let Some((_, end)) = partition.end_of_epoch(earlier).await?
        {
            window.truncate(end);
        }
        let state = SharePartition { window: Some(window), leader_epoch: Some(epoch), ..state.clone() };
        Ok((ShareRecord { key: key.clone(), partition: Some(state), written: now.wall }, epoch))
    }

    /// Reads what is stored for these partitions, and gives up the claims that it has replaced. The caller has the turn.
    async fn compare_claims(
        &self,
        cluster: &Cluster,
        group: &StrBytes,
        claims: &GroupClaims,
        keys: &[ShareKey],
    ) -> Result<Shares, ResponseError> {
        let partitions = keys.iter().map(ShareKey::partition_id).collect();
        let stored = self.read_state(cluster, group, Some(partitions)).await?;
        for key in keys {
            if let Some(claim) = claims.get(key) {
                claim.compare_with(stored.version(key));
            }
        }
        Ok(stored)
    }

    /// Waits until each change that has been made to the group's claims is replicated, or lost with its claim.
    pub(in crate::coordinator::share) async fn store_claims(
        &self,
        cluster: &Cluster,
        group: &StrBytes,
    ) -> Result<(), ResponseError> {
        let Some(claims) = cluster.claims.of_group(group) else { return Ok(()) };
        let changes = claims.pending_changes();
        if changes.is_empty() {
            return Ok(());
        }
        let store = async {
            let _turn = claims.turn.lock().await;
            // Whoever had the turn before may have stored these changes with their own.
            while changes.iter().any(Change::is_pending) {
                let now = self.replicas.clock().now();
                let with_write = |claim: Arc<Claim>| Some((claim.next_write(now)?, claim));
                let (states, written): (Vec<_>, Vec<_>) =
                    claims.all().into_iter().filter_map(with_write).unzip();
                for (claim, result) in written.iter().zip(self.write_state(cluster, group, states).await?) {
                    claim.finish_write(&result);
                }
            }
            Ok(())
        };
        cluster.patiently(store).await
    }

    /// Expires locks, stores changes and gives up the claims that are of no more use, until the runtime ends.
    pub(in crate::coordinator::share) async fn tend_claims(self: Arc<Self>) {
        let Some(cluster) = &self.cluster else { return };
        let clock = self.replicas.clock();
        let (mut exchanges, mut next_comparison) = (JoinSet::new(), clock.now().instant);
        loop {
            while exchanges.try_join_next().is_some() {}
            let groups = cluster.claims.sweep();
            if groups.is_empty() {
                cluster.claims.first_group.notified().await;
                continue;
            }
            let now = clock.now();
            let must_compare = next_comparison <= now.instant;
            if must_compare {
                next_comparison = now.instant + COMPARE_INTERVAL;
            }
            let mut next_round = now.instant + STORE_INTERVAL;
            for (group, claims) in groups {
                for claim in claims.all() {
                    let expiry = self.tend_claim(&claim, now).await;
                    next_round = expiry.map_or(next_round, |expiry| expiry.min(next_round));
                }
                // Each group has a task of its own, so that a coordinator that is away delays no other's groups.
                let is_busy = claims.turn.try_lock().is_err();
                if !is_busy && (must_compare || !claims.pending_changes().is_empty()) {
                    exchanges.spawn(self.clone().store_and_compare(group, claims, must_compare));
                }
            }
            sleep_until(next_round.into()).await;
        }
    }

    /// Makes the locks of every claim older, and stores what has then run out.
    #[cfg(feature = "http")]
    pub(in crate::coordinator::share) async fn age_claims(&self, cluster: &Cluster, by_ms: i64, now: Now) {
        for (group, claims) in cluster.claims.sweep() {
            for claim in claims.all() {
                let age = |shares: &mut Shares, _: &_| {
                    shares.change(&claim.key, |window| window.age_locks(by_ms, now));
                    None
                };
                if self.write_share_partition(&claim.key, now, age).await.is_ok() {
                    self.tend_claim(&claim, now).await;
                }
            }
            // What fails here is tried again by `tend_claims`.
            let _ = self.store_claims(cluster, &group).await;
        }
    }

    /// Returns when the claim's next lock runs out.
    async fn tend_claim(&self, claim: &Claim, now: Now) -> Option<Instant> {
        let key = &claim.key;
        if self.shared_partition(key).and_then(|partition| partition.led_epoch()) != Some(claim.leader_epoch)
        {
            claim.give_up();
        }
        claim.give_up_if_idle(MAX_IDLE, now);
        let next_expiry = || claim.shares().ok()?.next_deadline();
        if next_expiry()? <= now.instant {
            // This fails only if the claim is lost, and its locks with it.
            let _ =
                self.write_share_partition(key, now, |shares, config| shares.expire(key, config, now)).await;
        }
        next_expiry()
    }

    /// What fails here is tried again in a later round.
    async fn store_and_compare(
        self: Arc<Self>,
        group: StrBytes,
        claims: Arc<GroupClaims>,
        must_compare: bool,
    ) {
        let Some(cluster) = &self.cluster else { return };
        if self.store_claims(cluster, &group).await.is_err() || !must_compare {
            return;
        }
        let keys = Vec::from_iter(claims.claims.lock().keys().cloned());
        if !keys.is_empty() {
            let compare = async {
                let _turn = claims.turn.lock().await;
                self.compare_claims(cluster, &group, &claims, &keys).await
            };
            let _ = cluster.patiently(compare).await;
        }
    }

    /// Tells leaders of the dead letters that wait in this broker's shards, until the runtime ends. Without that, a new
    /// leader would find them only when a member next fetches.
    pub(in crate::coordinator::share) async fn keep_reminding_leaders(self: Arc<Self>) {
        let Some(cluster) = &self.cluster else { return };
        loop {
            tokio::time::sleep(REMIND_INTERVAL).await;
            let mut waiting: BTreeMap<(Option<i32>, StrBytes), Vec<PartitionId>> = BTreeMap::new();
            for key in self.stored_with_dead_letters() {
                let leader = self.shared_partition(&key).and_then(|partition| partition.leader().0);
                waiting.entry((leader, key.group.clone())).or_default().push(key.partition_id());
            }
            for ((leader, group), partitions) in waiting {
                let request = ResumeDeadLettersRequest::default().with_group_id(group.into());
                // The next round reminds a leader that could not be reached.
                let _ = self.ask(cluster, leader, &request.with_partitions(partitions)).await;
            }
        }
    }
}

impl PeerRequest for ResumeDeadLettersRequest {
    async fn serve(
        &self,
        coordinator: &ShareCoordinator,
    ) -> Result<ResumeDeadLettersResponse, ResponseError> {
        let group = own(&self.group_id);
        let mut partitions = Vec::new();
        for id in &self.partitions {
            if let Some(partition) = coordinator.shared_partition(&ShareKey::of(&group, id)) {
                partitions.push(((id.topic_id, id.index), partition));
            }
        }
        coordinator.claim(&group, &partitions, false).await;
        Ok(ResumeDeadLettersResponse::default())
    }

    fn error_code(response: &ResumeDeadLettersResponse) -> i16 {
        response.error_code
    }
}

//! The broker's background work. Each task sleeps until it is due, and ends with the runtime.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::Node;
use super::dead_letters::UndeliveredLetters;
use crate::cluster::{Coordinator, Machine, Shard, wait_until};
use crate::config::Values;
use crate::group::Groups;
use crate::share::Shares;
use crate::txn::Transactions;
use crate::wire::Now;

const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// The work that is done at a fixed interval.
#[derive(Clone, Copy)]
enum Periodic {
    Retention,
    OffsetExpiry,
    ProducerExpiry,
    TransactionalIdExpiry,
    LeaderRebalance,
}

pub(crate) fn spawn_upkeep(node: &Arc<Node>) {
    let config = node.cluster.config();
    let every =
        |interval: Duration, work: Periodic| tokio::spawn(repeat(node.clone(), interval, interval, work));
    let retention = config.duration("log.retention.check.interval.ms");
    // Early too, or a broker that is restarted often would never get to it.
    let soon = config.duration("log.initial.task.delay.ms").min(retention);
    tokio::spawn(repeat(node.clone(), soon, retention, Periodic::Retention));
    every(config.duration("offsets.retention.check.interval.ms"), Periodic::OffsetExpiry);
    every(config.duration("producer.id.expiration.check.interval.ms"), Periodic::ProducerExpiry);
    every(
        config.duration("transaction.remove.expired.transaction.cleanup.interval.ms"),
        Periodic::TransactionalIdExpiry,
    );
    if config.broker_count > 1 && config.is_on("auto.leader.rebalance.enable") {
        let interval =
            config.duration("leader.imbalance.check.interval.seconds").saturating_mul(1000).min(YEAR);
        every(interval, Periodic::LeaderRebalance);
    }
    tokio::spawn(flush(node.clone()));
    tokio::spawn(compact(node.clone()));
    tokio::spawn(keep_time::<Groups>(node.clone()));
    tokio::spawn(keep_time::<Transactions>(node.clone()));
    tokio::spawn(keep_time::<Shares>(node.clone()));
    tokio::spawn(send_dead_letters(node.clone()));
}

/// A machine with deadlines, and what the broker does when one has come.
trait Timed: Machine + Send + Sized + 'static {
    fn coordinator(node: &Node) -> &Coordinator<Self>;
    fn act(node: &Node, shard: &Shard<Self>, now: Now) -> impl Future<Output = ()> + Send;
}

impl Timed for Groups {
    fn coordinator(node: &Node) -> &Coordinator<Self> {
        &node.groups
    }

    async fn act(node: &Node, shard: &Shard<Self>, now: Now) {
        // The groups hear of a failed write through `abandon`.
        let _ = shard.write(now, |groups| Ok((groups.expire(&node.cluster, now), ()))).await;
    }
}

impl Timed for Transactions {
    fn coordinator(node: &Node) -> &Coordinator<Self> {
        &node.transactions
    }

    async fn act(node: &Node, shard: &Shard<Self>, now: Now) {
        node.settle_due_transactions(shard, now).await;
    }
}

impl Timed for Shares {
    fn coordinator(node: &Node) -> &Coordinator<Self> {
        &node.shares
    }

    async fn act(node: &Node, shard: &Shard<Self>, now: Now) {
        node.expire_share_locks(shard, now).await;
    }
}

/// Each shard gets a task of its own, so that one which waits for the disk delays no other's deadlines.
async fn keep_time<M: Timed>(node: Arc<Node>) {
    for index in 0..M::coordinator(&node).loaded().await.len() {
        let node = node.clone();
        tokio::spawn(async move {
            let shard = &M::coordinator(&node).shards()[index];
            loop {
                shard.next_deadline_passed().await;
                // Boxed, so that an idle shard's task stays small.
                Box::pin(M::act(&node, shard, Now::read())).await;
                drop(shard.synced());
            }
        });
    }
}

async fn send_dead_letters(node: Arc<Node>) {
    loop {
        let round = node.send_dead_letters(Now::read()).await;
        if round.has_progressed {
            continue;
        }
        // Letters that have to wait must not delay those of other partitions.
        let next_attempt = round.has_waiting_letters.then(|| Instant::now() + UndeliveredLetters::PAUSE);
        wait_until(next_attempt, &node.dead_letters).await;
    }
}

async fn repeat(node: Arc<Node>, first: Duration, interval: Duration, work: Periodic) {
    sleep(first).await;
    loop {
        let now = Now::read();
        match work {
            Periodic::Retention => node.gate().blocking(|| node.enforce_retention(now)).await,
            Periodic::OffsetExpiry => node.expire_offsets(now).await,
            Periodic::ProducerExpiry => node.gate().blocking(|| node.expire_producers(now)).await,
            Periodic::TransactionalIdExpiry => node.expire_transactional_ids(now).await,
            // The log has named any fault, and the next round tries again.
            Periodic::LeaderRebalance => _ = node.cluster.prefer_leaders().await,
        }
        sleep(interval).await;
    }
}

async fn flush(node: Arc<Node>) {
    loop {
        let partitions = node.cluster.chores.next_flush().await;
        node.gate().blocking(|| node.cluster.flush(&partitions, false)).await;
    }
}

async fn compact(node: Arc<Node>) {
    loop {
        let backoff = node.cluster.config().duration("log.cleaner.backoff.ms").max(Duration::from_millis(1));
        wait_until(Some(Instant::now() + backoff), &node.cluster.chores.compaction).await;
        while node.gate().blocking(|| node.compact(Now::read())).await {}
    }
}

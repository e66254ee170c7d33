//! The broker's background work. Each task sleeps until it is due, and ends with the runtime.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::Node;
use super::dead_letters::{Round, UndeliveredLetters};
use crate::cluster::wait_until;
use crate::config::Values;
use crate::log::DiskGate;
use crate::wire::Now;

const YEAR: Duration = Duration::from_secs(365 * 86_400);

pub(crate) fn spawn_upkeep(node: &Arc<Node>, gate: &Arc<DiskGate>) {
    let config = node.cluster.config();
    let every = |setting: &str, first: Option<Duration>, chore: fn(&Node, Now)| {
        let interval = config.duration(setting);
        let first = first.map_or(interval, |first| first.min(interval));
        tokio::spawn(repeat(node.clone(), gate.clone(), first, interval, chore));
    };
    // Early too, or a broker that is restarted often would never get to them.
    let soon = Some(config.duration("log.initial.task.delay.ms"));
    every("log.retention.check.interval.ms", soon, Node::enforce_retention);
    every("offsets.retention.check.interval.ms", None, Node::expire_offsets);
    every("producer.id.expiration.check.interval.ms", None, Node::expire_producers);
    every("transaction.remove.expired.transaction.cleanup.interval.ms", None, Node::expire_transactional_ids);
    if config.broker_count > 1 && config.is_on("auto.leader.rebalance.enable") {
        let interval =
            config.duration("leader.imbalance.check.interval.seconds").saturating_mul(1000).min(YEAR);
        // The log has named any fault, and the next round tries again.
        tokio::spawn(repeat(node.clone(), gate.clone(), interval, interval, |node, _| {
            _ = node.cluster.prefer_leaders()
        }));
    }
    tokio::spawn(flush(node.clone(), gate.clone()));
    tokio::spawn(compact(node.clone(), gate.clone()));
    tokio::spawn(time_groups(node.clone(), gate.clone()));
    tokio::spawn(time_transactions(node.clone(), gate.clone()));
    tokio::spawn(time_shares(node.clone(), gate.clone()));
    tokio::spawn(send_dead_letters(node.clone(), gate.clone()));
}

async fn time_groups(node: Arc<Node>, gate: Arc<DiskGate>) {
    // The groups hear of a failed write through `abandon`.
    node.groups
        .keep_time(&gate, |shard, now| {
            _ = shard.write(now, |groups| Ok((groups.expire(&node.cluster, now), ())))
        })
        .await;
}

async fn time_transactions(node: Arc<Node>, gate: Arc<DiskGate>) {
    node.transactions.keep_time(&gate, |shard, now| node.settle_due_transactions(shard, now)).await;
}

async fn time_shares(node: Arc<Node>, gate: Arc<DiskGate>) {
    node.shares.keep_time(&gate, |shard, now| node.expire_share_locks(shard, now)).await;
}

async fn send_dead_letters(node: Arc<Node>, gate: Arc<DiskGate>) {
    loop {
        // Without share groups, no thread is started for this.
        let has_shares = !node.shares.shards().is_empty();
        let round = if has_shares {
            gate.slow(|| node.send_dead_letters(Now::read())).await
        } else {
            Round::default()
        };
        if round.has_progressed {
            continue;
        }
        // Letters that have to wait must not delay those of other partitions.
        let next_attempt = round.has_waiting_letters.then(|| Instant::now() + UndeliveredLetters::PAUSE);
        wait_until(next_attempt, &node.dead_letters).await;
    }
}

async fn repeat(
    node: Arc<Node>,
    gate: Arc<DiskGate>,
    first: Duration,
    interval: Duration,
    chore: fn(&Node, Now),
) {
    sleep(first).await;
    loop {
        gate.slow(|| chore(&node, Now::read())).await;
        sleep(interval).await;
    }
}

async fn flush(node: Arc<Node>, gate: Arc<DiskGate>) {
    loop {
        let partitions = node.cluster.chores.next_flush().await;
        gate.slow(|| node.cluster.flush(&partitions, false)).await;
    }
}

async fn compact(node: Arc<Node>, gate: Arc<DiskGate>) {
    loop {
        let backoff = node.cluster.config().duration("log.cleaner.backoff.ms").max(Duration::from_millis(1));
        wait_until(Some(Instant::now() + backoff), &node.cluster.chores.compaction).await;
        while gate.slow(|| node.compact(Now::read())).await {}
    }
}

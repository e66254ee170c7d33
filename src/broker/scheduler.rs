//! The broker's background work. Each task sleeps until it is due, and ends with the runtime.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Parts;
use crate::clock::wait_until;
use crate::replica::ReplicaManager;

/// The work that is done at a fixed interval.
#[derive(Clone, Copy)]
enum Periodic {
    Retention,
    OffsetExpiry,
    ProducerExpiry,
    TransactionalIdExpiry,
    LeaderRebalance,
}

pub(super) fn spawn_tasks(parts: &Arc<Parts>) {
    let config = parts.metadata.config();
    let every =
        |interval: Duration, work: Periodic| tokio::spawn(repeat(parts.clone(), interval, interval, work));
    let logs = &config.log_manager;
    // Retention also runs early, or a broker that is restarted often would never get to it.
    let soon = logs.initial_task_delay.min(logs.retention_check_interval);
    tokio::spawn(repeat(parts.clone(), soon, logs.retention_check_interval, Periodic::Retention));
    every(logs.producer_id_check_interval, Periodic::ProducerExpiry);
    every(config.groups.offsets_check_interval, Periodic::OffsetExpiry);
    every(config.transactions.expiry_check_interval, Periodic::TransactionalIdExpiry);
    if let Some(interval) = config.leader_rebalance_interval.filter(|_| config.broker_count > 1) {
        every(interval, Periodic::LeaderRebalance);
    }
    tokio::spawn(flush(parts.replicas.clone()));
    tokio::spawn(compact(parts.clone()));
    parts.coordinators.spawn_tasks();
}

async fn repeat(parts: Arc<Parts>, first: Duration, interval: Duration, work: Periodic) {
    let Parts { replicas, coordinators, controller, .. } = &*parts;
    sleep(first).await;
    loop {
        match work {
            Periodic::Retention => replicas.gate().blocking(|| replicas.enforce_retention()).await,
            Periodic::ProducerExpiry => replicas.gate().blocking(|| replicas.expire_producers()).await,
            Periodic::OffsetExpiry => {
                coordinators.finish_topic_deletions().await;
                coordinators.groups.expire_offsets().await;
            }
            Periodic::TransactionalIdExpiry => coordinators.transactions.expire_transactional_ids().await,
            Periodic::LeaderRebalance => {
                // The log has named any fault, and the next round tries again.
                let _ = controller.elect_preferred_leaders().await;
            }
        }
        sleep(interval).await;
    }
}

async fn flush(replicas: Arc<ReplicaManager>) {
    loop {
        let partitions = replicas.next_flush().await;
        replicas.gate().blocking(|| replicas.flush(&partitions, false)).await;
    }
}

async fn compact(parts: Arc<Parts>) {
    let Parts { store, metadata, replicas, .. } = &*parts;
    loop {
        let next_round = store.clock.real_instant() + metadata.config().log_manager.cleaner_backoff;
        wait_until(Some(next_round), &store.compaction_wanted).await;
        // A pass may run out of memory before the end of a log, so passes follow each other until none is due.
        while store.gate.blocking(|| replicas.compact()).await {}
    }
}

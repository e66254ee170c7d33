//! Opening the cluster from a data folder, and closing it.

use std::sync::Arc;
use std::thread;

use parking_lot::{Mutex, RwLock};
use tracing::warn;

use super::placement::StoredPartition;
use super::records::MetadataRecord;
use super::{AdminError, Brokers, Chores, Cluster, GroupSettings, Journal, Partition};
use crate::config::{BrokerConfig, TopicConfig};
use crate::log::{Durability, LastStop, Log, Role, Store, complete_now, flush_together};
use crate::wire::Timestamp;

/// Fewer partitions than this are not worth a thread.
const LEAST_SHARE: usize = 32;
const MAX_THREADS: usize = 8;
/// A flush can fail for a reason that passes, such as a lack of descriptors.
const FLUSH_RETRY_MS: i64 = 1000;

impl Cluster {
    pub fn open(
        store: Arc<Store>,
        id: String,
        config: BrokerConfig,
        last_stop: LastStop,
        now: Timestamp,
    ) -> Result<Self, AdminError> {
        let chores = Arc::<Chores>::default();
        let compacted = Arc::new(TopicConfig::with(&[("cleanup.policy", "compact")]));
        let open_private = |folder: &str, role: Role| {
            let log = Log::new(store.clone(), store.root.join(folder), role, compacted.clone());
            log.recover(last_stop, now)?;
            // A killed process may have left a change unsynced, and we are about to act on it.
            log.sync().map(|()| Partition::new(log, &compacted, chores.clone()))
        };
        let cluster = Self {
            id,
            metadata: Journal::new(open_private("metadata", Role::Metadata)?),
            schemas: open_private("schemas", Role::State)?,
            // A right must be revocable on a full disk.
            acls: open_private("acls", Role::Metadata)?,
            users: open_private("users", Role::Metadata)?,
            store,
            chores,
            brokers: Mutex::new(Brokers::new(&config)),
            catalog: RwLock::default(),
            group_settings: RwLock::new(GroupSettings::new(&config.layers)),
            config: RwLock::new(Arc::new(config)),
            producer_ids: Mutex::new(0..0),
            deleted_topics: Default::default(),
            patterns: Default::default(),
        };
        cluster.metadata.replay(|record| cluster.apply(record))?;
        complete_now(cluster.remove_deleted_topics());
        // Any of the last block may have been given out.
        let reserved = cluster.producer_ids.lock().end;
        *cluster.producer_ids.lock() = reserved..reserved;
        cluster.recover_partitions(last_stop, now)?;
        Ok(cluster)
    }

    /// A partition that cannot be opened goes offline, and the others serve.
    fn recover_partitions(&self, last_stop: LastStop, now: Timestamp) -> Result<(), AdminError> {
        if last_stop.is_power_loss() {
            warn!("the last run ended without syncing, as in a power cut: its last writes may be gone");
        }
        let (topics, mut new_epochs) = (self.topics(), Vec::new());
        let partitions = Vec::from_iter(topics.iter().flat_map(|topic| &topic.partitions));
        let mut have_lost_records = map_on_all_cores(&partitions, |partition| {
            let recovered = partition.log.recover(last_stop, now);
            recovered.inspect_err(|error| partition.log.take_offline(error)).unwrap_or(false)
        })
        .into_iter();
        for topic in &topics {
            let mut stored = topic.stored();
            for ((partition, StoredPartition { epoch, .. }), has_lost_records) in
                topic.partitions.iter().zip(&mut stored.partitions).zip(&mut have_lost_records)
            {
                // The new epoch is how a consumer learns that records which it has read may be gone.
                if last_stop.is_power_loss() || has_lost_records {
                    *epoch = epoch.next();
                } else {
                    partition.log.begin_epoch(*epoch);
                }
            }
            if stored != topic.stored() {
                new_epochs.push(MetadataRecord::Topic(topic.id, Some(stored)));
            }
        }
        complete_now(self.in_turn(|change| change.commit(new_epochs)))?;
        // Every broker is live again, and there may be more or fewer of them.
        complete_now(self.prefer_leaders())?;

        let mut unsynced = self.all_partitions();
        unsynced.retain(|partition| partition.log.needs_flush(false));
        if self.store.durability == Durability::Fsync {
            self.flush(&unsynced, false);
        }
        unsynced.iter().for_each(Partition::schedule_flush);
        Ok(())
    }

    pub fn flush(&self, partitions: &[Arc<Partition>], is_final: bool) {
        let logs: Vec<&Log> = partitions
            .iter()
            .map(|partition| &partition.log)
            .filter(|log| log.needs_flush(is_final))
            .collect();
        if !flush_together(&self.store, &logs, is_final) {
            for partition in partitions.iter().filter(|partition| partition.log.needs_flush(false)) {
                partition.schedule_flush_within(FLUSH_RETRY_MS);
            }
        }
        let has_news = |partition: &&Arc<Partition>| {
            self.store.durability == Durability::Fsync || partition.log.is_offline()
        };
        partitions.iter().filter(has_news).for_each(|partition| partition.wake_readers());
    }

    /// Syncs and checkpoints every log, so that the next start has nothing to read. Returns whether all
    /// records are safely on disk.
    pub fn close(&self) -> bool {
        let partitions = self.all_partitions();
        self.flush(&partitions, true);
        // A log that could not be opened may still have unsynced writes of an earlier run.
        let has_offline = partitions.iter().any(|partition| partition.log.is_offline());
        partitions.iter().all(|partition| partition.log.is_synced())
            && (!has_offline || self.store.disk.sync_everything(&self.store.root).is_ok())
    }
}

/// After a kill, start-up reads and checks all that the last few seconds wrote.
fn map_on_all_cores<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let run = |share: &[T]| Vec::from_iter(share.iter().map(&work));
    if items.len() <= LEAST_SHARE {
        return run(items);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(threads).max(LEAST_SHARE));
        let started = Vec::from_iter(
            shares.map(|share| (share, thread::Builder::new().spawn_scoped(scope, move || run(share)))),
        );
        let finish = |(share, thread): (_, std::io::Result<thread::ScopedJoinHandle<'_, _>>)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => run(share),
        };
        started.into_iter().flat_map(finish).collect()
    })
}

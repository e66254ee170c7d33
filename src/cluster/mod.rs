//! Topics, their settings and their partitions, kept in a private metadata log that is always synced.
//!
//! Lock order: the metadata journal, then any one of the others. Lookups take only those, which are never held across I/O.

mod admin;
mod brokers;
mod catalog;
mod chores;
mod coordinator;
mod group_settings;
mod journal;
mod leaders;
mod partition;
mod patterns;
mod placement;
mod readers;
mod records;
mod start;
mod state_log;
mod traffic;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub(crate) use admin::{AdminError, MAX_NEW_PARTITIONS, NewTopic};
pub(crate) use brokers::Brokers;
pub(crate) use catalog::{
    MAX_NAME_LENGTH, OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC, Topic, check_topic_name,
    is_internal,
};
pub(crate) use chores::{Chores, wait_until};
pub(crate) use coordinator::{Coordinator, Decision, Machine, Shard, Writing, java_hash};
pub(crate) use group_settings::{DeadLetterRoute, DeadLetterSetters, OwnSettings, Setter};
pub(crate) use journal::Journal;
use kafka_protocol::messages::TopicName;
pub(crate) use leaders::Election;
use parking_lot::{Mutex, RwLock};
pub(crate) use partition::Partition;
pub(crate) use placement::{Layout, Placement};
pub(crate) use readers::{Reader, Subscription, Watch};
pub(crate) use state_log::{Origin, StoredRecord};
pub(crate) use traffic::{Totals, Traffic};
use uuid::Uuid;

use self::catalog::Catalog;
use self::group_settings::GroupSettings;
use self::journal::Change;
use self::patterns::Patterns;
use self::placement::Home;
use self::records::{MetadataRecord, StoredTopic};
use crate::config::{BrokerConfig, Overrides, TopicConfig, TopicValues};
use crate::log::{Log, Role, Store};

/// Producer ids are reserved on disk this many at a time.
const PRODUCER_ID_BLOCK: i64 = 1000;

pub(crate) struct Cluster {
    pub id: String,
    pub store: Arc<Store>,
    pub chores: Arc<Chores>,
    /// Private logs, for the layers above.
    pub schemas: Arc<Partition>,
    pub acls: Arc<Partition>,
    pub users: Arc<Partition>,
    metadata: Journal<MetadataRecord>,
    brokers: Mutex<Brokers>,
    catalog: RwLock<Catalog>,
    config: RwLock<Arc<BrokerConfig>>,
    group_settings: RwLock<GroupSettings>,
    /// Reserved, and not yet given out.
    producer_ids: Mutex<Range<i64>>,
    deleted_topics: DeletedTopics,
    patterns: Patterns,
}

/// The topics that are gone from the catalog, and whose files have yet to be removed.
#[derive(Default)]
struct DeletedTopics {
    waiting: Mutex<Vec<(Uuid, Option<Arc<Topic>>)>>,
    removing: tokio::sync::Mutex<()>,
}

impl Cluster {
    pub fn config(&self) -> Arc<BrokerConfig> {
        self.config.read().clone()
    }

    pub fn topic(&self, name: &str) -> Option<Arc<Topic>> {
        self.catalog.read().by_name.get(name).cloned()
    }

    pub fn topic_by_id(&self, id: Uuid) -> Option<Arc<Topic>> {
        self.catalog.read().by_id.get(&id).cloned()
    }

    /// In name order.
    pub fn topics(&self) -> Vec<Arc<Topic>> {
        self.catalog.read().by_name.values().cloned().collect()
    }

    /// Changes whenever a topic does.
    pub fn topics_version(&self) -> u64 {
        self.catalog.read().version
    }

    /// Every partition that has a log, the private ones included.
    pub fn all_partitions(&self) -> Vec<Arc<Partition>> {
        let topics = self.topics();
        let private = [&self.metadata.partition, &self.schemas, &self.acls, &self.users];
        topics.iter().flat_map(|topic| &topic.partitions).chain(private).cloned().collect()
    }

    /// An id that was never given out before. It waits for the disk if more must be reserved.
    pub async fn new_producer_id(&self) -> Result<i64, AdminError> {
        loop {
            if let Some(id) = self.producer_ids.lock().next() {
                return Ok(id);
            }
            self.in_turn(|change| {
                let ids = self.producer_ids.lock().clone();
                if !ids.is_empty() {
                    return Ok(());
                }
                let end = ids.end.checked_add(PRODUCER_ID_BLOCK).ok_or(AdminError::OutOfProducerIds)?;
                change.commit(vec![MetadataRecord::ProducerIds(end)])
            })
            .await?;
        }
    }

    /// Removes the files of deleted topics. That takes long for a large topic, so it holds up no other change.
    pub async fn remove_deleted_topics(&self) {
        let _removing = self.deleted_topics.removing.lock().await;
        let deleted = std::mem::take(&mut *self.deleted_topics.waiting.lock());
        if deleted.is_empty() {
            return;
        }
        let remove = || {
            for (id, topic) in deleted {
                for partition in topic.iter().flat_map(|topic| &topic.partitions) {
                    partition.log.close_for_deletion();
                }
                self.store.remove_folder(&self.topic_folder(id));
            }
        };
        self.store.gate.blocking(remove).await;
    }

    async fn in_turn<T>(
        &self,
        work: impl FnOnce(&mut Change<'_, MetadataRecord>) -> Result<T, AdminError>,
    ) -> Result<T, AdminError> {
        self.metadata.change(|record| self.apply(record), work).await
    }

    /// Runs after each sync, and for each record at start.
    fn apply(&self, record: MetadataRecord) {
        match record {
            MetadataRecord::Topic(id, Some(stored)) => self.put_topic(id, stored),
            MetadataRecord::Topic(id, None) => {
                let deleted = self.catalog.write().remove(id);
                for partition in deleted.iter().flat_map(|topic| &topic.partitions) {
                    partition.log.mark_deleted();
                    partition.wake_readers();
                }
                self.deleted_topics.waiting.lock().push((id, deleted));
            }
            MetadataRecord::BrokerSettings(broker, overrides) => self.put_broker_settings(broker, overrides),
            MetadataRecord::GroupSettings(group_id, own) => {
                let config = self.config();
                self.group_settings.write().put(group_id, own, &config.layers);
            }
            MetadataRecord::ProducerIds(end) => self.producer_ids.lock().end = end,
        }
    }

    fn put_topic(
        &self,
        id: Uuid,
        StoredTopic { name, overrides, partitions: stored_partitions }: StoredTopic,
    ) {
        let config =
            Arc::new(TopicConfig::new(TopicValues { overrides: &overrides, broker: &self.config().layers }));
        let mut partitions = self.topic_by_id(id).map(|topic| topic.partitions.clone()).unwrap_or_default();
        partitions.iter().for_each(|partition| partition.reconfigure(&config));
        let role = if is_internal(&name) { Role::State } else { Role::Data };
        for index in partitions.len()..stored_partitions.len() {
            let folder = self.topic_folder(id).join(format!("{name}-{index}"));
            let log = Log::new(self.store.clone(), folder, role, config.clone());
            partitions.push(Partition::new(log, &config, self.chores.clone()));
        }
        let brokers = self.brokers();
        for (index, (partition, stored)) in partitions.iter().zip(&stored_partitions).enumerate() {
            partition.place(stored.placement(Home::of(&name, index, brokers)));
        }
        self.catalog.write().insert(Arc::new(Topic {
            id,
            name: TopicName(name.into()),
            overrides,
            config,
            partitions,
            stored_partitions,
        }));
    }

    fn put_broker_settings(&self, broker: Option<i32>, overrides: Overrides) {
        let config = self.config();
        let mut layers = config.layers.clone();
        match broker {
            None => layers.all_brokers = overrides,
            Some(id) if id == config.node_id => layers.this_broker = overrides,
            Some(_) => return,
        }
        let group_settings = self.group_settings.read().over(&layers);
        *self.group_settings.write() = group_settings;
        *self.config.write() = Arc::new(BrokerConfig::new(layers));
        self.topics().iter().for_each(|topic| self.put_topic(topic.id, topic.stored()));
        // The cleaner may be asleep for an interval that has just been shortened.
        self.chores.compaction.notify_one();
    }

    /// The id keeps a re-created topic apart from its ancestor, and `Orders` from `orders` on a Mac.
    fn topic_folder(&self, id: Uuid) -> PathBuf {
        self.store.root.join(id.simple().to_string())
    }
}

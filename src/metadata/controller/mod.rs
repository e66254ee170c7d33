//! The controller's runtime: it takes one change at a time, has it decided on the latest image, and stores and applies
//! the records.
//!
//! A change is synced before anyone hears of it, so a leader epoch or a producer id is never given out twice.

pub(super) mod cluster;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::timeout;
use tracing::{info, warn};
use uuid::Uuid;

use super::group_settings::OwnSettings;
use super::lone::leader_control;
use super::records::MetadataRecord;
use super::{
    AdminError, DelegationToken, Election, FeatureUpdate, MetadataCache, MetadataDelta, MetadataImage,
    NewToken, NewTopic, QuotaAlteration, TokenPrincipal, TopicPartition, config_control,
    internal_topic_control, reassignment_control, replication_control, token_control, topic_control,
};
use crate::clock::Timestamp;
use crate::config::{Overrides, ReplicationConfig};
use crate::protocol::{Offset, format_id, random_id};
use crate::storage::{Journal, LastStop, LogError, METADATA_JOURNAL, QuorumError, Role, Store};

/// Producer ids are reserved on disk this many at a time.
const PRODUCER_ID_BLOCK: i64 = 1000;

/// Mirrors a part of the metadata, as the replica manager does for partitions.
pub(crate) trait MetadataPublisher: Send + Sync {
    /// Called for each record in order, just before readers of the cache can see `image`. It may block.
    fn publish(&self, image: &MetadataImage, delta: MetadataDelta);

    /// Called once readers of the cache can see the change, to wake those who will then read it.
    fn after_publish(&self, _: MetadataDelta) {}
}

/// A decision: the records to store, and what to answer once they are.
pub(super) struct ControllerResult<T> {
    pub records: Vec<MetadataRecord>,
    pub response: T,
}

impl ControllerResult<()> {
    pub fn of(records: impl IntoIterator<Item = MetadataRecord>) -> Self {
        Self { records: records.into_iter().collect(), response: () }
    }
}

/// The outcome of each item of a request in which each succeeds or fails on its own.
pub(super) type Outcomes<T> = Vec<Result<T, AdminError>>;

pub(crate) struct Controller {
    journal: Journal<MetadataRecord>,
    cache: Arc<MetadataCache>,
    publisher: Arc<dyn MetadataPublisher>,
    /// The ids that this process has reserved, and has not given out yet.
    producer_ids: Mutex<Range<i64>>,
    /// The ids that topics had before a reset, by name. Each goes to the next topic of that name.
    former_topic_ids: Mutex<HashMap<String, Uuid>>,
    /// The settings that were blamed in the log for an internal topic that cannot be created. Each is blamed once.
    blamed_settings: Mutex<Vec<&'static str>>,
}

impl Controller {
    /// Replays the metadata log into an empty cache.
    pub fn open(
        store: &Arc<Store>,
        last_stop: LastStop,
        cache: Arc<MetadataCache>,
        publisher: Arc<dyn MetadataPublisher>,
    ) -> Result<Self, AdminError> {
        let journal = Journal::open(store, METADATA_JOURNAL, Role::Metadata, last_stop)?;
        let controller = Self {
            journal,
            cache,
            publisher,
            producer_ids: Mutex::new(0..0),
            former_topic_ids: Mutex::default(),
            blamed_settings: Mutex::default(),
        };
        controller.journal.replay(|record| controller.apply(record))?;
        // Any id of the last block may have been given out before the restart.
        let reserved = controller.cache.image().producer_ids_end;
        *controller.producer_ids.lock() = reserved..reserved;
        Ok(controller)
    }

    /// Carries over from before a reset what clients remember. To them, a topic that comes back has kept its id and
    /// has lost its records in a change of leader, which every client knows how to follow. No producer id is reused.
    #[cfg(feature = "http")]
    pub async fn inherit(&self, former: &Self) -> Result<(), AdminError> {
        let image = former.cache.image();
        let mut ids = Vec::from_iter(image.topics.iter().map(|topic| (topic.name.to_string(), topic.id)));
        ids.extend(former.former_topic_ids.lock().drain());
        ids.truncate(image.config.max_partitions);
        *self.former_topic_ids.lock() = ids.into_iter().rev().collect();

        let placements = image.topics.iter().flat_map(|topic| topic.placements(&image.brokers));
        let epochs = placements.map(|placement| placement.epoch);
        let last_epoch = epochs.fold(image.first_leader_epoch, Ord::max);
        let features_epoch = image.features.epoch;
        self.cache.image.update(|image| {
            image.first_leader_epoch = last_epoch.next();
            // Clients ignore feature levels unless their epoch is higher than the last that they have seen.
            if features_epoch > 0 {
                Arc::make_mut(&mut image.features).epoch = features_epoch.saturating_add(1);
            }
        });

        if image.producer_ids_end > 0 {
            let reserved = MetadataRecord::ProducerIds(image.producer_ids_end);
            self.write(false, |_| Ok(ControllerResult::of([reserved]))).await?;
            *self.producer_ids.lock() = former.producer_ids.lock().clone();
        }
        Ok(())
    }

    /// Takes over what another node of this process has inherited, since any node may create a topic.
    pub fn inherit_from_sibling(&self, sibling: &Self) {
        self.former_topic_ids.lock().clone_from(&sibling.former_topic_ids.lock());
        let theirs = sibling.cache.image();
        self.cache.image.update(|image| {
            image.first_leader_epoch = theirs.first_leader_epoch;
            image.features = theirs.features.clone();
        });
    }

    /// The names must be distinct.
    pub async fn create_topics(&self, topics: &[NewTopic], validate_only: bool) -> Outcomes<Uuid> {
        let new_id = |name: &str| {
            let former_id = if validate_only { None } else { self.former_topic_ids.lock().remove(name) };
            former_id.unwrap_or_else(random_id)
        };
        let decide = |image: &MetadataImage| topic_control::create_topics(image, topics, new_id);
        let outcomes = self.write_each(topics.len(), validate_only, decide).await;
        let image = self.cache.image();
        for topic in outcomes.iter().flatten().filter_map(|id| image.topics.by_id(*id)) {
            info!("created topic {} with {} partition(s)", topic.name.as_str(), topic.partition_count());
        }
        outcomes
    }

    pub async fn create_topic(&self, topic: NewTopic) -> Result<Uuid, AdminError> {
        self.create_topics(&[topic], false).await.remove(0)
    }

    /// Creates each of these distinct topics with the broker's defaults. One that exists already counts as created.
    pub async fn auto_create_topics(&self, names: &[&str]) -> Outcomes<()> {
        let image = self.cache.image();
        let topics = Vec::from_iter(names.iter().map(|name| topic_control::default_topic(&image, name)));
        let exists = |outcome| match outcome {
            Ok(_) | Err(AdminError::AlreadyExists(_)) => Ok(()),
            Err(error) => Err(error),
        };
        if !image.brokers.is_cluster() {
            return self.create_topics(&topics, false).await.into_iter().map(exists).collect();
        }
        // The client asks again, and needs the rest of its answer most when the quorum is down.
        let Ok(outcomes) = timeout(cluster::BRIEF_WAIT, self.create_topics(&topics, false)).await else {
            return vec![Err(AdminError::Quorum(QuorumError::TimedOut)); names.len()];
        };
        for (name, outcome) in names.iter().zip(&outcomes) {
            if let Err(error @ AdminError::InvalidReplicationFactor(_)) = outcome {
                self.blame_factor(name, error);
            }
        }
        outcomes.into_iter().map(exists).collect()
    }

    /// Tells the operator why an internal topic is missing, since clients hear only that there is no coordinator.
    fn blame_factor(&self, topic: &str, error: &AdminError) {
        let config = ReplicationConfig::new(&self.cache.config().layers);
        let Some(wanted) = internal_topic_control::wanted_for(topic, &config) else { return };
        let (setting, mut blamed) = (wanted.factor_setting, self.blamed_settings.lock());
        if !blamed.contains(&setting) {
            blamed.push(setting);
            warn!("cannot create {topic} yet. {error} Start more brokers, or lower {setting}.");
        }
    }

    /// Grows a topic to `count` partitions, of which the new ones may have their replicas named.
    pub async fn add_partitions(
        &self,
        name: &str,
        count: i32,
        assignments: Option<&[Vec<i32>]>,
        validate_only: bool,
    ) -> Result<(), AdminError> {
        self.write(validate_only, |image| topic_control::add_partitions(image, name, count, assignments))
            .await
    }

    /// The ids must be distinct.
    pub async fn delete_topics(&self, ids: &[Uuid]) -> Outcomes<()> {
        let before = self.cache.image();
        let outcomes =
            self.write_each(ids.len(), false, |image| topic_control::delete_topics(image, ids)).await;
        for (id, outcome) in ids.iter().zip(&outcomes) {
            if outcome.is_ok()
                && let Some(topic) = before.topics.by_id(*id)
            {
                info!("deleting topic {}", topic.name.as_str());
            }
        }
        outcomes
    }

    pub async fn configure_topic(
        &self,
        name: &str,
        validate_only: bool,
        edit: impl FnOnce(&mut Overrides) -> Result<(), AdminError>,
    ) -> Result<(), AdminError> {
        self.write(validate_only, |image| config_control::configure_topic(image, name, edit)).await
    }

    /// Changes the settings of one broker or, with `None`, the defaults of all brokers.
    pub async fn configure_broker(
        &self,
        broker: Option<i32>,
        validate_only: bool,
        edit: impl FnOnce(&mut Overrides) -> Result<(), AdminError>,
    ) -> Result<(), AdminError> {
        let without_effect =
            self.write(validate_only, |image| config_control::configure_broker(image, broker, edit)).await?;
        if !without_effect.is_empty() && !validate_only {
            warn!("these settings have no effect in ottla: {without_effect:?}");
        }
        Ok(())
    }

    pub async fn configure_group(
        &self,
        group_id: &str,
        validate_only: bool,
        edit: impl FnOnce(&mut OwnSettings) -> Result<(), AdminError>,
    ) -> Result<(), AdminError> {
        let without_effect =
            self.write(validate_only, |image| config_control::configure_group(image, group_id, edit)).await?;
        if !without_effect.is_empty() && !validate_only {
            warn!("these group settings have no effect in ottla: {without_effect:?}");
        }
        Ok(())
    }

    pub async fn update_features(
        &self,
        updates: &[FeatureUpdate<'_>],
        validate_only: bool,
    ) -> Result<(), AdminError> {
        self.write(validate_only, |image| {
            let levels = image.features.updated(updates)?;
            if image.brokers.is_cluster() {
                levels.check_for_cluster()?;
            }
            let has_changed = levels != *image.features;
            Ok(ControllerResult::of(has_changed.then_some(MetadataRecord::Features(levels))))
        })
        .await
    }

    /// The offset that the metadata log's next record will get.
    pub fn log_end_offset(&self) -> Result<Offset, LogError> {
        self.journal.end_offset()
    }

    pub async fn configure_subscription(
        &self,
        name: &str,
        validate_only: bool,
        edit: impl FnOnce(&mut Overrides) -> Result<(), AdminError>,
    ) -> Result<(), AdminError> {
        self.write(validate_only, |image| image.subscriptions.configure(name, edit)).await
    }

    pub async fn alter_client_quotas(
        &self,
        alterations: &[QuotaAlteration<'_>],
        validate_only: bool,
    ) -> Outcomes<()> {
        self.write_each(alterations.len(), validate_only, |image| image.client_quotas.alter(alterations))
            .await
    }

    pub async fn elect_leaders(&self, election: Election, partitions: &[TopicPartition<'_>]) -> Outcomes<()> {
        let decide = if self.is_cluster() {
            replication_control::elect_leaders
        } else {
            leader_control::elect_leaders
        };
        self.write_each(partitions.len(), false, |image| decide(image, election, partitions)).await
    }

    /// Gives each partition back to its first replica, if that is in sync.
    pub async fn elect_preferred_leaders(&self) -> Result<(), AdminError> {
        let decide = if self.is_cluster() {
            replication_control::elect_preferred_leaders
        } else {
            leader_control::elect_preferred_leaders
        };
        self.write_if_needed(decide).await
    }

    pub async fn move_leaders(&self) -> Result<(), AdminError> {
        self.write(false, |image| Ok(replication_control::move_leaders(image))).await
    }

    /// Each partition comes with its new replicas, or with `None` to cancel a reassignment that is under way.
    pub async fn reassign(
        &self,
        moves: &[(TopicPartition<'_>, Option<Vec<i32>>)],
        may_change_factor: bool,
    ) -> Outcomes<()> {
        let decide =
            if self.is_cluster() { reassignment_control::reassign } else { leader_control::reassign };
        self.write_each(moves.len(), false, |image| decide(image, moves, may_change_factor)).await
    }

    /// Gives these partitions new leader epochs, which is how a consumer learns that records it has read may be gone.
    pub async fn bump_leader_epochs(&self, partitions: &[TopicPartition<'_>]) -> Result<(), AdminError> {
        let decide = if self.is_cluster() {
            replication_control::bump_leader_epochs
        } else {
            leader_control::bump_leader_epochs
        };
        self.write(false, |image| Ok(decide(image, partitions))).await
    }

    /// A lone broker that a test stops leaves its partitions without a leader, until it is started again.
    #[cfg(feature = "http")]
    pub async fn set_lone_broker_live(&self, is_live: bool) -> Result<(), AdminError> {
        let set_broker = |broker| self.cache.image.update(|image| image.brokers.lone = broker);
        self.journal
            .change(
                |record| self.apply(record),
                |change| {
                    let image = self.cache.image();
                    let after = super::lone::LoneBroker { is_live, ..image.brokers.lone };
                    // The broker is listed before it leads anything, and until it leads nothing. So Metadata never names
                    // a leader that it does not list.
                    if is_live {
                        set_broker(after);
                    }
                    let stored = change.commit(leader_control::elect_all(&image, after).records);
                    set_broker(if stored.is_ok() { after } else { image.brokers.lone });
                    stored.map_err(AdminError::from)
                },
            )
            .await
    }

    pub async fn create_token(&self, new: NewToken, now: Timestamp) -> Result<DelegationToken, AdminError> {
        self.write(false, |image| token_control::create(image, new, format_id(random_id()), now)).await
    }

    pub async fn renew_token(
        &self,
        hmac: &[u8],
        caller: &TokenPrincipal,
        period_ms: i64,
        now: Timestamp,
    ) -> Result<Timestamp, AdminError> {
        self.write(false, |image| token_control::renew(image, hmac, caller, period_ms, now)).await
    }

    pub async fn expire_token(
        &self,
        hmac: &[u8],
        caller: &TokenPrincipal,
        period_ms: i64,
        now: Timestamp,
    ) -> Result<Timestamp, AdminError> {
        self.write(false, |image| token_control::expire(image, hmac, caller, period_ms, now)).await
    }

    pub async fn remove_expired_tokens(&self, now: Timestamp) -> Result<(), AdminError> {
        self.write_if_needed(|image| token_control::remove_expired(image, now)).await
    }

    #[cfg(feature = "http")]
    pub async fn age_tokens(&self, by_ms: i64, now: Timestamp) -> Result<(), AdminError> {
        self.write(false, |image| Ok(token_control::age(image, by_ms, now))).await
    }

    /// An id that was never given out before. It waits for the disk if more must be reserved.
    pub async fn new_producer_id(&self) -> Result<i64, AdminError> {
        loop {
            if let Some(id) = self.producer_ids.lock().next() {
                return Ok(id);
            }
            self.reserve_producer_ids().await?;
        }
    }

    /// Every node of a cluster applies the record, but the block belongs only to the one that has stored it.
    async fn reserve_producer_ids(&self) -> Result<(), AdminError> {
        self.journal
            .change(
                |record| self.apply(record),
                |change| {
                    // Another caller may have reserved a block while this one waited for its turn.
                    if !self.producer_ids.lock().is_empty() {
                        return Ok(());
                    }
                    let start = self.cache.image().producer_ids_end;
                    let end = start.checked_add(PRODUCER_ID_BLOCK).ok_or(AdminError::OutOfProducerIds)?;
                    change.commit(vec![MetadataRecord::ProducerIds(end)])?;
                    *self.producer_ids.lock() = start..end;
                    Ok(())
                },
            )
            .await
    }

    /// Stores a decision, and warns of any unclean election in it.
    async fn write<T>(
        &self,
        validate_only: bool,
        decide: impl FnOnce(&MetadataImage) -> Result<ControllerResult<T>, AdminError>,
    ) -> Result<T, AdminError> {
        let mut unclean = Vec::new();
        let stored = self.store(validate_only, |image| {
            let result = decide(image)?;
            if !validate_only {
                unclean = replication_control::unclean_elections(image, &result.records);
            }
            Ok(result)
        });
        let response = stored.await?;
        for (topic, partitions) in unclean {
            warn!("unclean election for partitions {partitions:?} of {topic}: records may be lost");
        }
        Ok(response)
    }

    async fn store<T>(
        &self,
        validate_only: bool,
        decide: impl FnOnce(&MetadataImage) -> Result<ControllerResult<T>, AdminError>,
    ) -> Result<T, AdminError> {
        self.journal
            .change(
                |record| self.apply(record),
                |change| {
                    let ControllerResult { records, response } = decide(&self.cache.image())?;
                    if !validate_only {
                        change.commit(records)?;
                    }
                    Ok(response)
                },
            )
            .await
    }

    /// Stores the decisions on `count` items under one sync. If that fails, so does each item that was accepted.
    async fn write_each<T>(
        &self,
        count: usize,
        validate_only: bool,
        decide: impl FnOnce(&MetadataImage) -> ControllerResult<Outcomes<T>>,
    ) -> Outcomes<T> {
        let mut outcomes = None;
        let stored = self.write(validate_only, |image| {
            let ControllerResult { records, response } = decide(image);
            outcomes = Some(response);
            Ok(ControllerResult::of(records))
        });
        let stored = stored.await;
        match (stored, outcomes) {
            (Ok(()), outcomes) => outcomes.unwrap_or_default(),
            (Err(error), Some(outcomes)) => {
                outcomes.into_iter().map(|outcome| outcome.and(Err(error.clone()))).collect()
            }
            (Err(error), None) => (0..count).map(|_| Err(error.clone())).collect(),
        }
    }

    /// Runs for each record that this node or another has committed, and for each record at start-up.
    fn apply(&self, record: MetadataRecord) {
        if let MetadataRecord::Topic(_, Some(topic)) = &record {
            // Another node may have used the id.
            self.former_topic_ids.lock().remove(&topic.name);
        }
        let mut delta = MetadataDelta::Other;
        self.cache.image.update(|image| {
            delta = image.apply(record);
            self.publisher.publish(image, delta);
            self.cache.note_quota_types(image);
        });
        self.publisher.after_publish(delta);
    }
}

//! Creating, growing, configuring and deleting topics, and configuring the broker. Each waits for a sync.

use std::sync::Arc;

use tracing::{info, warn};
use uuid::Uuid;

use super::records::{MetadataRecord, StoredTopic};
use super::{Cluster, Layout, Topic, check_topic_name};
use crate::config::{BROKER_SETTINGS, ConfigError, Overrides, TopicValues, Values};
use crate::log::LogError;
use crate::wire::{StringTooLong, random_id};

/// Kafka's controller takes no more in one request.
pub(crate) const MAX_NEW_PARTITIONS: usize = 10_000;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum AdminError {
    #[error("Topic name is invalid: {0}")]
    InvalidName(&'static str),
    #[error("Topic '{0}' already exists.")]
    AlreadyExists(String),
    #[error("Topic '{name}' collides with existing topic: {existing}")]
    Collision { name: String, existing: String },
    #[error("This server does not host this topic-partition.")]
    UnknownTopic,
    #[error("{0}")]
    InvalidPartitions(String),
    #[error("{0}")]
    InvalidReplicationFactor(String),
    #[error("{0}")]
    InvalidAssignment(String),
    #[error("{0}")]
    InvalidConfig(String),
    #[error("{0}")]
    InvalidRequest(String),
    #[error("Excessively large number of partitions: at most {MAX_NEW_PARTITIONS} can be added at a time.")]
    TooManyNewPartitions,
    #[error("The broker would have more than {0} partitions: delete some, or raise ottla.max.partitions.")]
    TooManyPartitions(usize),
    #[error("Leader election not needed for topic partition.")]
    ElectionNotNeeded,
    #[error("The preferred leader was not available.")]
    PreferredLeaderStopped,
    #[error("Eligible topic partition leaders are not available.")]
    NoLiveReplica,
    #[error("No partition reassignment is in progress.")]
    NoReassignment,
    #[error("Every producer id has been used.")]
    OutOfProducerIds,
    #[error("Cannot store the change: {0}")]
    Storage(Arc<LogError>),
}

impl AdminError {
    /// The message, without the part that speaks of a request.
    pub fn cause(&self) -> String {
        if let Self::Storage(error) = self { error.to_string() } else { self.to_string() }
    }
}

impl From<LogError> for AdminError {
    fn from(error: LogError) -> Self {
        Self::Storage(error.into())
    }
}

impl From<ConfigError> for AdminError {
    fn from(error: ConfigError) -> Self {
        Self::InvalidConfig(error.to_string())
    }
}

impl From<StringTooLong> for AdminError {
    fn from(error: StringTooLong) -> Self {
        Self::InvalidConfig(error.to_string())
    }
}

pub(crate) struct NewTopic {
    pub name: String,
    /// Or what is wrong with the request's partitions and replicas, which is reported after the rest.
    pub layout: Result<Layout, AdminError>,
    pub overrides: Result<Overrides, AdminError>,
}

impl Cluster {
    /// Each topic succeeds or fails on its own. The names must be distinct.
    pub async fn create_topics(
        &self,
        topics: &[NewTopic],
        validate_only: bool,
    ) -> Vec<Result<Uuid, AdminError>> {
        let mut added = 0;
        let results = self
            .change_each(topics, validate_only, |topic| {
                let stored = self.check_new_topic(topic)?;
                // Or a broker at its limit could not begin to serve groups.
                if !super::is_internal(&stored.name) {
                    self.check_room(stored.partitions.len(), &mut added)?;
                }
                let id = random_id();
                Ok((MetadataRecord::Topic(id, Some(stored)), id))
            })
            .await;
        for topic in results.iter().flatten().filter_map(|id| self.topic_by_id(*id)) {
            info!("created topic {} with {} partition(s)", topic.name.as_str(), topic.partitions.len());
        }
        results
    }

    fn check_new_topic(&self, topic: &NewTopic) -> Result<StoredTopic, AdminError> {
        let name = topic.name.clone();
        check_topic_name(&name).map_err(AdminError::InvalidName)?;
        if self.topic(&name).is_some() {
            return Err(AdminError::AlreadyExists(name));
        }
        if let Some(existing) = self.catalog.read().colliding_with(&name) {
            return Err(AdminError::Collision { name, existing: existing.name.to_string() });
        }
        let overrides = topic.overrides.clone()?;
        self.check_topic_settings(&overrides)?;
        let layout = topic.layout.as_ref().map_err(AdminError::clone)?;
        if layout.partitions() > MAX_NEW_PARTITIONS {
            return Err(AdminError::TooManyNewPartitions);
        }
        Ok(StoredTopic { partitions: layout.lay_out(&name, 0, self.brokers()), name, overrides })
    }

    fn check_topic_settings(&self, overrides: &Overrides) -> Result<(), AdminError> {
        if overrides.values().any(|value| value.len() > i16::MAX as usize) {
            return Err(StringTooLong.into());
        }
        Ok(TopicValues { overrides, broker: &self.config().layers }.check()?)
    }

    fn check_room(&self, partitions: usize, already_added: &mut usize) -> Result<(), AdminError> {
        let limit = self.config().integer("ottla.max.partitions") as usize;
        if self.catalog.read().partition_count + *already_added + partitions > limit {
            return Err(AdminError::TooManyPartitions(limit));
        }
        *already_added += partitions;
        Ok(())
    }

    /// Grows a topic to `count` partitions, of which the new ones may have their replicas named.
    pub async fn add_partitions(
        &self,
        name: &str,
        count: i32,
        assignments: Option<&[Vec<i32>]>,
        validate_only: bool,
    ) -> Result<(), AdminError> {
        self.change(validate_only, || {
            let topic = self.topic(name).ok_or(AdminError::UnknownTopic)?;
            let present = topic.partitions.len();
            let added = usize::try_from(count).unwrap_or(0).saturating_sub(present);
            if added == 0 {
                let problem =
                    format!("Topic {name} has {present} partition(s); {count} would not be an increase.");
                return Err(AdminError::InvalidPartitions(problem));
            }
            let first = topic.stored_partitions.first().map(|first| first.replicas.factor());
            let mut layout = Layout::Spread { partitions: added, factor: first.unwrap_or(1) as u16 };
            if let Some(assignments) = assignments {
                if assignments.len() != added {
                    let problem = format!(
                        "{added} partition(s) are to be added, but {} are assigned.",
                        assignments.len()
                    );
                    return Err(AdminError::InvalidAssignment(problem));
                }
                layout = self.choose(assignments, Some(layout.factor().min(self.brokers().count())))?;
            }
            refuse_internal(&topic, "resized")?;
            if added > MAX_NEW_PARTITIONS {
                return Err(AdminError::TooManyNewPartitions);
            }
            self.check_room(added, &mut 0)?;
            let mut stored = topic.stored();
            stored.partitions.extend(layout.lay_out(name, present, self.brokers()));
            Ok(MetadataRecord::Topic(topic.id, Some(stored)))
        })
        .await
    }

    /// The ids must be distinct.
    pub async fn delete_topics(&self, ids: &[Uuid]) -> Vec<Result<(), AdminError>> {
        let results = self
            .change_each(ids, false, |id| {
                let topic = self.topic_by_id(*id).ok_or(AdminError::UnknownTopic)?;
                refuse_internal(&topic, "deleted")?;
                info!("deleting topic {}", topic.name.as_str());
                Ok((MetadataRecord::Topic(*id, None), ()))
            })
            .await;
        self.remove_deleted_topics().await;
        results
    }

    pub async fn configure_topic(
        &self,
        name: &str,
        validate_only: bool,
        edit: impl FnOnce(&mut Overrides) -> Result<(), AdminError>,
    ) -> Result<(), AdminError> {
        self.change(validate_only, || {
            // Kafka finds fault with the settings before it looks for the topic.
            let topic = self.topic(name);
            let mut overrides = topic.as_ref().map(|topic| topic.overrides.clone()).unwrap_or_default();
            edit(&mut overrides)?;
            check_topic_name(name).map_err(AdminError::InvalidName)?;
            self.check_topic_settings(&overrides)?;
            let topic = topic.ok_or(AdminError::UnknownTopic)?;
            Ok(MetadataRecord::Topic(topic.id, Some(StoredTopic { overrides, ..topic.stored() })))
        })
        .await
    }

    /// Changes the settings of this broker, or the defaults of all brokers.
    pub async fn configure_broker(
        &self,
        is_for_all: bool,
        validate_only: bool,
        edit: impl FnOnce(&mut Overrides) -> Result<(), AdminError>,
    ) -> Result<(), AdminError> {
        self.change(validate_only, || {
            let config = self.config();
            let mut layers = config.layers.clone();
            let overrides = if is_for_all { &mut layers.all_brokers } else { &mut layers.this_broker };
            let before = overrides.clone();
            edit(overrides)?;
            let without_effect = BROKER_SETTINGS.changed_without_effect(&before, overrides);
            let record =
                MetadataRecord::BrokerSettings((!is_for_all).then_some(config.node_id), overrides.clone());
            layers.check_dynamic().map_err(|error| AdminError::InvalidRequest(error.to_string()))?;
            if !without_effect.is_empty() && !validate_only {
                warn!("these settings have no effect in ottla: {without_effect:?}");
            }
            Ok(record)
        })
        .await
    }

    pub(super) async fn change(
        &self,
        validate_only: bool,
        decide: impl FnOnce() -> Result<MetadataRecord, AdminError>,
    ) -> Result<(), AdminError> {
        self.in_turn(|change| {
            let record = decide()?;
            if validate_only { Ok(()) } else { change.commit(vec![record]) }
        })
        .await
    }

    /// Many changes under one sync.
    async fn change_each<I, T>(
        &self,
        items: &[I],
        validate_only: bool,
        mut decide: impl FnMut(&I) -> Result<(MetadataRecord, T), AdminError>,
    ) -> Vec<Result<T, AdminError>> {
        let answers = self.in_turn(|change| {
            let (mut records, mut answers) = (Vec::new(), Vec::new());
            for item in items {
                answers.push(decide(item).map(|(record, answer)| {
                    records.push(record);
                    answer
                }));
            }
            let stored = if validate_only { Ok(()) } else { change.commit(records) };
            Ok(answers.into_iter().map(|answer| answer.and_then(|it| stored.clone().map(|()| it))).collect())
        });
        answers.await.unwrap_or_else(|error| items.iter().map(|_| Err(error.clone())).collect())
    }
}

/// Keys are spread over an internal topic by its partition count, and their state lives nowhere else.
fn refuse_internal(topic: &Topic, changed: &str) -> Result<(), AdminError> {
    if topic.is_internal() {
        let name = topic.name.as_str();
        return Err(AdminError::InvalidRequest(format!("The internal topic {name} cannot be {changed}.")));
    }
    Ok(())
}

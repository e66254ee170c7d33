//! The controller's decisions on creating, growing and deleting topics. They read an image and change nothing.

use uuid::Uuid;

use super::config_control::check_topic_settings;
use super::controller::{ControllerResult, Outcomes};
use super::records::{MetadataRecord, StoredTopic};
use super::topics::Partitions;
use super::{
    AdminError, Layout, MetadataImage, OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC, TopicImage,
    check_topic_name, internal_topic_control, is_internal,
};
use crate::config::{Overrides, TopicReplication};

/// Kafka's controller takes no more in one request.
pub(crate) const MAX_NEW_PARTITIONS: usize = 10_000;

/// A topic that a request asks for. What is wrong with a field is carried along, because Kafka reports a bad name
/// first, then bad settings, and only then bad partitions or replicas.
pub(crate) struct NewTopic {
    pub name: String,
    pub layout: Result<Layout, AdminError>,
    pub overrides: Result<Overrides, AdminError>,
}

/// The topic that is created when nobody has said what it should be like.
pub(super) fn default_topic(image: &MetadataImage, name: &str) -> NewTopic {
    let internal = match name {
        OFFSETS_TOPIC => &image.config.offsets_topic,
        TRANSACTIONS_TOPIC => &image.config.transactions_topic,
        SHARE_STATE_TOPIC => &image.config.share_state_topic,
        _ => {
            return NewTopic {
                name: name.into(),
                layout: image.spread(-1, -1),
                overrides: Ok(Overrides::new()),
            };
        }
    };
    // A lone broker stores the factor as it is, for when its folder is opened under `--brokers N`.
    let (mut factor, mut overrides) = (internal.replication_factor, internal.overrides.clone());
    if let Some(granted) = internal_topic_control::at_creation(image, name) {
        factor = granted.factor;
        if TopicReplication::new(&overrides).min_in_sync.is_some() {
            TopicReplication::set_min_in_sync(&mut overrides, granted.min_in_sync.into());
        }
    }
    let layout = Layout::Spread { partitions: internal.partitions, factor };
    NewTopic { name: name.into(), layout: Ok(layout), overrides: Ok(overrides) }
}

pub(super) fn create_topics(
    image: &MetadataImage,
    topics: &[NewTopic],
    mut new_id: impl FnMut(&str) -> Uuid,
) -> ControllerResult<Outcomes<Uuid>> {
    let (mut records, mut outcomes, mut added_partitions) = (Vec::new(), Vec::new(), 0);
    for topic in topics {
        match check_new_topic(image, topic, added_partitions) {
            Ok(stored) => {
                if !is_internal(&stored.name) {
                    added_partitions += stored.partitions.len();
                }
                let id = new_id(&stored.name);
                records.push(MetadataRecord::Topic(id, Some(stored)));
                outcomes.push(Ok(id));
            }
            Err(error) => outcomes.push(Err(error)),
        }
    }
    ControllerResult { records, response: outcomes }
}

fn check_new_topic(
    image: &MetadataImage,
    topic: &NewTopic,
    added_partitions: usize,
) -> Result<StoredTopic, AdminError> {
    let name = topic.name.clone();
    check_topic_name(&name).map_err(AdminError::InvalidName)?;
    if image.topics.by_name(&name).is_some() {
        return Err(AdminError::AlreadyExists(name));
    }
    if let Some(existing) = image.topics.colliding_with(&name) {
        return Err(AdminError::Collision { name, existing: existing.name.to_string() });
    }
    let overrides = topic.overrides.clone()?;
    check_topic_settings(image, &overrides)?;
    let layout = topic.layout.as_ref().map_err(AdminError::clone)?;
    if layout.partitions() > MAX_NEW_PARTITIONS {
        return Err(AdminError::TooManyNewPartitions);
    }
    // An internal topic is never refused, or a broker at its limit could not begin to serve groups.
    if !is_internal(&name) {
        check_room(image, added_partitions + layout.partitions())?;
    }
    let mut partitions = Partitions::none(&image.brokers);
    layout.add_to(&mut partitions, &name, image, added_partitions)?;
    let granted = internal_topic_control::at_creation(image, &name);
    Ok(StoredTopic { name, overrides, partitions, granted })
}

fn check_room(image: &MetadataImage, added_partitions: usize) -> Result<(), AdminError> {
    let limit = image.config.max_partitions;
    if image.topics.partition_count() + added_partitions > limit {
        return Err(AdminError::TooManyPartitions(limit));
    }
    Ok(())
}

pub(super) fn add_partitions(
    image: &MetadataImage,
    name: &str,
    count: i32,
    assignments: Option<&[Vec<i32>]>,
) -> Result<ControllerResult<()>, AdminError> {
    let topic = image.topics.by_name(name).ok_or(AdminError::UnknownTopic)?;
    let present = topic.partitions.len();
    let added = usize::try_from(count).unwrap_or(0).saturating_sub(present);
    if added == 0 {
        let problem = format!("Topic {name} has {present} partition(s); {count} would not be an increase.");
        return Err(AdminError::InvalidPartitions(problem));
    }
    let factor = match &topic.partitions {
        Partitions::Lone(partitions) => partitions.first().map_or(1, |first| first.replicas.factor()),
        Partitions::Replicated(partitions) => {
            partitions.first().map_or(1, |first| first.target_replicas().len())
        }
    };
    let layout = match assignments {
        None => Layout::Spread { partitions: added, factor: factor as u16 },
        Some(assignments) if assignments.len() == added => {
            image.choose(assignments, Some(factor.min(image.brokers.count())))?
        }
        Some(assignments) => {
            let problem =
                format!("{added} partition(s) are to be added, but {} are assigned.", assignments.len());
            return Err(AdminError::InvalidAssignment(problem));
        }
    };
    refuse_internal(topic, "resized")?;
    if added > MAX_NEW_PARTITIONS {
        return Err(AdminError::TooManyNewPartitions);
    }
    check_room(image, added)?;
    let mut stored = topic.stored();
    layout.add_to(&mut stored.partitions, name, image, 0)?;
    Ok(ControllerResult::of([MetadataRecord::Topic(topic.id, Some(stored))]))
}

pub(super) fn delete_topics(image: &MetadataImage, ids: &[Uuid]) -> ControllerResult<Outcomes<()>> {
    let (mut records, mut outcomes) = (Vec::new(), Vec::new());
    for id in ids {
        let topic = image.topics.by_id(*id).ok_or(AdminError::UnknownTopic);
        let outcome = topic.and_then(|topic| refuse_internal(topic, "deleted"));
        if outcome.is_ok() {
            records.push(MetadataRecord::Topic(*id, None));
        }
        outcomes.push(outcome);
    }
    ControllerResult { records, response: outcomes }
}

/// Keys are spread over an internal topic by its partition count, and their state lives nowhere else.
fn refuse_internal(topic: &TopicImage, changed: &str) -> Result<(), AdminError> {
    let name = topic.name.as_str();
    if is_internal(name) {
        return Err(AdminError::InvalidRequest(format!("The internal topic {name} cannot be {changed}.")));
    }
    Ok(())
}

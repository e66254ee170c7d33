//! The pages of one topic's partitions and settings, and the forms that change or delete the topic.

use std::sync::Arc;

use askama::Template;
use axum::response::Redirect;
use serde::Deserialize;

use super::links;
use super::page::{ErrorPage, Form, FormResult, Page, Section, number};
use super::pager::{Listing, Pager};
use super::show::{self, Count, Size};
use crate::config::{Effect, Overrides, Source, TOPIC_SETTINGS, TopicValues};
use crate::http::extract::Path;
use crate::http::{HttpContext, Services};
use crate::replica::{Partition, Topic};
use crate::security::{Operation, Resource};
use crate::storage::Bounds;

/// The top of each of a topic's pages.
#[derive(Template)]
#[template(path = "topic_heading.html")]
pub(super) struct Heading<'a> {
    pub topic: &'a Topic,
    /// "Partitions", "Records" or "Settings".
    pub tab: &'static str,
}

impl askama::filters::HtmlSafe for Heading<'_> {}

impl Heading<'_> {
    /// Returns each tab's name, the suffix of its link, and whether it is the current tab.
    fn tabs(&self) -> [(&str, &str, bool); 3] {
        [("Partitions", ""), ("Records", "/records"), ("Settings", "/settings")]
            .map(|(name, rest)| (name, rest, name == self.tab))
    }
}

pub(super) struct Totals {
    pub partitions: Count,
    /// The number of offsets. Compaction and transaction markers leave some offsets without a record.
    pub records: Count,
    pub size: Size,
    pub largest: u64,
    /// The largest partition's size divided by the average size.
    pub skew: Option<f64>,
    pub factor: usize,
    pub offline: usize,
}

impl Totals {
    pub fn of(topic: &Topic) -> Self {
        let sizes = Vec::from_iter(topic.partitions.iter().map(|partition| partition.blocking().size()));
        let (size, largest) = (sizes.iter().sum(), sizes.iter().copied().max().unwrap_or(0));
        let bounds = topic.partitions.iter().filter_map(|partition| partition.bounds().ok());
        let is_offline =
            |partition: &&Arc<Partition>| partition.is_offline() || partition.leader().0.is_none();
        Self {
            records: Count(
                bounds
                    .map(|bounds| bounds.high_watermark - bounds.log_start_offset)
                    .fold(0, i64::saturating_add),
            ),
            partitions: Count(sizes.len() as i64),
            size: Size(size),
            largest,
            skew: (size > 0 && sizes.len() > 1).then(|| largest as f64 * sizes.len() as f64 / size as f64),
            factor: topic.partitions.first().map_or(0, |first| first.placement().replicas.len()),
            offline: topic.partitions.iter().filter(is_offline).count(),
        }
    }
}

struct PartitionRow {
    index: i32,
    leader: Option<i32>,
    replicas: String,
    in_sync: String,
    bounds: Option<Bounds>,
    size: Size,
}

#[derive(Template)]
#[template(path = "topic.html")]
struct Partitions<'a> {
    heading: Heading<'a>,
    totals: Totals,
    rows: Vec<PartitionRow>,
    pager: Pager,
    has_several_brokers: bool,
}

impl HttpContext {
    /// Looks up a topic. It authorizes before the lookup, so that a refusal does not reveal which topics exist.
    pub(super) fn topic(&self, name: &str, operation: Operation) -> Result<Arc<Topic>, ErrorPage> {
        self.authorize(operation, Resource::Topic(name))?;
        self.state
            .services
            .replicas
            .topic(name)
            .ok_or_else(|| ErrorPage::not_found(format!("There is no topic {name}.")))
    }
}

pub(super) async fn show(cx: HttpContext, Path(name): Path<String>, Form(listing): Form<Listing>) -> Page {
    let topic = cx.topic(&name, Operation::Describe)?;
    let show = |services: &Services| {
        let (brokers, all) = (services.metadata.brokers(), Vec::from_iter((0..).zip(&topic.partitions)));
        let (shown, pager) = listing.page(&all, &links::topic(&name), &[]);
        let rows = shown.iter().map(|&(index, partition)| {
            let placement = partition.placement();
            PartitionRow {
                index,
                leader: placement.leader,
                in_sync: show::ids(placement.replicas.iter().copied().filter(|id| brokers.is_live(*id))),
                replicas: show::ids(placement.replicas),
                bounds: partition.bounds().ok(),
                size: Size(partition.blocking().size()),
            }
        });
        let heading = Heading { topic: &topic, tab: "Partitions" };
        let has_several_brokers = brokers.count() > 1;
        let body = Partitions {
            heading,
            totals: Totals::of(&topic),
            rows: rows.collect(),
            pager,
            has_several_brokers,
        };
        cx.page(Section::Topics, &name, &body)
    };
    cx.work(show).await
}

struct SettingRow {
    name: &'static str,
    value: String,
    source: Source,
}

#[derive(Template)]
#[template(path = "topic_settings.html")]
struct Settings<'a> {
    heading: Heading<'a>,
    rows: Vec<SettingRow>,
}

pub(super) async fn settings(cx: HttpContext, Path(name): Path<String>) -> Page {
    let topic = cx.topic(&name, Operation::DescribeConfigs)?;
    let config = cx.state.services.metadata.config();
    let values = TopicValues { overrides: &topic.overrides, broker: &config.layers };
    let listed = TOPIC_SETTINGS.iter().filter(|setting| {
        setting.effect == Effect::Honoured && values.display_value(setting).is_some()
            || topic.overrides.contains_key(setting.name)
    });
    let mut rows = Vec::from_iter(listed.map(|setting| SettingRow {
        name: setting.name,
        value: values.display_value(setting).unwrap_or_default(),
        source: values.source(setting),
    }));
    rows.sort_by_key(|row| row.source != Source::Topic);
    cx.page(Section::Topics, &name, &Settings { heading: Heading { topic: &topic, tab: "Settings" }, rows })
}

#[derive(Deserialize)]
pub(super) struct Setting {
    name: String,
    /// A blank value removes the topic's override.
    #[serde(default)]
    value: String,
}

pub(super) async fn configure(
    cx: HttpContext,
    Path(name): Path<String>,
    Form(setting): Form<Setting>,
) -> FormResult {
    cx.topic(&name, Operation::AlterConfigs)?;
    let edit = |overrides: &mut Overrides| {
        match setting.value.trim() {
            "" => overrides.remove(TOPIC_SETTINGS.require(setting.name.trim())?.name),
            value => overrides.insert(setting.name.trim().into(), value.into()),
        };
        Ok(())
    };
    cx.state.services.controller.configure_topic(&name, false, edit).await.map_err(ErrorPage::refused)?;
    Ok(Redirect::to(&format!("{}/settings", links::topic(&name))))
}

#[derive(Deserialize)]
pub(super) struct AddPartitionsForm {
    partitions: String,
}

pub(super) async fn grow(
    cx: HttpContext,
    Path(name): Path<String>,
    Form(form): Form<AddPartitionsForm>,
) -> FormResult {
    cx.topic(&name, Operation::Alter)?;
    let count = number("Partitions", &form.partitions)?.unwrap_or(0);
    cx.state
        .services
        .controller
        .add_partitions(&name, count, None, false)
        .await
        .map_err(ErrorPage::refused)?;
    Ok(Redirect::to(&links::topic(&name)))
}

#[derive(Deserialize)]
pub(super) struct DeleteTopicForm {
    #[serde(default)]
    confirm: String,
}

pub(super) async fn delete(
    cx: HttpContext,
    Path(name): Path<String>,
    Form(form): Form<DeleteTopicForm>,
) -> FormResult {
    let topic = cx.topic(&name, Operation::Delete)?;
    if !cx.state.services.metadata.config().can_delete_topics {
        return Err(ErrorPage::refused("Topic deletion is disabled: delete.topic.enable is false."));
    }
    if form.confirm.trim() != name {
        return Err(ErrorPage::refused(format!(
            "Nothing was deleted. To confirm, type the topic's name: {name}"
        )));
    }
    cx.state.services.coordinators.delete_topics(&[topic.id]).await.remove(0).map_err(ErrorPage::refused)?;
    Ok(Redirect::to("/console/topics"))
}

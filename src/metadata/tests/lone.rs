//! The controller and the image over a disk in memory, with no partitions above them.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use crate::clock::{Clock, Timestamp};
use crate::config::{BrokerConfig, Layers, Overrides};
use crate::metadata::*;
use crate::protocol::LeaderEpoch;
use crate::storage::disk::{FakeDisk, Fault};
use crate::storage::{Durability, Store, complete_now};

#[derive(Default)]
struct Deltas(Mutex<Vec<MetadataDelta>>);

impl MetadataPublisher for Deltas {
    fn publish(&self, _: &MetadataImage, delta: MetadataDelta) {
        self.0.lock().push(delta);
    }
}

/// The controller of a lone broker with the id 1.
struct Cluster {
    disk: FakeDisk,
    store: Arc<Store>,
    cache: Arc<MetadataCache>,
    controller: Controller,
    deltas: Arc<Deltas>,
}

impl Cluster {
    fn new() -> Self {
        Self::open(FakeDisk::new(Path::new("/data"), 0))
    }

    fn open(disk: FakeDisk) -> Self {
        let clock = Clock::simulated(Timestamp(0));
        let store =
            Arc::new(Store::new("/data".into(), Arc::new(disk.clone()), Durability::Background, 8, clock));
        let settings = [("node.id", "1"), ("ottla.max.partitions", "300")];
        let start_up = settings.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let config = BrokerConfig::new(Layers { start_up, ..Layers::default() });
        let cache = Arc::new(MetadataCache::new(
            Some(store.establish_identity(crate::storage::Format::Lone, None).unwrap()),
            config,
        ));
        let deltas = Arc::new(Deltas::default());
        let controller =
            Controller::open(&store, store.last_stop().unwrap(), cache.clone(), deltas.clone()).unwrap();
        store.mark_running().unwrap();
        Self { disk, store, cache, controller, deltas }
    }

    fn after_power_cut(self) -> Self {
        let disk = self.disk.clone();
        disk.inject(Fault::PowerCut);
        drop(self);
        disk.restart();
        Self::open(disk)
    }

    fn new_topic(&self, name: &str, partitions: i32) -> NewTopic {
        NewTopic {
            name: name.into(),
            layout: self.cache.image().spread(partitions, 1),
            overrides: Ok(Overrides::new()),
        }
    }

    fn create(&self, name: &str, partitions: i32) -> Result<Uuid, AdminError> {
        complete_now(self.controller.create_topic(self.new_topic(name, partitions)))
    }

    fn delete(&self, id: Uuid) -> Result<(), AdminError> {
        complete_now(self.controller.delete_topics(&[id])).remove(0)
    }

    /// The leader of the topic's first partition, and its epoch.
    fn leader(&self, name: &str) -> (Option<i32>, i32) {
        let image = self.cache.image();
        let placement = image.topics.by_name(name).unwrap().placements(&image.brokers).next().unwrap();
        let LeaderEpoch(epoch) = placement.epoch;
        (placement.leader, epoch)
    }
}

fn names(image: &MetadataImage) -> Vec<&str> {
    image.topics.iter().map(|topic| topic.name.as_str()).collect()
}

#[test]
fn an_image_never_changes_under_its_holder() {
    let cluster = Cluster::new();
    let orders = cluster.create("orders", 1).unwrap();
    let held = cluster.cache.image();

    cluster.create("invoices", 1).unwrap();
    cluster.delete(orders).unwrap();

    assert_eq!(names(&held), ["orders"]);
    assert_eq!(names(&cluster.cache.image()), ["invoices"]);
}

#[test]
fn every_change_that_was_answered_survives_a_power_cut() {
    let cluster = Cluster::new();
    let orders = cluster.create("orders", 1).unwrap();
    let retired = cluster.create("retired", 1).unwrap();
    complete_now(cluster.controller.add_partitions("orders", 3, None, false)).unwrap();
    let compact = |overrides: &mut Overrides| {
        overrides.insert("cleanup.policy".into(), "compact".into());
        Ok(())
    };
    complete_now(cluster.controller.configure_topic("orders", false, compact)).unwrap();
    cluster.delete(retired).unwrap();

    let image = cluster.after_power_cut().cache.image();

    assert_eq!(names(&image), ["orders"]);
    let topic = image.topics.by_id(orders).unwrap();
    assert_eq!((topic.partition_count(), topic.overrides["cleanup.policy"].as_str()), (3, "compact"));
}

#[test]
fn a_change_that_cannot_be_stored_is_not_seen() {
    let cluster = Cluster::new();
    cluster.disk.inject(Fault::Full);

    assert!(matches!(cluster.create("orders", 1), Err(AdminError::Storage(_))));

    assert!(names(&cluster.cache.image()).is_empty());
    assert_eq!(*cluster.deltas.0.lock(), []);
}

#[test]
fn validating_decides_as_creating_would_and_stores_nothing() {
    let cluster = Cluster::new();
    let orders = cluster.create("eu.orders", 1).unwrap();
    let topics = [
        cluster.new_topic("invoices", 1),
        cluster.new_topic("eu.orders", 1),
        cluster.new_topic("eu_orders", 1),
    ];

    let outcomes = complete_now(cluster.controller.create_topics(&topics, true));

    assert!(matches!(
        outcomes[..],
        [Ok(_), Err(AdminError::AlreadyExists(_)), Err(AdminError::Collision { .. })]
    ));
    assert_eq!(*cluster.deltas.0.lock(), [MetadataDelta::Topic(orders)]);
}

#[test]
fn colliding_topics_that_one_request_has_created_are_each_found_by_name() {
    let cluster = Cluster::new();
    let topics = [cluster.new_topic("eu.orders", 1), cluster.new_topic("eu_orders", 1)];
    let outcomes = complete_now(cluster.controller.create_topics(&topics, false));
    let [Ok(dotted), Ok(underscored)] = outcomes[..] else { panic!("{outcomes:?}") };
    let id_of = |name| cluster.cache.image().topics.by_name(name).map(|topic| topic.id);

    assert_eq!([id_of("eu.orders"), id_of("eu_orders")], [Some(dotted), Some(underscored)]);
    assert!(matches!(cluster.create("eu_orders", 1), Err(AdminError::AlreadyExists(_))));

    cluster.delete(underscored).unwrap();
    assert_eq!([id_of("eu.orders"), id_of("eu_orders")], [Some(dotted), None]);
    assert!(matches!(cluster.create("eu.orders", 1), Err(AdminError::AlreadyExists(_))));
    assert!(matches!(cluster.create("eu_orders", 1), Err(AdminError::Collision { .. })));

    cluster.delete(dotted).unwrap();
    cluster.create("eu_orders", 1).unwrap();
}

#[test]
fn the_limit_on_partitions_counts_a_whole_request_but_spares_internal_topics() {
    let cluster = Cluster::new();
    let topics = [cluster.new_topic("a", 200), cluster.new_topic("b", 200), cluster.new_topic("c", 100)];

    let outcomes = complete_now(cluster.controller.create_topics(&topics, false));

    assert!(matches!(outcomes[..], [Ok(_), Err(AdminError::TooManyPartitions(300)), Ok(_)]));
    complete_now(cluster.controller.auto_create_topics(&[OFFSETS_TOPIC])).remove(0).unwrap();
}

#[test]
fn a_producer_id_is_never_given_out_twice() {
    let cluster = Cluster::new();
    let next = |cluster: &Cluster| complete_now(cluster.controller.new_producer_id()).unwrap();
    assert_eq!([next(&cluster), next(&cluster)], [0, 1]);

    // The rest of the reserved block is given up, since nothing says how much of it was used.
    assert_eq!(next(&cluster.after_power_cut()), 1000);
}

#[cfg(feature = "http")]
#[test]
fn a_stopped_broker_leads_nothing_and_each_change_has_a_new_epoch() {
    let cluster = Cluster::new();
    cluster.create("orders", 1).unwrap();
    let set_live = |is_live| complete_now(cluster.controller.set_lone_broker_live(is_live)).unwrap();
    assert_eq!(cluster.leader("orders"), (Some(1), 0));

    set_live(false);
    assert_eq!(cluster.leader("orders"), (None, 1));
    set_live(true);
    assert_eq!(cluster.leader("orders"), (Some(1), 2));
}

#[test]
fn a_pattern_meets_each_topic_once_and_follows_creations_and_deletions() {
    const REFUNDS: &str = r".*\.refunds\..*";
    let cluster = Cluster::new();
    let matching =
        || Vec::from_iter(cluster.cache.topics_matching(REFUNDS).unwrap().iter().map(ToString::to_string));
    for number in 0..200 {
        cluster.create(&format!("orders.{number}"), 1).unwrap();
    }
    let eu = cluster.create("eu.refunds.v1", 1).unwrap();

    complete_now(cluster.cache.match_ahead(REFUNDS, &cluster.store.gate));
    assert_eq!(cluster.cache.unmatched_count(REFUNDS), 0);
    assert_eq!(matching(), ["eu.refunds.v1"]);

    cluster.create("us.refunds.v1", 1).unwrap();
    complete_now(cluster.controller.add_partitions("eu.refunds.v1", 2, None, false)).unwrap();
    assert_eq!(cluster.cache.unmatched_count(REFUNDS), 1);
    assert_eq!(matching(), ["eu.refunds.v1", "us.refunds.v1"]);

    cluster.delete(eu).unwrap();
    assert_eq!(matching(), ["us.refunds.v1"]);
    cluster.create("eu.refunds.v1", 1).unwrap();
    assert_eq!(matching(), ["eu.refunds.v1", "us.refunds.v1"]);
}

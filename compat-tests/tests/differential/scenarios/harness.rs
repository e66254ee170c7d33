//! The comparison itself must be able to fail.

use testkit::batch::Record;

use crate::pair::Pair;
use crate::requests::configs::{self, Resource};
use crate::requests::records::{batch, fetch, produce};
use crate::requests::topics::{self, Topic, creatable};

pub fn planted_differences_are_noticed(pair: &mut Pair) {
    let topic = Topic::create(pair, "t", 1, &[]);
    assert!(pair.findings.is_empty(), "a difference that was not planted");

    let mut other = batch(1);
    other.records[0] = Record::keyed("key-0", "planted");
    pair.on_subject(|subject| drop(subject.call(9, &produce(&topic, 0, &other))));
    pair.call(9, &produce(&topic, 0, &batch(1)));
    assert_noticed(pair, "responses.partition_responses.base_offset");
    pair.call(12, &fetch(&[(&topic, 0, 0)]));
    assert_noticed(pair, "responses.partitions.records.batches.records.value");

    let resource = Resource::topic(&topic);
    pair.on_subject(|subject| drop(subject.call(1, &configs::set(&resource, "retention.ms", "-1"))));
    pair.call(4, &configs::describe(&[&resource], None));
    assert_noticed(pair, "results.configs.value");

    pair.on_subject(|subject| drop(subject.call(5, &topics::delete(5, &[&topic]))));
    pair.call(12, &topics::metadata_of_all());
    assert_noticed(pair, "topics");
    pair.on_subject(|subject| drop(subject.call(7, &topics::create([creatable(&topic.name, 1, &[])]))));
    pair.call(12, &topics::metadata(12, &[&topic]));
    assert_noticed(pair, "topics.topic_id");
}

#[track_caller]
fn assert_noticed(pair: &mut Pair, shape: &str) {
    let noticed: Vec<String> = pair.findings.drain(..).map(|finding| finding.difference.shape()).collect();
    assert!(noticed.iter().any(|other| other == shape), "{shape} is not among {noticed:?}");
}

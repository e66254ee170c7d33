//! kafka-consumer-groups.

use compat_tests::protocol::{Record, Subscribe};
use compat_tests::records::in_sequence;
use compat_tests::{Broker, unique_name};
use testkit::batch::Codec;

use crate::tool::{Tool, columns};

fn groups(broker: &Broker, args: &str) -> Tool {
    Tool::at(broker, "consumer.group.ConsumerGroupCommand").args(args)
}

#[test]
fn lag_is_the_distance_from_each_commit_to_the_end() {
    let broker = Broker::start();
    let (topic, group) = (broker.create_topic(2), unique_name("group"));
    topic.fill(&[0, 1], 0..10);
    broker.commit(&group, &topic.name, 0, 3);
    broker.commit(&group, &topic.name, 1, 10);

    let table = groups(&broker, "--describe --group").arg(&group).succeeds();

    let lag = columns(&table, &["PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG"]);
    assert_eq!(lag, ["0 3 10 7", "1 10 10 0"]);
}

#[test]
fn a_live_group_is_listed_as_stable_and_described_with_its_member() {
    let broker = Broker::start_unshared();
    let topic = broker.create_topic(2);
    let subscribe = Subscribe::new(&topic.name);
    let _consumer = Tool::at(&broker, "consumer.ConsoleConsumer")
        .args(&format!(
            "--topic {} --group {} --command-property client.id=reader",
            topic.name, subscribe.group
        ))
        .spawn();
    broker.wait_for_members(&subscribe, &["reader"]);

    let list = groups(&broker, "--list --state").succeeds();
    let members = groups(&broker, "--describe --members --verbose --group").arg(&subscribe.group).succeeds();

    assert_eq!(columns(&list, &["GROUP", "STATE"]), [format!("{} Stable", subscribe.group)]);
    assert_eq!(
        columns(&members, &["CLIENT-ID", "HOST", "#PARTITIONS", "CURRENT-ASSIGNMENT"]),
        [format!("reader /127.0.0.1 2 {}:0,1", topic.name)]
    );
}

#[test]
fn offsets_are_reset_by_a_shift_and_by_a_time() {
    let broker = Broker::start();
    let (topic, group) = (broker.create_topic(1), unique_name("group"));
    // The first five are a day old, and the others new.
    topic.append(0, Codec::None, &in_sequence(vec![Record::default(); 5]));
    topic.fill(&[0], 5..20);
    broker.commit(&group, &topic.name, 0, 18);
    let reset = |to| groups(&broker, to).args("--reset-offsets --all-topics --execute --group").arg(&group);

    let table = reset("--shift-by -4").succeeds();
    assert_eq!(columns(&table, &["PARTITION", "NEW-OFFSET"]), ["0 14"]);
    assert_eq!(broker.committed(&group, &topic.name, &[0]), [14]);

    reset("--by-duration PT1H").succeeds();
    assert_eq!(broker.committed(&group, &topic.name, &[0]), [5]);
}

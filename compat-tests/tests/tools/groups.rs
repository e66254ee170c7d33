//! kafka-consumer-groups and kafka-groups.

use compat_tests::protocol::{GroupType, Record, Subscribe};
use compat_tests::records::in_sequence;
use compat_tests::{Broker, Client, Driver, Outcome, unique_name};
use testkit::batch::Codec;

use crate::tool::{Running, Tool, columns};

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
fn a_group_on_the_consumer_protocol_is_described_with_its_epochs() -> Outcome {
    let broker = Broker::start();
    let topic = broker.create_topic(2);
    topic.fill(&[0, 1], 0..10);
    let group =
        Subscribe::new(&topic.name).of_type(GroupType::Consumer).set("auto.commit.interval.ms", "200");
    let _member = Driver::join(Client::Rdkafka, &broker, "reader", &group)?;
    broker.wait_for_commit(&group, &[0, 1], 10);
    let epoch = broker.consumer_group(&group.group).group_epoch;

    let [offsets, members, state] = ["--offsets", "--members --verbose", "--state --verbose"]
        .map(|view| groups(&broker, view).args("--describe --group").arg(&group.group).spawn())
        .map(Running::succeeds);

    assert_eq!(
        columns(&offsets, &["PARTITION", "CURRENT-OFFSET", "LAG", "CLIENT-ID"]),
        ["0 10 0 reader", "1 10 0 reader"]
    );
    for side in ["CURRENT", "TARGET"] {
        assert_eq!(
            columns(
                &members,
                &["CLIENT-ID", "HOST", &format!("{side}-EPOCH"), &format!("{side}-ASSIGNMENT")]
            ),
            [format!("reader /127.0.0.1 {epoch} {}:0,1", topic.name)]
        );
    }
    assert_eq!(
        columns(
            &state,
            &["ASSIGNMENT-STRATEGY", "STATE", "GROUP-EPOCH", "TARGET-ASSIGNMENT-EPOCH", "#MEMBERS"]
        ),
        [format!("uniform Stable {epoch} {epoch} 1")]
    );
    Ok(())
}

#[test]
fn groups_are_listed_by_type() -> Outcome {
    let broker = Broker::start_unshared();
    let topic = broker.create_topic(1);
    topic.fill(&[0], 0..1);
    let classic = Subscribe::new(&topic.name);
    let consumer = Subscribe::new(&topic.name).of_type(GroupType::Consumer);
    let share = broker.share_group(&topic.name);
    let mut members = Vec::new();
    for group in [&classic, &consumer] {
        members.push(Driver::join(Client::Rdkafka, &broker, "reader", group)?);
        broker.wait_for_members(group, &["reader"]);
    }
    let mut worker = Driver::join(Client::Java4, &broker, "worker", &share)?;
    worker.acquire()?;

    let all = Tool::at(&broker, "GroupsCommand").args("--list").succeeds();
    let of_one_type = groups(&broker, "--list --type consumer --state").succeeds();

    let mut expected = [
        format!("{} Classic consumer", classic.group),
        format!("{} Consumer consumer", consumer.group),
        format!("{} Share share", share.group),
    ];
    expected.sort();
    assert_eq!(columns(&all, &["GROUP", "TYPE", "PROTOCOL"]), expected);
    assert_eq!(
        columns(&of_one_type, &["GROUP", "TYPE", "STATE"]),
        [format!("{} Consumer Stable", consumer.group)]
    );
    Ok(())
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

//! Consumer groups and their offsets.

use compat_tests::protocol::{GroupType, Request, Subscribe};
use compat_tests::records::assert_filled;
use compat_tests::{Broker, Client, Driver, Outcome, unique_name};

pub fn members_share_a_topic_and_take_over(
    client: Client,
    broker: &Broker,
    group_type: GroupType,
) -> Outcome {
    let topic = broker.create_topic(4);
    let group = Subscribe::new(&topic.name).of_type(group_type);
    let mut first = Driver::join(client, broker, "first", &group)?;
    assert_eq!(broker.wait_for_members(&group, &["first"])["first"], [0, 1, 2, 3]);
    // A client may quietly fall back to the classic protocol.
    assert_eq!(broker.group_type(&group.group), Some(group_type));
    let mut second = Driver::join(client, broker, "second", &group)?;

    let assignment = broker.wait_for_members(&group, &["first", "second"]);
    assert_eq!(assignment["second"].len(), 2);
    topic.fill(&[0, 1, 2, 3], 0..10);
    assert_filled(&first.consume(20), &assignment["first"], 0..10);
    assert_filled(&second.consume(20), &assignment["second"], 0..10);
    broker.wait_for_commit(&group, &[0, 1, 2, 3], 10);

    assert_eq!(first.leave()?, []);
    broker.wait_for_members(&group, &["second"]);
    topic.fill(&[0, 1, 2, 3], 10..20);
    assert_filled(&second.consume(40), &[0, 1, 2, 3], 10..20);
    Ok(())
}

pub fn the_broker_matches_a_pattern_as_topics_come(client: Client, broker: &Broker) -> Outcome {
    let family = unique_name("sales");
    // Each topic has its records in a partition of another number, which tells them apart.
    let create = |suffix: &str, partition: i32| {
        let topic = broker.create_topic_named(&format!("{family}-{suffix}"), partition + 1);
        topic.fill(&[partition], 0..10);
        topic.name
    };
    let early = create("2025", 0);
    create("draft", 1);
    let group = Subscribe { client_id: "member".into(), ..Subscribe::new(&format!("{family}-[0-9]+")) };
    let mut member = Driver::start(client, broker);
    member.run(Request::JoinByPattern(group.clone()))?;
    assert_filled(&member.consume(10), &[0], 0..10);

    let late = create("2026", 2);

    assert_filled(&member.consume(10), &[2], 0..10);
    let described = broker.consumer_group(&group.group).members.remove(0);
    assert!(described.subscribed_topic_names.is_empty(), "the client matched the pattern: {described:?}");
    let mut assigned: Vec<&str> =
        described.assignment.topic_partitions.iter().map(|topic| topic.topic_name.as_str()).collect();
    assigned.sort_unstable();
    assert_eq!(assigned, [early, late]);
    Ok(())
}

pub fn an_automatic_commit_is_resumed_from(client: Client, broker: &Broker) -> Outcome {
    let topic = broker.create_topic(1);
    let group = Subscribe::new(&topic.name);
    topic.fill(&[0], 0..10);
    let mut first = Driver::join(client, broker, "first", &group)?;
    assert_filled(&first.consume(10), &[0], 0..10);

    broker.wait_for_commit(&group, &[0], 10);
    first.leave()?;

    topic.fill(&[0], 10..20);
    assert_filled(&Driver::join(client, broker, "second", &group)?.consume(10), &[0], 10..20);
    Ok(())
}

pub fn only_a_manual_commit_moves_the_offset(client: Client, broker: &Broker) -> Outcome {
    let topic = broker.create_topic(1);
    let group = Subscribe::new(&topic.name).auto_commit(false);
    topic.fill(&[0], 0..10);
    let mut first = Driver::join(client, broker, "first", &group)?;
    assert_filled(&first.consume(10), &[0], 0..10);
    assert_eq!(broker.committed(&group.group, &topic.name, &[0]), [-1]);

    first.run(Request::Commit)?;
    assert_eq!(broker.committed(&group.group, &topic.name, &[0]), [10]);
    topic.fill(&[0], 10..20);
    assert_filled(&first.consume(10), &[0], 10..20);
    first.leave()?;

    assert_filled(&Driver::join(client, broker, "second", &group)?.consume(10), &[0], 10..20);
    Ok(())
}

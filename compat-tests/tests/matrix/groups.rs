//! Consumer groups and their offsets.

use compat_tests::protocol::{Request, Subscribe};
use compat_tests::records::assert_filled;
use compat_tests::{Broker, Client, Driver, Outcome};

pub fn members_share_a_topic_and_take_over(client: Client, broker: &Broker) -> Outcome {
    let topic = broker.create_topic(4);
    let group = Subscribe::new(&topic.name);
    let mut first = Driver::join(client, broker, "first", &group)?;
    assert_eq!(broker.wait_for_members(&group, &["first"])["first"], [0, 1, 2, 3]);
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

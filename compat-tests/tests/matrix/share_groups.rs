//! Share groups: records are held, and then accepted, released or rejected.

use compat_tests::protocol::Verdict::{Accept, Reject, Release};
use compat_tests::protocol::{Delivery, Request};
use compat_tests::records::{delivery_counts, first_deliveries};
use compat_tests::{Broker, Client, Driver, Outcome, Topic};
use testkit::{wait_for, wait_until};

pub fn members_hold_records_of_one_partition_at_once(client: Client, broker: &Broker) -> Outcome {
    let topic = broker.create_topic(1);
    let group = broker.share_group(&topic.name);
    let mut first = Driver::join(client, broker, "first", &group)?;
    let mut second = Driver::join(client, broker, "second", &group)?;

    // Either may win a record, and a client may fetch ahead. So add records until both hold some.
    let (mut held, mut end) = ([Vec::new(), Vec::new()], 0);
    wait_until("both members to hold records", || {
        topic.fill(&[0], end..end + 1);
        end += 1;
        for (member, held) in [&mut first, &mut second].into_iter().zip(&mut held) {
            if held.is_empty() {
                *held = member.ask(Request::Acquire).unwrap();
            }
        }
        held.iter().all(|held| !held.is_empty())
    });
    first.acknowledge(&held[0], |_| Accept)?;
    second.acknowledge(&held[1], |_| Accept)?;

    let mut deliveries = held.concat();
    wait_until("the other records", || {
        for member in [&mut first, &mut second] {
            let held: Vec<Delivery> = member.ask(Request::Acquire).unwrap();
            member.acknowledge(&held, |_| Accept).unwrap();
            deliveries.extend(held);
        }
        deliveries.len() as i64 >= end
    });
    assert_eq!(delivery_counts(&deliveries), first_deliveries(0..end));
    first.run(Request::LeaveShareGroup)?;
    second.run(Request::LeaveShareGroup)?;
    broker.wait_until_empty(&group.group);

    // Leaving would have released whatever was not accepted.
    assert_only_new_records_come(&topic, &mut Driver::join(client, broker, "third", &group)?)
}

pub fn a_released_record_comes_again_with_a_higher_count(client: Client, broker: &Broker) -> Outcome {
    let topic = broker.create_topic(1);
    let group = broker.share_group(&topic.name);
    topic.fill(&[0], 0..3);
    let mut member = Driver::join(client, broker, "member", &group)?;

    let deliveries =
        member.work(5, |got| if got.record.offset == 1 && got.count < 3 { Release } else { Accept })?;

    assert_eq!(delivery_counts(&deliveries), [(0, 1), (1, 1), (1, 2), (1, 3), (2, 1)]);
    assert_only_new_records_come(&topic, &mut member)
}

pub fn a_rejected_record_goes_to_the_dead_letter_topic(client: Client, broker: &Broker) -> Outcome {
    let topic = broker.create_topic(1);
    let group = broker.share_group(&topic.name);
    let dead_letters = broker.create_dead_letter_topic(&group.group);
    topic.fill(&[0], 0..3);
    let mut member = Driver::join(client, broker, "member", &group)?;

    let deliveries = member.work(3, |got| if got.record.offset == 1 { Reject } else { Accept })?;

    assert_eq!(delivery_counts(&deliveries), first_deliveries(0..3));
    assert_only_new_records_come(&topic, &mut member)?;
    let letters = wait_for("a dead letter", || Some(dead_letters.records(0)).filter(|all| !all.is_empty()));
    assert_eq!(letters.len(), 1, "{letters:?}");
    assert_eq!(letters[0].value, deliveries[1].record.value);
    let origin = [
        ("topic", topic.name.as_str()),
        ("partition", "0"),
        ("offset", "1"),
        ("group", &group.group),
        ("delivery.count", "1"),
        ("message", "Offset rejected by client."),
    ];
    assert_eq!(
        letters[0].headers,
        origin.map(|(name, value)| (format!("__dlq.errors.{name}"), value.into()))
    );
    Ok(())
}

#[track_caller]
fn assert_only_new_records_come(topic: &Topic<'_>, member: &mut Driver) -> Outcome {
    let end = topic.end_offset(0);
    topic.fill(&[0], end..end + 1);
    assert_eq!(delivery_counts(&member.acquire()?), [(end, 1)]);
    Ok(())
}

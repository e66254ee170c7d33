//! How a group shares a topic.

use bytes::Buf;
use compat_tests::records::assert_filled;
use compat_tests::{Broker, Client, Driver, Outcome};
use testkit::wait_for;

use crate::{CLIENTS, FOUR_PARTITIONS, brisk_group};

for_clients!(one_consumer_gets_all_four_partitions: kcat, rdkafka, java => |client| share(&[client], &[4]));
for_clients!(two_consumers_get_two_each: kcat, rdkafka, java => |client| share(&[client; 2], &[2, 2]));
for_clients!(the_fifth_consumer_idles: kcat, rdkafka, java => |client| share(&[client; 5], &[0, 1, 1, 1, 1]));
for_clients!(two_groups_each_get_everything: kcat, rdkafka, java => two_groups);
for_clients!(the_first_to_join_leads: kcat, rdkafka, java => leader);

#[test]
fn different_clients_share_one_group() -> Outcome {
    share(&CLIENTS, &[1, 1, 2])
}

fn share(clients: &[Client], expected_shares: &[usize]) -> Outcome {
    let broker = Broker::start();
    let topic = broker.create_topic(4);
    let group = brisk_group(&topic.name);
    let names: Vec<String> = (0..clients.len()).map(|number| format!("member-{number}")).collect();
    let join = |(client, name): (&Client, &String)| Driver::join(*client, &broker, name, &group);
    let mut members = clients.iter().zip(&names).map(join).collect::<Outcome<Vec<_>>>()?;

    let assignment = broker.wait_for_members(&group, &names);
    let mut shares: Vec<usize> = assignment.values().map(Vec::len).collect();
    shares.sort_unstable();
    assert_eq!(shares, expected_shares);

    topic.fill(&FOUR_PARTITIONS, 0..25);
    for (member, name) in members.iter_mut().zip(&names) {
        assert_filled(&member.consume(25 * assignment[name].len()), &assignment[name], 0..25);
    }
    broker.wait_for_commit(&group, &FOUR_PARTITIONS, 25);
    for member in members {
        assert_eq!(member.leave()?, [], "a member got more than its share");
    }
    Ok(())
}

fn two_groups(client: Client) -> Outcome {
    let broker = Broker::start();
    let topic = broker.create_topic(4);
    let (billing, audit) = (brisk_group(&topic.name), brisk_group(&topic.name));
    topic.fill(&FOUR_PARTITIONS, 0..25);

    let mut first = Driver::join(client, &broker, "billing", &billing)?;
    assert_filled(&first.consume(100), &FOUR_PARTITIONS, 0..25);
    broker.wait_for_commit(&billing, &FOUR_PARTITIONS, 25);

    let mut second = Driver::join(client, &broker, "audit", &audit)?;
    assert_filled(&second.consume(100), &FOUR_PARTITIONS, 0..25);

    topic.fill(&FOUR_PARTITIONS, 25..50);
    assert_filled(&first.consume(100), &FOUR_PARTITIONS, 25..50);
    assert_filled(&second.consume(100), &FOUR_PARTITIONS, 25..50);
    Ok(())
}

fn leader(client: Client) -> Outcome {
    let broker = Broker::start();
    let group = brisk_group(&broker.create_topic(4).name);

    // The first is neither the least nor the greatest by name.
    let names = ["middle", "aardvark", "zebra"];
    let mut members = Vec::new();
    for name in names {
        members.push(Driver::join(client, &broker, name, &group)?);
        broker.wait_for_members(&group, &names[..members.len()]);
    }

    let leader =
        wait_for("a record of the whole group", || recorded_leader(client, &broker, &group.group, 3));
    assert!(leader.starts_with("middle-"), "the leader is {leader}");
    Ok(())
}

/// No API names a group's leader, so this has the client read `__consumer_offsets`.
fn recorded_leader(client: Client, broker: &Broker, group: &str, member_count: i32) -> Option<String> {
    const GROUP_KEY_VERSION: i16 = 2;
    let log = broker.topic("__consumer_offsets");
    let java_hash = group.bytes().fold(0_i32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    let partition = (java_hash.unsigned_abs() % log.partition_count()? as u32) as i32;
    let count = log.end_offset(partition) as usize;
    let records = Driver::start(client, broker).read(&log.name, partition, 0, count).unwrap();

    let newest = records.iter().rfind(|record| {
        let mut key = &record.key.as_ref().unwrap().0[..];
        key.get_i16() == GROUP_KEY_VERSION && get_string(&mut key) == group
    })?;
    let mut value = &newest.value.as_ref()?.0[..];
    assert_eq!(value.get_i16(), 3, "the version of a group's record");
    assert_eq!(get_string(&mut value), "consumer");
    let (_generation, _protocol) = (value.get_i32(), get_string(&mut value));
    let (leader, _timestamp) = (get_string(&mut value), value.get_i64());
    (value.get_i32() == member_count).then_some(leader)
}

fn get_string(input: &mut &[u8]) -> String {
    let size = input.get_i16().max(0) as usize;
    String::from_utf8(input.copy_to_bytes(size).into()).unwrap()
}

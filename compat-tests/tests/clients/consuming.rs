//! A consumer's own control over what it reads.

use compat_tests::protocol::Request;
use compat_tests::records::assert_filled;
use compat_tests::{Broker, Client, Driver, Outcome};

use crate::brisk_group;

for_clients!(a_paused_partition_waits_while_the_other_flows: rdkafka, java => pause);
for_clients!(assigning_a_partition_needs_no_group: kcat, rdkafka, java => assign);

fn pause(client: Client) -> Outcome {
    let broker = Broker::start();
    let topic = broker.create_topic(2);
    let mut member = Driver::join(client, &broker, "member", &brisk_group(&topic.name))?;
    topic.fill(&[0, 1], 0..10);
    assert_filled(&member.consume(20), &[0, 1], 0..10);

    member.run(Request::Pause { topic: topic.name.clone(), partition: 0 })?;
    // Two rounds, so that whole fetches pass while the paused partition has records.
    for round in [10..20, 20..30] {
        topic.fill(&[0, 1], round.clone());
        assert_filled(&member.consume(10), &[1], round);
    }

    member.run(Request::Resume { topic: topic.name.clone(), partition: 0 })?;
    assert_filled(&member.consume(20), &[0], 10..30);
    Ok(())
}

fn assign(client: Client) -> Outcome {
    let broker = Broker::start_unshared();
    let topic = broker.create_topic(2);
    topic.fill(&[0, 1], 0..20);
    topic.fill(&[0, 1], 20..40);

    // From the middle of one batch into the next.
    assert_filled(&Driver::start(client, &broker).read(&topic.name, 1, 15, 20)?, &[1], 15..35);
    assert_eq!(broker.group_states(), [].into());
    Ok(())
}

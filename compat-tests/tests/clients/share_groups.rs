//! A share group outlives its members, and the broker's process.

use compat_tests::protocol::Verdict::Accept;
use compat_tests::records::{delivery_counts, first_deliveries};
use compat_tests::{Broker, Client, Driver, Outcome};

for_clients!(a_dead_members_records_go_to_another: java => kill);
for_clients!(accepted_records_stay_accepted_over_a_broker_restart: java => restart);

fn kill(client: Client) -> Outcome {
    let broker = Broker::start();
    let topic = broker.create_topic(1);
    let group = broker.share_group(&topic.name);
    topic.fill(&[0], 0..3);
    let mut victim = Driver::join(client, &broker, "victim", &group)?;
    assert_eq!(delivery_counts(&victim.acquire()?), first_deliveries(0..3));

    victim.kill();

    let deliveries = Driver::join(client, &broker, "heir", &group)?.work(3, |_| Accept)?;
    assert_eq!(delivery_counts(&deliveries), [(0, 2), (1, 2), (2, 2)]);
    Ok(())
}

fn restart(client: Client) -> Outcome {
    let mut broker = Broker::start_unshared();
    let group = broker.share_group(&broker.create_topic(1).name);
    broker.topic(&group.topic).fill(&[0], 0..10);
    let mut member = Driver::join(client, &broker, "member", &group)?;
    assert_eq!(delivery_counts(&member.work(10, |_| Accept)?), first_deliveries(0..10));

    broker.crash_and_restart();

    let topic = broker.topic(&group.topic);
    topic.wait_for_partitions(1);
    topic.fill(&[0], 10..20);
    assert_eq!(delivery_counts(&member.work(10, |_| Accept)?), first_deliveries(10..20));
    Ok(())
}

//! Groups that the broker rebalances (KIP-848), and the way to them from a classic group.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use compat_tests::protocol::{GroupType, Handover, Record, Request, Subscribe};
use compat_tests::records::assert_filled;
use compat_tests::{Broker, Client, Driver, Outcome, Topic};
use testkit::wait_until;

use crate::ownership::{replay, revoked};
use crate::{FOUR_PARTITIONS, brisk_group};

for_clients!(a_member_gives_up_only_the_partitions_that_move: rdkafka, java => keep);
for_clients!(a_group_carries_on_over_a_broker_restart: rdkafka, java => restart);
for_clients!(a_live_group_is_upgraded_and_downgraded: rdkafka, java => convert);

fn consumer_group(topic: &str) -> Subscribe {
    Subscribe::new(topic).of_type(GroupType::Consumer).set("auto.commit.interval.ms", "200")
}

fn keep(client: Client) -> Outcome {
    let broker = Broker::start();
    let topic = broker.create_topic(4);
    // With no commits, a member that lost a partition for a moment would read it again from the start.
    let group = consumer_group(&topic.name).auto_commit(false);
    let mut steady = Driver::join(client, &broker, "steady", &group)?;
    topic.fill(&FOUR_PARTITIONS, 0..10);
    assert_filled(&steady.consume(40), &FOUR_PARTITIONS, 0..10);

    let mut visitor = Driver::join(Client::Rdkafka, &broker, "visitor", &group)?;
    let assignment = broker.wait_for_members(&group, &["steady", "visitor"]);
    let (kept, moved) = (&assignment["steady"], &assignment["visitor"]);
    assert_eq!(moved.len(), 2);
    assert_filled(&visitor.consume(20), moved, 0..10);
    visitor.leave()?;

    assert_filled(&steady.consume(20), moved, 0..10);
    topic.fill(kept, 10..20);
    assert_filled(&steady.consume(20), kept, 10..20);
    assert_eq!(revoked(&steady.handovers()?), *moved);
    Ok(())
}

fn restart(client: Client) -> Outcome {
    let mut broker = Broker::start_unshared();
    let group = consumer_group(&broker.create_topic(4).name);
    let names = ["first", "second"];
    let mut members =
        [Driver::join(client, &broker, names[0], &group)?, Driver::join(client, &broker, names[1], &group)?];
    let assignment = broker.wait_for_members(&group, &names);
    let mut feed = |broker: &Broker, offsets: std::ops::Range<i64>| {
        broker.topic(&group.topic).fill(&FOUR_PARTITIONS, offsets.clone());
        for (member, name) in members.iter_mut().zip(names) {
            assert_filled(&member.consume(20), &assignment[name], offsets.clone());
        }
        broker.wait_for_commit(&group, &FOUR_PARTITIONS, offsets.end);
        members.each_mut().map(|member| revoked(&member.handovers().unwrap()))
    };
    let revoked_before = feed(&broker, 0..10);
    let epoch = broker.consumer_group(&group.group).group_epoch;

    broker.crash_and_restart();

    broker.topic(&group.topic).wait_for_partitions(4);
    assert_eq!(feed(&broker, 10..20), revoked_before);
    assert_eq!(broker.wait_for_members(&group, &names), assignment);
    assert_eq!(broker.consumer_group(&group.group).group_epoch, epoch);
    let [first, mut second] = members;
    first.leave()?;
    broker.wait_for_members(&group, &["second"]);
    broker.topic(&group.topic).fill(&FOUR_PARTITIONS, 20..30);
    assert_filled(&second.consume(40), &FOUR_PARTITIONS, 20..30);
    Ok(())
}

fn convert(client: Client) -> Outcome {
    use GroupType::{Classic, Consumer};
    let broker = Broker::start();
    let topic = broker.create_topic(4);
    let classic = brisk_group(&topic.name);
    let consumer = Subscribe { group: classic.group.clone(), ..consumer_group(&topic.name) };
    let mut fleet =
        Fleet { client, broker: &broker, live: Vec::new(), gone: Vec::new(), consumed: Vec::new() };

    let end = while_records_flow(&topic, || {
        fleet.add(&classic)?;
        fleet.add(&classic)?;
        // The group is a consumer group for as long as one member speaks that protocol.
        for (successor, group_type) in
            [(&consumer, Consumer), (&consumer, Consumer), (&classic, Consumer), (&classic, Classic)]
        {
            fleet.remove_oldest()?;
            fleet.add(successor)?;
            assert_eq!(broker.group_type(&classic.group), Some(group_type));
        }
        Ok(())
    })?;

    broker.wait_for_commit(&classic, &FOUR_PARTITIONS, end);
    let handovers = fleet.finish()?;
    let owners = replay(&handovers).unwrap_or_else(|clash| panic!("{clash}: {handovers:?}"));
    assert_eq!(Vec::from_iter(owners.into_keys()), FOUR_PARTITIONS, "{handovers:?}");
    let seen: BTreeSet<_> = fleet.consumed.iter().map(|record| (record.partition, record.offset)).collect();
    let written =
        FOUR_PARTITIONS.into_iter().flat_map(|partition| (0..end).map(move |offset| (partition, offset)));
    assert_eq!(Vec::from_iter(written.filter(|record| !seen.contains(record))), [], "records were skipped");
    Ok(())
}

/// Appends to every partition until `work` returns, and gives their end offset.
fn while_records_flow(topic: &Topic<'_>, work: impl FnOnce() -> Outcome) -> Outcome<i64> {
    std::thread::scope(|scope| {
        // Dropped by a panic too.
        let (working, done) = mpsc::channel::<()>();
        let writer = scope.spawn(move || {
            let mut end = 0;
            while done.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout) {
                topic.fill(&FOUR_PARTITIONS, end..end + 1);
                end += 1;
            }
            end
        });
        work()?;
        drop(working);
        Ok(writer.join().unwrap())
    })
}

/// The members of one group, which are replaced one at a time.
struct Fleet<'a> {
    client: Client,
    broker: &'a Broker,
    live: Vec<(String, Driver)>,
    gone: Vec<(String, Vec<Handover>)>,
    consumed: Vec<Record>,
}

impl Fleet<'_> {
    /// Returns once the group has settled, and every member has read a record since.
    fn add(&mut self, subscribe: &Subscribe) -> Outcome {
        let name = format!("member-{}", self.live.len() + self.gone.len());
        self.live.push((name.clone(), Driver::join(self.client, self.broker, &name, subscribe)?));
        self.broker.wait_for_members(subscribe, &Vec::from_iter(self.live.iter().map(|(name, _)| name)));
        for (name, member) in &mut self.live {
            self.consumed.extend(member.consumed_so_far()?);
            wait_until(&format!("{name} to read on"), || {
                let records = member.consumed_so_far().unwrap();
                self.consumed.extend_from_slice(&records);
                !records.is_empty()
            });
        }
        Ok(())
    }

    fn remove_oldest(&mut self) -> Outcome {
        let (name, mut member) = self.live.remove(0);
        member.run(Request::Unsubscribe)?;
        self.consumed.extend(member.consumed_so_far()?);
        self.gone.push((name, member.handovers()?));
        Ok(())
    }

    /// Collects the last records, and returns the handovers of every member that there has been.
    fn finish(&mut self) -> Outcome<BTreeMap<String, Vec<Handover>>> {
        let mut handovers = BTreeMap::from_iter(self.gone.drain(..));
        for (name, member) in &mut self.live {
            self.consumed.extend(member.consumed_so_far()?);
            handovers.insert(name.clone(), member.handovers()?);
        }
        Ok(handovers)
    }
}

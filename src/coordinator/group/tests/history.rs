//! What the history makes of a classic group, whose members decide the assignment and give no reasons.

use super::*;
use crate::protocol::messages::consumer_protocol_assignment::TopicPartition;
use crate::protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription, TopicName};

type Holding<'a> = (&'static str, &'a [i32]);

impl Sim {
    /// A group of one that holds the four partitions of `orders`.
    fn with_lone_reader() -> (Self, StrBytes) {
        let mut sim = Self::new(&[]);
        sim.cluster.grow("orders", 4);
        let id = sim.rebalance_alone(&StrBytes::new(), &[("orders", &[0, 1, 2, 3])]);
        (sim, id)
    }

    /// Subscribes to these topics, and as the leader takes these partitions.
    fn rebalance_alone(&mut self, id: &StrBytes, holdings: &[Holding]) -> StrBytes {
        let topics = holdings.iter().map(|(topic, _)| (*topic).into());
        let subscription = ConsumerProtocolSubscription::default().with_topics(topics.collect());
        let protocols = vec![("range".into(), embedded::write(&subscription, 0).unwrap())];
        let join = Join { protocols, ..self.request(id) };
        let joined = self.send(join).try_recv().unwrap();
        let assigned = holdings.iter().map(|(topic, partitions)| {
            TopicPartition::default()
                .with_topic(TopicName((*topic).into()))
                .with_partitions(partitions.to_vec())
        });
        let assignment = ConsumerProtocolAssignment::default().with_assigned_partitions(assigned.collect());
        let assignment = embedded::write(&assignment, 0).unwrap();
        self.sync_bytes(&joined.member_id, joined.generation_id, &[(&joined.member_id, assignment)]);
        joined.member_id
    }

    /// The causes of the latest rebalance, and how many partitions it moved.
    fn latest(&mut self) -> (Vec<String>, usize) {
        let rebalance = self.groups.rebalances(&GROUP, &self.cluster).remove(0);
        let told = rebalance.causes.iter().map(|cause| match cause {
            Cause::Member(_, reason) => reason.describe().into(),
            Cause::Topic(topic, had, has) => format!("{} from {had} to {has}", topic.as_str()),
            Cause::Other(text) => text.clone(),
        });
        (told.collect(), rebalance.moved_count)
    }

    fn leave_as(&mut self, id: &StrBytes, reason: RebalanceCause) {
        let decision = self.groups.leave(&GROUP, &[(id.clone(), None)], reason, &self.cluster, self.now);
        assert_eq!(self.store(None, decision), Ok(vec![Ok(())]));
    }
}

fn because(causes: &[&str], moved_count: usize) -> (Vec<String>, usize) {
    (causes.iter().map(|cause| cause.to_string()).collect(), moved_count)
}

#[test]
fn a_topic_that_grew_or_went_is_a_cause() {
    let (mut sim, id) = Sim::with_lone_reader();
    assert_eq!(sim.latest(), because(&["joined"], 4));

    sim.cluster.grow("orders", 1);
    sim.rebalance_alone(&id, &[("orders", &[0, 1, 2, 3, 4])]);
    assert_eq!(sim.latest(), because(&["asked to rebalance", "orders from 4 to 5"], 1));

    sim.cluster.delete("orders");
    sim.rebalance_alone(&id, &[("orders", &[])]);
    assert_eq!(sim.latest(), because(&["asked to rebalance", "orders from 5 to 0"], 5));
}

#[test]
fn partitions_that_rest_for_a_cooperative_round_are_no_change_of_the_topic() {
    let (mut sim, id) = Sim::with_lone_reader();
    for held in [&[0, 1][..], &[0, 1, 2, 3]] {
        sim.rebalance_alone(&id, &[("orders", held)]);
        assert_eq!(sim.latest(), because(&["asked to rebalance"], 2));
    }
}

#[test]
fn a_new_subscription_is_no_change_of_a_topic_nor_is_the_end_of_one_that_was_left() {
    let (mut sim, id) = Sim::with_lone_reader();
    sim.cluster.grow("refunds", 2);
    sim.rebalance_alone(&id, &[("refunds", &[0, 1])]);
    assert_eq!(sim.latest(), because(&["changed its subscription"], 6));

    sim.cluster.delete("orders");
    sim.rebalance_alone(&id, &[("refunds", &[0, 1])]);
    assert_eq!(sim.latest(), because(&["asked to rebalance"], 0));
}

#[test]
fn partitions_that_the_leader_made_up_are_not_held() {
    let (mut sim, id) = Sim::with_lone_reader();
    sim.rebalance_alone(&id, &[("orders", &[i32::MIN, -1, 0, 0, 1, 2, 3, 4, i32::MAX])]);
    assert_eq!(sim.latest(), because(&["asked to rebalance"], 0));
}

#[test]
fn a_deleted_groups_rebalances_are_not_its_namesakes() {
    let (mut sim, id) = Sim::with_lone_reader();
    sim.leave_as(&id, RebalanceCause::STOPPED_POLLING);
    assert_eq!(sim.latest(), because(&[RebalanceCause::STOPPED_POLLING.describe()], 4));

    sim.write(|groups, _| groups.delete(&GROUP).map(|records| (records, ()))).unwrap();
    sim.rebalance_alone(&StrBytes::new(), &[("orders", &[0])]);

    assert_eq!(sim.groups.rebalances(&GROUP, &sim.cluster).len(), 1);
}

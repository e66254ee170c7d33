//! Consumer groups, one story at a time.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::*;
use crate::protocol::messages::consumer_protocol_assignment::TopicPartition as Assigned;
use crate::protocol::messages::consumer_protocol_subscription::TopicPartition as Claimed;
use crate::protocol::messages::{ConsumerProtocolAssignment, ConsumerProtocolSubscription, TopicName};

pub(super) type Owned = BTreeSet<(uuid::Uuid, i32)>;

/// With every field, from a reader of `orders`.
pub(super) fn heartbeat(member_id: &str, epoch: i32, owned: &Owned) -> Heartbeat {
    Heartbeat {
        kind: Kind::Consumer,
        member_id: own(member_id),
        epoch,
        instance_id: None,
        rack_id: None,
        client_id: "client".into(),
        client_host: "/127.0.0.1".into(),
        rebalance_timeout_ms: Some(REBALANCE_MS),
        topics: Some(Arc::new(["orders".into()].into())),
        pattern: None,
        assignor: None,
        owned: Some(owned.clone()),
    }
}

impl Sim {
    /// As the handler does it.
    pub(super) fn beat(&mut self, heartbeat: &Heartbeat) -> Result<HeartbeatResult, ResponseError> {
        if let Some(result) = self.groups.renew(&GROUP, heartbeat, &self.cluster, self.now) {
            return Ok(result);
        }
        let decision = self.groups.modern_heartbeat(&GROUP, heartbeat, &self.cluster, self.now);
        let is_lost = self.is_disk_full && decision.as_ref().is_ok_and(|(records, _)| !records.is_empty());
        let result = self.store(None, decision)??;
        if is_lost { Err(ResponseError::CoordinatorNotAvailable) } else { Ok(result) }
    }

    /// The member's epoch and partition numbers.
    fn report(
        &mut self,
        member_id: &str,
        epoch: i32,
        owned: &[i32],
    ) -> Result<(i32, Vec<i32>), ResponseError> {
        let (topic, _) = self.cluster.find_topic("orders").unwrap();
        let result =
            self.beat(&heartbeat(member_id, epoch, &owned.iter().map(|it| (topic, *it)).collect()))?;
        Ok((result.epoch, result.partitions.unwrap_or_default().into_iter().map(|(_, it)| it).collect()))
    }

    /// A classic group of one on four partitions, at generation 1.
    fn with_classic_consumer(settings: &[(&str, &str)], owned: &[i32], assigned: &[i32]) -> (Self, StrBytes) {
        let (mut sim, orders) = (Self::new(settings), TopicName("orders".into()));
        sim.cluster.grow("orders", 4);
        let owned = Claimed::default().with_topic(orders.clone()).with_partitions(owned.into());
        let subscription = ConsumerProtocolSubscription::default()
            .with_topics(vec![orders.0.clone()])
            .with_owned_partitions(vec![owned]);
        let protocols = vec![("range".into(), embedded::write(&subscription, 1).unwrap())];
        let join = Join { protocols, ..sim.request(&StrBytes::new()) };
        let id = sim.send(join).try_recv().unwrap().member_id;
        let assigned = Assigned::default().with_topic(orders).with_partitions(assigned.into());
        let assignment = ConsumerProtocolAssignment::default().with_assigned_partitions(vec![assigned]);
        sim.sync_bytes(&id, 1, &[(&id, embedded::write(&assignment, 1).unwrap())]);
        (sim, id)
    }

    fn with_one_consumer(settings: &[(&str, &str)]) -> Self {
        let mut sim = Self::new(settings);
        sim.cluster.grow("orders", 4);
        assert_eq!(sim.report("a", 0, &[]), Ok((2, vec![0, 1, 2, 3])));
        sim
    }
}

#[test]
fn a_partition_moves_only_once_its_owner_has_given_it_up_and_the_rest_never_pause() {
    let mut sim = Sim::with_one_consumer(&[]);
    assert_eq!(sim.report("b", 0, &[]), Ok((3, vec![])));
    assert_eq!(sim.report("a", 2, &[0, 1, 2, 3]), Ok((2, vec![0, 1])));
    assert_eq!(sim.report("b", 3, &[]), Ok((3, vec![])));

    sim.restart();
    assert_eq!(sim.report("b", 3, &[]), Ok((3, vec![])));
    assert_eq!(sim.report("a", 2, &[0, 1]), Ok((3, vec![0, 1])));
    assert_eq!(sim.report("b", 3, &[]), Ok((3, vec![2, 3])));
}

#[test]
fn a_member_that_keeps_a_revoked_partition_is_removed_at_its_rebalance_timeout() {
    let mut sim = Sim::with_one_consumer(&[]);
    sim.report("b", 0, &[]).unwrap();
    sim.report("a", 2, &[0, 1, 2, 3]).unwrap();
    sim.wait(REBALANCE_MS - 1);
    assert_eq!(sim.report("a", 2, &[0, 1, 2, 3]), Ok((2, vec![0, 1])));
    sim.wait(1);
    assert_eq!(sim.report("a", 2, &[0, 1, 2, 3]), Err(ResponseError::UnknownMemberId));
    assert_eq!(sim.report("b", 3, &[]), Ok((4, vec![0, 1, 2, 3])));
}

#[test]
fn a_silent_member_lasts_exactly_its_session_also_after_a_restart_and_a_full_disk() {
    let mut sim = Sim::with_one_consumer(&[("group.consumer.session.timeout.ms", "50000")]);
    let size = |sim: &Sim| sim.groups.describe_consumer_group(&GROUP, &sim.cluster).unwrap().members.len();
    sim.restart();
    sim.wait(49_999);
    assert_eq!(size(&sim), 1);
    sim.is_disk_full = true;
    sim.wait(1);
    assert_eq!(size(&sim), 1);
    sim.is_disk_full = false;
    sim.wait(1000);
    assert_eq!((size(&sim), sim.groups.next_deadline()), (0, None));
}

#[test]
fn a_refused_heartbeat_writes_nothing() {
    let mut sim = Sim::with_one_consumer(&[("group.consumer.max.size", "1")]);
    let (records, member) = (sim.log.len(), || heartbeat("a", 2, &Owned::new()));
    for (request, error) in [
        (Heartbeat { pattern: Some("(".into()), ..member() }, ResponseError::InvalidRegularExpression),
        (Heartbeat { assignor: Some("simple".into()), ..member() }, ResponseError::UnsupportedAssignor),
        (Heartbeat { epoch: 1, ..member() }, ResponseError::FencedMemberEpoch),
        (Heartbeat { kind: Kind::Share, epoch: 0, ..member() }, ResponseError::GroupIdNotFound),
        (heartbeat("b", 0, &Owned::new()), ResponseError::GroupMaxSizeReached),
    ] {
        assert_eq!(sim.beat(&request).unwrap_err(), error);
    }
    assert_eq!(sim.log.len(), records);
}

#[test]
fn a_settled_member_needs_no_right_to_write_until_its_topic_grows() {
    let mut sim = Sim::with_one_consumer(&[]);
    sim.report("a", 2, &[0, 1, 2, 3]).unwrap();
    let routine = Heartbeat { topics: None, owned: None, ..heartbeat("a", 2, &Owned::new()) };
    assert!(sim.groups.renew(&GROUP, &routine, &sim.cluster, sim.now).is_some());
    sim.cluster.grow("orders", 1);
    assert!(sim.groups.renew(&GROUP, &routine, &sim.cluster, sim.now).is_none());
    assert_eq!(sim.beat(&routine).unwrap().partitions.unwrap().len(), 5);
}

#[test]
fn assignments_wait_for_their_interval() {
    let mut sim = Sim::new(&[("group.consumer.assignment.interval.ms", "1000")]);
    sim.cluster.grow("orders", 4);
    sim.wait(5000);
    sim.report("a", 0, &[]).unwrap();
    assert_eq!(sim.report("b", 0, &[]), Ok((2, vec![])));
    sim.wait(1000);
    assert_eq!(sim.report("b", 2, &[]), Ok((3, vec![])));
}

#[test]
fn a_second_revocation_gets_a_rebalance_timeout_of_its_own() {
    let mut sim = Sim::with_one_consumer(&[]);
    sim.report("b", 0, &[]).unwrap();
    sim.report("a", 2, &[0, 1, 2, 3]).unwrap();
    sim.report("c", 0, &[]).unwrap();
    sim.report("d", 0, &[]).unwrap();
    sim.wait(REBALANCE_MS - 1);
    assert_eq!(sim.report("a", 2, &[0, 1]), Ok((2, vec![0])));
    sim.wait(10_000);
    assert_eq!(sim.report("a", 2, &[0]), Ok((5, vec![0])));
}

#[test]
fn an_upgrade_waits_for_what_a_cooperative_member_is_still_giving_up() {
    let (mut sim, classic) = Sim::with_classic_consumer(&[], &[0, 1, 2, 3], &[0, 1]);
    assert_eq!(sim.report("new", 0, &[]), Ok((2, vec![])));
    assert_eq!(sim.heartbeat(&classic, 1), Err(ResponseError::RebalanceInProgress));
    sim.join(&classic);
    assert_eq!(sim.report("new", 2, &[]), Ok((2, vec![2, 3])));
}

#[test]
fn classic_members_that_are_left_alone_in_a_consumer_group_take_over() {
    let (mut sim, classic) =
        Sim::with_classic_consumer(&[("group.consumer.migration.policy", "upgrade")], &[], &[0, 1, 2, 3]);
    sim.report("new", 0, &[]).unwrap();
    assert_eq!(sim.join(&classic).try_recv().unwrap().generation_id, 2);
    sim.report("new", LEAVE_GROUP_MEMBER_EPOCH, &[]).unwrap();
    assert_eq!(sim.heartbeat(&classic, 2), Err(ResponseError::RebalanceInProgress));
    sim.join(&classic);
    let group = sim.groups.describe_consumer_group(&GROUP, &sim.cluster).unwrap();
    assert_eq!(group.members[0].assignment.topic_partitions[0].partitions, [0, 1, 2, 3]);
}

#[test]
fn an_upgrade_in_mid_rebalance_assigns_anew_even_for_a_member_that_reads_nothing() {
    let (mut sim, classic) = Sim::with_classic_consumer(&[], &[], &[0]);
    sim.join(&classic);
    sim.beat(&Heartbeat { topics: None, pattern: Some("none".into()), ..heartbeat("new", 0, &Owned::new()) })
        .unwrap();
    let group = sim.groups.describe_consumer_group(&GROUP, &sim.cluster).unwrap();
    assert_eq!(group.members[0].target_assignment.topic_partitions[0].partitions, [0, 1, 2, 3]);
}

#[test]
fn the_time_that_a_load_takes_does_not_count_against_any_session() {
    const LOAD_MS: i32 = 3_600_000;
    let load_slowly = |sim: &mut Sim| {
        sim.restart();
        sim.now = Now { wall: sim.now.wall + LOAD_MS.into(), instant: sim.now.after(LOAD_MS) };
        sim.groups.finish_load(sim.now);
        let records = sim.groups.expire(&sim.cluster, sim.now);
        assert!(records.is_empty());
    };
    let (mut classic, [first, _]) = Sim::with_two_members([None, None]);
    let mut modern = Sim::new(&[]);
    modern.cluster.grow("orders", 1);
    let (epoch, _) = modern.report("a", 0, &[]).unwrap();

    load_slowly(&mut classic);
    load_slowly(&mut modern);

    assert_eq!(classic.heartbeat(&first, 2), Ok(()));
    assert_eq!(modern.report("a", epoch, &[0]), Ok((epoch, vec![0])));
    classic.wait(SESSION_MS);
    assert_eq!(classic.state(), ("Empty".into(), 0));
}

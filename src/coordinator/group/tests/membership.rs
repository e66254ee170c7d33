use super::*;
use crate::protocol::ResponseError::*;
use crate::protocol::messages::consumer_protocol_assignment::TopicPartition;
use crate::protocol::messages::{ConsumerProtocolAssignment, TopicName};

static NEW: StrBytes = StrBytes::new();

#[test]
fn the_first_to_join_leads_and_only_the_leader_sees_the_members() {
    let mut sim = Sim::new(&[]);
    let first = sim.join(&NEW).try_recv().unwrap().member_id;
    let mut second = sim.join(&NEW);
    assert!(second.try_recv().is_err(), "it waits for the first to rejoin");
    assert_eq!(sim.heartbeat(&first, 1), Err(RebalanceInProgress));

    let (leader, follower) = (sim.join(&first).try_recv().unwrap(), second.try_recv().unwrap());
    assert_eq!((leader.generation_id, &leader.leader, leader.members.len()), (2, &first, 2));
    assert_eq!((follower.generation_id, &follower.leader, follower.members.len()), (2, &first, 0));
    assert_eq!(sim.heartbeat(&first, 1), Err(IllegalGeneration));
}

#[test]
fn a_silent_member_is_removed_exactly_when_its_session_ends() {
    let (mut sim, [first, second]) = Sim::with_two_members([None; 2]);
    sim.wait(SESSION_MS - 1);
    assert_eq!(sim.heartbeat(&first, 2), Ok(()));

    sim.wait(1);
    assert_eq!(sim.heartbeat(&first, 2), Err(RebalanceInProgress));
    assert_eq!(sim.heartbeat(&second, 2), Err(UnknownMemberId));

    sim.wait(SESSION_MS);
    assert_eq!(sim.state(), ("Empty".into(), 0));
    assert_eq!(sim.groups.next_deadline(), None, "an empty group never wakes the broker");
}

#[test]
fn a_member_that_heartbeats_but_never_rejoins_is_dropped_at_the_rebalance_timeout() {
    let (mut sim, [first, stuck]) = Sim::with_two_members([None; 2]);
    let mut rejoin = sim.join(&first);
    for _ in 0..5 {
        sim.wait(REBALANCE_MS / 6);
        assert_eq!(sim.heartbeat(&stuck, 2), Err(RebalanceInProgress));
    }
    assert!(rejoin.try_recv().is_err(), "the waiting member outlives its session timeout");

    sim.wait(REBALANCE_MS / 6);
    assert_eq!(rejoin.try_recv().unwrap().members.len(), 1);
}

#[test]
fn a_leader_that_never_assigns_is_dropped_and_its_followers_are_told() {
    let (mut sim, [leader, follower]) = Sim::with_two_members([None; 2]);
    sim.join(&leader);
    sim.join(&follower);
    let mut waiting = sim.sync(&follower, 3, &[]);
    for _ in 0..6 {
        assert_eq!(sim.heartbeat(&leader, 3), Ok(()));
        sim.wait(REBALANCE_MS / 6);
    }
    assert_eq!(waiting.try_recv().unwrap().error_code, RebalanceInProgress.code());
    assert_eq!(sim.join(&follower).try_recv().unwrap().leader, follower);
}

#[test]
fn a_follower_causes_a_rebalance_only_by_changing_its_metadata() {
    let (mut sim, [_, follower]) = Sim::with_two_members([None; 2]);
    assert_eq!(sim.join(&follower).try_recv().unwrap().generation_id, 2);
    assert_eq!(sim.state(), ("Stable".into(), 2));

    // As a cooperative assignor does once it has given up partitions.
    let changed = Join { protocols: vec![("range".into(), "fewer".into())], ..sim.request(&follower) };
    sim.send(changed);
    assert_eq!(sim.state(), ("PreparingRebalance".into(), 2));
}

#[test]
fn the_initial_delay_starts_again_while_members_keep_coming() {
    let mut sim = Sim::new(&[("group.initial.rebalance.delay.ms", "3000")]);
    let mut first = sim.join(&NEW);
    sim.wait(2_000);
    sim.join(&NEW);
    sim.wait(3_999);
    assert!(first.try_recv().is_err());

    sim.wait(1);
    let generation = first.try_recv().unwrap();
    assert_eq!((generation.generation_id, generation.members.len()), (1, 2));
}

#[test]
fn a_promised_id_holds_a_rebalance_up_until_it_lapses() {
    let (mut sim, [first, second]) = Sim::with_two_members([None; 2]);
    let newcomer = Join { can_learn_id: true, ..sim.request(&NEW) };
    let promised = sim.send(newcomer).try_recv().unwrap();
    assert_eq!(promised.error_code, MemberIdRequired.code());
    let mut rejoin = sim.join(&first);
    sim.join(&second);
    assert!(rejoin.try_recv().is_err());

    sim.wait(SESSION_MS);
    assert_eq!(rejoin.try_recv().unwrap().members.len(), 2);
    assert_eq!(sim.join(&promised.member_id).try_recv().unwrap().error_code, UnknownMemberId.code());
}

#[test]
fn a_static_member_returns_to_its_assignment_and_fences_its_old_self() {
    let (mut sim, [old_id, _]) = Sim::with_two_members([Some("a"), Some("b")]);
    let restarted = Join { instance_id: Some("a".into()), ..sim.request(&NEW) };
    let joined = sim.send(restarted).try_recv().unwrap();
    assert_eq!((joined.generation_id, joined.skip_assignment), (2, true));

    sim.restart();
    assert_eq!(sim.sync(&joined.member_id, 2, &[]).try_recv().unwrap().assignment, "first");
    let old_self = Caller { member_id: &old_id, instance_id: Some(&"a".into()), generation: 2 };
    assert_eq!(sim.groups.heartbeat(&GROUP, old_self, sim.now), Err(FencedInstanceId));
}

#[test]
fn a_restart_goes_back_to_the_last_finished_generation_with_fresh_sessions() {
    let (mut sim, [first, second]) = Sim::with_two_members([None; 2]);
    sim.wait(SESSION_MS - 1);
    sim.join(&NEW);
    sim.restart();

    sim.wait(SESSION_MS - 1);
    assert_eq!(sim.heartbeat(&first, 2), Ok(()));
    assert_eq!(sim.sync(&second, 2, &[]).try_recv().unwrap().assignment, "second");
}

#[test]
fn an_assignment_that_cannot_be_stored_is_never_handed_out() {
    let (mut sim, [leader, follower]) = Sim::with_two_members([None; 2]);
    sim.join(&leader);
    sim.join(&follower);
    let mut waiting = sim.sync(&follower, 3, &[]);
    sim.is_disk_full = true;
    sim.sync(&leader, 3, &[(&follower, "everything")]);

    let answer = waiting.try_recv().unwrap();
    assert_eq!((answer.error_code, answer.assignment.len()), (CoordinatorNotAvailable.code(), 0));
    assert_eq!(sim.state(), ("PreparingRebalance".into(), 2));
}

#[test]
fn a_full_group_refuses_a_newcomer() {
    let mut sim = Sim::new(&[("group.max.size", "1")]);
    sim.join(&NEW);
    assert_eq!(sim.join(&NEW).try_recv().unwrap().error_code, GroupMaxSizeReached.code());
}

fn assignment_of_orders(partitions: Vec<i32>) -> Bytes {
    let topic = TopicPartition::default().with_topic(TopicName("orders".into())).with_partitions(partitions);
    let assignment = ConsumerProtocolAssignment::default().with_assigned_partitions(vec![topic]);
    crate::coordinator::group::embedded::write(&assignment, 0).unwrap()
}

fn join_first(sim: &mut Sim, assigns_prematurely: bool) -> StrBytes {
    let join = Join { assigns_prematurely, ..sim.request(&NEW) };
    sim.send(join).try_recv().unwrap().member_id
}

#[test]
fn a_hasty_leader_that_assigns_nothing_is_made_to_assign_again() {
    let mut sim = Sim::new(&[]);
    let leader = join_first(&mut sim, true);
    let mut blind = sim.sync_bytes(&leader, 1, &[(&leader, assignment_of_orders(vec![]))]);
    sim.wait(199);
    assert!(blind.try_recv().is_err(), "the client is given time to fetch its metadata");
    sim.wait(1);
    assert_eq!(blind.try_recv().unwrap().error_code, RebalanceInProgress.code());

    assert_eq!(sim.join(&leader).try_recv().unwrap().generation_id, 2);
    let assignment = assignment_of_orders(vec![0]);
    let mut informed = sim.sync_bytes(&leader, 2, &[(&leader, assignment.clone())]);
    assert_eq!(informed.try_recv().unwrap().assignment, assignment);
}

#[test]
fn a_hasty_leader_whose_topic_never_comes_has_its_way_after_three_seconds() {
    let mut sim = Sim::new(&[]);
    let leader = join_first(&mut sim, true);
    for (generation, pause_ms) in (1..).zip([200, 400, 800, 1600]) {
        let mut blind = sim.sync(&leader, generation, &[]);
        sim.wait(pause_ms);
        assert_eq!(blind.try_recv().unwrap().error_code, RebalanceInProgress.code());
        sim.join(&leader);
    }
    assert_eq!(sim.sync(&leader, 5, &[]).try_recv().unwrap().error_code, 0);
    sim.join(&leader);
    assert_eq!(sim.sync(&leader, 6, &[]).try_recv().unwrap().error_code, 0, "only a new group waits");
}

#[test]
fn neither_another_client_nor_a_hasty_one_that_knows_the_partitions_waits() {
    for (assigns_prematurely, partitions) in [(false, vec![]), (true, vec![0])] {
        let mut sim = Sim::new(&[]);
        let leader = join_first(&mut sim, assigns_prematurely);
        let mut answer = sim.sync_bytes(&leader, 1, &[(&leader, assignment_of_orders(partitions))]);
        assert_eq!(answer.try_recv().unwrap().error_code, 0);
    }
}

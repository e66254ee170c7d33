//! Streams groups (KIP-1071): members, their tasks and their offsets. Where several members could get a task, Kafka
//! chooses by the order of a hash table, so these stories leave it no choice.

use testkit::protocol::ResponseError::*;
use testkit::protocol::messages::streams_group_heartbeat_request::{TaskOffset, Topology};
use testkit::protocol::messages::*;
use testkit::streams::*;

use crate::pair::{Pair, Restart};
use crate::requests::configs::{Resource, set};
use crate::requests::consumers::{self, Consumer, STEP_OUT};
use crate::requests::groups::{self, Member};
use crate::requests::topics::{self, Topic};
use crate::requests::transactions::{ABORT, Flow, Producer};
use crate::requests::{share_members, text, texts, versions};

const STALE_TOPOLOGY: i8 = 0;
const SHUTDOWN_APPLICATION: i8 = 4;
const ASSIGNMENT_DELAYED: i8 = 5;
const MISSING_CLIENT_TAGS: i8 = 6;

/// Sends a heartbeat that must succeed, and compares the group afterwards. Returns the statuses.
#[track_caller]
pub fn send(
    pair: &mut Pair,
    thread: &mut StreamThread,
    request: impl FnOnce(&StreamThread) -> StreamsGroupHeartbeatRequest,
) -> Vec<i8> {
    let answer = pair.call(1, &request(thread));
    assert_eq!(answer.error_code, 0, "the heartbeat of {:?}: {:?}", thread.id, answer.error_message);
    thread.take_in(&answer);
    pair.call(1, &describe(&[&thread.group]));
    status_codes(&answer)
}

#[track_caller]
pub fn beat(pair: &mut Pair, thread: &mut StreamThread) -> Vec<i8> {
    send(pair, thread, StreamThread::next_request)
}

/// Enough rounds to join, to hear of a revocation, to confirm it, and to take what was freed.
#[track_caller]
pub fn settle<const N: usize>(pair: &mut Pair, mut threads: [&mut StreamThread; N]) -> [(usize, usize); N] {
    for _ in 0..4 {
        threads.iter_mut().for_each(|thread| drop(beat(pair, thread)));
    }
    threads.map(|thread| thread.task_counts())
}

#[track_caller]
fn configure(pair: &mut Pair, group: &str, name: &str, value: &str) {
    assert_eq!(
        pair.call(1, &set(&Resource::new(Resource::GROUP, group), name, value)).responses[0].error_code,
        0
    );
}

/// Members `a` and `b` of a stateful application with four tasks, whose topics all exist, and its source topic.
fn application(pair: &mut Pair, short: &str) -> ([StreamThread; 2], Topic) {
    let source = Topic::create(pair, &format!("{short}-source"), 4, &[]);
    let changelog = Topic::create(pair, &format!("{short}-changelog"), 4, &[]);
    let stateful =
        subtopology("0", &[&source.name]).with_state_changelog_topics(vec![internal_topic(&changelog.name)]);
    let topology = topology([stateful]);
    (["a", "b"].map(|id| StreamThread::new(&pair.name(short), id, &topology)), source)
}

fn as_member(thread: &StreamThread) -> Member {
    Member::new(&thread.group, &thread.id).with_id(&thread.id).with_generation(thread.epoch)
}

pub fn a_member_joins_and_leaves_in_every_version(pair: &mut Pair) {
    for version in versions::<StreamsGroupHeartbeatRequest>() {
        let ([mut a, _], _) = application(pair, &format!("v{version}"));
        assert_eq!(
            pair.call(version, &a.heartbeat().with_member_epoch(1)).error_code,
            GroupIdNotFound.code()
        );
        let join =
            a.join().with_rack_id(Some(text("rack"))).with_client_tags(Some(vec![key_value("zone", "z1")]));
        a.take_in(&pair.call(version, &join));
        assert_eq!(a.task_counts(), (4, 0));
        let offsets =
            |offset| Some(vec![TaskOffset::default().with_subtopology_id(text("0")).with_offset(offset)]);
        pair.call(version, &a.heartbeat().with_task_offsets(offsets(7)).with_task_end_offsets(offsets(9)));
        pair.call(version, &a.acknowledgement().with_task_offsets(offsets(8)));
        pair.call(version, &a.join());
        let request =
            describe(&[&a.group, &pair.name("unknown"), ""]).with_include_authorized_operations(true);
        pair.call(version, &request);
        pair.call(version, &request.clone().with_include_topology_description(version >= 1));
        assert_eq!(pair.call(version, &a.leave()).error_code, 0);
        assert_eq!(pair.call(version, &a.leave()).error_code, UnknownMemberId.code());
        pair.call(version, &request);
        let update = StreamsGroupTopologyDescriptionUpdateRequest::default().with_group_id(text(&a.group));
        assert_eq!(pair.call(0, &update.with_member_id(text("a"))).error_code, UnsupportedVersion.code());
    }
}

pub fn malformed_heartbeats(pair: &mut Pair) {
    let ([mut a, b], _) = application(pair, "g");
    beat(pair, &mut a);
    let twice = vec![TaskOffset::default().with_subtopology_id(text("0")); 2];
    for request in [
        b.join().with_member_id(text("")),
        b.join().with_group_id(text(" ")),
        b.join().with_instance_id(Some(text(""))),
        b.join().with_rack_id(Some(text(""))),
        b.join().with_rebalance_timeout_ms(-1),
        b.join().with_active_tasks(None),
        b.join().with_standby_tasks(Some(vec![tasks("0", &[0])])),
        b.join().with_warmup_tasks(None),
        b.join().with_topology(None),
        a.heartbeat().with_member_epoch(STEP_OUT),
        a.heartbeat().with_member_epoch(-3),
        a.heartbeat().with_topology(Some(a.topology.clone())),
        a.leave().with_topology(Some(a.topology.clone())),
        a.acknowledgement().with_warmup_tasks(None),
        a.acknowledgement().with_active_tasks(Some(vec![tasks("0", &[4])])),
        a.acknowledgement().with_standby_tasks(Some(vec![tasks("0", &[-1])])),
        a.acknowledgement().with_warmup_tasks(Some(vec![tasks("9", &[])])),
        a.heartbeat().with_task_offsets(Some(twice)),
    ] {
        assert_eq!(pair.call(1, &request).error_code, InvalidRequest.code(), "{request:?}");
    }
    pair.call(1, &describe(&[&a.group]));
}

pub fn a_task_moves_only_once_it_is_revoked(pair: &mut Pair) {
    let ([mut a, mut b], _) = application(pair, "g");
    beat(pair, &mut a);
    let (before, stale) =
        (a.clone(), |thread: &StreamThread, epoch| thread.acknowledgement().with_member_epoch(epoch));
    beat(pair, &mut b);
    send(pair, &mut a, StreamThread::heartbeat);
    send(pair, &mut a, |_| before.acknowledgement());
    beat(pair, &mut b);
    assert_eq!([a.task_counts(), b.task_counts()], [(2, 0), (0, 0)]);
    pair.restart_subject(Restart::Killed);
    assert_eq!(settle(pair, [&mut a, &mut b]), [(2, 0), (2, 0)]);

    // Only a member that missed the last answer, and claims nothing more than it has, may use its previous epoch.
    for request in [stale(&a, a.epoch + 1), before.acknowledgement(), before.heartbeat(), stale(&a, 1)] {
        assert_eq!(pair.call(1, &request).error_code, FencedMemberEpoch.code());
    }
    assert_eq!(pair.call(1, &stale(&a, before.epoch)).error_code, 0);
    pair.call(1, &b.leave());
    pair.call(1, &describe(&[&a.group]));
    assert_eq!(settle(pair, [&mut a]), [(4, 0)]);
    send(pair, &mut a, |a| a.heartbeat().with_rebalance_timeout_ms(77_000));
}

pub fn standby_tasks_change_roles_in_place(pair: &mut Pair) {
    let ([mut a, mut b], _) = application(pair, "g");
    configure(pair, &a.group, "streams.num.standby.replicas", "1");
    assert_eq!(settle(pair, [&mut a]), [(4, 0)]);
    assert_eq!(settle(pair, [&mut b, &mut a]), [(2, 2), (2, 2)]);
    configure(pair, &a.group, "streams.num.standby.replicas", "0");
    assert_eq!(settle(pair, [&mut a, &mut b]), [(2, 0), (2, 0)]);
    configure(pair, &a.group, "streams.num.standby.replicas", "2");
    assert_eq!(settle(pair, [&mut a, &mut b]), [(2, 2), (2, 2)]);
    pair.call(1, &a.leave());
    assert_eq!(settle(pair, [&mut b]), [(4, 0)]);

    // The threads of one process share their state, so neither is a standby for the other.
    (a.epoch, a.process_id) = (0, b.process_id.clone());
    assert_eq!(settle(pair, [&mut a, &mut b]), [(2, 0), (2, 0)]);
}

pub fn a_task_returns_to_the_member_with_its_state(pair: &mut Pair) {
    let ([mut a, mut b], source) = application(pair, "g");
    // Nothing is assigned while the topic is missing, so both members can report their state first.
    pair.call(5, &topics::delete(5, &[&source.name]));
    for (thread, partitions) in [(&mut a, [0, 3]), (&mut b, [1, 2])] {
        let offset = TaskOffset::default().with_subtopology_id(text("0")).with_offset(5);
        let offsets = partitions.map(|partition| offset.clone().with_partition(partition));
        beat(pair, thread);
        send(pair, thread, |thread| thread.heartbeat().with_task_offsets(Some(offsets.into())));
    }
    Topic::create(pair, "g-source", 4, &[]);
    settle(pair, [&mut a, &mut b]);
    assert_eq!([a.active, b.active], [[tasks("0", &[0, 3])], [tasks("0", &[1, 2])]]);
}

pub fn the_first_assignment_waits_for_the_initial_delay(pair: &mut Pair) {
    let ([mut a, mut b], _) = application(pair, "g");
    beat(pair, &mut a);
    pair.call(1, &a.leave());
    configure(pair, &a.group, "streams.initial.rebalance.delay.ms", "200");
    let (answer, request) = (pair.call(1, &b.join()), describe(&[&b.group]));
    assert_eq!(status_codes(&answer), [ASSIGNMENT_DELAYED]);
    b.take_in(&answer);
    pair.wait_until("the delay to end", |broker| {
        &*broker.call(1, &request).groups[0].group_state == "Reconciling"
    });
    assert_eq!(settle(pair, [&mut b]), [(4, 0)]);
}

pub fn settings_reach_the_members(pair: &mut Pair) {
    let ([mut a, mut b], _) = application(pair, "g");
    for (name, value) in [
        ("streams.heartbeat.interval.ms", "7000"),
        ("streams.assignment.interval.ms", "15000"),
        ("streams.task.offset.interval.ms", "20000"),
        ("streams.acceptable.recovery.lag", "5"),
        ("streams.rack.aware.assignment.tags", "zone,row"),
    ] {
        configure(pair, &a.group, name, value);
    }
    assert_eq!(beat(pair, &mut a), [MISSING_CLIENT_TAGS]);
    assert_eq!(status_codes(&pair.call(0, &a.heartbeat())), [0; 0]);
    let tagged = b.join().with_client_tags(Some(vec![key_value("zone", "z"), key_value("row", "r")]));
    assert_eq!(status_codes(&pair.call(1, &tagged)), [ASSIGNMENT_DELAYED]);
    pair.call(1, &b.leave());
    configure(pair, &a.group, "streams.assignment.interval.ms", "0");
    assert_eq!(settle(pair, [&mut b, &mut a]), [(2, 0), (2, 0)]);
}

pub fn slow_and_silent_members_are_removed(pair: &mut Pair) {
    let ([mut a, mut b], _) = application(pair, "g");
    let request = describe(&[&a.group]);
    let wait_for_members = |pair: &mut Pair, count| {
        pair.wait_until("a member to be removed", |broker| {
            broker.call(1, &request).groups[0].members.len() == count
        });
        pair.call(1, &request);
    };
    send(pair, &mut a, |a| a.join().with_rebalance_timeout_ms(200));
    beat(pair, &mut b);
    pair.call(1, &a.heartbeat());
    wait_for_members(pair, 1);
    assert_eq!(pair.call(1, &a.heartbeat()).error_code, UnknownMemberId.code());

    configure(pair, &b.group, "streams.session.timeout.ms", "1000");
    pair.call(1, &b.heartbeat());
    wait_for_members(pair, 0);
}

pub fn a_static_member_keeps_its_tasks(pair: &mut Pair) {
    let ([mut a, mut b], source) = application(pair, "g");
    a.instance_id = Some("host".into());
    settle(pair, [&mut a, &mut b]);
    let mut successor = StreamThread { id: "a2".into(), epoch: 0, ..a.clone() };
    assert_eq!(pair.call(1, &successor.join()).error_code, UnreleasedInstanceId.code());
    assert_eq!(pair.call(1, &a.join()).error_code, UnreleasedInstanceId.code());
    for request in [a.heartbeat(), a.leave()] {
        assert_eq!(
            pair.call(1, &request.clone().with_member_id(text("b"))).error_code,
            FencedInstanceId.code()
        );
        assert_eq!(
            pair.call(1, &request.with_instance_id(Some(text("x")))).error_code,
            UnknownMemberId.code()
        );
    }
    send(pair, &mut a.clone(), |a| a.heartbeat().with_member_epoch(STEP_OUT));
    assert_eq!(pair.call(1, &a.heartbeat()).error_code, FencedMemberEpoch.code());
    beat(pair, &mut successor);
    assert_eq!((successor.epoch, &successor.active), (a.epoch, &a.active));
    pair.call(9, &as_member(&successor).with_generation(1).commit(&[(&source, 0, 1)]));

    // A new process is a reason to assign again.
    send(pair, &mut successor.clone(), |it| it.heartbeat().with_member_epoch(STEP_OUT));
    (a.epoch, a.process_id) = (0, "another".into());
    assert_eq!(settle(pair, [&mut a, &mut b]), [(2, 0), (2, 0)]);
    assert!(a.epoch > successor.epoch);
    send(pair, &mut a, StreamThread::leave);
}

/// The member that had the id is gone without a new assignment, so its two tasks stay without an owner, as on Kafka.
pub fn a_static_member_that_returns_under_another_members_id_replaces_it(pair: &mut Pair) {
    let ([mut a, mut b], _) = application(pair, "g");
    a.instance_id = Some("host".into());
    settle(pair, [&mut a, &mut b]);
    send(pair, &mut a.clone(), |a| a.heartbeat().with_member_epoch(STEP_OUT));

    let mut successor = StreamThread { id: b.id.clone(), epoch: 0, ..a };
    assert_eq!(settle(pair, [&mut successor]), [(2, 0)]);
}

pub fn endpoints_follow_the_tasks(pair: &mut Pair) {
    let ([mut a, mut b], _) = application(pair, "g");
    configure(pair, &a.group, "streams.num.standby.replicas", "1");
    let small = Topic::create(pair, "small", 1, &[]);
    a.topology.subtopologies[0].source_topics.push(text(&small.name));
    (a.port, b.port, b.topology) = (Some(1), Some(2), a.topology.clone());
    settle(pair, [&mut a, &mut b]);
    let answer = pair.call(1, &a.heartbeat().with_endpoint_information_epoch(-1));
    assert_eq!(answer.partitions_by_user_endpoint.unwrap().len(), 2);
    assert_eq!(pair.call(1, &a.heartbeat()).partitions_by_user_endpoint, None);

    b.port = None;
    send(pair, &mut b, StreamThread::join);
    settle(pair, [&mut a, &mut b]);
}

pub fn a_shutdown_request_stands_until_the_group_is_empty(pair: &mut Pair) {
    let ([mut a, mut b], _) = application(pair, "g");
    settle(pair, [&mut a, &mut b]);
    assert_eq!(send(pair, &mut a, |a| a.heartbeat().with_shutdown_application(true)), [SHUTDOWN_APPLICATION]);
    pair.call(1, &a.leave());
    assert_eq!(beat(pair, &mut b), [SHUTDOWN_APPLICATION]);
    pair.call(1, &b.leave());
    assert_eq!(send(pair, &mut a, StreamThread::join), [0; 0]);
    pair.call(1, &b.leave().with_shutdown_application(true));
    assert_eq!(beat(pair, &mut a), [SHUTDOWN_APPLICATION]);
}

pub fn the_first_topology_stays(pair: &mut Pair) {
    let ([mut a, mut b], source) = application(pair, "g");
    let other =
        |epoch| -> Option<Topology> { Some(topology([subtopology("0", &[&source.name])]).with_epoch(epoch)) };
    a.topology.epoch = 2;
    beat(pair, &mut a);
    for topology in [other(2), other(3), Some(a.topology.clone().with_epoch(3))] {
        assert_eq!(pair.call(1, &b.join().with_topology(topology)).error_code, InvalidRequest.code());
    }
    assert_eq!(send(pair, &mut b, |b| b.join().with_topology(other(1))), [STALE_TOPOLOGY]);
    assert_eq!(settle(pair, [&mut a, &mut b]), [(2, 0), (2, 0)]);
    pair.call(1, &a.leave());
    pair.call(1, &b.leave());
    assert_eq!(pair.call(1, &b.join().with_topology(other(3))).error_code, InvalidRequest.code());
    assert_eq!(pair.call(2, &groups::delete(&[&a.group])).results[0].error_code, 0);
    send(pair, &mut b, |b| b.join().with_topology(other(3)));
}

pub fn who_may_commit_and_fetch(pair: &mut Pair) {
    let ([mut a, mut b], source) = application(pair, "g");
    let (other, mut producer) =
        (Topic::create(pair, "other", 1, &[]), Producer::start(pair, "p", Flow::Version2));
    beat(pair, &mut a);
    let first_epoch = a.epoch;
    settle(pair, [&mut b, &mut a]);
    let nobody = Member::new(&a.group, "tool");
    for caller in [
        as_member(&a),
        as_member(&a).with_generation(first_epoch),
        as_member(&b).with_generation(first_epoch),
        as_member(&a).with_generation(a.epoch + 1),
        as_member(&a).with_id("stranger"),
        nobody.clone(),
    ] {
        for offset in [(&source, 0, 1), (&source, 3, 2), (&other, 0, 3)] {
            pair.call(9, &caller.commit(&[offset]));
            producer.send_offsets(pair, &caller, &[offset]);
        }
        pair.call(8, &caller.commit(&[(&source, 1, 4)]));
        let mut fetch = groups::fetch_offsets(9, &[&a.group], None);
        fetch.groups[0].member_id = Some(text(&caller.id)).filter(|_| caller.generation >= 0);
        fetch.groups[0].member_epoch = caller.generation;
        pair.call(9, &fetch);
    }
    producer.finish(pair, ABORT);

    let delete = groups::delete_offsets(&a.group, &[(&source, 0), (&other, 0)]);
    pair.call(0, &delete);
    assert_eq!(pair.call(2, &groups::delete(&[&a.group])).results[0].error_code, NonEmptyGroup.code());
    pair.call(1, &a.leave());
    pair.call(1, &b.leave());
    pair.call(0, &delete);
    pair.call(9, &nobody.commit(&[(&source, 2, 5)]));
    pair.restart_subject(Restart::Killed);
    pair.call(9, &groups::fetch_offsets(9, &[&a.group], None));
    pair.call(2, &groups::delete(&[&a.group]));
    assert_eq!(pair.call(9, &groups::fetch_offsets(9, &[&a.group], None)).groups[0].topics, []);
}

pub fn only_an_empty_classic_group_turns_into_one_and_back(pair: &mut Pair) {
    let ([mut a, _], source) = application(pair, "g");
    let (group, mut classic) = (a.group.clone(), Member::new(&a.group, "classic"));
    let look = |pair: &mut Pair| {
        pair.call(5, &ListGroupsRequest::default());
        pair.call(5, &ListGroupsRequest::default().with_types_filter(texts(&["Streams"])));
        pair.call(1, &describe(&[&group]));
        pair.call(1, &consumers::describe(&[&group]));
        pair.call(1, &share_members::describe(&[&group]));
        pair.call(5, &groups::describe(&[&group]));
        pair.call(6, &groups::describe(&[&group]));
        assert_eq!(pair.call(9, &groups::fetch_offsets(9, &[&group], None)).groups[0].topics.len(), 1);
    };
    pair.call(9, &classic.commit(&[(&source, 0, 7)]));
    classic.join_now(pair, 9);
    assert_eq!(pair.call(1, &a.join()).error_code, GroupIdNotFound.code());
    pair.call(5, &classic.leave(5));
    assert_eq!(pair.call(1, &a.heartbeat().with_member_epoch(1)).error_code, GroupIdNotFound.code());
    beat(pair, &mut a);
    pair.restart_subject(Restart::Killed);
    beat(pair, &mut a);
    look(pair);

    assert_eq!(
        pair.call(9, &Member::new(&group, "late").join()).error_code,
        InconsistentGroupProtocol.code()
    );
    pair.call(5, &as_member(&a).sync(&[]));
    pair.call(4, &as_member(&a).heartbeat());
    pair.call(5, &as_member(&a).leave(5));
    pair.call(1, &a.leave());
    assert_eq!(
        pair.call(1, &Consumer::new(&group, "c", &[&source]).join()).error_code,
        GroupIdNotFound.code()
    );
    assert_eq!(
        pair.call(1, &share_members::subscribe(&group, "s", 0, &[&source])).error_code,
        GroupIdNotFound.code()
    );
    look(pair);

    let mut classic = Member::new(&group, "classic");
    classic.join_now(pair, 9);
    pair.call(5, &classic.leave(5));
    pair.restart_subject(Restart::Killed);
    look(pair);

    let consumer = Consumer::new(&pair.name("consumers"), "c", &[&source]);
    pair.call(1, &consumer.join());
    pair.call(1, &consumer.leave(consumers::LEAVE));
    assert_eq!(
        pair.call(1, &a.join().with_group_id(text(&consumer.group))).error_code,
        GroupIdNotFound.code()
    );
}

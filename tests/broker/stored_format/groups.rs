//! Stored consumer, share and streams groups.

use testkit::Ottla;
use testkit::batch::Batch;
use testkit::protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerGroupHeartbeatRequest, ShareGroupDescribeRequest,
};
use testkit::requests::{self, FOREVER_MS, text};
use testkit::streams::{self, StreamThread};

use super::{FOREVER, check_story};
use crate::harness::numbered;
use crate::harness::sharer::{ACCEPT, RELEASE, Sharer};

/// A consumer group in mid-upgrade and in mid-revocation, and a share group with a hole in its window.
fn fill_groups(ottla: &Ottla) {
    let client = &mut ottla.client();
    client.create_topic("orders", 1, &[FOREVER]).unwrap();
    client.create_topic("invoices", 2, &[]).unwrap();
    numbered(4, 10)
        .into_iter()
        .for_each(|value| _ = client.produce("orders", 0, &Batch::of_values([value])).unwrap());

    let join = ConsumerGroupHeartbeatRequest::default()
        .with_group_id(text("billing"))
        .with_member_id(text("modern"))
        .with_instance_id(Some(text("host-1")))
        .with_rebalance_timeout_ms(FOREVER_MS)
        .with_subscribed_topic_regex(Some(text("inv.*")))
        .with_topic_partitions(Some(Vec::new()));
    let epoch = client.call(1, &join).member_epoch;
    let mut classic = requests::join("billing").with_protocol_type(text("consumer"));
    classic.protocols[0].metadata = b"\0\0\0\0\0\x01\0\x08invoices\xff\xff\xff\xff"[..].into();
    assert_eq!(client.call(3, &classic).error_code, 0);
    assert_eq!(client.call(1, &join.with_member_epoch(epoch).with_topic_partitions(None)).error_code, 0);

    client.set_group_setting("workers", "share.auto.offset.reset", "earliest").unwrap();
    let mut worker = Sharer::join(ottla, "first");
    worker.fetch(4);
    worker.acknowledge(0, 3, &[ACCEPT, RELEASE, ACCEPT, RELEASE]).unwrap();
}

pub(super) fn assert_groups_whole(ottla: &Ottla) {
    let client = &mut ottla.client();
    let group = client
        .call(1, &ConsumerGroupDescribeRequest::default().with_group_ids(vec![text("billing")]))
        .groups
        .remove(0);
    let mut members = Vec::from_iter(group.members.iter().map(|member| {
        let [held, target] = [&member.assignment, &member.target_assignment]
            .map(|it| it.topic_partitions.iter().map(|topic| topic.partitions.len()).sum::<usize>());
        (member.member_type, member.member_epoch, held, target, member.instance_id.as_deref())
    }));
    members.sort();
    assert_eq!(
        (&*group.group_state, members),
        ("Reconciling", vec![(0, 3, 0, 1, None), (1, 2, 2, 1, Some("host-1"))])
    );
    assert_eq!(client.group_setting("workers", "share.auto.offset.reset").as_deref(), Some("earliest"));
    let group = client
        .call(1, &ShareGroupDescribeRequest::default().with_group_ids(vec![text("workers")]))
        .groups
        .remove(0);
    assert_eq!(group.members[0].assignment.topic_partitions[0].topic_name.as_str(), "orders");
    assert_eq!(Sharer::join(ottla, "second").fetch(4), [(1, 1, 2), (3, 3, 2)]);
}

#[test]
fn format_1_with_consumer_and_share_groups_opens_whole() {
    check_story("format-1-groups", fill_groups, assert_groups_whole);
}

/// A streams group with standby tasks, whose first member has been told to give up two active ones.
fn fill_streams_group(ottla: &Ottla) {
    let client = &mut ottla.client();
    client.create_topic("words", 2, &[]).unwrap();
    client.set_group_setting("app", "streams.num.standby.replicas", "1").unwrap();
    let [mut first] = crate::streams::settled(ottla, ["first"]);
    let mut second = StreamThread { port: Some(8080), ..StreamThread::new("app", "second", &first.topology) };
    second.beat(client).unwrap();
    first.beat(client).unwrap();
}

fn assert_streams_group_whole(ottla: &Ottla) {
    let group = ottla.client().call(1, &streams::describe(&["app"])).groups.remove(0);
    let members = Vec::from_iter(group.members.iter().map(|member| {
        let (held, target) = (&member.assignment, &member.target_assignment);
        let counts = [&held.active_tasks, &held.standby_tasks, &target.active_tasks, &target.standby_tasks]
            .map(|lists| lists.iter().map(|list| list.partitions.len()).sum::<usize>());
        (member.member_epoch, counts, member.user_endpoint.as_ref().map(|endpoint| endpoint.port))
    }));
    assert_eq!(members, [(3, [2, 1, 2, 1], None), (4, [0, 1, 2, 1], Some(8080))]);
    let changelog = &group.topology.unwrap().subtopologies.unwrap()[1].state_changelog_topics[0];
    assert_eq!((&*group.group_state, &*changelog.topic_configs[0].value), ("Reconciling", "compact"));
}

#[test]
fn format_1_with_a_streams_group_opens_whole() {
    check_story("format-1-streams", fill_streams_group, assert_streams_group_whole);
}

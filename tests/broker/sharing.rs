//! Share groups: what is delivered, what wakes a waiting member, and what a crash keeps.

use std::fs;
use std::os::unix::fs::FileExt;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::share_fetch_request::FetchPartition;
use kafka_protocol::messages::{
    CreatePartitionsRequest, DeleteGroupsRequest, ShareFetchRequest, ShareGroupDescribeRequest,
    ShareGroupHeartbeatRequest,
};
use testkit::acls::exactly;
use testkit::batch::{Batch, Codec, Record};
use testkit::requests::{BY_NAME, FOREVER_MS, metadata, text};
use testkit::{Client, Ottla, wait_for, wait_until};

use crate::harness::files::{files_of, partition_folder};
use crate::harness::sharer::{
    ACCEPT, GAP, REJECT, RELEASE, Sharer, acquired, set_group_settings, start_offsets,
};
#[cfg(target_os = "linux")]
use crate::harness::syncs::Syncs;
use crate::harness::transactional::Transactional;
use crate::harness::{HOUR_MS, noise, now_ms, numbered, park, start, write};

const ONE_SHARD: &str = "--set share.coordinator.state.topic.num.partitions=1";
const DEAD_LETTERS: [(&str, &str); 2] = [
    ("errors.deadletterqueue.topic.name", "dlq.orders"),
    ("errors.deadletterqueue.copy.record.enable", "true"),
];
const TAKES_DEAD_LETTERS: (&str, &str) = ("errors.deadletterqueue.group.enable", "true");

/// A broker whose group `workers` has these settings, and starts at the earliest record.
fn start_sharing(args: &str, settings: &[(&str, &str)]) -> (Ottla, Client) {
    let ottla = start(&format!("{ONE_SHARD} {args}"));
    let mut client = ottla.client();
    set_group_settings(&mut client, &[&[("share.auto.offset.reset", "earliest")], settings].concat());
    (ottla, client)
}

/// Each as its value, then its headers' values.
fn dead_letters(client: &mut Client, count: usize) -> Vec<String> {
    let spell = |(_, record): (i64, Record)| {
        let parts = [record.value].into_iter().chain(record.headers.into_iter().map(|(_, value)| value));
        Vec::from_iter(parts.map(|part| part.unwrap_or_default().escape_ascii().to_string())).join("|")
    };
    let letters = wait_for("the dead letters", || {
        client.read_records("dlq.orders", 0).ok().filter(|letters| letters.len() >= count)
    });
    letters.into_iter().map(spell).collect()
}

/// The value that a metric has for partition 0 of `orders` in the group `workers`.
fn metric(ottla: &Ottla, name: &str) -> Option<i64> {
    let series = format!(r#"{name}{{group="workers",topic="orders",partition="0"}} "#);
    ottla.http().get("/metrics").text.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok())
}

/// Has a member fetch and reject the records up to this offset.
fn reject_up_to(ottla: &Ottla, last: i64) {
    let mut member = Sharer::join(ottla, "a");
    let first = member.fetch(100)[0].0;
    member.acknowledge(first, last, &[REJECT]).unwrap();
}

#[test]
fn a_member_gets_just_the_batches_that_it_acquired() {
    let (ottla, mut client) = start_sharing("--topic orders", &[]);
    let values = [noise(10), noise(100_000), noise(20)];
    write(&mut client, "orders", &values);
    let mut member = Sharer::join(&ottla, "a");
    for (offset, value) in (0..).zip(values) {
        let request = member.fetch_request(1);
        let records = member.client.call(1, &request).responses.remove(0).partitions.remove(0).records;
        let batches = Batch::decode_all(records.unwrap());
        assert_eq!(Vec::from_iter(batches.iter().map(|batch| batch.base_offset)), [offset]);
        assert_eq!(batches[0].records[0].value, Some(value.into()));
    }
}

#[test]
fn a_kill_keeps_verdicts_and_delivery_counts_and_frees_what_was_held() {
    let (mut ottla, mut client) = start_sharing("--topic orders", &[]);
    write(&mut client, "orders", &numbered(6, 10));
    let mut member = Sharer::join(&ottla, "a");
    assert_eq!(member.fetch(10), [(0, 5, 1)]);
    member.acknowledge(0, 0, &[ACCEPT]).unwrap();
    member.acknowledge(2, 4, &[ACCEPT, RELEASE, REJECT]).unwrap();

    ottla.kill();
    ottla.restart();

    assert_eq!(Sharer::join(&ottla, "b").fetch(10), [(1, 1, 1), (3, 3, 2), (5, 5, 1)]);
}

#[test]
fn when_a_log_has_lost_its_tail_new_records_at_accepted_offsets_are_delivered() {
    let (mut ottla, mut client) = start_sharing("--topic orders", &[]);
    write(&mut client, "orders", &["lost"]);
    let mut member = Sharer::join(&ottla, "a");
    member.fetch(1);
    member.acknowledge(0, 0, &[ACCEPT]).unwrap();

    ottla.kill();
    fs::File::options()
        .write(true)
        .open(&files_of(&ottla, "orders-0", "log")[0])
        .unwrap()
        .set_len(30)
        .unwrap();
    ottla.restart();

    write(&mut ottla.client(), "orders", &["new"]);
    assert_eq!(Sharer::join(&ottla, "b").fetch(1), [(0, 0, 1)]);
}

#[test]
fn a_member_whose_state_a_crash_took_can_fetch_without_joining_again() {
    let (mut ottla, mut client) = start_sharing("--topic orders", &[]);
    write(&mut client, "orders", &["order"]);
    let mut member = Sharer::join(&ottla, "a");

    ottla.kill();
    fs::remove_dir_all(partition_folder(&ottla, "__share_group_state-0")).unwrap();
    ottla.restart();

    member.client = ottla.client();
    assert_eq!(member.fetch(1), [(0, 0, 1)]);
}

#[test]
fn the_latest_offset_is_chosen_once_and_later_partitions_start_at_zero() {
    let mut ottla = start("--topic orders");
    let mut client = ottla.client();
    write(&mut client, "orders", &["before"]);
    assert_eq!(Sharer::join(&ottla, "a").fetch(10), []);
    write(&mut client, "orders", &["after"]);
    let grown =
        CreatePartitionsTopic::default().with_name(text("orders")).with_count(2).with_assignments(None);
    assert_eq!(
        client.call(3, &CreatePartitionsRequest::default().with_topics(vec![grown])).results[0].error_code,
        0
    );

    ottla.kill();
    ottla.restart();

    assert_eq!(Sharer::join(&ottla, "b").fetch(10), [(1, 1, 1)]);
    assert_eq!(start_offsets(&mut ottla.client()), [1, 0]);
}

#[test]
fn a_waiting_member_wakes_on_an_append_a_release_a_hang_up_and_an_open_window() {
    let (ottla, mut client) = start_sharing(
        "--topic orders --set group.share.max.record.lock.duration.ms=3600000",
        &[("share.partition.max.record.locks", "100"), ("share.record.lock.duration.ms", "3600000")],
    );
    let (mut first, mut second) = (Sharer::join(&ottla, "a"), Sharer::join(&ottla, "b"));
    let hundred = Batch::of_values(numbered(100, 10));
    assert_eq!(first.fetch_during(|| _ = client.produce("orders", 0, &hundred).unwrap()), [(0, 99, 1)]);
    assert_eq!(second.fetch_during(|| first.acknowledge(0, 9, &[RELEASE]).unwrap()), [(0, 9, 2)]);
    assert_eq!(second.fetch_during(|| drop(first)), [(10, 99, 2)]);

    write(&mut client, "orders", &["beyond the window"]);
    let mut third = Sharer::join(&ottla, "c");
    assert_eq!(third.fetch(10), []);
    assert_eq!(third.fetch_during(|| second.acknowledge(0, 0, &[ACCEPT]).unwrap()), [(100, 100, 1)]);
}

#[test]
fn a_fetch_acquires_nothing_while_it_waits_for_its_minimum_of_bytes() {
    let (ottla, mut client) = start_sharing("--topic orders", &[]);
    write(&mut client, "orders", &["small"]);
    let mut member = Sharer::join(&ottla, "a");
    let request = member.fetch_request(10).with_min_bytes(1000).with_max_wait_ms(FOREVER_MS);
    let id = park(&mut member.client, 1, &request);
    wait_until("the fetch to have looked", || start_offsets(&mut client) == [0]);
    write(&mut client, "orders", &[noise(1000)]);

    assert_eq!(acquired(&member.client.receive::<ShareFetchRequest>(1, id).unwrap()), Ok(vec![(0, 1, 1)]));
}

#[test]
fn a_lock_that_runs_out_wakes_a_waiting_member_and_its_holder_comes_too_late() {
    let (ottla, mut client) = start_sharing(
        "--topic orders --set group.share.min.record.lock.duration.ms=1000",
        &[("share.record.lock.duration.ms", "1000")],
    );
    write(&mut client, "orders", &["order"]);
    let (mut slow, mut next) = (Sharer::join(&ottla, "a"), Sharer::join(&ottla, "b"));
    assert_eq!(slow.fetch(1), [(0, 0, 1)]);
    assert_eq!(next.fetch_during(|| {}), [(0, 0, 2)]);
    assert_eq!(slow.acknowledge(0, 0, &[ACCEPT]), Err(ResponseError::InvalidRecordState));
}

#[test]
fn partitions_take_turns_whichever_epochs_the_fetches_have() {
    let (ottla, mut client) = start_sharing("", &[]);
    client.create_topic("orders", 2, &[]).unwrap();
    for partition in [0, 1].repeat(4) {
        client.produce("orders", partition, &Batch::of_values(["order"])).unwrap();
    }
    let mut member = Sharer::join(&ottla, "a");
    let mut fetch = |max_records| {
        let mut request = member.fetch_request(max_records);
        request.topics[0].partitions.push(FetchPartition::default().with_partition_index(1));
        let partitions = member.client.call(1, &request).responses.into_iter().flat_map(|it| it.partitions);
        Vec::from_iter(partitions.filter(|it| !it.acquired_records.is_empty()).map(|it| it.partition_index))
    };
    // Every other epoch takes nothing, like that of an acknowledgement.
    assert_eq!([0, 1, 0, 1, 0, 1, 0, 1].map(&mut fetch).concat(), [0, 1, 0, 1]);
}

#[test]
fn members_that_start_together_divide_the_work_that_is_waiting() {
    let (ottla, mut client) = start_sharing("--topic orders:4", &[]);
    write(&mut client, "orders", &["order"]);
    client.find_coordinator("workers").unwrap();
    let join = |name: &str| {
        ShareGroupHeartbeatRequest::default()
            .with_group_id(text("workers"))
            .with_member_id(text(name))
            .with_subscribed_topic_names(Some(vec![text("orders")]))
    };
    let (mut first, mut second) = (ottla.client(), ottla.client());
    let first_id = first.send(1, &join("a")).unwrap();
    let describe = ShareGroupDescribeRequest::default().with_group_ids(vec![text("workers")]);
    wait_until("the first to be a member", || client.call(1, &describe).groups[0].members.len() == 1);
    let second_answer = second.call(1, &join("b"));
    let first_answer = first.receive::<ShareGroupHeartbeatRequest>(1, first_id).unwrap();

    let mut given = [first_answer, second_answer]
        .map(|answer| answer.assignment.unwrap().topic_partitions.remove(0).partitions);
    given.sort();
    assert_eq!(given, [[0, 1], [2, 3]]);
}

#[test]
fn sessions_are_limited_and_a_closed_connection_gives_up_its_place() {
    let (ottla, _) = start_sharing("--topic orders --set group.share.max.share.sessions=1", &[]);
    let mut first = Sharer::join(&ottla, "a");
    first.fetch(1);
    assert_eq!(Sharer::join(&ottla, "b").try_fetch(1), Err(ResponseError::ShareSessionLimitReached));
    drop(first);
    wait_until("the place to be free", || Sharer::join(&ottla, "b").try_fetch(1).is_ok());
}

#[test]
fn deleted_records_are_passed_over_even_in_flight() {
    let (ottla, mut client) = start_sharing("--topic orders", &[]);
    write(&mut client, "orders", &numbered(6, 10));
    let mut member = Sharer::join(&ottla, "a");
    assert_eq!(member.fetch(2), [(0, 1, 1)]);
    member.acknowledge(0, 0, &[RELEASE]).unwrap();
    client.delete_records("orders", 0, 4).unwrap();

    assert_eq!(member.fetch(10), [(4, 5, 1)]);
    assert_eq!(member.acknowledge(1, 1, &[ACCEPT]), Ok(()));
    assert_eq!(start_offsets(&mut client), [4]);
}

#[test]
fn records_that_compaction_removed_do_not_hold_the_start_back() {
    let (ottla, mut client) = start_sharing("--set log.cleaner.backoff.ms=5", &[]);
    let settings =
        [("cleanup.policy", "compact"), ("segment.ms", "3600000"), ("min.cleanable.dirty.ratio", "0")];
    client.create_topic("orders", 1, &settings).unwrap();
    let put = |client: &mut Client, key: &str, hours_ago: i64| {
        let batch = Batch::new([Record::keyed(key, "value")]).at(now_ms() - hours_ago * HOUR_MS);
        client.produce("orders", 0, &batch).unwrap();
    };
    ["a", "a", "b", "a", "a"].iter().for_each(|key| put(&mut client, key, 10));
    let mut member = Sharer::join(&ottla, "a");
    assert_eq!(member.fetch(1), [(0, 0, 1)]);
    member.acknowledge(0, 0, &[RELEASE]).unwrap();
    put(&mut client, "c", 5);
    wait_until("compaction", || client.read_records("orders", 0).unwrap().len() == 3);

    // A fetch reads from one segment.
    assert_eq!([member.fetch(10), member.fetch(10)], [[(2, 4, 1)], [(5, 5, 1)]]);
    member.acknowledge(2, 5, &[ACCEPT, GAP, ACCEPT, ACCEPT]).unwrap();
    assert_eq!(start_offsets(&mut client), [6]);
}

#[test]
fn a_group_that_reads_committed_records_gets_no_open_or_aborted_ones() {
    let (ottla, mut client) = start_sharing("--topic orders", &[("share.isolation.level", "read_committed")]);
    let mut producer = Transactional::init(&mut client, "billing", 600_000);
    let mut member = Sharer::join(&ottla, "a");
    producer.write(&mut client, "orders", "aborted").unwrap();
    write(&mut client, "orders", &["plain"]);
    assert_eq!(member.fetch(10), []);
    producer.end(&mut client, false).unwrap();
    producer.write(&mut client, "orders", "committed").unwrap();
    producer.end(&mut client, true).unwrap();

    assert_eq!(member.fetch(10), [(1, 4, 1)]);
    member.acknowledge(1, 4, &[ACCEPT, GAP, ACCEPT, GAP]).unwrap();
    assert_eq!(start_offsets(&mut client), [5]);
}

#[test]
fn rejected_and_spent_records_go_to_a_dead_letter_topic_that_is_made_for_them() {
    let (ottla, mut client) = start_sharing(
        "--topic orders --set errors.deadletterqueue.auto.create.topics.enable=true --set group.share.delivery.count.limit=2",
        &DEAD_LETTERS,
    );
    client
        .produce("orders", 0, &Batch { codec: Codec::Zstd, ..Batch::of_values(["good", "bad", "hard"]) })
        .unwrap();
    let mut member = Sharer::join(&ottla, "a");
    member.fetch(10);
    member.acknowledge(0, 2, &[ACCEPT, REJECT, RELEASE]).unwrap();
    assert_eq!(member.fetch(10), [(2, 2, 2)]);
    member.acknowledge(2, 2, &[RELEASE]).unwrap();

    let expected = [
        "bad|orders|0|1|workers|1|Offset rejected by client.",
        "hard|orders|0|2|workers|2|Offset delivery count exceeded the threshold.",
    ];
    assert_eq!(dead_letters(&mut client, 2), expected);
    wait_until("the start to move", || start_offsets(&mut client) == [3]);
    assert!(
        ottla.http().get("/metrics").text.contains("ottla_topic_records_in_total{topic=\"dlq.orders\"} 2\n")
    );
}

#[test]
fn dead_letters_are_divided_to_fit_their_topic_and_one_too_large_keeps_its_headers() {
    let (ottla, mut client) = start_sharing("--topic orders", &DEAD_LETTERS);
    client.create_topic("dlq.orders", 1, &[TAKES_DEAD_LETTERS, ("max.message.bytes", "1000")]).unwrap();
    write(&mut client, "orders", &["a".repeat(500), "b".repeat(1000), "c".repeat(500)]);
    let mut member = Sharer::join(&ottla, "a");
    member.fetch(10);
    member.acknowledge(0, 2, &[REJECT]).unwrap();

    let sizes = Vec::from_iter(dead_letters(&mut client, 3).iter().map(|letter| letter.find('|').unwrap()));
    assert_eq!(sizes, [500, 0, 500]);
    ottla.wait_for_log(&["a dead letter without its record"]);
}

#[test]
fn a_record_that_compression_enlarges_past_the_limit_gets_its_headers_there() {
    let (ottla, mut client) = start_sharing("--topic orders", &DEAD_LETTERS);
    client.create_topic("dlq.orders", 1, &[TAKES_DEAD_LETTERS, ("compression.type", "snappy")]).unwrap();
    write(&mut client, "orders", &[b"before".to_vec(), noise(1_048_200), b"after".to_vec()]);
    reject_up_to(&ottla, 2);

    let letters = dead_letters(&mut client, 3);
    let expected = [("before", 0), ("", 1), ("after", 2)]
        .map(|(value, offset)| format!("{value}|orders|0|{offset}|workers|1|Offset rejected by client."));
    assert_eq!(letters, expected);
    assert_eq!(metric(&ottla, "ottla_dead_letters_dropped_total"), None);
}

#[test]
fn records_that_fit_alone_keep_their_copies_when_compression_enlarges_their_batch() {
    let (ottla, mut client) = start_sharing("--topic orders", &DEAD_LETTERS);
    client.create_topic("dlq.orders", 1, &[TAKES_DEAD_LETTERS, ("compression.type", "snappy")]).unwrap();
    let values = noise(2 * 524_010);
    let values = Vec::from_iter(values.chunks(524_010));
    write(&mut client, "orders", &values);
    reject_up_to(&ottla, 1);

    dead_letters(&mut client, 2);
    let letters = client.read_records("dlq.orders", 0).unwrap();
    assert!(letters.iter().map(|(_, letter)| letter.value.as_deref()).eq(values.into_iter().map(Some)));
}

#[test]
fn a_compacted_topic_gets_the_key_of_a_record_that_is_too_large_for_it() {
    let (ottla, mut client) = start_sharing("--topic orders", &DEAD_LETTERS);
    let settings = [TAKES_DEAD_LETTERS, ("cleanup.policy", "compact"), ("max.message.bytes", "1000")];
    client.create_topic("dlq.orders", 1, &settings).unwrap();
    client.produce("orders", 0, &Batch::new([Record::keyed("key", noise(2000))])).unwrap();
    reject_up_to(&ottla, 0);

    assert_eq!(dead_letters(&mut client, 1), ["|orders|0|0|workers|1|Offset rejected by client."]);
    assert_eq!(client.read_records("dlq.orders", 0).unwrap()[0].1.key, Some("key".into()));
    // Sent again as it is, this letter would be a tombstone for that key.
    let page = ottla.http().get("/console/topics/dlq.orders/record?partition=0&offset=0").text;
    assert!(page.contains("send the original again") && !page.contains("Resend"), "{page}");
}

#[test]
fn a_topic_that_stamps_its_own_time_takes_dead_letters() {
    let (ottla, mut client) = start_sharing("--topic orders", &DEAD_LETTERS);
    client
        .create_topic("dlq.orders", 1, &[TAKES_DEAD_LETTERS, ("message.timestamp.type", "LogAppendTime")])
        .unwrap();
    write(&mut client, "orders", &["tea"]);
    reject_up_to(&ottla, 0);

    assert_eq!(dead_letters(&mut client, 1), ["tea|orders|0|0|workers|1|Offset rejected by client."]);
}

#[test]
fn a_record_that_is_larger_than_a_segment_gets_its_headers_there() {
    let (ottla, mut client) = start_sharing("", &DEAD_LETTERS);
    let takes_large = ("max.message.bytes", "3000000");
    client.create_topic("orders", 1, &[takes_large]).unwrap();
    client
        .create_topic("dlq.orders", 1, &[TAKES_DEAD_LETTERS, takes_large, ("segment.bytes", "1048576")])
        .unwrap();
    write(&mut client, "orders", &[noise(2_000_000)]);
    reject_up_to(&ottla, 0);

    assert_eq!(dead_letters(&mut client, 1), ["|orders|0|0|workers|1|Offset rejected by client."]);
}

#[test]
fn a_record_that_the_schemas_refuse_costs_only_its_own_letter() {
    let (ottla, mut client) = start_sharing("--topic orders", &DEAD_LETTERS);
    for subject in ["dlq.orders-key", "dlq.orders-value"] {
        let schema = serde_json::json!({"schema": "\"null\""});
        assert_eq!(ottla.http().post(&format!("/subjects/{subject}/versions"), &schema).status, 200);
    }
    let settings = [
        TAKES_DEAD_LETTERS,
        ("cleanup.policy", "compact"),
        ("confluent.key.schema.validation", "true"),
        ("confluent.value.schema.validation", "true"),
    ];
    client.create_topic("dlq.orders", 1, &settings).unwrap();
    let (good, bad) = ("\0\0\0\0\x01", "no id");
    let records =
        [(good, good), (good, bad), (bad, good), (good, good)].map(|(key, value)| Record::keyed(key, value));
    client.produce("orders", 0, &Batch::new(records)).unwrap();
    reject_up_to(&ottla, 3);

    let copy = good.as_bytes().escape_ascii().to_string();
    let expected = [(copy.as_str(), 0), ("", 1), (&copy, 3)]
        .map(|(value, offset)| format!("{value}|orders|0|{offset}|workers|1|Offset rejected by client."));
    assert_eq!(dead_letters(&mut client, 3), expected);
    assert_eq!(metric(&ottla, "ottla_dead_letter_dropped_offset"), Some(2));
}

#[test]
fn a_finding_and_the_metrics_say_where_the_records_of_dropped_letters_are() {
    let (ottla, mut client) = start_sharing("--topic orders", &DEAD_LETTERS);
    write(&mut client, "orders", &numbered(5, 10));
    let mut member = Sharer::join(&ottla, "a");
    member.fetch(10);
    member.acknowledge(0, 4, &[REJECT, REJECT, ACCEPT, REJECT, ACCEPT]).unwrap();
    wait_until("the start to move", || start_offsets(&mut client) == [5]);

    assert_eq!(metric(&ottla, "ottla_dead_letters_dropped_total"), Some(3));
    assert_eq!(metric(&ottla, "ottla_dead_letter_dropped_offset"), Some(3));
    for path in ["/console/findings", "/console/group?id=workers"] {
        let page = ottla.http().get(path).text;
        assert!(page.contains("Group workers has dropped 3 dead letters"), "{page}");
        assert!(page.contains("orders, partition 0, at these offsets: 0 to 1, 3."), "{page}");
        assert!(page.contains("does not exist"), "{page}");
    }
    client.delete_records("orders", 0, 4).unwrap();
    assert!(!ottla.http().get("/console/findings").text.contains("has dropped"));
}

#[test]
fn a_letter_waits_until_there_is_room_to_create_its_topic() {
    let (ottla, mut client) = start_sharing(
        "--topic orders --set errors.deadletterqueue.auto.create.topics.enable=true --set ottla.max.partitions=60",
        &DEAD_LETTERS,
    );
    write(&mut client, "orders", &["bad"]);
    Sharer::join(&ottla, "a");
    let fillers = (0..).take_while(|number| client.create_topic(&format!("filler-{number}"), 1, &[]).is_ok());
    assert!(fillers.count() > 0);
    reject_up_to(&ottla, 0);
    wait_until("the letter to wait", || metric(&ottla, "ottla_dead_letter_waiting_offset") == Some(0));
    assert!(ottla.http().get("/console/findings").text.contains("Dead letters of group workers are waiting"));

    client.delete_topic("filler-0").unwrap();
    assert_eq!(dead_letters(&mut client, 1), ["bad|orders|0|0|workers|1|Offset rejected by client."]);
    wait_until("the wait to end", || metric(&ottla, "ottla_dead_letter_waiting_offset").is_none());
}

#[test]
fn letters_go_only_with_the_rights_of_those_who_set_them_up_also_from_a_later_topic_and_after_a_restart() {
    let mut ottla = start(
        "--topic orders --user admin:pw --user namer:pw --user copier:pw --set super.users=User:admin \
         --set authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    );
    let log_in = |ottla: &Ottla, user: &str| {
        let mut client = ottla.client();
        client.log_in("PLAIN", user, "pw");
        client
    };
    let mut admin = log_in(&ottla, "admin");
    admin.create_topic("dlq.orders", 1, &[TAKES_DEAD_LETTERS]).unwrap();
    let may_write = "allow User:namer * Write Topic:dlq.orders";
    admin.add_acls(&["allow User:* * AlterConfigs Group:workers", may_write]);
    set_group_settings(&mut admin, &[("share.auto.offset.reset", "earliest")]);
    // The group has no topics yet, so neither user needs a right to `orders` for this.
    set_group_settings(&mut log_in(&ottla, "namer"), &DEAD_LETTERS[..1]);
    set_group_settings(&mut log_in(&ottla, "copier"), &DEAD_LETTERS[1..]);
    write(&mut admin, "orders", &["secret"]);
    let mut member = Sharer::join_through(log_in(&ottla, "admin"), "a");
    member.fetch(1);
    member.acknowledge(0, 0, &[REJECT]).unwrap();
    ottla.wait_for_log(&["User:namer", r#"denied Read on topic "orders""#]);

    ottla.kill();
    ottla.restart();
    let mut admin = log_in(&ottla, "admin");
    admin.add_acls(&["allow User:namer 127.0.0.1 Read Topic:orders"]);
    ottla.wait_for_log(&["User:copier", r#"denied Read on topic "orders""#]);
    admin.remove_acls(exactly(may_write));
    ottla.wait_for_log(&["User:namer", r#"denied Write on topic "dlq.orders""#]);
    assert_eq!(admin.offsets("dlq.orders", 0), Ok(0..0));
    assert_eq!(start_offsets(&mut admin), [0]);

    set_group_settings(&mut admin, &DEAD_LETTERS);
    assert_eq!(dead_letters(&mut admin, 1), ["secret|orders|0|0|workers|1|Offset rejected by client."]);
}

#[test]
fn a_topic_that_does_not_take_dead_letters_gets_none_and_the_log_says_so() {
    let (ottla, mut client) = start_sharing("--topic orders --topic dlq.orders", &DEAD_LETTERS);
    write(&mut client, "orders", &["bad"]);
    let mut member = Sharer::join(&ottla, "a");
    member.fetch(1);
    member.acknowledge(0, 0, &[REJECT]).unwrap();

    wait_until("the start to move", || start_offsets(&mut client) == [1]);
    assert_eq!(client.offsets("dlq.orders", 0), Ok(0..0));
    assert!(ottla.log().contains("does not have errors.deadletterqueue.group.enable set"));
}

#[test]
fn a_letter_without_a_key_does_not_keep_the_others_from_a_compacted_topic() {
    let (ottla, mut client) = start_sharing("--topic orders", &DEAD_LETTERS);
    client.create_topic("dlq.orders", 1, &[TAKES_DEAD_LETTERS, ("cleanup.policy", "compact")]).unwrap();
    write(&mut client, "orders", &["keyless"]);
    client.produce("orders", 0, &Batch::new([Record::keyed("key", "keyed")])).unwrap();
    let mut member = Sharer::join(&ottla, "a");
    member.fetch(10);
    member.acknowledge(0, 1, &[REJECT]).unwrap();

    assert_eq!(dead_letters(&mut client, 1), ["keyed|orders|0|1|workers|1|Offset rejected by client."]);
    ottla.wait_for_log(&["drops 1 dead letters, as they have no key"]);
}

#[test]
fn a_damaged_record_costs_only_its_own_letter_the_copy() {
    let (ottla, mut client) = start_sharing("--topic orders", &DEAD_LETTERS);
    client.create_topic("dlq.orders", 1, &[TAKES_DEAD_LETTERS]).unwrap();
    write(&mut client, "orders", &["first", "damaged", "third"]);
    let mut member = Sharer::join(&ottla, "a");
    member.fetch(10);
    let segment = &files_of(&ottla, "orders-0", "log")[0];
    let position = fs::read(segment).unwrap().windows(7).position(|bytes| bytes == b"damaged").unwrap();
    fs::File::options().write(true).open(segment).unwrap().write_all_at(b"!", position as u64).unwrap();
    member.acknowledge(0, 2, &[REJECT]).unwrap();

    let letters = dead_letters(&mut client, 3);
    assert_eq!(
        Vec::from_iter(letters.iter().filter_map(|letter| letter.split('|').next())),
        ["first", "", "third"]
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_record_is_not_passed_until_its_letter_is_synced_and_deleting_the_group_names_the_loss() {
    let (syncs, ottla) = Syncs::start("--topic orders");
    let mut client = ottla.client();
    set_group_settings(&mut client, &DEAD_LETTERS);
    client.create_topic("dlq.orders", 1, &[TAKES_DEAD_LETTERS]).unwrap();
    let mut member = Sharer::join(&ottla, "a");
    member.fetch(1);
    write(&mut client, "orders", &["bad"]);
    member.fetch(1);

    syncs.held(|| {
        member.acknowledge(0, 0, &[REJECT]).unwrap();
        dead_letters(&mut client, 1);
        assert_eq!(start_offsets(&mut client), [0]);
        member.heartbeat(-1);
        client.call(2, &DeleteGroupsRequest::default().with_groups_names(vec![text("workers")]));
        ottla.wait_for_log(&["drops 1 dead letters, as the group or its offsets were deleted"]);
    });
}

#[test]
fn a_group_that_starts_by_age_skips_the_older_records() {
    let ottla = start("--topic orders");
    let mut client = ottla.client();
    set_group_settings(&mut client, &[("share.auto.offset.reset", "by_duration:PT2H")]);
    for hours_ago in [3, 1] {
        client.produce("orders", 0, &Batch::of_values(["order"]).at(now_ms() - hours_ago * HOUR_MS)).unwrap();
    }
    assert_eq!(Sharer::join(&ottla, "a").fetch(10), [(1, 1, 1)]);
}

#[test]
fn a_kill_between_a_rejection_and_its_dead_letter_loses_nothing() {
    let (mut ottla, mut client) = start_sharing("--topic orders", &DEAD_LETTERS);
    client.create_topic("dlq.orders", 1, &[TAKES_DEAD_LETTERS]).unwrap();
    // A file where the topic's folder belongs keeps the letter from being written.
    let id = client.call(BY_NAME, &metadata(&["dlq.orders"])).topics[0].topic_id;
    let obstacle = ottla.data_dir().join(id.simple().to_string());
    fs::write(&obstacle, "").unwrap();
    write(&mut client, "orders", &["bad"]);
    let mut member = Sharer::join(&ottla, "a");
    member.fetch(1);
    member.acknowledge(0, 0, &[REJECT]).unwrap();
    wait_until("the letter to fail", || ottla.log().contains("dlq.orders-0"));
    assert_eq!(start_offsets(&mut client), [0]);

    ottla.kill();
    fs::remove_file(obstacle).unwrap();
    ottla.restart();

    assert_eq!(dead_letters(&mut ottla.client(), 1), ["bad|orders|0|0|workers|1|Offset rejected by client."]);
    assert_eq!(Sharer::join(&ottla, "b").fetch(1), []);
}

#[test]
fn the_state_log_stays_small_however_many_records_are_accepted() {
    let (mut ottla, mut client) =
        start_sharing("--topic orders --set share.coordinator.state.topic.segment.bytes=8000", &[]);
    write(&mut client, "orders", &numbered(1000, 10));
    let mut member = Sharer::join(&ottla, "a");
    for offset in 0..999 {
        assert_eq!(member.fetch(1), [(offset, offset, 1)]);
        member.acknowledge(offset, offset, &[ACCEPT]).unwrap();
    }
    // Their records come to over 140,000 bytes.
    wait_until("compaction", || {
        let segments = files_of(&ottla, "__share_group_state-0", "log");
        segments.iter().filter_map(|path| fs::metadata(path).ok()).map(|file| file.len()).sum::<u64>()
            < 20_000
    });

    ottla.kill();
    ottla.restart();
    assert_eq!(Sharer::join(&ottla, "b").fetch(10), [(999, 999, 1)]);
}

#[test]
fn the_state_goes_with_its_group_and_with_its_topic() {
    let (mut ottla, mut client) = start_sharing("--topic orders", &[]);
    write(&mut client, "orders", &["order"]);
    let delete = DeleteGroupsRequest::default().with_groups_names(vec![text("workers")]);
    let mut member = Sharer::join(&ottla, "a");
    member.fetch(1);
    member.acknowledge(0, 0, &[ACCEPT]).unwrap();
    assert_eq!(client.call(2, &delete).results[0].error_code, ResponseError::NonEmptyGroup.code());
    assert_eq!(start_offsets(&mut client), [1]);
    member.heartbeat(-1);
    assert_eq!(client.call(2, &delete).results[0].error_code, 0);

    ottla.kill();
    ottla.restart();
    assert_eq!(Sharer::join(&ottla, "b").fetch(1), [(0, 0, 1)]);

    let mut client = ottla.client();
    client.delete_topic("orders").unwrap();
    let (_, last) = client.read_records("__share_group_state", 0).unwrap().pop().unwrap();
    assert_eq!(last.value, None);
}

#[cfg(target_os = "linux")]
#[test]
fn with_fsync_an_acknowledgement_is_answered_only_once_it_is_synced() {
    let (syncs, ottla) = Syncs::start("--topic orders --fsync");
    let mut member = Sharer::join(&ottla, "a");
    member.fetch(1);
    write(&mut ottla.client(), "orders", &["order"]);
    assert_eq!(member.fetch(1), [(0, 0, 1)]);

    assert_eq!(
        syncs.failing(|| member.acknowledge(0, 0, &[ACCEPT])),
        Err(ResponseError::CoordinatorNotAvailable)
    );
}

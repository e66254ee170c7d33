//! Stored records, commits, transactions and placements.

use testkit::batch::{Batch, Codec, Record};
use testkit::protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use testkit::protocol::messages::{DescribeGroupsRequest, SyncGroupRequest};
use testkit::requests::{self, text};
use testkit::{Client, Ottla, wait_until};

use super::groups::assert_groups_whole;
use super::{FOREVER, TIME, check_story, check_story_with, put_sample};
use crate::harness::piped::tool;
use crate::harness::transactional::{Transactional, stable_and_aborted};
use crate::harness::{numbered, start, stop};

const COMPACTED: [(i64, &str); 3] = [(1, "b"), (2, "c"), (3, "d")];

fn large_values() -> Vec<String> {
    numbered(3, 40_000)
}

fn idempotent_batch() -> Batch {
    Batch::of_values(["once"]).at(TIME).from_producer(500, 2, 0)
}

fn fill(client: &mut Client) {
    client.create_topic("indexed", 2, &[FOREVER]).unwrap();
    for (step, value) in (0..).zip(large_values()) {
        client.produce("indexed", 0, &Batch::of_values([value]).at(TIME + step)).unwrap();
    }
    client.create_topic("codecs", 1, &[FOREVER, ("internal.segment.bytes", "250")]).unwrap();
    for codec in Codec::ALL {
        client.produce("codecs", 0, &Batch::of_values([format!("{codec:?}")]).compressed(codec)).unwrap();
    }
    client.produce("codecs", 0, &idempotent_batch()).unwrap();
    client.delete_records("codecs", 0, 1).unwrap();

    client
        .create_topic("compacted", 1, &[("cleanup.policy", "compact"), ("internal.segment.bytes", "100")])
        .unwrap();
    for (key, value) in [("1", "a"), ("1", "b"), ("2", "c"), ("3", "d")] {
        client.produce("compacted", 0, &Batch::new([Record::keyed(key, value)])).unwrap();
    }
    wait_until("compaction", || client.read_values("compacted", 0).unwrap().len() == COMPACTED.len());
    client.create_topic("deleted", 1, &[]).unwrap();
    client.delete_topic("deleted").unwrap();

    client.commit("reader", "indexed", 0, 2).unwrap();
    let joined = client.call(3, &requests::join("members"));
    let assignment = SyncGroupRequestAssignment::default()
        .with_member_id(joined.member_id.clone())
        .with_assignment("all".into());
    let sync = SyncGroupRequest::default()
        .with_group_id(text("members"))
        .with_member_id(joined.member_id)
        .with_generation_id(1);
    client.call(3, &sync.with_assignments(vec![assignment]));

    client.create_topic("transactions", 1, &[FOREVER]).unwrap();
    let mut producer = Transactional::init(client, "billing", 900_000);
    for (offset, commits) in [(5, Some(true)), (6, Some(false)), (7, None)] {
        producer.write(client, "transactions", "value").unwrap();
        producer.commit_offset(client, "reader", "transactions", offset).unwrap();
        commits.inspect(|commits| producer.end(client, *commits).unwrap());
    }
}

fn assert_whole(client: &mut Client) {
    assert_eq!(client.partition_count("indexed"), Ok(2));
    assert_eq!(client.topic_setting("indexed", "retention.ms").as_deref(), Some("-1"));
    assert_eq!(client.offset_at("indexed", 0, TIME + 2), Ok(2));
    assert_eq!(client.read_values("indexed", 0), Ok(large_values()));

    assert_eq!(client.offsets("codecs", 0), Ok(1..7));
    assert_eq!(
        client.read_values("codecs", 0).unwrap(),
        ["Gzip", "Snappy", "SnappyXerial", "Lz4", "Zstd", "once"]
    );
    assert_eq!(client.produce("codecs", 0, &idempotent_batch()), Ok(6), "a repeat is known as one");

    let compacted = client
        .read_records("compacted", 0)
        .unwrap()
        .into_iter()
        .map(|(offset, record)| (offset, record.value.unwrap()));
    assert_eq!(Vec::from_iter(compacted), COMPACTED.map(|(offset, value)| (offset, value.into())));
    assert!(client.partition_count("deleted").is_err());

    assert_eq!(client.committed("reader", "indexed", 0), Ok(2));
    let described = client.call(5, &DescribeGroupsRequest::default().with_groups(vec![text("members")]));
    assert_eq!(described.groups[0].members[0].member_assignment, "all");

    let successor = Transactional::init(client, "billing", 900_000);
    assert_eq!((successor.id, successor.epoch), (0, 4), "after two transactions, a fence and an init");
    assert_eq!(stable_and_aborted(client, "transactions", 0), (6, vec![2, 4]));
    assert_eq!(client.committed("reader", "transactions", 0), Ok(5));
    assert!(client.new_producer_id().unwrap() > successor.id);
}

/// A folder that the first release wrote under `--brokers N` differs from these only in its placements.
#[test]
fn format_1_is_spread_over_three_brokers_and_gathered_again_whole() {
    let plain: fn(&Ottla) = |ottla| assert_whole(&mut ottla.client());
    for (sample, assert_whole) in [("format-1", plain), ("format-1-groups", assert_groups_whole)] {
        let mut ottla = start("");
        let mut dump_under = |args: &[&str]| {
            put_sample(&mut ottla, sample);
            ottla.restart_with(args);
            tool(&ottla, "dump").run().stdout()
        };
        assert_eq!(dump_under(&[]), dump_under(&["--brokers", "3"]));

        stop(&mut ottla);
        ottla.restart_with(&[]);
        assert_whole(&ottla);
    }
}

#[test]
fn format_1_opens_whole() {
    check_story("format-1", |ottla| fill(&mut ottla.client()), |ottla| assert_whole(&mut ottla.client()));
}

fn fill_placements(ottla: &Ottla) {
    ottla.client().create_topic_on("placed", &[&[3, 1], &[2, 3]], &[]).unwrap();
    ottla.stop_broker(3);
}

/// The first partition has lost its leader, and gets it back at the start.
fn assert_placements_whole(ottla: &Ottla) {
    let placed = [0, 1].map(|partition| {
        let found = ottla.any_broker().placement("placed", partition).unwrap();
        (Vec::from_iter(found.replica_nodes.iter().map(|id| id.0)), found.leader_id.0, found.leader_epoch)
    });
    assert!(placed[0].2 > 1 && placed[1].2 > 0, "an epoch has been used again: {placed:?}");
    assert_eq!(placed.map(|(replicas, leader, _)| (replicas, leader)), [(vec![3, 1], 3), (vec![2, 3], 2)]);
}

#[test]
fn format_1_with_several_brokers_opens_whole() {
    check_story_with("--brokers 3 --faults", "format-1-brokers", fill_placements, assert_placements_whole);
}

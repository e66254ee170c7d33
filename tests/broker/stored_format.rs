//! A data folder that was written in each format, which every later version must open whole.
//!
//! Never change a sample. For a new format, run this with `OTTLA_NEW_SAMPLE=format-N` to write one.

use std::fs;
use std::path::Path;

use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{DescribeGroupsRequest, SyncGroupRequest};
use testkit::batch::{Batch, Codec, Record};
use testkit::requests::{self, text};
use testkit::{Client, Ottla, repository_root, wait_until};

use crate::harness::transactional::{Transactional, stable_and_aborted};
use crate::harness::{files, numbered, start, stop};

const TIME: i64 = 1_700_000_000_000;
const FOREVER: (&str, &str) = ("retention.ms", "-1");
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

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    // The reserve holds no data, and would be most of the sample.
    for path in files::entries(from).iter().filter(|path| !path.ends_with("reserve")) {
        let target = to.join(path.file_name().unwrap());
        if path.is_dir() { copy(path, &target) } else { _ = fs::copy(path, target).unwrap() }
    }
}

fn assert_opens_whole(ottla: &mut Ottla) {
    ottla.restart();
    assert_whole(&mut ottla.client());
    assert!(!ottla.log().contains("WARN") && !ottla.log().contains("rebuilt"), "{}", ottla.log());
}

#[test]
fn what_this_version_writes_opens_whole() {
    let mut ottla = start("--set log.cleaner.backoff.ms=10");
    fill(&mut ottla.client());
    stop(&mut ottla);
    if let Some(name) = std::env::var_os("OTTLA_NEW_SAMPLE") {
        copy(&ottla.data_dir(), &repository_root().join("tests/samples").join(name));
    }
    assert_opens_whole(&mut ottla);
}

#[test]
fn format_1_opens_whole() {
    let mut ottla = start("");
    stop(&mut ottla);
    fs::remove_dir_all(ottla.data_dir()).unwrap();
    copy(&repository_root().join("tests/samples/format-1"), &ottla.data_dir());
    assert_opens_whole(&mut ottla);
}

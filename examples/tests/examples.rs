//! Runs the example programs against a broker.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use compat_tests::protocol::{Blob, Record, Subscribe};
use compat_tests::{Broker, python_with_clients, records, wants_kafka};
use testkit::batch::Codec;
use testkit::{Ottla, PATIENCE, wait_until};

const PARALLEL_BATCHES: &str = env!("CARGO_BIN_EXE_parallel-batches");
const DEAD_LETTERS: &str = env!("CARGO_BIN_EXE_dead-letters");
const LOST_REPLY: &str = env!("CARGO_BIN_EXE_lost-reply");
const WORK_QUEUE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/work-queue.py");
const POISON_PILL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/poison-pill.py");

#[test]
fn parallel_batches_does_each_record_of_one_partition_once_on_many_threads() {
    let broker = Broker::start();
    let topic = broker.create_topic(1);
    let group = Subscribe::new(&topic.name);
    topic.fill(&[0], 0..500);

    let program = Program::start(PARALLEL_BATCHES, &broker, &group);
    broker.wait_for_commit(&group, &[0], 500);

    let (workers, mut offsets): (BTreeSet<_>, Vec<_>) =
        program.kill().iter().map(|line| work_done(line)).unzip();
    offsets.sort_unstable();
    assert_eq!(offsets, Vec::from_iter(0..500));
    assert!(workers.len() > 1, "only {workers:?} worked");
}

#[test]
fn parallel_batches_skips_nothing_when_killed_in_mid_batch() {
    let broker = Broker::start();
    let topic = broker.create_topic(1);
    let group = Subscribe::new(&topic.name);
    topic.fill(&[0], 0..500);

    let crashed = Program::start(PARALLEL_BATCHES, &broker, &group);
    let mut lines: Vec<String> = (0..70).map(|_| crashed.lines.recv_timeout(PATIENCE).unwrap()).collect();
    lines.extend(crashed.kill());
    topic.fill(&[0], 500..600);
    let restarted = Program::start(PARALLEL_BATCHES, &broker, &group);
    broker.wait_for_commit(&group, &[0], 600);

    let redone: BTreeSet<i64> = restarted.kill().iter().map(|line| work_done(line).1).collect();
    assert!(!redone.contains(&0), "the first batch was committed before the second began");
    let done = lines.iter().map(|line| work_done(line).1).chain(redone);
    assert_eq!(BTreeSet::from_iter(done), BTreeSet::from_iter(0..600));
}

#[test]
fn dead_letters_filters_retries_and_sets_aside_what_cannot_succeed() {
    let broker = Broker::start();
    let topic = broker.create_topic(1);
    let group = Subscribe::new(&topic.name);
    let orders = records::in_sequence(["250", "0", "2500", "twelve", "9000", "700"].map(|amount| Record {
        key: Some(format!("order of {amount}").into()),
        value: Some(amount.into()),
        ..Record::default()
    }));
    topic.append(0, Codec::None, &orders);

    let program = Program::start(DEAD_LETTERS, &broker, &group);
    broker.wait_for_commit(&group, &[0], 6);

    assert_eq!(
        program.kill(),
        [
            "charged 250 at attempt 1",
            "charged 2500 at attempt 3",
            "gave up on offset 3: not an amount",
            "gave up on offset 4: out of attempts",
            "charged 700 at attempt 1",
        ]
    );
    let letters = broker.topic(&format!("{}.dead-letters", topic.name)).records(0);
    assert_eq!(letters.len(), 2);
    for (letter, (order, reason)) in
        letters.iter().zip([(&orders[3], "not an amount"), (&orders[4], "out of attempts")])
    {
        assert_eq!((&letter.key, &letter.value), (&order.key, &order.value));
        let origin = Blob::from(format!("{}-0@{}", topic.name, order.offset));
        assert_eq!(letter.headers, [("origin".into(), origin), ("reason".into(), reason.into())]);
    }
}

#[test]
fn work_queue_has_the_broker_retry_and_set_aside_what_cannot_succeed() {
    let broker = Broker::start();
    let topic = broker.create_topic(1);
    let group = Subscribe::new(&topic.name);
    let orders = ["250", "1500", "twelve", "9000", "700"];
    let orders = orders.map(|amount| Record { value: Some(amount.into()), ..Record::default() });
    topic.append(0, Codec::None, &records::in_sequence(orders));

    let program = Program::spawn(python_with_clients().arg(WORK_QUEUE), &broker, &group);
    let mut lines: Vec<String> = (0..8).map(|_| program.lines.recv_timeout(PATIENCE).unwrap()).collect();
    let dead_letters = broker.topic(&format!("dlq.{}", topic.name));
    wait_until("two dead letters", || dead_letters.end_offset(0) >= 2);

    lines.extend(program.kill());
    lines.sort();
    assert_eq!(
        lines,
        [
            "offset 0, attempt 1: ACCEPT",
            "offset 1, attempt 1: RELEASE",
            "offset 1, attempt 2: ACCEPT",
            "offset 2, attempt 1: REJECT",
            "offset 3, attempt 1: RELEASE",
            "offset 3, attempt 2: RELEASE",
            "offset 3, attempt 3: RELEASE",
            "offset 4, attempt 1: ACCEPT",
        ]
    );
    let mut values: Vec<_> = dead_letters.records(0).into_iter().map(|letter| letter.value).collect();
    values.sort();
    assert_eq!(values, [Some("9000".into()), Some("twelve".into())]);
}

#[test]
fn poison_pill_has_bad_records_refused_and_reads_the_good_ones() {
    if wants_kafka() {
        return eprintln!("Not run: Apache Kafka has no schema registry.");
    }
    let broker = Broker::start();
    let args = [POISON_PILL, broker.address(), "orders", "billing", broker.registry_url()];
    let child = python_with_clients().args(args).stdout(Stdio::piped()).spawn().unwrap();
    let program = Program::watch(child);

    for parts in [
        &["wrote offset 0"][..],
        &["refused", "InvalidRecordError", "magic byte"],
        &["refused", "InvalidRecordError", "item"],
        &["wrote offset 1"],
        &["read offset 0: {'cents': 250, 'item': 'tea'}"],
        &["read offset 1: {'cents': 250, 'item': 'cake'}"],
    ] {
        let line = program.lines.recv_timeout(PATIENCE).unwrap();
        assert!(parts.iter().all(|part| line.contains(part)), "{line:?} lacks one of {parts:?}");
    }
}

#[test]
fn lost_reply_doubles_a_plain_producers_record_and_not_an_idempotent_ones() {
    let ottla = Ottla::start(&["--faults", "--http", "127.0.0.1:0", "--topic", "payments"]);

    let output =
        Command::new(LOST_REPLY).args([ottla.address(), ottla.http_url(), "payments"]).output().unwrap();

    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        Vec::from_iter(String::from_utf8(output.stdout).unwrap().lines()),
        [
            "the plain producer sent 1 record, and the topic gained 2",
            "the idempotent producer sent 1 record, and the topic gained 1",
        ]
    );
    assert_eq!(ottla.client().read_values("payments", 0).unwrap(), ["plain", "plain", "idempotent"]);
    let rules = ottla.http().get("/api/faults").json();
    assert_eq!([&rules[0]["hits"], &rules[1]["hits"]], [1, 1]);
}

/// The worker and the offset in a line such as "worker 3 processed 0@17".
fn work_done(line: &str) -> (String, i64) {
    let (worker, offset) = line.split_once(" processed 0@").unwrap();
    (worker.into(), offset.parse().unwrap())
}

struct Program {
    child: Child,
    lines: Receiver<String>,
}

impl Program {
    fn start(binary: &str, broker: &Broker, group: &Subscribe) -> Self {
        Self::spawn(&mut Command::new(binary), broker, group)
    }

    fn spawn(command: &mut Command, broker: &Broker, group: &Subscribe) -> Self {
        let args = [broker.address(), &group.topic, &group.group];
        Self::watch(command.args(args).stdout(Stdio::piped()).spawn().unwrap())
    }

    fn watch(mut child: Child) -> Self {
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { child, lines }
    }

    /// `kill -9`. Returns the lines that have not been read.
    fn kill(mut self) -> Vec<String> {
        self.child.kill().unwrap();
        self.lines.iter().collect()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // Both fail only if the process has already been reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

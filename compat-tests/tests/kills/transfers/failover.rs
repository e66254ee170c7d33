//! The same workers and checker, while three brokers are stopped and started in turn.

use std::collections::BTreeSet;

use compat_tests::TransferWorker;
use testkit::Ottla;

use super::history::{find_faults, stuck_partitions};
use super::worker::Worker;
use super::{Bank, INPUT, LEDGERS, PARTITIONS, TRANSFERS_PER_PARTITION_AND_ROUND};
use crate::failover::{in_turn, prefer_leaders};
use crate::{SMALL_INTERNAL_SEGMENTS, drift, seeded_rng};

const WORKERS: [(TransferWorker, &str); 3] = [
    (TransferWorker::Rdkafka, "rdkafka"),
    (TransferWorker::FranzGo, "franz-go"),
    (TransferWorker::Java, "java"),
];

#[test]
fn each_transfer_is_booked_exactly_once_while_brokers_stop_in_turn() {
    let broker = Ottla::start(&[&["--brokers", "3", "--faults"][..], &SMALL_INTERNAL_SEGMENTS].concat());
    for topic in [INPUT].into_iter().chain(LEDGERS) {
        broker
            .client()
            .create_replicated_topic(topic, PARTITIONS, 3, &[("min.insync.replicas", "2")])
            .unwrap();
    }
    let bootstrap = [1, 2, 3].map(|id| broker.address_of(id)).join(",");
    let workers = WORKERS.map(|(program, name)| Worker::start(program, name, &bootstrap));
    let (mut bank, mut rng) = (Bank { broker, workers, requested: 0 }, seeded_rng());
    bank.wait_until_all_work();
    let before = bank.workers.each_ref().map(|worker| worker.committed().len());

    for id in in_turn() {
        let booked = bank.booked();
        bank.request_transfers();
        bank.wait_until_booked(booked + rng.u64(1..TRANSFERS_PER_PARTITION_AND_ROUND));
        drift(&mut rng);
        bank.broker.stop_broker(id);
        bank.wait_until_booked(bank.requested);

        bank.request_transfers();
        bank.broker.start_broker(id);
        drift(&mut rng);
        prefer_leaders(&bank.broker);
    }

    bank.wait_until_booked(bank.requested);
    bank.supervise_until("no partition to be stuck", |bank| stuck_partitions(&bank.broker).is_empty());
    let committed: Vec<String> = bank.workers.iter().flat_map(Worker::committed).collect();
    assert_eq!(find_faults(&bank.broker, bank.requested, &committed), BTreeSet::new());
    assert_eq!(bank.booked(), bank.requested, "the group's offsets");
    for ((worker, before), (_, name)) in bank.workers.iter().zip(before).zip(WORKERS) {
        assert!(worker.committed().len() > before, "{name} committed nothing after the first stop");
    }
    println!(
        "{} stops, {} workers gave up; {} transfers in {} transactions",
        in_turn().count(),
        bank.workers.iter().map(|worker| worker.gave_up).sum::<u32>(),
        bank.requested,
        committed.len(),
    );
}

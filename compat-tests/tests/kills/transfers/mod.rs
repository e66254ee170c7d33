//! Transactional workers turn each transfer into a debit and a credit, while they and the broker are killed.
//! `drivers/README.md` says what a worker does.

mod failover;
mod history;
mod planted;
mod worker;

use std::collections::{BTreeMap, BTreeSet};

use compat_tests::TransferWorker;
use testkit::batch::Batch;
use testkit::{Ottla, wait_until};

use crate::{SMALL_INTERNAL_SEGMENTS, drift, rounds, seeded_rng};
use history::{Entry, find_faults, stuck_partitions};
use worker::Worker;

const INPUT: &str = "transfers";
const LEDGERS: [&str; 2] = ["debits", "credits"];
const GROUP: &str = "bank";
const PARTITIONS: i32 = 3;
const TRANSFERS_PER_PARTITION_AND_ROUND: u64 = 30;

/// Named for the flow of transactions that each one's client uses.
const WORKERS: [(TransferWorker, &str); 3] = [
    (TransferWorker::Rdkafka, "old-a"),
    (TransferWorker::FranzGo, "v2-a"),
    (TransferWorker::FranzGo, "v2-b"),
];

#[test]
fn each_transfer_is_booked_exactly_once_while_broker_and_workers_are_killed() {
    let broker = start_broker();
    let workers = WORKERS.map(|(program, name)| Worker::start(program, name, broker.address()));
    let mut bank = Bank { broker, workers, requested: 0 };
    let (mut rng, mut broker_kills, mut worker_kills) = (seeded_rng(), 0, 0);
    bank.wait_until_all_work();

    for round in 0..rounds() {
        // Otherwise this kill may find some still recovering from the last.
        if rng.u8(..4) > 0 {
            bank.wait_until_booked(bank.requested);
        }
        let booked = bank.booked();
        bank.request_transfers();
        bank.wait_until_booked(booked + rng.u64(1..TRANSFERS_PER_PARTITION_AND_ROUND));
        drift(&mut rng);
        // In turn: the broker, a worker, and both.
        let (kills_broker, kills_worker) = (round % 3 != 1, round % 3 != 0);
        if kills_broker {
            bank.broker.kill();
            broker_kills += 1;
        }
        if kills_worker {
            bank.workers[rng.usize(..WORKERS.len())].kill_and_restart();
            worker_kills += 1;
        }
        if kills_broker {
            bank.broker.restart();
        }
    }

    bank.wait_until_booked(bank.requested);
    // Transactions time out later than this gives up, so a timeout cannot hide a stuck partition.
    bank.supervise_until("no partition to be stuck", |bank| stuck_partitions(&bank.broker).is_empty());
    let committed: Vec<String> = bank.workers.iter().flat_map(Worker::committed).collect();
    assert_eq!(find_faults(&bank.broker, bank.requested, &committed), BTreeSet::new());
    assert_eq!(bank.booked(), bank.requested, "the group's offsets");

    let epochs = epoch_of_each_transaction(&bank.broker);
    let doomed = epochs.keys().filter(|name| name.ends_with("-doomed")).count();
    assert!(doomed > 0, "no aborted record reached the log");
    assert!(shares_epochs(&epochs, "old") && !shares_epochs(&epochs, "v2"), "both flows should be in use");
    println!(
        "{} rounds: {broker_kills} kills of the broker, {worker_kills} of workers, {} workers gave up; {} \
         transfers; {} transactions begun, {} acknowledged as committed, {doomed} aborted on purpose",
        rounds(),
        bank.workers.iter().map(|worker| worker.gave_up).sum::<u32>(),
        bank.requested,
        epochs.len(),
        committed.len(),
    );
}

fn start_broker() -> Ottla {
    let broker = Ottla::start(&SMALL_INTERNAL_SEGMENTS);
    for topic in [INPUT].into_iter().chain(LEDGERS) {
        broker.client().create_topic(topic, PARTITIONS, &[("internal.segment.bytes", "8192")]).unwrap();
    }
    broker.client().find_coordinator(GROUP).unwrap();
    broker
}

struct Bank {
    broker: Ottla,
    workers: [Worker; WORKERS.len()],
    /// Transfers are numbered from 0.
    requested: u64,
}

impl Bank {
    /// Until each worker has a share, one alone could do all the work.
    fn wait_until_all_work(&mut self) {
        while self.workers.iter().any(|worker| worker.committed().is_empty()) {
            assert!(self.requested < 100_000, "a worker never commits");
            self.request_transfers();
            self.wait_until_booked(self.requested);
        }
    }

    fn request_transfers(&mut self) {
        for partition in 0..PARTITIONS {
            let transfers = self.requested..self.requested + TRANSFERS_PER_PARTITION_AND_ROUND;
            self.requested = transfers.end;
            let mut client = self.broker.leader(INPUT, partition);
            client.produce(INPUT, partition, &Batch::of_values(transfers.map(|n| n.to_string()))).unwrap();
        }
    }

    /// How many transfers the group's offsets have passed.
    fn booked(&self) -> u64 {
        let mut client = self.broker.coordinator(GROUP);
        (0..PARTITIONS)
            .map(|partition| client.committed(GROUP, INPUT, partition).unwrap().max(0) as u64)
            .sum()
    }

    fn wait_until_booked(&mut self, count: u64) {
        self.supervise_until(&format!("{count} transfers to be booked"), |bank| bank.booked() >= count);
    }

    fn supervise_until(&mut self, what: &str, condition: impl Fn(&Self) -> bool) {
        wait_until(what, || {
            self.workers.iter_mut().for_each(Worker::restart_if_ended);
            condition(self)
        });
    }
}

/// The producer id and epoch of every transaction that wrote a debit, aborted or not.
fn epoch_of_each_transaction(broker: &Ottla) -> BTreeMap<String, (i64, i16)> {
    let batches =
        (0..PARTITIONS).flat_map(|partition| broker.client().read_batches(LEDGERS[0], partition).unwrap());
    let name = |batch: &Batch| Entry::parse(batch.records[0].value.as_ref().unwrap()).transaction;
    batches
        .filter(|batch| batch.flags & Batch::CONTROL == 0)
        .map(|batch| (name(&batch), (batch.producer_id, batch.producer_epoch)))
        .collect()
}

/// Transaction version 2 gives each transaction an epoch of its own (KIP-890).
fn shares_epochs(epochs: &BTreeMap<String, (i64, i16)>, flow: &str) -> bool {
    let mut seen = BTreeSet::new();
    epochs.iter().any(|(name, epoch)| name.starts_with(flow) && !seen.insert(epoch))
}

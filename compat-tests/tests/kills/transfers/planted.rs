//! The checker against a worker that makes every mistake.

use std::collections::BTreeSet;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use testkit::PATIENCE;

use super::history::{Fault, find_faults};
use super::{LEDGERS, start_broker};
use crate::client_config;

#[test]
fn the_checker_names_each_planted_fault_and_nothing_else() {
    let broker = start_broker();
    let producer: BaseProducer = client_config(&broker).set("transactional.id", "careless").create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    let write = |entry: &str, ledgers: &[&str]| {
        producer.begin_transaction().unwrap();
        for ledger in ledgers {
            producer.send(BaseRecord::<(), str>::to(ledger).partition(0).payload(entry)).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    };
    let commit = |entry: &str, ledgers: &[&str]| {
        write(entry, ledgers);
        producer.commit_transaction(PATIENCE).unwrap();
    };
    write("0 undone 1", &LEDGERS);
    producer.abort_transaction(PATIENCE).unwrap();
    commit("0 sound 1", &LEDGERS);
    commit("1 first 1", &LEDGERS);
    commit("1 second 1", &LEDGERS);
    commit("2 lopsided 1", &["debits"]);
    commit("3 shown-doomed 1", &LEDGERS);
    write("0 open 1", &["credits"]);

    let faults = find_faults(&broker, 4, &["sound".into(), "undone".into()]);

    let planted = [
        Fault::CommittedButUnseen { transaction: "undone".into() },
        Fault::Doubled { ledger: "debits", transfer: 1 },
        Fault::Doubled { ledger: "credits", transfer: 1 },
        Fault::Half { transaction: "lopsided".into() },
        Fault::Lost { ledger: "credits", transfer: 2 },
        Fault::AbortedButSeen { transaction: "shown-doomed".into() },
        Fault::Stuck { ledger: "credits", partition: 0 },
    ];
    assert_eq!(faults, BTreeSet::from(planted));
}

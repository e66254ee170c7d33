//! kafka-transactions.

use compat_tests::transaction::{Committed, OpenTransaction};
use compat_tests::{Broker, unique_name};
use testkit::wait_until;

use crate::tool::{Tool, columns};

fn transactions(broker: &Broker, args: &str) -> Tool {
    Tool::at(broker, "TransactionsCommand").args(args)
}

#[test]
fn transactions_are_listed_and_described_with_their_state() {
    let broker = Broker::start_unshared();
    let topic = broker.create_topic(1);
    let paid = OpenTransaction::write(broker.address(), "paid", &topic.name, &["a"]);
    let paid_by = paid.producer_id();
    paid.commit();
    wait_until("the commit's marker", || topic.end_offset(0) == 2);
    let open_by = OpenTransaction::write(broker.address(), "open", &topic.name, &["b"]).producer_id();

    let list = transactions(&broker, "list").succeeds();
    let described = transactions(&broker, "describe --transactional-id open").succeeds();

    assert_eq!(
        columns(&list, &["TransactionalId", "ProducerId", "TransactionState"]),
        [format!("open {open_by} Ongoing"), format!("paid {paid_by} CompleteCommit")]
    );
    assert_eq!(
        columns(&described, &["ProducerId", "TransactionState", "TransactionTimeoutMs", "TopicPartitions"]),
        [format!("{open_by} Ongoing {} {}-0", OpenTransaction::TIMEOUT_MS, topic.name)]
    );
}

#[test]
fn aborting_by_hand_drops_a_transaction_and_frees_the_records_behind_it() {
    let broker = Broker::start();
    let topic = broker.create_topic(1);
    let write = |value| OpenTransaction::write(broker.address(), &unique_name("id"), &topic.name, &[value]);
    let readable = || Committed::read(broker.address(), &topic.name, 0).values();
    let on_partition = |args| transactions(&broker, args).args("--partition 0 --topic").arg(&topic.name);
    topic.fill(&[0], 0..3);
    let stuck_by = write("stuck").producer_id();
    write("behind").commit();
    assert_eq!(readable().len(), 3);

    let producers = on_partition("describe-producers").succeeds();
    let starts = columns(&producers, &["ProducerId", "CurrentTransactionStartOffset"]);
    assert!(starts.contains(&format!("{stuck_by} 3")), "{producers}");
    on_partition("abort --start-offset 3").succeeds();

    wait_until("the partition to move on", || readable().len() > 3);
    assert_eq!(readable()[3..], ["behind"]);
}

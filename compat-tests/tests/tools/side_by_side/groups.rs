//! `ottla groups` beside `kafka-consumer-groups`.

use std::fs;

use testkit::batch::Batch;
use testkit::wait_until;

use super::Pair;
use super::members::{join_classic, join_consumer};
use super::pair::SIDES;

const LONG_TOPIC: &str = "invoices-of-the-last-financial-year";
/// 2100-01-01T00:00:00Z, so that no retention removes the records.
const START_MS: i64 = 4_102_444_800_000;

pub fn compare(pair: &mut Pair) {
    set_up(pair);
    read(pair);
    plan_resets(pair);
    reset_and_delete(pair);
    for options in [
        "--group idle",
        "--list --describe --group idle",
        "--list --group idle",
        "--list --state asleep",
        "--list --type share",
        "--list --members",
        "--describe",
        "--describe --group idle --all-groups",
        "--describe --group idle --members --state",
        "--describe --group idle --state stable",
        "--delete --group idle --topic orders",
        "--delete-offsets --group idle",
        "--reset-offsets --group idle --all-topics --dry-run",
        "--reset-offsets --group idle --to-latest --dry-run",
        "--reset-offsets --group idle --all-topics --to-latest --to-earliest --dry-run",
        "--reset-offsets --group idle --all-topics --to-latest --dry-run --execute",
        "--reset-offsets --group idle --topic orders:x --to-latest --dry-run",
        "--reset-offsets --group idle --topic orders:2 --shift-by 1 --dry-run",
    ] {
        pair.both_refuse(&format!("groups {options}"));
    }
}

/// The first two partitions of `orders` hold ten records, a minute apart, and the first has lost two of them.
fn set_up(pair: &mut Pair) {
    let any_time = [("message.timestamp.after.max.ms", "9223372036854775807")];
    pair.client.create_topic("orders", 3, &any_time).unwrap();
    pair.client.create_topic(LONG_TOPIC, 1, &[]).unwrap();
    pair.settle();
    let client = &mut pair.client;
    for (partition, minute) in (0..2).flat_map(|partition| (0..10).map(move |minute| (partition, minute))) {
        let batch = Batch::of_values(["order"]).at(START_MS + minute * 60_000);
        wait_until("a leader", || client.produce("orders", partition, &batch).is_ok());
    }
    client.delete_records("orders", 0, 2).unwrap();
    for group in ["idle", "odd,\"name\"", "classic", SIDES[0], SIDES[1]] {
        for (topic, partition, offset) in [("orders", 0, 4), ("orders", 1, 10), (LONG_TOPIC, 0, 0)] {
            wait_until("a coordinator", || client.commit(group, topic, partition, offset).is_ok());
        }
    }
    join_classic(client, "classic", "consumer", &[("orders", &[2, 0]), (LONG_TOPIC, &[0])]);
    join_classic(client, "a-group-that-is-rebalancing", "consumer", &[]);
    join_classic(client, "workers", "connect", &[]);
    join_classic(client, "mixed", "consumer", &[("orders", &[0, 1, 2])]);
    join_consumer(client, "mixed");
    join_consumer(client, "modern");
}

fn read(pair: &mut Pair) {
    for (options, expected) in [
        ("--list", "modern"),
        ("--list --state", "a-group-that-is-rebalancing CompletingRebalance"),
        ("--list --type", "modern Consumer"),
        ("--list --state stable,EMPTY --type classic", "classic Classic Stable"),
        ("--list --state dead", "GROUP STATE"),
        ("--describe --group idle", "idle orders 0 4 10 6 - - -"),
        ("--describe --all-groups", "classic orders 2 - 0 - first-"),
        ("--describe --all-groups --offsets --verbose", "LEADER-EPOCH"),
        ("--describe --all-groups --members", "GROUP-INSTANCE-ID"),
        ("--describe --all-groups --members --verbose", "UPGRADED"),
        ("--describe --all-groups --state", "Reconciling 2"),
        ("--describe --group modern --group classic --state --verbose", "range Stable - - 1"),
        ("--describe --group absent", "GroupIdNotFoundException"),
        ("--describe --group workers", "not a consumer group"),
        ("--validate-regex orders.*", "is valid"),
    ] {
        pair.same(&format!("groups {options}"), expected);
    }
}

fn plan_resets(pair: &mut Pair) {
    for (options, expected) in [
        ("--all-topics --to-earliest", "orders 0 2"),
        ("--topic orders --to-latest", "orders 0 10"),
        ("--topic orders --to-current", "orders 0 4"),
        ("--topic orders --to-offset 1", "orders 0 2"),
        ("--topic orders:0,2 --to-offset 99", "orders 0 10"),
        ("--all-topics --shift-by -3", "orders 1 7"),
        ("--topic orders:0,1 --to-datetime 2100-01-01T00:04:30.000", "orders 0 5"),
        ("--topic orders:0 --to-datetime 2100-01-01T02:07:00.000+02:00", "orders 0 7"),
        ("--topic orders:0 --to-datetime 2100-01-01T00:07:00.001Z", "orders 0 8"),
        ("--topic orders --by-duration PT1H", "Partition 2 from topic orders is empty"),
        ("--topic orders:7 --to-latest", "do not exist"),
        ("--topic absent --to-latest", "does not host this topic-partition"),
        ("--all-topics --to-latest --export", "orders,0,10"),
    ] {
        pair.same(&format!("groups --reset-offsets --dry-run --group idle {options}"), expected);
    }
    pair.same("groups --reset-offsets --group idle --all-topics --to-latest", "orders 0 10");
    pair.same("groups --describe --group idle", "idle orders 0 4");

    let both = "groups --reset-offsets --dry-run --group idle --group odd,\"name\"";
    let exported = pair.same(&format!("{both} --all-topics --shift-by 1 --export"), "idle,orders,0,5");
    let file = pair.path("plan.csv");
    fs::write(&file, exported).unwrap();
    pair.same(&format!("{both} --from-file {}", file.display()), "odd,\"name\" orders 0 5");
    pair.same(
        &format!("groups --reset-offsets --dry-run --group new --from-file {}", file.display()),
        "No reset plan",
    );
}

fn reset_and_delete(pair: &mut Pair) {
    let file = pair.path("one-group.csv");
    fs::write(&file, "orders,0,6\norders,1,99\n").unwrap();
    let from_file = format!("--reset-offsets --execute --group @ --from-file {}", file.display());
    for (options, expected) in [
        ("--reset-offsets --execute --group @ --topic orders --to-earliest", "NEW-OFFSET"),
        ("--describe --verbose --group @", "@ orders 0 - 2 10 8"),
        (&from_file, "NEW-OFFSET"),
        ("--describe --group @", "@ orders 0 6 10 4"),
        ("--reset-offsets --execute --group @-new --topic orders:1 --to-offset 3", "NEW-OFFSET"),
        ("--describe --group @-new", "@-new orders 1 3 10 7"),
        ("--reset-offsets --execute --group classic --all-topics --to-latest", "current state is Stable"),
        ("--reset-offsets --execute --group modern --topic orders --to-latest", "current state is Stable"),
        ("--delete-offsets --group @ --topic orders:0,2", "Request succeeded"),
        ("--describe --group @", "@ orders 1 10"),
        ("--delete-offsets --group @ --topic orders --topic absent", "absent - Error"),
        ("--delete-offsets --group classic --topic orders", "actively subscribed"),
        ("--delete-offsets --group absent --topic orders", "does not exist"),
        ("--delete --group @", "was successful"),
        ("--delete --group @-new --group classic --group absent", "GroupNotEmptyException"),
        ("--describe --group @", "GroupIdNotFoundException"),
        ("--describe --group @-new", "GroupIdNotFoundException"),
    ] {
        pair.same(&format!("groups {options}"), expected);
    }
}

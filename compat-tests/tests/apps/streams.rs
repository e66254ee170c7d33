//! Kafka Streams with `exactly_once_v2`, through `apps/SalesTotals.java`.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use compat_tests::Broker;
use compat_tests::transaction::Committed;
use rustix::process::Signal;
use tempfile::TempDir;
use testkit::Client;
use testkit::batch::{Batch, Record};

use crate::app::{App, take_turn};

const PARTITIONS: i32 = 2;
const MINUTE_MS: i64 = 60_000;
/// Each with the partition that Java's partitioner gives the name, as a join needs.
const CUSTOMERS: [(&str, &str, i32); 4] =
    [("ada", "north", 1), ("bob", "south", 0), ("cyd", "south", 1), ("eve", "north", 0)];

/// The sum and the number of orders, by region and minute.
type Totals = BTreeMap<String, (i64, usize)>;

/// Writes the input, and works out what the application should make of it.
struct Shop {
    address: String,
    first_minute: i64,
    orders: i64,
    expected: Totals,
}

impl Shop {
    fn open(broker: &Broker) -> Self {
        let mut client = Client::connect(broker.address());
        for topic in ["customers", "orders", "totals"] {
            client.create_topic(topic, PARTITIONS, &[]).unwrap();
            broker.topic(topic).wait_for_partitions(PARTITIONS);
        }
        let first_minute = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64 / MINUTE_MS - 10;
        for (name, region, partition) in CUSTOMERS {
            // Streams joins in the order of timestamps, so customers predate their orders.
            let customer = Batch::new([Record::keyed(name, region)]).at((first_minute - 1) * MINUTE_MS);
            client.produce("customers", partition, &customer).unwrap();
        }
        Self { address: broker.address().into(), first_minute, orders: 0, expected: Totals::new() }
    }

    /// Each round adds to every total, so state that was lost or kept wrongly shows in the next.
    fn sell_a_round(&mut self) {
        let mut client = Client::connect(&self.address);
        for minute in self.first_minute..self.first_minute + 3 {
            for partition in 0..PARTITIONS {
                let orders = CUSTOMERS.map(|(name, region, _)| {
                    self.orders += 1;
                    // Squared, so that no two regions have the same sum.
                    let amount = self.orders * self.orders;
                    let (sum, count) = self.expected.entry(format!("{region}@{minute}")).or_default();
                    (*sum, *count) = (*sum + amount, *count + 1);
                    Record::keyed(self.orders.to_string(), format!("{name} {amount}"))
                });
                client.produce("orders", partition, &Batch::new(orders).at(minute * MINUTE_MS)).unwrap();
            }
        }
    }

    fn output(&self) -> impl Iterator<Item = Committed> {
        (0..PARTITIONS).map(|partition| Committed::read(&self.address, "totals", partition))
    }

    fn has_open_transaction(&self) -> bool {
        self.output().any(|partition| partition.has_open_transaction)
    }

    fn committed_totals(&self) -> Totals {
        let mut totals = Totals::new();
        for (_, record) in self.output().flat_map(|partition| partition.records) {
            let [key, sum] =
                [record.key, record.value].map(|bytes| String::from_utf8(bytes.unwrap().into()).unwrap());
            let total = totals.entry(key).or_default();
            *total = (sum.parse().unwrap(), total.1 + 1);
        }
        totals
    }

    #[track_caller]
    fn assert_totals(&self, app: &mut App) {
        app.wait_until("a total for each order", |_| {
            self.committed_totals().values().map(|(_, count)| *count as i64).sum::<i64>() >= self.orders
        });
        assert_eq!(self.committed_totals(), self.expected);
    }

    /// Leaves the application suspended, with totals written but not committed.
    fn suspend_in_a_transaction(&mut self, app: &mut App) {
        app.wait_until("a transaction to interrupt", |app| {
            if !self.has_open_transaction() {
                self.sell_a_round_if_idle();
                return false;
            }
            app.signal(Signal::STOP);
            let still_open = self.has_open_transaction();
            if !still_open {
                app.signal(Signal::CONT);
            }
            still_open
        });
    }

    fn sell_a_round_if_idle(&mut self) {
        if self.committed_totals() == self.expected {
            self.sell_a_round();
        }
    }
}

fn start_app(broker: &Broker, state: &TempDir) -> App {
    App::start("SalesTotals", &[broker.address(), state.path().to_str().expect("a path in UTF-8")])
}

#[test]
fn totals_stay_exact_when_the_broker_and_then_the_application_are_killed() {
    let _turn = take_turn();
    let mut broker = Broker::start_unshared();
    let mut shop = Shop::open(&broker);
    let (state, empty_state) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let mut app = start_app(&broker, &state);
    shop.sell_a_round();
    shop.assert_totals(&mut app);

    shop.suspend_in_a_transaction(&mut app);
    broker.crash_and_restart();
    app.signal(Signal::CONT);
    shop.sell_a_round();
    shop.assert_totals(&mut app);

    // The broker has to time this transaction out, and the successor to restore none of it.
    shop.suspend_in_a_transaction(&mut app);
    app.end_with(Signal::KILL);
    let mut successor = start_app(&broker, &empty_state);
    shop.sell_a_round();
    shop.assert_totals(&mut successor);

    let mut restored = successor.printed();
    restored.dedup();
    assert_eq!(restored, ["restored regions", "restored sums"]);
}

//! The reset, the clock, fixtures and the JSON routes, which reach into every broker.

use serde_json::json;
use testkit::batch::{Batch, Record};
use testkit::calls::produced;
use testkit::protocol::ResponseError::NotLeaderOrFollower;
use testkit::protocol::messages::ProduceRequest;
use testkit::requests::{self, BY_NAME, metadata};
use testkit::{Ottla, wait_until};

use super::{THREE, batch, fetch_in_epoch, three, transaction_coordinator};
use crate::api::openapi::{call, get};
use crate::harness::sharer::{Sharer, set_group_settings};
use crate::harness::transactional::{Transactional, stable_and_aborted};
use crate::harness::{now_ms, start, write};

fn start_replicated(args: &str) -> Ottla {
    start(&format!("{THREE} --ephemeral --set default.replication.factor=3 --topic orders:3 {args}"))
}

#[track_caller]
fn post(ottla: &Ottla, path: &str, body: &str) {
    let (status, answer) = call(ottla, "POST", path, body);
    assert_eq!(status, 200, "{answer}");
}

#[test]
fn a_reset_mends_every_fault_and_keeps_what_clients_remember() {
    let ottla = start_replicated("");
    let mut client = ottla.leader("orders", 0);
    let before = client.call(BY_NAME, &metadata(&["orders"])).topics.remove(0);
    let mut producer =
        Transactional::init(&mut transaction_coordinator(&ottla, "billing"), "billing", 60_000);
    producer.write(&mut client, "orders", "gone").unwrap();
    producer.end(&mut transaction_coordinator(&ottla, "billing"), true).unwrap();
    let leader = before.partitions[0].leader_id.0;
    let (paused, killed) = (leader % 3 + 1, (leader + 1) % 3 + 1);
    ottla.order(paused, "pause");
    ottla.order(killed, "kill");
    ottla.order_link(&format!("{leader}/controller"), "cut");
    let waiting = client.send(BY_NAME, &requests::produce("orders", [(0, batch().encode())])).unwrap();
    wait_until("the write to be stored", || {
        ottla.http().get("/metrics").text.contains("ottla_topic_records_in_total{topic=\"orders\"} 2")
    });

    post(&ottla, "/api/reset", "");

    let refused = produced(&client.receive::<ProduceRequest>(BY_NAME, waiting).unwrap()).unwrap_err();
    assert!(refused.is_retriable(), "{refused}");
    assert_eq!((ottla.live_brokers(), get(&ottla, "/api/links")), (vec![1, 2, 3], json!([])));
    let after = client.call(BY_NAME, &metadata(&["orders"])).topics.remove(0);
    assert_eq!((after.topic_id, after.partitions[0].leader_id.0), (before.topic_id, leader));
    assert!(after.partitions[0].leader_epoch > before.partitions[0].leader_epoch);
    assert!(ottla.broker(killed).new_producer_id().unwrap() > producer.id);
    let mut coordinator = transaction_coordinator(&ottla, "billing");
    assert_eq!(producer.write(&mut client, "orders", "first"), Ok(0));
    assert_eq!(producer.end(&mut coordinator, true), Ok(()));
}

#[test]
fn the_clock_moves_on_every_broker() {
    let ottla = start_replicated(
        "--topic prices:1:compact --topic payments:1 --topic-config payments:retention.ms=-1",
    );
    for index in 0..3 {
        ottla.leader("orders", index).produce("orders", index, &batch().at(now_ms())).unwrap();
    }
    let prices = Batch::new([Record::keyed("a", "1"), Record::keyed("a", "2")]).at(now_ms());
    ottla.leader("prices", 0).produce("prices", 0, &prices).unwrap();
    let mut producer =
        Transactional::init(&mut transaction_coordinator(&ottla, "billing"), "billing", 900_000);
    producer.write(&mut ottla.leader("payments", 0), "payments", "open").unwrap();
    let groups = ["a", "b", "c"];
    groups.iter().for_each(|group| ottla.coordinator(group).commit(group, "orders", 0, 1).unwrap());

    post(&ottla, "/api/clock/advance", r#"{"by": "8d"}"#);

    assert_eq!(
        [0, 1, 2].map(|index| ottla.leader("orders", index).offsets("orders", index)),
        [0; 3].map(|_| Ok(1..1))
    );
    assert_eq!(ottla.leader("prices", 0).read_values("prices", 0).unwrap(), ["2"]);
    assert_eq!(stable_and_aborted(&mut ottla.leader("payments", 0), "payments", 0), (2, vec![0]));
    assert_eq!(groups.map(|group| ottla.coordinator(group).committed(group, "orders", 0)), [Ok(-1); 3]);
}

#[test]
fn the_clock_ends_a_share_lock_on_the_partition_s_leader() {
    let ottla = start(&format!("{THREE} --ephemeral"));
    let coordinator = ottla.client().coordinator_id("workers").unwrap();
    let mut client = ottla.broker(coordinator);
    client.create_topic_on("orders", &[&[coordinator]], &[]).unwrap();
    set_group_settings(&mut client, &[("share.auto.offset.reset", "earliest")]);
    let [mut holder, mut other] =
        ["holder", "other"].map(|name| Sharer::join_through(ottla.broker(coordinator), name));
    write(&mut client, "orders", &["job"]);
    assert_eq!(testkit::wait_for("a record", || holder.fetch(1).pop()), (0, 0, 1));

    post(&ottla, "/api/clock/advance", r#"{"by": "1h"}"#);

    assert_eq!(other.fetch(1), [(0, 0, 2)]);
}

#[test]
fn a_fixture_is_replicated_and_its_groups_are_seen_whichever_broker_has_them() {
    let ottla = start_replicated("");
    let records = (0..3).map(|index| json!({"topic": "orders", "partition": index, "value": "a"}));
    let groups =
        ["a", "b", "c"].map(|group| json!({"group": group, "topic": "orders", "partition": 0, "offset": 0}));
    post(&ottla, "/api/load", &Vec::from_iter(records.chain(groups).map(|line| line.to_string())).join("\n"));

    let metrics = ottla.http().get("/metrics").text;
    for group in ["a", "b", "c"] {
        let series = format!("ottla_group_lag{{group=\"{group}\",topic=\"orders\",partition=\"0\"}} 1\n");
        assert!(metrics.contains(&series), "{metrics}");
    }
    assert!(metrics.contains("ottla_topic_records_in_total{topic=\"orders\"} 3\n"), "{metrics}");
    ottla.order(1, "kill");
    assert_eq!(get(&ottla, "/api/topics/orders/records")["records"].as_array().unwrap().len(), 3);
    assert_eq!(get(&ottla, "/api/groups").as_array().unwrap().len(), 3);
}

#[test]
fn rules_and_the_trace_leave_out_what_brokers_send_each_other() {
    let ottla = start_replicated("");
    post(&ottla, "/api/faults", r#"{"api": "Fetch", "action": "disconnect"}"#);

    write(&mut ottla.leader("orders", 0), "orders", &["a", "b"]);

    assert_eq!(get(&ottla, "/api/requests?api=Fetch"), json!([]));
    assert_eq!(get(&ottla, "/api/faults")[0]["hits"], 0);
}

#[test]
fn a_rule_for_a_partition_also_fails_a_read_from_a_follower() {
    let ottla = three("");
    let mut follower = ottla.broker(2);
    wait_until("the follower to serve", || fetch_in_epoch(&mut follower, -1).is_ok());

    let rule = json!({"api": "Fetch", "topic": "t", "action": "error", "error": "NOT_LEADER_OR_FOLLOWER"});
    post(&ottla, "/api/faults", &rule.to_string());

    assert_eq!(fetch_in_epoch(&mut follower, -1), Err(NotLeaderOrFollower));
}

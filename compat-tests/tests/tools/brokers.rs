//! kafka-leader-election and kafka-reassign-partitions, on three brokers.

use std::fs;

use compat_tests::Broker;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::tool::{Tool, assert_says};

fn leader_and_replicas(broker: &Broker, partition: i32) -> (i32, Vec<i32>) {
    let placement = broker.process().any_broker().placement("orders", partition).unwrap();
    (placement.leader_id.0, placement.replica_nodes.iter().map(|id| id.0).collect())
}

fn file_of(content: &Value) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content.to_string()).unwrap();
    file
}

#[test]
fn leader_election_gives_a_partition_back_to_its_first_replica() {
    let broker = Broker::start_three();
    broker.process().client().create_topic_on("orders", &[&[2, 3], &[3, 1]], &[]).unwrap();
    let elect =
        |args| Tool::at(&broker, "LeaderElectionCommand").args("--election-type preferred").args(args);

    broker.process().stop_broker(2);
    assert_says(&elect("--topic orders --partition 0").fails(), "PreferredLeaderNotAvailableException");
    broker.process().start_broker(2);
    assert_eq!(leader_and_replicas(&broker, 0).0, 3);

    let output = elect("--all-topic-partitions").succeeds();
    assert_eq!(output.trim(), "Successfully completed leader election (PREFERRED) for partitions orders-0");
    assert_eq!(leader_and_replicas(&broker, 0).0, 2);
}

#[test]
fn reassign_partitions_moves_a_topic_off_a_broker() {
    let broker = Broker::start_three();
    broker.process().client().create_topic_on("orders", &[&[1, 2], &[3, 1]], &[]).unwrap();
    let topic = broker.topic("orders");
    topic.fill(&[0, 1], 0..10);
    let tool = |args| Tool::at(&broker, "reassign.ReassignPartitionsCommand").args(args);

    let topics = file_of(&json!({"version": 1, "topics": [{"topic": "orders"}]}));
    let output =
        tool("--generate --broker-list 2,3 --topics-to-move-json-file").arg(topics.path()).succeeds();
    let proposed: Value = serde_json::from_str(output.trim().lines().last().unwrap()).unwrap();
    let plan = file_of(&proposed);

    let output = tool("--execute --throttle 1000000 --reassignment-json-file").arg(plan.path()).succeeds();
    assert_says(&output, "Successfully started partition reassignments for orders-0,orders-1");
    assert_says(&tool("--list").succeeds(), "No partition reassignments found.");
    let output = tool("--verify --reassignment-json-file").arg(plan.path()).succeeds();
    for partition in [0, 1] {
        assert_says(&output, &format!("Reassignment of partition orders-{partition} is completed."));
        let (leader, replicas) = leader_and_replicas(&broker, partition);
        assert_eq!(json!(replicas), proposed["partitions"][partition as usize]["replicas"]);
        assert!(replicas.contains(&leader) && !replicas.contains(&1), "{leader} leads {replicas:?}");
        assert_eq!(topic.records(partition).len(), 10);
    }
}

//! kafka-console-producer and kafka-console-consumer.

use compat_tests::{Broker, unique_name};
use serde_json::{Value, json};

use crate::tool::Tool;

fn consumer(broker: &Broker, args: &str) -> Tool {
    Tool::at(broker, "consumer.ConsoleConsumer").args("--from-beginning").args(args)
}

#[test]
fn the_consumer_prints_what_the_producer_was_given_and_commits_it() {
    let broker = Broker::start();
    // The producer's first request creates it.
    let (topic, group) = (unique_name("lines"), unique_name("group"));
    let lines = "trace:a\tfirst\tone\ntrace:b,hop:2\tsecond\ttwo words\ntrace:c\tfirst\tnull\n";

    Tool::at(&broker, "ConsoleProducer")
        .args(&format!("--topic {topic} --compression-codec zstd --reader-property null.marker=null"))
        .args("--reader-property parse.key=true --reader-property parse.headers=true")
        .input(lines)
        .succeeds();
    let printed = consumer(&broker, &format!("--topic {topic} --group {group} --max-messages 3"))
        .args("--formatter-property print.key=true --formatter-property print.headers=true")
        .succeeds();

    assert_eq!(printed, lines);
    let stored: Vec<_> = broker.topic(&topic).records(0).into_iter().map(|record| record.value).collect();
    assert_eq!(stored, [Some("one".into()), Some("two words".into()), None]);
    assert_eq!(broker.committed(&group, &topic, &[0]), [3]);
}

#[test]
fn the_offsets_formatter_reads_commits_from_the_offsets_topic() {
    let broker = Broker::start_unshared();
    let topic = broker.create_topic(2);
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let before = now();
    broker.commit("billing", &topic.name, 0, 41);
    broker.commit("billing", &topic.name, 1, 7);
    let while_committing = before..=now();

    // Outside a group, whose own records would come among these. Kafka hashes "billing" to partition 9.
    let printed = consumer(&broker, "--topic __consumer_offsets --partition 9 --max-messages 2")
        .args("--formatter org.apache.kafka.tools.consumer.OffsetsMessageFormatter")
        .succeeds();

    let commits: Vec<Value> =
        serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect();
    assert_eq!(commits.len(), 2, "{printed}");
    for (commit, (partition, offset)) in commits.iter().zip([(0, 41), (1, 7)]) {
        let (key, value) = (&commit["key"]["data"], &commit["value"]["data"]);
        assert_eq!(*key, json!({ "group": "billing", "topic": topic.name, "partition": partition }));
        assert_eq!(value["offset"], offset);
        assert!(while_committing.contains(&value["commitTimestamp"].as_u64().unwrap()), "{value}");
    }
}

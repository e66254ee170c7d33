//! Kafka's own producer and consumer performance tools, at their default settings.

use crate::Plan;
use crate::common::server::Server;
use crate::common::topic::{Topic, unique_name};
use crate::rivals::kafka_script;

pub fn produce_and_consume(server: &Server, plan: &Plan) -> Vec<f64> {
    let (topic, records) = (Topic::create(server, 4), plan.options.pick(400_000, 50_000));
    let last_line_of = |tool: &str, args: &[&str]| {
        let mut command = kafka_script();
        command.args([
            "run",
            &format!("org.apache.kafka.tools.{tool}"),
            "--bootstrap-server",
            &server.address,
        ]);
        command.args(["--topic", topic.name.as_str(), "--num-records", &records.to_string()]).args(args);
        let (output, cost) = server.usage().during(|| command.output().expect("run a tool of Kafka's"));
        assert!(output.status.success(), "{tool} failed: {}", String::from_utf8_lossy(&output.stderr));
        let busy = 100.0 * cost.cpu.as_secs_f64() / cost.elapsed.as_secs_f64();
        (String::from_utf8_lossy(&output.stdout).lines().last().unwrap_or_default().to_owned(), busy)
    };

    // "400000 records sent, 91234.5 records/sec (89.10 MB/sec), ..."
    let (produced, busy_producing) =
        last_line_of("ProducerPerformance", &["--record-size", "1024", "--throughput", "-1"]);
    let stored: i64 = topic.end_offsets(&mut server.client()).iter().sum();
    assert_eq!(stored, records, "the records stored after: {produced}");

    // The fifth column is the count, and the last is the rate without the time taken to join the group.
    let (consumed, busy_consuming) = last_line_of("ConsumerPerformance", &["--group", &unique_name("group")]);
    assert_eq!(number(&consumed, 4), records as f64, "the records read in: {consumed}");
    topic.delete(server);
    vec![number(&produced, 1), busy_producing, number(&consumed, 9), busy_consuming]
}

/// The number that a column of the line starts with.
fn number(line: &str, column: usize) -> f64 {
    let word = line.split(", ").nth(column).and_then(|text| text.split(' ').next());
    // The tools write numbers as the locale does.
    word.and_then(|word| word.replace(',', ".").parse().ok())
        .unwrap_or_else(|| panic!("no number in: {line}"))
}

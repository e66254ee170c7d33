//! Kafka Connect in distributed mode, with Kafka's own file connectors.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::path::Path;

use compat_tests::Broker;
use compat_tests::transaction::Committed;
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use testkit::reserve_port;

use crate::app::{App, properties, take_turn};

const TOPIC: &str = "lines";

struct Worker {
    app: App,
    rest_address: String,
    _properties: NamedTempFile,
}

impl Worker {
    fn start(broker: &Broker) -> Self {
        let rest_address = format!("127.0.0.1:{}", reserve_port());
        let listener = format!("http://{rest_address}");
        let overrides = [("bootstrap.servers", broker.address()), ("listeners", &listener)];
        let properties = properties("connect-worker.properties", &overrides);
        let path = properties.path().to_str().expect("a path in UTF-8");
        let mut app = App::start("org.apache.kafka.connect.cli.ConnectDistributed", &[path]);
        app.wait_until("the worker to be healthy", |_| {
            http(&rest_address, "GET /health", "").is_some_and(|(status, _)| status == 200)
        });
        Self { app, rest_address, _properties: properties }
    }

    fn add_connector(&mut self, name: &str, settings: &Value) {
        let request = format!("PUT /connectors/{name}/config");
        self.app.wait_until(&format!("the worker to take {name}"), |_| {
            let (status, body) = http(&self.rest_address, &request, &settings.to_string()).expect("a reply");
            // 409 is how Connect says to ask again after a rebalance.
            assert!(matches!(status, 200 | 201 | 409), "{status}: {body}");
            status != 409
        });
    }

    /// Waits until the sink has written this many lines, and has committed all that the topic holds.
    fn wait_for_copy(&mut self, broker: &Broker, output: &Path, count: usize) {
        self.app.wait_until(&format!("{count} lines in the sink"), |_| read_lines(output).len() >= count);
        let (last, _) = Committed::read(broker.address(), TOPIC, 0).records.pop().expect("a record");
        self.app
            .wait_until("the sink to commit", |_| broker.committed("connect-sink", TOPIC, &[0])[0] > last);
    }
}

/// The status and the body, if the server answers.
fn http(address: &str, request: &str, body: &str) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(address).ok()?;
    stream.set_read_timeout(Some(testkit::PATIENCE)).expect("set a timeout");
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{request} HTTP/1.0\r\n{headers}\r\n\r\n{body}").as_bytes()).ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    let (head, body) = reply.split_once("\r\n\r\n")?;
    Some((head.split(' ').nth(1)?.parse().ok()?, body.into()))
}

fn lines(numbers: Range<usize>) -> Vec<String> {
    numbers.map(|number| format!("line {number}")).collect()
}

fn append_lines(path: &Path, numbers: Range<usize>) {
    let mut file = File::options().create(true).append(true).open(path).expect("open the input");
    writeln!(file, "{}", lines(numbers).join("\n")).expect("write the input");
}

fn read_lines(path: &Path) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap_or_default();
    // The sink may be in the middle of a line.
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(String::from).collect()
}

#[test]
fn a_source_and_a_sink_resume_where_they_stopped() {
    let _turn = take_turn();
    let mut broker = Broker::start_unshared();
    let folder = TempDir::new().unwrap();
    let (input, output) = (folder.path().join("input"), folder.path().join("output"));
    append_lines(&input, 0..100);
    let mut worker = Worker::start(&broker);
    let source = json!({
        "connector.class": "FileStreamSource",
        "file": input,
        "topic": TOPIC,
        "exactly.once.support": "required",
    });
    let sink = json!({
        "connector.class": "FileStreamSink",
        "file": output,
        "topics": TOPIC,
        "consumer.override.isolation.level": "read_committed",
    });
    worker.add_connector("source", &source);
    worker.add_connector("sink", &sink);
    worker.wait_for_copy(&broker, &output, 100);

    worker.app.end_with(Signal::TERM);
    broker.crash_and_restart();
    append_lines(&input, 100..200);
    // The new worker has only the broker to learn its connectors and their offsets from.
    let mut worker = Worker::start(&broker);
    worker.wait_for_copy(&broker, &output, 200);

    assert_eq!(Committed::read(broker.address(), TOPIC, 0).values(), lines(0..200));
    assert_eq!(read_lines(&output), lines(0..200));
}

//! The clients, and how each one's driver is started.

use std::path::PathBuf;
use std::process::Command;

use testkit::repository_root;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    Kcat,
    Rdkafka,
    ConfluentKafka,
    KafkaPython,
    Aiokafka,
    Java4,
    Java3,
    FranzGo,
    Sarama,
    KafkaGo,
    KafkaJs,
}

impl Client {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kcat => "kcat",
            Self::Rdkafka => "rdkafka (Rust)",
            Self::ConfluentKafka => "confluent-kafka (Python)",
            Self::KafkaPython => "kafka-python",
            Self::Aiokafka => "aiokafka",
            Self::Java4 => "kafka-clients 4 (Java)",
            Self::Java3 => "kafka-clients 3 (Java)",
            Self::FranzGo => "franz-go",
            Self::Sarama => "sarama",
            Self::KafkaGo => "kafka-go",
            Self::KafkaJs => "KafkaJS",
        }
    }

    /// kcat stamps every record with the time at which it sends it.
    pub fn takes_timestamps(self) -> bool {
        self != Self::Kcat
    }

    pub(crate) fn command(self) -> Command {
        match self {
            Self::Kcat => python("kcat"),
            Self::Rdkafka => rust("rdkafka-driver"),
            Self::ConfluentKafka => python("confluent-kafka"),
            Self::KafkaPython => python("kafka-python"),
            Self::Aiokafka => python("aiokafka"),
            Self::Java4 => java("java-4", "Protocol"),
            Self::Java3 => java("java-3", "Protocol"),
            Self::FranzGo => Command::new(installed("go/franz-go")),
            Self::Sarama => Command::new(installed("go/sarama")),
            Self::KafkaGo => Command::new(installed("go/kafka-go")),
            Self::KafkaJs => node("kafkajs"),
        }
    }
}

/// The programs that do the transfer workload.
#[derive(Clone, Copy, Debug)]
pub enum TransferWorker {
    Rdkafka,
    FranzGo,
    Java,
}

impl TransferWorker {
    pub fn command(self) -> Command {
        match self {
            Self::Rdkafka => rust("transfer-worker"),
            Self::FranzGo => Command::new(installed("go/transfer-worker")),
            Self::Java => java("java-4", "TransferWorker"),
        }
    }
}

fn rust(binary: &str) -> Command {
    // Cargo puts a test in `deps/`, and the package's binaries one folder up.
    let test = std::env::current_exe().expect("the path of this test");
    Command::new(test.with_file_name("..").join(binary))
}

/// An interpreter that can import the Python clients.
pub fn python_with_clients() -> Command {
    Command::new(installed("python/bin/python"))
}

fn python(folder: &str) -> Command {
    let mut command = python_with_clients();
    command.env("PYTHONPATH", source("python/shared")).arg(source("python").join(folder).join("driver.py"));
    command
}

fn java(folder: &str, class: &str) -> Command {
    let folder = installed(folder);
    let mut command = Command::new("java");
    // A driver lives for seconds, so the optimising compiler would only slow it down.
    command.args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp"]);
    command.arg(format!("{0}/classes:{0}/libs/*", folder.display())).arg(class);
    command
}

fn node(folder: &str) -> Command {
    let mut command = Command::new("node");
    command.arg(source("node").join(folder).join("driver.js"));
    command
}

fn source(path: &str) -> PathBuf {
    repository_root().join("compat-tests/drivers").join(path)
}

fn installed(path: &str) -> PathBuf {
    let path = repository_root().join("target/clients").join(path);
    assert!(path.exists(), "{} is missing: run scripts/install-clients", path.display());
    path
}

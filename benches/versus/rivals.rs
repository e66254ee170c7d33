//! The brokers that ottla is compared with.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use testkit::{Tls, repository_root, reserve_port};

use crate::common::server::{SCRATCH, Server, retry};

pub const OTTLA: &str = "ottla";
pub const KAFKA: &str = "Kafka";
pub const KFAKE: &str = "kfake";
pub const BEFORE: &str = "before";
pub const FLOOR: &str = "floor";

/// The heap of `kafka-server-start.sh`, and the performance options of `kafka-run-class.sh`.
const SERVER_JAVA_OPTS: &str = "-Xms1G -Xmx1G -server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 \
    -XX:InitiatingHeapOccupancyPercent=35 -XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15 \
    -Djava.awt.headless=true";

/// By default a deleted topic's files stay for a minute, and would be written out during later rounds.
pub const PROMPT_DELETION: &[&str] = &["log.segment.delete.delay.ms=100", "log.initial.task.delay.ms=100"];

pub fn kafka_script() -> Command {
    let mut command = Command::new(repository_root().join("scripts/kafka"));
    command.env("KAFKA_JAVA_OPTS", SERVER_JAVA_OPTS);
    command
}

/// Downloads Kafka if need be, and returns its version and Java's.
pub fn install_kafka() -> String {
    let first_line = |command: &mut Command| {
        let output = command.output().expect("run Java");
        assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().to_owned()
    };
    let kafka = first_line(kafka_script().args(["run", "org.apache.kafka.tools.TopicCommand", "--version"]));
    format!("Apache Kafka {kafka} on {}", first_line(Command::new("java").arg("--version")))
}

pub fn kafka(settings: &[&str]) -> Server {
    let mut server = Server::launch(KAFKA, |port, folder| {
        let mut command = kafka_script();
        command.args(["start", &port.to_string()]).arg(folder).args(settings);
        command.env("KAFKA_CONTROLLER_PORT", reserve_port().to_string());
        command
    });
    // The script formats the folder first, which is done once and so is not counted.
    retry("Kafka's folder to be formatted", || (server.usage().program() == "java").then_some(()));
    server.launched = Instant::now();
    server
}

/// ottla and its rival, with the same key store. It has a key on P-256, as `--tls` makes.
pub fn pair_with_tls() -> Vec<Server> {
    let samples = repository_root().join("tests/samples/tls");
    let store = |kind: &str, name: &str| {
        [
            format!("ssl.{kind}store.location={}", samples.join(name).display()),
            format!("ssl.{kind}store.password=sample-secret"),
        ]
    };
    let stores = [store("key", "keytool.jks"), store("trust", "keytool-trust.jks")].concat();
    let mut settings = Vec::from_iter(stores.iter().map(String::as_str));
    settings.push("listener.security.protocol.map=PLAINTEXT:SSL,CONTROLLER:PLAINTEXT");
    let args = Vec::from_iter(settings.iter().flat_map(|setting| ["--set", setting]));
    let kafkas = [&settings, PROMPT_DELETION, &["inter.broker.listener.name=PLAINTEXT"]].concat();
    let mut pair = vec![Server::ottla(&args), before(&args).unwrap_or_else(|| kafka(&kafkas))];
    pair.iter_mut().for_each(|server| server.tls = Some(Tls::trusting(samples.join("ca.crt"))));
    pair
}

/// `None`, with a note, where Go or the module cannot be had.
pub fn build_kfake() -> Option<PathBuf> {
    let binary = Path::new(SCRATCH).join("kfake");
    let mut build = Command::new("go");
    build
        .args(["build", "-buildvcs=false", "-o"])
        .arg(&binary)
        .current_dir(repository_root().join("benches/versus/kfake"));
    let is_built = build.status().is_ok_and(|status| status.success());
    if !is_built {
        eprintln!("Leaving kfake out, as `go build` did not work.");
    }
    is_built.then_some(binary)
}

pub fn kfake(binary: &Path) -> Server {
    Server::launch(KFAKE, |port, _| {
        let mut command = Command::new(binary);
        command.args(["-port", &port.to_string()]);
        command
    })
}

/// An earlier build of ottla, if `OTTLA_BEFORE` names one. It takes the place of Kafka and kfake.
pub fn before(args: &[&str]) -> Option<Server> {
    let binary = std::env::var("OTTLA_BEFORE").ok()?;
    Some(Server::build_of_ottla(BEFORE, &[&[binary.as_str()], args].concat(), None))
}

//! Compose files written for other images, with only `image:` changed. Each has a broker with a health check
//! and a volume, and an init container that creates the topic.

use std::process::{Command, Stdio};

use testkit::{reserve_port, wait_for, wait_until};

use crate::container::{engine_text, health, is_podman, logs};
use crate::records::{consume, consume_in_network, orders, produce};

const CLUSTER_ID: &str = "q1Sh-9_ISia_zwGINzRvyQ";

struct Project {
    file: &'static str,
    port: u16,
}

impl Project {
    fn name(&self) -> String {
        format!("ottla-{}-{}", self.file, self.port)
    }

    fn container(&self, service: &str) -> String {
        format!("{}-{service}", self.name())
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(if is_podman() { "docker-compose" } else { "docker" });
        command.args((!is_podman()).then_some("compose")).args(args);
        let folder = testkit::repository_root().join("compat-tests/tests/image/compose");
        command.env("COMPOSE_FILE", folder.join(self.file).with_extension("yml"));
        command.env("COMPOSE_PROJECT_NAME", self.name());
        command.env("PORT", self.port.to_string()).env("CLUSTER_ID", CLUSTER_ID);
        command
    }

    /// Returns once the broker is healthy.
    fn up(&self, args: &[&str]) {
        let mut compose =
            self.command(&["up", "--detach"]).args(args).stderr(Stdio::piped()).spawn().unwrap();
        // Compose may be waiting for a health check, which podman runs only when asked.
        wait_for("compose to finish", || {
            health(&self.container("kafka"));
            compose.try_wait().unwrap()
        });
        let output = compose.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        wait_until("the broker to be healthy", || health(&self.container("kafka")) == "healthy");
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        let _ = self.command(&["down", "--volumes"]).output();
    }
}

/// Returns what the broker says of its cluster id.
fn serves_and_keeps_records(file: &'static str, data_folder: &str) -> String {
    let project = Project { file, port: reserve_port() };
    let (kafka, init) = (project.container("kafka"), project.container("init"));
    let (address, orders) = (format!("localhost:{}", project.port), orders(3));

    project.up(&[]);
    assert_eq!(engine_text(&["wait", &init]), "0", "{}", logs(&init));
    produce(&address, &orders);
    assert_eq!(consume_in_network(&format!("{}_default", project.name()), "kafka:29092"), orders);
    let log = logs(&kafka);
    assert!(log.contains(&format!("keeps its data in {data_folder}\n")) && !log.contains("Unknown"), "{log}");

    // With its anonymous volume, so that only the named one can have kept the records.
    engine_text(&["stop", &kafka]);
    engine_text(&["rm", "--volumes", &kafka]);
    project.up(&["kafka"]);

    assert_eq!(consume(&address, orders.len()), orders);
    engine_text(&["exec", &kafka, "ottla", "ping", "--bootstrap-server", "kafka:29092"])
}

#[test]
fn a_service_written_for_apache_kafka_runs() {
    assert_eq!(
        serves_and_keeps_records("apache", "/var/lib/kafka/data"),
        format!("Cluster ID: {CLUSTER_ID}")
    );
}

#[test]
fn a_service_written_for_cp_kafka_runs() {
    let answer = serves_and_keeps_records("confluent-kraft", "/var/lib/kafka/data");
    assert_eq!(answer, format!("Cluster ID: {CLUSTER_ID}"));
}

#[test]
fn a_service_written_for_cp_kafka_with_zookeeper_runs() {
    serves_and_keeps_records("confluent-zookeeper", "/var/lib/kafka/data");
}

#[test]
fn a_service_written_for_bitnami_kafka_runs() {
    assert_eq!(
        serves_and_keeps_records("bitnami", "/bitnami/kafka/data"),
        format!("Cluster ID: {CLUSTER_ID}")
    );
}

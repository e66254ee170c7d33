//! TLS and SASL from the variables of other images, and the tools with `--command-config`.

use testcontainers::core::IntoContainerPort;
use testcontainers::{Container, ContainerRequest, GenericImage, ImageExt};
use testkit::{Client, repository_root};

use crate::container::{engine_text, image, start, try_engine};

const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";

#[test]
fn confluents_stores_and_bitnamis_users_secure_a_listener_for_every_tool() {
    let sample = |name| std::fs::read(repository_root().join("tests/samples/tls").join(name)).unwrap();
    let client = format!(
        "security.protocol=SASL_SSL\nssl.truststore.location=/etc/kafka/secrets/trust.jks\n\
         ssl.truststore.password=sample-secret\nsasl.mechanism=PLAIN\n\
         sasl.jaas.config={PLAIN_MODULE} required username=bob password='\"a:b';\n"
    );
    let identity =
        "ssl.keystore.location=/etc/kafka/secrets/broker.jks\nssl.keystore.password=sample-secret\n";
    let container = start(
        image()
            .with_copy_to("/etc/kafka/secrets/broker.jks", sample("keytool.jks"))
            .with_copy_to("/etc/kafka/secrets/trust.jks", sample("keytool-trust.jks"))
            .with_copy_to("/etc/kafka/secrets/password", "\u{feff}sample-secret\r\n".as_bytes().to_vec())
            .with_copy_to("/tmp/bob", format!("{client}{identity}").into_bytes())
            .with_copy_to("/tmp/no-certificate", client.into_bytes())
            .with_env_var("KAFKA_ADVERTISED_LISTENERS", "SASL_SSL://localhost:9092")
            .with_env_var("KAFKA_CFG_LISTENER_NAME_SASL_SSL_SSL_CLIENT_AUTH", "required")
            .with_env_var("KAFKA_SSL_KEYSTORE_FILENAME", "broker.jks")
            .with_env_var("KAFKA_SSL_KEYSTORE_CREDENTIALS", "password")
            .with_env_var("KAFKA_SSL_KEY_CREDENTIALS", "password")
            .with_env_var("KAFKA_SSL_TRUSTSTORE_FILENAME", "trust.jks")
            .with_env_var("KAFKA_SSL_TRUSTSTORE_CREDENTIALS", "password")
            .with_env_var("KAFKA_CLIENT_USERS", "alice,bob")
            .with_env_var("KAFKA_CLIENT_PASSWORDS", "one, \"a:b")
            .with_env_var("KAFKA_INTER_BROKER_PASSWORD", "unused")
            .with_env_var("KAFKA_CREATE_TOPICS", "orders:1:1"),
    );
    let script = "
        kafka-topics --bootstrap-server localhost:9092 --command-config /tmp/bob --list
        kafka-consumer-groups --bootstrap-server localhost:9092 --command-config /tmp/bob --list
        kafka-broker-api-versions --bootstrap-server localhost:9092 --command-config /tmp/bob | cut -d: -f1
        kafka-cluster cluster-id -b localhost:9092 --config /tmp/bob | cut -d: -f1
        cub kafka-ready -b localhost:9092 -c /tmp/bob 1 10";

    assert_eq!(engine_text(&["exec", container.id(), "sh", "-ec", script]), "orders\nCluster ID\nCluster ID");
    let refused =
        try_engine(&["exec", container.id(), "ottla", "ping", "--command-config", "/tmp/no-certificate"]);
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("requires a client certificate"),
        "{refused:?}"
    );
}

/// A container whose port 9092 is published, and the address of that port.
fn start_published(request: ContainerRequest<GenericImage>) -> (Container<GenericImage>, String) {
    let port = testkit::reserve_port();
    (start(request.with_mapped_port(port, 9092.tcp())), format!("127.0.0.1:{port}"))
}

fn logs_in(address: &str, mechanism: &str, user: &str, password: &str) -> bool {
    Client::connect(address).try_log_in(mechanism, user, password).error_code == 0
}

#[test]
fn the_users_of_the_jaas_file_in_kafka_opts_can_log_in() {
    let jaas = format!("KafkaServer {{\n  {PLAIN_MODULE} required\n  user_ann=\"secret\";\n}};\n");
    let (_container, address) = start_published(
        image()
            .with_copy_to("/etc/kafka/jaas.conf", jaas.into_bytes())
            .with_env_var("KAFKA_OPTS", "\"-Dx=y -Djava.security.auth.login.config=/etc/kafka/jaas.conf\"")
            .with_env_var("KAFKA_ADVERTISED_LISTENERS", "SASL_PLAINTEXT://localhost:9092")
            .with_env_var("KAFKA_SASL_ENABLED_MECHANISMS", "PLAIN"),
    );

    assert_eq!(
        ["secret", "wrong"].map(|password| logs_in(&address, "PLAIN", "ann", password)),
        [true, false]
    );
}

#[test]
fn bitnamis_users_lock_a_listener_unless_the_protocol_map_leaves_it_plain() {
    let with_users =
        || image().with_env_var("KAFKA_CLIENT_USERS", "ann").with_env_var("KAFKA_CLIENT_PASSWORDS", "secret");

    let (_locked, address) = start_published(with_users());
    assert!(logs_in(&address, "PLAIN", "ann", "secret"));

    let map = "KAFKA_CFG_LISTENER_SECURITY_PROTOCOL_MAP";
    let (_plain, address) = start_published(with_users().with_env_var(map, "PLAINTEXT:PLAINTEXT"));
    assert_eq!(Client::connect(&address).create_topic("orders", 1, &[]), Ok(()));
}

#[test]
fn kafka_storage_makes_the_scram_users_however_the_broker_is_then_started() {
    let format = "format --ignore-formatted -t $(kafka-storage random-uuid) -c /etc/kafka/kafka.properties \
                  --add-scram 'SCRAM-SHA-256=[name=ann,password=secret]'";
    for script in [
        format!("echo \"kafka-storage {format}\" >>/etc/confluent/docker/ensure; exec /etc/confluent/docker/run"),
        format!(
            "echo log.dirs=/tmp/kafka-logs >/etc/kafka/kafka.properties; /opt/kafka/bin/kafka-storage.sh {format}
             exec /opt/kafka/bin/kafka-server-start.sh /etc/kafka/kafka.properties --override num.partitions=2"
        ),
    ] {
        let (_container, address) = start_published(
            image()
                .with_env_var("KAFKA_ADVERTISED_LISTENERS", "SASL_PLAINTEXT://localhost:9092")
                .with_cmd(["sh", "-ec", &script]),
        );

        let logins = ["secret", "wrong"].map(|password| logs_in(&address, "SCRAM-SHA-256", "ann", password));
        assert_eq!(logins, [true, false], "{script}");
    }
}

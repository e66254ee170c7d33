//! The HEALTHCHECK, as the engine reports it.

use testcontainers::{Container, GenericImage, ImageExt};
use testkit::wait_until;

use crate::container::{engine, health, image, logs, start};

#[track_caller]
fn wait_for_health(container: &Container<GenericImage>, status: &str) {
    wait_until(&format!("the container to be {status}"), || health(container.id()) == status);
}

#[test]
fn a_container_is_healthy_until_its_broker_hangs() {
    let container = start(image());
    wait_for_health(&container, "healthy");

    engine(&["kill", "--signal", "STOP", container.id()]);

    wait_for_health(&container, "unhealthy");
}

#[test]
fn the_health_check_looks_where_the_broker_was_told_to_listen() {
    let own_address = r#"exec ottla --listen "$(hostname -i | cut -d' ' -f1):0""#;
    for request in [
        image().with_env_var("OTTLA_LISTEN", "0.0.0.0:29092"),
        image().with_env_var("KAFKA_ADVERTISED_LISTENERS", "INTERNAL://elsewhere.invalid:19092"),
        image().with_cmd(["--set", "listeners=CONTROLLER://:9093,PLAINTEXT://127.0.0.2:9094"]),
        image().with_cmd(["sh", "-c", own_address]),
    ] {
        wait_for_health(&start(request), "healthy");
    }
}

#[test]
fn the_health_check_needs_no_credentials_and_logs_nothing() {
    for options in [
        "--tls --user admin:secret",
        "--tls --set ssl.client.auth=required",
        "--user admin:secret --http off",
        "--tls --user admin:secret --brokers 3 --http 127.0.0.1:8081",
    ] {
        let container = start(image().with_cmd(options.split(' ')));
        let before = logs(container.id());

        wait_for_health(&container, "healthy");

        assert_eq!(logs(container.id()), before, "{options}");
    }
}

//! The HEALTHCHECK, as the engine reports it.

use testcontainers::{Container, GenericImage, ImageExt};
use testkit::wait_until;

use crate::container::{engine, image, inspect, is_podman, start, try_engine};

#[track_caller]
fn wait_for_health(container: &Container<GenericImage>, status: &str) {
    wait_until(&format!("the container to be {status}"), || {
        // podman leaves the schedule to systemd, which these namespaces lack.
        if is_podman() {
            try_engine(&["healthcheck", "run", container.id()]);
        }
        inspect(container, "{{.State.Health.Status}}") == status
    });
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
    let container = start(image().with_env_var("OTTLA_LISTEN", "0.0.0.0:29092"));
    wait_for_health(&container, "healthy");

    let elsewhere = try_engine(&["exec", "--env", "OTTLA_LISTEN=:9092", container.id(), "ottla-healthcheck"]);

    assert_eq!(elsewhere.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&elsewhere.stderr).contains("Connection refused"), "{elsewhere:?}");
}

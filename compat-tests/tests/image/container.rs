//! Containers of the image under test. What Testcontainers cannot do goes through the engine's CLI.

use std::process::{Command, Output};

use testcontainers::core::{IntoContainerPort, WaitFor};
use testcontainers::runners::SyncRunner;
use testcontainers::{Container, ContainerRequest, GenericImage, ImageExt};

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run scripts/test-image"))
}

pub fn image_name() -> String {
    variable("OTTLA_IMAGE")
}

fn unawaited() -> GenericImage {
    let image = image_name();
    let (name, tag) = image.rsplit_once(':').expect("an image with a tag");
    GenericImage::new(name, tag)
}

pub fn image() -> GenericImage {
    unawaited().with_wait_for(WaitFor::message_on_stdout("ottla is listening"))
}

/// No broker, for commands to run in. As the first process, a shell would not stop unless it traps the signal.
pub fn idle() -> ContainerRequest<GenericImage> {
    unawaited().with_cmd(["sh", "-c", "trap exit TERM; sleep 600 & wait"])
}

/// The image with its port published and advertised, and the address at which clients find it.
pub fn published() -> (ContainerRequest<GenericImage>, String) {
    let port = testkit::reserve_port();
    let address = format!("127.0.0.1:{port}");
    (image().with_mapped_port(port, 9092.tcp()).with_env_var("OTTLA_ADVERTISE", &address), address)
}

pub fn start(request: impl SyncRunner<GenericImage>) -> Container<GenericImage> {
    request.start().expect("start a container")
}

pub fn is_podman() -> bool {
    variable("OTTLA_ENGINE") == "podman"
}

pub fn try_engine(args: &[&str]) -> Output {
    Command::new(variable("OTTLA_ENGINE")).args(args).output().expect("run the engine's CLI")
}

#[track_caller]
pub fn engine(args: &[&str]) -> Vec<u8> {
    let output = try_engine(args);
    assert!(output.status.success(), "{args:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[track_caller]
pub fn engine_text(args: &[&str]) -> String {
    String::from_utf8_lossy(&engine(args)).trim().into()
}

#[track_caller]
pub fn inspect(container: &Container<GenericImage>, template: &str) -> String {
    engine_text(&["inspect", "--format", template, container.id()])
}

/// Both streams.
#[track_caller]
pub fn logs(container: &str) -> String {
    let output = try_engine(&["logs", container]);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into()
}

/// Empty while there is no such container.
pub fn health(container: &str) -> String {
    // podman leaves the schedule to systemd, which these namespaces lack.
    if is_podman() {
        try_engine(&["healthcheck", "run", container]);
    }
    let output = try_engine(&["inspect", "--format", "{{.State.Health.Status}}", container]);
    String::from_utf8_lossy(&output.stdout).trim().into()
}

/// Why the broker does not start under this `run` or `exec`.
#[track_caller]
pub fn refusal(args: &[&str]) -> String {
    // Under a shell, as `timeout` cannot signal a container's first process.
    let output = try_engine(&[args, &["sh", "-c", "timeout 30 ottla-entrypoint; exit"]].concat());
    assert!(output.status.code() == Some(1) && output.stdout.is_empty(), "{args:?}: {output:?}");
    String::from_utf8_lossy(&output.stderr).into()
}

//! Containers of the image under test. What Testcontainers cannot do goes through the engine's CLI.

use std::process::{Command, Output};

use testcontainers::core::{IntoContainerPort, WaitFor};
use testcontainers::runners::SyncRunner;
use testcontainers::{Container, ContainerRequest, GenericImage, ImageExt};

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run scripts/test-image"))
}

pub fn image() -> GenericImage {
    let image = variable("OTTLA_IMAGE");
    let (name, tag) = image.rsplit_once(':').expect("an image with a tag");
    GenericImage::new(name, tag).with_wait_for(WaitFor::message_on_stdout("ottla is listening"))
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

//! What the fuzzer calls (see `fuzz/`), and the tests too, on seeded input. Each panics only on a bug.
//!
//! No input can make a target open a socket, look a host up, or read a file other than one that the target wrote.

mod batch;
#[cfg(feature = "http")]
mod http;
mod message;
#[cfg(feature = "cluster")]
mod quorum;
mod recovery;
mod request;
#[cfg(feature = "http")]
mod schema;
mod settings;
mod stored;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

pub use batch::batch;
#[cfg(feature = "http")]
pub use http::http;
pub use message::message;
pub use recovery::recovery;
#[cfg(test)]
pub(crate) use request::Harness;
pub use request::request;
#[cfg(feature = "http")]
pub use schema::schema;
pub use settings::settings;
pub use stored::stored;
use tokio::runtime::{Builder, Runtime};

use crate::clock::Clock;
use crate::config::{BrokerConfig, Layers};
use crate::storage::disk::FakeDisk;
use crate::storage::{Durability, Store};

const ROOT: &str = "/data";
/// The settings whose values the broker looks up in DNS, or opens as files.
const OUTSIDE_SETTINGS: [&str; 3] =
    ["max.connections.per.ip.overrides", "ottla.cluster.secret.file", "ottla.jaas.file"];

/// One of a target's parsers: its name, and a function that returns whether the input was accepted. Several share a
/// target because each target takes long to link.
type Parser = (&'static str, fn(&[u8]) -> bool);

/// Gives the input to the parser that its first byte picks.
fn pick(parsers: &[Parser], input: &[u8]) -> bool {
    let Some((choice, rest)) = input.split_first() else { return false };
    let (_, parse) = parsers[usize::from(*choice) % parsers.len()];
    parse(rest)
}

/// Whether the bytes name one of the [`OUTSIDE_SETTINGS`].
fn reaches_outside(bytes: &[u8]) -> bool {
    OUTSIDE_SETTINGS.iter().any(|name| bytes.windows(name.len()).any(|window| window == name.as_bytes()))
}

fn layers_of(settings: &[(&str, &str)]) -> Layers {
    let start_up = settings.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Layers { start_up, ..Layers::default() }
}

/// The configuration of a broker that has few partitions, with these settings besides.
fn small_broker(settings: &[(&str, &str)]) -> BrokerConfig {
    let small = [
        ("offsets.topic.num.partitions", "1"),
        ("share.coordinator.state.topic.num.partitions", "1"),
        ("transaction.state.log.num.partitions", "1"),
        ("ottla.max.partitions", "50"),
    ];
    BrokerConfig::new(layers_of(&[&small, settings].concat()))
}

/// A runtime that has timers and no sockets.
fn new_runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_time().build().expect("a runtime")
}

fn new_store() -> Arc<Store> {
    Arc::new(Store::new(
        ROOT.into(),
        Arc::new(FakeDisk::new(Path::new(ROOT), 0)),
        Durability::Ephemeral,
        8,
        Clock::system(),
    ))
}

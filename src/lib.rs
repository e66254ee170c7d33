//! A Kafka broker for a laptop, a CI job or a single server, to run as a program or inside a test.
//!
//! ```
//! let broker = ottla::Broker::builder().topic("orders", 3).start()?;
//! let bootstrap_servers = broker.bootstrap_servers(); // for any Kafka client
//! # assert!(std::net::TcpStream::connect(bootstrap_servers).is_ok());
//! # Ok::<(), ottla::Error>(())
//! ```

#![cfg_attr(
    not(feature = "http"),
    allow(dead_code, unused_imports, reason = "only the HTTP side reads some parts")
)]

mod api;
mod auth;
mod broker;
#[doc(hidden)]
pub mod cli;
mod cluster;
mod complaints;
mod config;
mod faults;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod group;
#[cfg(feature = "http")]
mod http;
mod log;
mod node;
mod platform;
mod published;
mod record;
#[cfg(feature = "http")]
mod registry;
mod server;
mod share;
mod txn;
mod wire;

pub use broker::{Broker, Builder, Error};

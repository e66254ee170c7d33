//! Real Kafka clients under a test's control, and a broker to point them at.
//!
//! A test tells a [`Driver`] what its client should do, and checks the outcome through [`Broker`],
//! which uses no client library. `drivers/README.md` describes the whole.

mod broker;
mod client;
pub mod codecs;
mod driver;
pub mod protocol;
pub mod records;
pub mod registry;
pub mod security;
pub mod transaction;

pub use broker::{Assignment, Broker, Topic, unique_name, wants_kafka};
pub use client::{Client, TransferWorker, python_with_clients};
pub use driver::{Driver, Lacks, Outcome};

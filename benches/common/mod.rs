//! What the benchmarks share: servers, a light load generator, measuring, and tables.

#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod commits;
pub mod consumer;
pub mod options;
pub mod pace;
pub mod payload;
pub mod producers;
pub mod server;
pub mod table;
pub mod topic;
pub mod usage;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
pub const GIB: usize = 1 << 30;

pub fn millis(duration: std::time::Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

//! Settings that work on Apache Kafka, and mean the same here.

mod connections;
mod group_protocols;
mod log_dirs;
mod providers;

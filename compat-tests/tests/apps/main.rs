//! Frameworks that are built on Kafka, unmodified, against the real binary. Needs `scripts/install-apps`.

mod app;
mod connect;
mod mirror_maker;
mod spring;
mod streams;

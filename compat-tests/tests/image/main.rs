//! The container image, started with Testcontainers. `scripts/test-image` builds it and runs these.

mod compose;
mod container;
mod health;
mod modules;
mod packaging;
mod records;
mod security;
mod tools;
mod variables;
mod volumes;

//! Black-box tests of the `ottla` binary and of `ottla::Broker`, in one binary to save link time.

mod amplification;
mod command_line;
mod connections;
mod embedded;
mod harness;
mod refusals;
mod restarts;
mod segments;
mod stopping;
mod stored_format;
mod transactions;

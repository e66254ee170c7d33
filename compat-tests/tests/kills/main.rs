//! `kill -9` at random moments, and brokers that stop in turn, under load from real clients.
//!
//! `OTTLA_KILL_ROUNDS` asks for more rounds than the few that run by default. `OTTLA_KILL_SEED` picks
//! other victims and moments, though the scheduler has its say in where a kill lands.

mod commits;
mod failover;
mod idempotence;
mod records;
mod transfers;

use std::time::Duration;

use fastrand::Rng;
use rdkafka::ClientConfig;
use testkit::Ottla;

/// Enough to fill a log up to its first checkpoint, and to kill each kind of victim.
const FEWEST_ROUNDS: u64 = 6;

/// The internal logs roll, and are compacted, many times in a run.
const SMALL_INTERNAL_SEGMENTS: [&str; 4] =
    ["--set", "offsets.topic.segment.bytes=8192", "--set", "transaction.state.log.segment.bytes=8192"];

fn rounds() -> u64 {
    variable("OTTLA_KILL_ROUNDS").unwrap_or(0).max(FEWEST_ROUNDS)
}

fn seeded_rng() -> Rng {
    Rng::with_seed(variable("OTTLA_KILL_SEED").unwrap_or(0))
}

fn variable(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} is '{value}', but must be a number")))
}

/// Keeps a kill from always landing just after an answer.
fn drift(rng: &mut Rng) {
    std::thread::sleep(Duration::from_micros(rng.u64(..5000)));
}

/// For a client that is back soon after the broker is.
fn client_config(broker: &Ottla) -> ClientConfig {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", broker.address())
        .set("reconnect.backoff.ms", "10")
        .set("reconnect.backoff.max.ms", "50")
        .set("retry.backoff.ms", "10")
        .set("retry.backoff.max.ms", "50");
    config
}

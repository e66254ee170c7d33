//! The seeds of the simulations.

use std::ops::Range;
use std::panic::{RefUnwindSafe, catch_unwind};

/// `OTTLA_SIMULATION_SEEDS=FIRST..END` replaces the `usual` ones.
pub fn simulation_seeds(usual: Range<u64>) -> Range<u64> {
    std::env::var("OTTLA_SIMULATION_SEEDS").map_or(usual, |seeds| {
        let (first, end) = seeds.split_once("..").expect("seeds as FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// Names the seed that fails.
pub fn simulate(seeds: impl IntoIterator<Item = u64>, run: impl Fn(u64) + RefUnwindSafe) {
    for seed in seeds {
        assert!(
            catch_unwind(|| run(seed)).is_ok(),
            "repeat this with OTTLA_SIMULATION_SEEDS={seed}..{}",
            seed + 1
        );
    }
}

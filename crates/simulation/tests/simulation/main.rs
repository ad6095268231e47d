//! The real workers, assignor and checkpoints, on a simulated Kafka and clock, through faults.
//!
//! `make simulate SEEDS=n SEED=s` runs `n` seeds from `s`. With `RUST_LOG=info` it shows what happens.

mod chain;
mod faults;
mod push;
mod results;
mod run;
mod scaling;
mod sequences;
mod server;
mod statements;
mod wide_topics;
mod world;

use std::time::Instant;

use crate::faults::{Fault, Tally};

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().expect("a number"))
}

#[test]
fn every_result_comes_once_through_any_faults() {
    if std::env::var_os("RUST_LOG").is_some() {
        tracing_subscriber::fmt::init();
    }
    let (first, seeds) = (number("FRESHET_SIMULATION_SEED", 1), number("FRESHET_SIMULATION_SEEDS", 4));
    let (mut faults, began) = (Tally::new(), Instant::now());
    let mut failures = 0;
    for seed in first..first + seeds {
        match run::run(seed) {
            Ok(outcome) => {
                outcome.faults.into_iter().for_each(|(fault, count)| *faults.entry(fault).or_default() += count)
            }
            Err(problem) => {
                println!("{problem}\n");
                failures += 1;
            }
        }
    }
    println!("{seeds} seeds, {} faults in {:.0?}: {faults:?}", faults.values().sum::<usize>(), began.elapsed());
    assert_eq!(failures, 0, "seeds with wrong results");
    assert!(seeds < 4 || Fault::ALL.iter().all(|(fault, _)| faults.get(fault) > Some(&0)));
}

#[test]
fn a_seed_always_runs_the_same_way() {
    assert_eq!(run::run(0).unwrap(), run::run(0).unwrap());
}

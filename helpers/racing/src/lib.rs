//! Times collective algorithms against each other on a program's own calls.
//!
//! In a *round*, each entrant runs once, in the [`order`] that all ranks compute alike. Its [`Times`]
//! are compared with another's round by round, so whatever slows a whole round cancels.

#![forbid(unsafe_code)]

pub mod knobs;
mod table;
mod times;

use mortise_sdk::coll::Step;
use mortise_sdk::{Context, Host, Result};

pub use self::table::{duration, table};
pub use self::times::Times;

/// The entrants of a round, shuffled by `seed`. A fixed order would favour one of them in a program
/// whose calls come in a rhythm.
pub fn order(entrants: usize, seed: Context) -> Vec<usize> {
    let mut order = Vec::from_iter(0..entrants);
    order.sort_by_key(|entrant| seed.derive(*entrant as u64).0);
    order
}

/// The nanoseconds from the start of a step to its end, and how it ended.
pub async fn timed<'a>(host: &Host, start: impl FnOnce() -> Step<'a>) -> (u64, Result<()>) {
    let started = host.now();
    let outcome = start().await;
    (host.now() - started, outcome)
}

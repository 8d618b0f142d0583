//! One entrant's times.

use std::collections::BTreeMap;

use mortise_statistics::{Estimate, Pairs, Risk, median};
use serde::{Deserialize, Serialize};

/// Nanoseconds, by round.
///
/// All but [`Times::estimate`] use only arithmetic that IEEE 754 defines exactly, so ranks that have
/// equal times may decide by them, whatever their processors and C libraries.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Times(BTreeMap<u64, f64>);

impl Times {
    pub fn add(&mut self, round: u64, nanoseconds: f64) {
        self.0.insert(round, nanoseconds.max(1.0));
    }

    /// Adds another rank's. A round has taken as long as its slowest rank.
    pub fn merge_slowest(&mut self, other: &Self) {
        for (&round, &time) in &other.0 {
            self.0.entry(round).and_modify(|own| *own = own.max(time)).or_insert(time);
        }
    }

    pub fn rounds(&self) -> usize {
        self.0.len()
    }

    /// The median.
    pub fn typical(&self) -> Option<f64> {
        median(self.0.values().copied())
    }

    /// The shortest, which was disturbed the least.
    pub fn best(&self) -> Option<f64> {
        self.0.values().copied().reduce(f64::min)
    }

    /// The baseline's time and this one, for each round that both have run.
    pub fn pairs<'t>(&'t self, baseline: &'t Self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.0.iter().filter_map(|(round, time)| Some((*baseline.0.get(round)?, *time)))
    }

    /// The ratio of these times to the baseline's, with its interval.
    pub fn estimate(&self, baseline: &Self, risk: Risk) -> Option<Estimate> {
        Pairs::from_iter(self.pairs(baseline)).estimate(risk)
    }
}

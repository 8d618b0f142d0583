//! Seeded timings of an imagined machine.

use std::f64::consts::TAU;

use fastrand::Rng;

/// The standard deviation of a run's logarithm, before drift and outliers.
const NOISE: f64 = 0.05;

#[derive(Clone, Copy, Debug)]
pub struct Habits {
    /// The noise is exponential, not normal.
    skewed: bool,
    /// Each run is slower than the last, on top of waves of ±20%.
    drifting: bool,
    /// One run in twenty takes 1.5 to 10 times as long.
    outliers: bool,
}

pub const HABITS: [Habits; 5] = [
    Habits { skewed: false, drifting: false, outliers: false },
    Habits { skewed: true, drifting: false, outliers: false },
    Habits { skewed: false, drifting: true, outliers: false },
    Habits { skewed: false, drifting: false, outliers: true },
    Habits { skewed: true, drifting: true, outliers: true },
];

pub struct Machine {
    habits: Habits,
    random: Rng,
    runs: f64,
}

impl Machine {
    pub fn new(habits: Habits, seed: u64) -> Self {
        Self { habits, random: Rng::with_seed(seed), runs: 0.0 }
    }

    /// Runs variants with these true times once each, in random order.
    pub fn round(&mut self, times: &[f64]) -> Vec<f64> {
        let mut order: Vec<usize> = (0..times.len()).collect();
        self.random.shuffle(&mut order);
        let mut measured = times.to_vec();
        order.into_iter().for_each(|index| measured[index] *= self.disturbance());
        measured
    }

    fn disturbance(&mut self) -> f64 {
        self.runs += 1.0;
        let exponential = -(1.0 - self.random.f64()).ln();
        let normal = (2.0 * exponential).sqrt() * (TAU * self.random.f64()).cos();
        let mut factor = (NOISE * if self.habits.skewed { exponential } else { normal }).exp();
        if self.habits.drifting {
            factor *= (1.0 + 0.003 * self.runs) * (1.0 + 0.2 * (self.runs / 15.0).sin());
        }
        if self.habits.outliers && self.random.f64() < 0.05 {
            factor *= 1.5 + 8.5 * self.random.f64();
        }
        factor
    }
}

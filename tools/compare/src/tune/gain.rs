//! Whether fresh jobs confirm a change.

use mortise_statistics::{Estimate, Pairs, Risk, Verdict, median};

/// A change that is still in doubt after this many pairs of jobs is dropped.
const MAX_PAIRS: usize = 40;

/// Timings before and after a change.
pub struct Gain {
    timings: Vec<(f64, f64)>,
    estimate: Option<Estimate>,
    risk: Risk,
    worthwhile_ratio: f64,
}

impl Gain {
    pub fn new(risk: Risk, worthwhile_ratio: f64) -> Self {
        Self { timings: Vec::new(), estimate: None, risk, worthwhile_ratio }
    }

    pub fn push(&mut self, before_and_after: (f64, f64)) {
        self.timings.push(before_and_after);
        self.estimate = Pairs::from_iter(self.timings.iter().copied()).estimate(self.risk);
    }

    /// The change is surely for the better, and seems worthwhile.
    pub fn is_confirmed(&self) -> bool {
        let holds =
            |it: Estimate| it.verdict() == Verdict::Faster && it.ratio < self.worthwhile_ratio;
        self.estimate.is_some_and(holds)
    }

    /// Giving up early can lose a gain, but never makes a false one.
    pub fn is_undecided(&self) -> bool {
        let ratio = self.estimate.map_or(0.0, |estimate| estimate.ratio);
        let may_win = match self.timings.len() {
            0..4 => true,
            4..12 => ratio < 1.0,
            12..MAX_PAIRS => ratio < self.worthwhile_ratio,
            _ => false,
        };
        may_win && !self.is_confirmed()
    }

    /// How many times as fast the change is.
    pub fn factor(&self) -> f64 {
        self.estimate.map_or(1.0, |estimate| estimate.ratio.recip())
    }

    /// The typical seconds before and after.
    pub fn times(&self) -> [f64; 2] {
        let (before, after): (Vec<_>, Vec<_>) = self.timings.iter().copied().unzip();
        [before, after].map(|times| median(times).unwrap_or_default())
    }

    /// As in `0.50 (0.45 to 0.56)`.
    pub fn ratio_text(&self) -> String {
        self.estimate.map(|estimate| estimate.to_string()).unwrap_or_default()
    }
}

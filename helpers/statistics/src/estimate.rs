//! Answers, and how sure they are.

use std::fmt;

/// The accepted probability of a wrong verdict: the significance level.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Risk(f64);

impl Risk {
    /// 5%, which gives 95% intervals.
    pub const USUAL: Self = Self(0.05);

    /// `None` unless `chance` is between 0 and 1.
    pub fn new(chance: f64) -> Option<Self> {
        (chance > 0.0 && chance < 1.0).then_some(Self(chance))
    }

    /// The share for each of several comparisons, if all together are to keep to this risk.
    #[must_use]
    pub fn among(self, comparisons: usize) -> Self {
        Self(self.0 / comparisons.max(1) as f64)
    }

    pub fn chance(self) -> f64 {
        self.0
    }
}

/// What can be said of a variant beside its baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Faster,
    Slower,
    /// The interval holds 1. The two may be equal, or there may be too few pairs.
    Unclear,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::Unclear => "unclear",
        })
    }
}

/// The typical ratio of a variant's time to its baseline's, and an interval for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub ratio: f64,
    /// Zero while there are too few pairs to exclude anything.
    pub low: f64,
    /// Infinite while there are too few pairs.
    pub high: f64,
}

impl Estimate {
    pub fn verdict(&self) -> Verdict {
        if self.low > 1.0 {
            Verdict::Slower
        } else if self.high < 1.0 {
            Verdict::Faster
        } else {
            Verdict::Unclear
        }
    }

    /// Whether the two surely differ by less than `tolerance`, such as 0.01 for 1%.
    pub fn is_within(&self, tolerance: f64) -> bool {
        self.low * (1.0 + tolerance) >= 1.0 && self.high <= 1.0 + tolerance
    }
}

/// As in `1.31 (1.27 to 1.35)`.
impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [ratio, low, high] = [self.ratio, self.low, self.high].map(rounded);
        if self.low > 0.0 && self.high.is_finite() {
            f.pad(&format!("{ratio} ({low} to {high})"))
        } else {
            f.pad(&format!("{ratio} (too few pairs)"))
        }
    }
}

/// With two or three significant digits, and one more where it could be taken for 1.
fn rounded(ratio: f64) -> String {
    let decimals = match ratio {
        0.99..1.01 => 3.0,
        1.0.. => 2.0 - ratio.log10().floor(),
        _ => 1.0 - ratio.log10().floor(),
    };
    format!("{ratio:.*}", decimals.clamp(0.0, 9.0) as usize)
}

//! Pairs of timings, and the interval that they give.

use crate::betting::Wealth;
use crate::{Estimate, Risk, Verdict, median};

/// The noise is judged from this many of the latest pairs, so that it may change.
const WINDOW: usize = 32;
/// The noise of a log-ratio that is assumed before any is seen.
const PRIOR_NOISE: f64 = 0.04;
/// Keeps equal timings from dividing by zero.
const MIN_NOISE: f64 = 1e-6;
/// A pair counts half if it took this many noise widths longer than those before it.
const OUTLIER: f64 = 3.5;
/// No log-ratio further out than this is looked at.
const MAX_LOG_RATIO: f64 = 64.0;

#[derive(Clone, Copy, Debug)]
struct Pair {
    /// ln(variant / baseline). Drift that slows both cancels here.
    difference: f64,
    /// ln(variant × baseline). It shows that a pair was disturbed, and not which of the two was.
    level: f64,
    /// The spread of the differences *before* this one, which keeps the bet on it fair.
    noise: f64,
    weight: f64,
}

impl Pair {
    fn distance_above(&self, log_ratio: f64) -> f64 {
        (self.difference - log_ratio) / self.noise
    }
}

/// Timings of a baseline and a variant, taken in pairs.
///
/// All that it assumes is that, once the true ratio is divided out, the two timings of a pair
/// could as well have come the other way round. Taking them in random order makes that so.
#[derive(Clone, Debug, Default)]
pub struct Pairs {
    pairs: Vec<Pair>,
    /// The bets against a ratio of 1, kept up to date so that a verdict costs nothing.
    on_slower: Wealth,
    on_faster: Wealth,
}

impl Pairs {
    /// Adds a pair. One with a value that is not positive and finite has no ratio, and is left out.
    pub fn push(&mut self, baseline: f64, variant: f64) {
        let (baseline, variant) = (baseline.ln(), variant.ln());
        if !(baseline.is_finite() && variant.is_finite()) {
            return;
        }
        let (difference, level) = (variant - baseline, variant + baseline);
        let recent = &self.pairs[self.pairs.len().saturating_sub(WINDOW)..];
        let (_, noise) = centre_and_spread(recent.iter().map(|pair| pair.difference));
        let (usual, swing) = centre_and_spread(recent.iter().map(|pair| pair.level).chain([level]));
        let excess = (level - usual).max(0.0) / (OUTLIER * swing.max(noise));
        let pair = Pair { difference, level, noise, weight: 1.0 / (1.0 + excess.powi(6)) };
        self.on_slower.settle(pair.distance_above(0.0), pair.weight);
        self.on_faster.settle(-pair.distance_above(0.0), pair.weight);
        self.pairs.push(pair);
    }

    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// The verdict of [`Pairs::estimate`], in constant time.
    pub fn verdict(&self, risk: Risk) -> Verdict {
        if is_significant(&self.on_slower, risk) {
            Verdict::Slower
        } else if is_significant(&self.on_faster, risk) {
            Verdict::Faster
        } else {
            Verdict::Unclear
        }
    }

    /// The ratio and its interval; `None` without a pair. It takes some 10 µs for each pair.
    pub fn estimate(&self, risk: Risk) -> Option<Estimate> {
        if self.is_empty() {
            return None;
        }
        let is_refuted = |log_ratio: f64, side: f64| {
            let mut wealth = Wealth::default();
            for pair in &self.pairs {
                wealth.settle(side * pair.distance_above(log_ratio), pair.weight);
            }
            is_significant(&wealth, risk)
        };
        let low = bisect(|log_ratio| is_refuted(log_ratio, 1.0));
        let high = bisect(|log_ratio| !is_refuted(log_ratio, -1.0));
        Some(Estimate {
            ratio: self.centre().max(low).min(high).exp(),
            low: low.exp(),
            high: high.exp(),
        })
    }

    /// An M-estimate of the log-ratio: like a mean near the middle, and like a median further out.
    fn centre(&self) -> f64 {
        let (middle, noise) = centre_and_spread(self.pairs.iter().map(|pair| pair.difference));
        let pull = |offset: f64| -> f64 {
            let distance = |pair: &Pair| (pair.difference - middle - offset) / noise;
            self.pairs.iter().map(|pair| pair.weight * distance(pair).tanh()).sum()
        };
        middle + bisect(|offset| pull(offset) > 0.0)
    }
}

impl FromIterator<(f64, f64)> for Pairs {
    /// From `(baseline, variant)`, in the order in which they were taken.
    fn from_iter<I: IntoIterator<Item = (f64, f64)>>(timings: I) -> Self {
        let mut pairs = Self::default();
        timings.into_iter().for_each(|(baseline, variant)| pairs.push(baseline, variant));
        pairs
    }
}

/// Each side of an interval gets half the risk.
fn is_significant(wealth: &Wealth, risk: Risk) -> bool {
    wealth.total() >= 2.0 / risk.chance()
}

/// The median, and the median deviation from it, scaled to a normal distribution's σ.
fn centre_and_spread(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let centre = median(values.clone()).unwrap_or_default();
    let deviations = values.map(|value| 1.4826 * (value - centre).abs());
    let spread = median(deviations.chain([PRIOR_NOISE])).unwrap_or(PRIOR_NOISE);
    (centre, spread.max(MIN_NOISE))
}

/// Where `is_below` turns from true to false. Zero is tried first, so the sign is exact.
fn bisect(is_below: impl Fn(f64) -> bool) -> f64 {
    let (mut below, mut above) = (-MAX_LOG_RATIO, MAX_LOG_RATIO);
    if !is_below(below) {
        return f64::NEG_INFINITY;
    }
    if is_below(above) {
        return f64::INFINITY;
    }
    while above - below > 1e-6 {
        let middle = below.midpoint(above);
        *(if is_below(middle) { &mut below } else { &mut above }) = middle;
    }
    below.midpoint(above)
}

//! Which of two things is faster, by how much, and is that sure?
//!
//! Time the two back to back, in random order, and add each such pair to [`Pairs`]. Its answer
//! may be looked at after every pair, and the measuring stopped at any time: the chance
//! that *any* of the intervals misses the true ratio stays within the [`Risk`].
//!
//! ```
//! use mortise_statistics::{Pairs, Risk, Verdict};
//!
//! let mut pairs = Pairs::default();
//! for (baseline, variant) in [(10.0, 13.1), (10.4, 13.3), (9.9, 13.2)].repeat(5) {
//!     pairs.push(baseline, variant);
//! }
//! let estimate = pairs.estimate(Risk::USUAL).unwrap();
//! assert_eq!(estimate.verdict(), Verdict::Slower);
//! assert!(estimate.low < 1.31 && 1.31 < estimate.high);
//! ```

#![forbid(unsafe_code)]

mod betting;
mod estimate;
mod pairs;

pub use estimate::{Estimate, Risk, Verdict};
pub use pairs::Pairs;

/// The value that `share` of `values` lie below, interpolated; `None` if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut sorted: Vec<f64> = values.into_iter().collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let place = sorted.len().checked_sub(1)? as f64 * share.clamp(0.0, 1.0);
    let (below, above) = (sorted[place.floor() as usize], sorted[place.ceil() as usize]);
    Some(below + (above - below) * place.fract())
}

/// The middle value; `None` if there are none.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(values, 0.5)
}

//! Which of two things is faster, by how much, and is that sure?
//!
//! Time the two back to back, in random order, and add each such pair to [`Pairs`]. Its answer
//! may be looked at after every pair, and the measuring stopped as soon as it pleases: the chance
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

mod estimate;
mod pairs;
mod quantile;
mod wager;

pub use estimate::{Estimate, Risk, Verdict};
pub use pairs::Pairs;
pub use quantile::{median, quantile};

//! Seeded numbers. Each is a function of its labels, so that no order of asking matters.

use mortise_abi::Context;

/// Evenly spread bits that depend on `seed` and on each of `labels`.
#[inline]
pub(crate) fn draw<const N: usize>(seed: u64, labels: [usize; N]) -> u64 {
    labels.into_iter().fold(Context(seed), |hash, label| hash.derive(label as u64)).0
}

/// A number below `end`.
#[inline]
pub(crate) fn below<const N: usize>(end: usize, seed: u64, labels: [usize; N]) -> usize {
    (draw(seed, labels) % end as u64) as usize
}

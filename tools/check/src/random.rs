//! Seeded numbers.

use mortise_abi::Context;

/// A stream of numbers that a seed fixes.
pub struct Random(Context);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Context(seed))
    }

    /// Turns it into another stream, which `name` fixes too.
    pub(crate) fn mix(&mut self, name: &str) {
        self.0 = self.0.derive_named(name);
    }

    /// The next number, below `bound`.
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.derive(0);
        self.0.0 as usize % bound
    }
}

/// A word of data that depends on each of `labels`, so that any rank can work it out.
pub(crate) fn word<const N: usize>(labels: [usize; N]) -> u32 {
    labels.into_iter().fold(Context(0), |hash, label| hash.derive(label as u64)).0 as u32
}

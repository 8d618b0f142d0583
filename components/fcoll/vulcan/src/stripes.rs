//! How the file is dealt out to the aggregators.

#![forbid(unsafe_code)]

use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Stripes<'a> {
    pub size: u64,
    /// Stripe `n` belongs to the rank at `n` modulo their number.
    pub aggregators: &'a [usize],
}

impl Stripes<'_> {
    pub fn containing(&self, offset: u64) -> Range<u64> {
        self.numbered(offset / self.size)
    }

    pub fn owner(&self, stripe: &Range<u64>) -> usize {
        self.aggregators[(stripe.start / self.size) as usize % self.aggregators.len()]
    }

    /// The first stripe of the aggregator at `seat` that ends after `offset`.
    pub fn next_of(&self, seat: usize, offset: u64) -> Range<u64> {
        let (number, count) = (offset / self.size, self.aggregators.len() as u64);
        self.numbered(number + (seat as u64 + count - number % count) % count)
    }

    fn numbered(&self, number: u64) -> Range<u64> {
        number.saturating_mul(self.size)..(number + 1).saturating_mul(self.size)
    }
}

//! Which bytes of a stripe some rank has sent.

#![forbid(unsafe_code)]

use std::ops::Range;

/// A bit for each byte of a stripe. Lengths alone would not show a hole where ranks overlap.
pub struct Coverage(Vec<u64>);

impl Coverage {
    pub fn new(len: usize) -> Self {
        Self(vec![0; len / 64 + 1])
    }

    pub fn mark(&mut self, start: usize, len: usize) {
        let (first, last) = (start / 64, (start + len) / 64);
        let (from_start, before_end) =
            (u64::MAX << (start % 64), !(u64::MAX << ((start + len) % 64)));
        if first == last {
            self.0[first] |= from_start & before_end;
            return;
        }
        self.0[first] |= from_start;
        self.0[first + 1..last].fill(u64::MAX);
        self.0[last] |= before_end;
    }

    /// The first byte from `start` on whose bit is `set`.
    fn find(&self, start: usize, set: bool) -> Option<usize> {
        let mut mask = u64::MAX << (start % 64);
        (start / 64..self.0.len()).find_map(|index| {
            let word = if set { self.0[index] } else { !self.0[index] };
            let found = word & std::mem::replace(&mut mask, u64::MAX);
            (found != 0).then(|| index * 64 + found.trailing_zeros() as usize)
        })
    }

    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        let piece_from = |offset| {
            let start = self.find(offset, true)?;
            Some(start..self.find(start, false)?)
        };
        std::iter::successors(piece_from(0), move |last| piece_from(last.end))
    }
}

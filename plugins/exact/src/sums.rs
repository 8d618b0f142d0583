//! Adds up the vectors of several ranks, element by element.

use mortise_sdk::coll::{Buf, BufMut};

use crate::accumulator::Accumulator;
use crate::format::Format;

/// Bytes of each vector that are worked on at once; a multiple of every number's size.
const STRIP: usize = 1024;

#[derive(Clone, Copy)]
pub struct Sums(pub Format);

impl Sums {
    /// `out` becomes the sum of `operands`, which are as long as it and lie one after another.
    pub fn total(self, operands: Buf<'_>, out: BufMut<'_>) {
        self.strips(operands, out.len(), false, |start, strip| out.slice(start..).write(strip));
    }

    /// Each vector of `len` bytes becomes the sum of itself and those before it.
    pub fn prefixes(self, vectors: BufMut<'_>, len: usize) {
        let write = |start, strip: &[u8]| vectors.slice(start..).write(strip);
        self.strips(vectors.read_only(), len, true, write);
    }

    /// Gives `write` each strip of the total, or of every prefix, with the offset where it belongs.
    fn strips(self, operands: Buf<'_>, len: usize, prefixes: bool, write: impl Fn(usize, &[u8])) {
        let Self(format) = self;
        let count = operands.len().checked_div(len).unwrap_or(0);
        let first_wanted = if prefixes { 0 } else { count.saturating_sub(1) };
        let mut accumulator = Accumulator::new(format);
        let mut table = Vec::new();
        for start in (0..len).step_by(STRIP) {
            let width = STRIP.min(len - start);
            table.resize(count * width, 0);
            for (index, row) in table.chunks_mut(width).enumerate() {
                operands.slice(index * len + start..).read(row);
            }
            for column in (0..width).step_by(format.bytes) {
                accumulator.clear();
                for (index, row) in table.chunks_mut(width).enumerate() {
                    let number = &mut row[column..column + format.bytes];
                    accumulator.add(format.load(number));
                    if index >= first_wanted {
                        format.store(accumulator.round(), number);
                    }
                }
            }
            for (index, row) in table.chunks(width).skip(first_wanted).enumerate() {
                write(index * len + start, row);
            }
        }
    }
}

//! The collectives, as pieces that ranks give and take.

#![forbid(unsafe_code)]

pub mod barrier;
pub mod bcast;
pub mod blocks;
mod fold;
pub mod neighbors;
pub mod reduction;
pub mod round;
pub mod scan;
mod transfer;

use std::ops::Range;

/// The parts of `len` bytes that go in one piece each. Zero bytes make one empty part, by which the
/// lengths are compared.
fn parts(len: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len.max(1)).step_by(most).map(move |start| start..len.min(start + most))
}

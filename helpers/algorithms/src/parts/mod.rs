//! What algorithms are made of: who talks to whom, how data is cut, and how transfers overlap.

mod cube;
mod cut;
mod flow;
mod memory;
mod tree;

pub use cube::Cube;
pub(crate) use cube::Halving;
pub use cut::{Cut, Segments};
pub use flow::{InFlight, join, receive_if_any, send_if_any, swap};
pub use memory::{Packed, Spare};
pub use tree::{Shape, Tree};

/// The powers of two below `limit`, rising.
#[inline]
pub fn doublings(limit: usize) -> impl DoubleEndedIterator<Item = usize> + Clone {
    (0..limit.next_power_of_two().trailing_zeros()).map(|bit| 1 << bit)
}

/// The value of a tuning parameter, or `default` if it is zero.
#[inline]
pub(crate) fn or_default(value: u32, default: usize) -> usize {
    if value == 0 { default } else { value as usize }
}

//! How many elements the standard has a program give, where that follows from another argument.

use mortise_runtime::Comm;

use crate::calls::topology::grid;

/// One for each rank of the local group.
pub fn ranks(comm: &Comm) -> usize {
    comm.size() as usize
}

/// One for each dimension of the grid. Without a grid there are none, and the body refuses the call.
pub fn axes(comm: &Comm) -> usize {
    grid(comm).map_or(0, |grid| grid.axes.len())
}

/// The body refuses a negative number.
pub fn dimensions(ndims: &i32) -> usize {
    usize::try_from(*ndims).unwrap_or(0)
}

pub fn last(ends: &[usize]) -> usize {
    ends.last().copied().unwrap_or(0)
}

pub fn sum(degrees: &[usize]) -> usize {
    degrees.iter().sum()
}

pub fn triples(count: &usize) -> usize {
    3 * count
}

/// The characters and a final zero.
pub fn terminated(len: &usize) -> usize {
    len + 1
}

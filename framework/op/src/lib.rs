//! MPI's predefined reduction operations, as kernels over packed elements.

mod builtin;
mod half;
mod loops;
mod operators;
mod select;
mod wide;

pub use builtin::Builtin;
pub use select::{baseline_kernel, kernel};

/// Computes `out[i] = left[i] op right[i]` for `count` elements.
///
/// Elements are packed (an `MPI_DOUBLE_INT` is 12 bytes) and need no alignment. Integers wrap on
/// overflow. Any nonzero value is true, and true is written as 1.
///
/// # Safety
/// `left` and `right` are readable, and `out` is writable, for `count` elements. `out` may be
/// exactly `left` or exactly `right`, and must not overlap them otherwise.
pub type Kernel =
    unsafe extern "C" fn(left: *const u8, right: *const u8, out: *mut u8, count: usize);

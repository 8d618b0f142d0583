//! From MPICH's numbers to the standard's, and back.
//!
//! An entry point's sets are constants, so it keeps only the arm that it needs: a few comparisons, or
//! a multiplication and one load.

use mortise_binding::constants::{self as standard, Set};

use crate::constants::MPI_ERR_LASTCODE;

#[allow(clippy::all)]
mod named {
    use super::Set;

    include!(concat!(env!("OUT_DIR"), "/translation.rs"));
}

const LAST_CODE: i64 = standard::MPI_ERR_LASTCODE as i64;

/// Error classes that a program adds lie above `MPI_ERR_LASTCODE`, which is this much higher here.
const GAP: i64 = MPI_ERR_LASTCODE as i64 - LAST_CODE;

#[inline(always)]
pub fn decode(set: Set, number: i64) -> i64 {
    match set {
        Set::Error if number >= LAST_CODE => rotate(number, -GAP),
        _ => named::decode(set, number),
    }
}

#[inline(always)]
pub fn encode(set: Set, number: i64) -> i64 {
    match set {
        Set::Error if number >= LAST_CODE => rotate(number, GAP),
        _ => named::encode(set, number),
    }
}

/// Moves a code within the `int`s from [`LAST_CODE`] up, so that any that a callback returns survives.
#[cold]
fn rotate(code: i64, by: i64) -> i64 {
    LAST_CODE + (code - LAST_CODE + by).rem_euclid(i64::from(i32::MAX) + 1 - LAST_CODE)
}

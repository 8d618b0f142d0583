//! How the arguments of Fortran's MPI procedures become C's, for any ABI.
//!
//! A Fortran library is the entry points that `mortise-table` generates, which use this crate, and
//! an [`Abi`]. It holds no state: it calls the C library of its ABI, whose handles and statuses are
//! Fortran's as they are. The calling convention is gfortran's.

mod array;
mod predefined;
mod section;
mod sentinel;
mod text;

use std::ffi::c_char;

pub use array::Array;
pub use predefined::*;
pub use section::{Staged, Typed};
pub use sentinel::{Abi, BUFFERS, Common, STATUSES, Sentinel, WEIGHTS};
pub use text::{Answer, Characters, Strings, capacity_in_c, length_in_fortran};

const SUCCESS: i32 = 0;

/// An error is the code for `ierror`. Its handler has been run.
type Result<T> = std::result::Result<T, i32>;

// The rows of the table's `data/fortran/services.txt`.
unsafe extern "C" {
    fn mortise_fortran_F_is_root(root: i32, comm: i32, flag: &mut i32) -> i32;
    fn mortise_fortran_F_section(
        argument: *const c_char,
        element: isize,
        rank: i32,
        extents: *const isize,
        strides: *const isize,
        count: i64,
        datatype: i32,
        newtype: &mut i32,
    ) -> i32;
    fn mortise_fortran_F_section_free(datatype: &mut i32) -> i32;
    fn mortise_fortran_F_buffer(argument: *const c_char) -> i32;
}

/// Ends a call.
///
/// # Safety
/// `ierror` is writable, or null because the program left it out.
#[inline(always)]
pub unsafe fn finish(code: i32, ierror: *mut i32) {
    if !ierror.is_null() {
        // SAFETY: the caller's promise.
        unsafe { ierror.write(code) }
    }
}

/// Ends a call if an argument was refused.
///
/// # Safety
/// As for [`finish`].
#[inline(always)]
pub unsafe fn checked<T>(argument: Result<T>, ierror: *mut i32) -> Option<T> {
    // SAFETY: the same contract.
    argument.map_err(|code| unsafe { finish(code, ierror) }).ok()
}

/// Turns C's indices into Fortran's. `MPI_UNDEFINED`, which is negative, stays.
///
/// # Safety
/// `count` indices are writable, if that is positive.
pub unsafe fn count_from_one(indices: *mut i32, count: i32) {
    for place in 0..count.max(0) as usize {
        // SAFETY: the caller's promise.
        let index = unsafe { &mut *indices.add(place) };
        *index = index.wrapping_add((*index >= 0).into());
    }
}

/// False too if `comm` is no communicator, which the call itself will report.
pub fn is_root(root: i32, comm: i32) -> bool {
    let mut flag = 0;
    // SAFETY: it takes any numbers.
    unsafe { mortise_fortran_F_is_root(root, comm, &mut flag) };
    flag != 0
}

//! What the C library does for this one besides MPI's functions.
//!
//! Invariant: the declarations match the rows of the table's `data/fortran/services.txt`, from which the
//! C library's side is generated. That side checks every number and handle, and keeps no pointer.

use std::ffi::{CStr, c_char};

use crate::{Array, Result, SUCCESS};

unsafe extern "C" {
    safe fn mortise_fortran_F_is_root(root: i32, comm: i32, flag: &mut i32) -> i32;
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
    safe fn mortise_fortran_F_section_free(datatype: &mut i32) -> i32;
    fn mortise_fortran_F_buffer(argument: *const c_char) -> i32;
}

/// False too if `comm` is no communicator, which the call itself will report.
pub fn is_root(root: i32, comm: i32) -> bool {
    let mut flag = 0;
    mortise_fortran_F_is_root(root, comm, &mut flag);
    flag != 0
}

/// Raises the error for a section with gaps where there may be none, and returns its code.
#[inline(always)]
pub(crate) fn refuse_gaps(argument: &CStr) -> i32 {
    // SAFETY: it takes a string.
    unsafe { mortise_fortran_F_buffer(argument.as_ptr()) }
}

/// A datatype for the first `count` items of `datatype` in a section.
pub(crate) fn section_type(
    array: Array,
    count: i64,
    datatype: i32,
    argument: &CStr,
) -> Result<i32> {
    let (extents, strides): (Vec<isize>, Vec<isize>) = array.dimensions().unzip();
    let mut made = 0;
    // SAFETY: both lists have the length that is passed.
    let code = unsafe {
        mortise_fortran_F_section(
            argument.as_ptr(),
            array.element() as isize,
            extents.len() as i32,
            extents.as_ptr(),
            strides.as_ptr(),
            count,
            datatype,
            &mut made,
        )
    };
    if code == SUCCESS { Ok(made) } else { Err(code) }
}

#[inline(always)]
pub(crate) fn free_section_type(datatype: &mut i32) {
    mortise_fortran_F_section_free(datatype);
}

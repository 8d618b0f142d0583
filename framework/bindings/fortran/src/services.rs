//! What the C library does for this one besides MPI's functions.
//!
//! Invariant: the declarations match the rows of the table's `data/fortran/services.txt`, from which the
//! C library's side is generated. That side checks every number and handle, and keeps no pointer but a
//! staged section's.

use std::ffi::{CStr, c_char};

use crate::Array;

unsafe extern "C" {
    safe fn mortise_fortran_F_is_root(root: i32, comm: i32, flag: &mut i32) -> i32;
    safe fn mortise_fortran_F_announce(token: isize) -> isize;
    fn mortise_fortran_F_fits(
        argument: *const c_char,
        bytes: isize,
        count: i64,
        datatype: i32,
        flag: &mut i32,
    ) -> i32;
    fn mortise_fortran_F_refuse_gaps(argument: *const c_char) -> i32;
    safe fn mortise_fortran_F_forget_refusal() -> i32;
    fn mortise_fortran_F_section(
        element: isize,
        rank: i32,
        extents: *const isize,
        strides: *const isize,
        count: i64,
        datatype: i32,
        newtype: &mut i32,
        flag: &mut i32,
    ) -> i32;
    safe fn mortise_fortran_F_section_free(datatype: &mut i32) -> i32;
    fn mortise_fortran_F_stage(
        base: *mut u8,
        element: isize,
        rank: i32,
        extents: *const isize,
        strides: *const isize,
        written: i32,
        copy: &mut *mut u8,
    ) -> i32;
    safe fn mortise_fortran_F_unstage(copy: usize) -> i32;

    #[link_name = "mortise_fortran_F_keep_for_request"]
    pub safe fn keep_for_request(copy: usize, request: i32) -> i32;
    #[link_name = "mortise_fortran_F_keep_for_window"]
    pub safe fn keep_for_window(copy: usize, target_rank: i32, win: i32, has_request: i32) -> i32;
    #[link_name = "mortise_fortran_F_keep_for_file"]
    pub safe fn keep_for_file(copy: usize, fh: isize) -> i32;
}

/// False too if `comm` is no communicator, which the call itself will report.
pub fn is_root(root: i32, comm: i32) -> bool {
    let mut flag = 0;
    mortise_fortran_F_is_root(root, comm, &mut flag);
    flag != 0
}

/// Makes a call of C's function, which follows Fortran's rules when it is reached with this token.
pub fn announced(token: isize, call: impl FnOnce() -> i32) -> i32 {
    let outer = mortise_fortran_F_announce(token);
    let code = call();
    mortise_fortran_F_announce(outer);
    code
}

/// Whether the items lie within the section. If not, that is the reason for the thread's next error.
pub(crate) fn fits(array: Array, count: i64, datatype: i32, argument: &CStr) -> bool {
    let elements: isize = array.dimensions().map(|(extent, _)| extent).product();
    let (bytes, mut flag) = (elements * array.element() as isize, 1);
    // SAFETY: it takes a string.
    unsafe { mortise_fortran_F_fits(argument.as_ptr(), bytes, count, datatype, &mut flag) };
    flag != 0
}

/// Makes gaps in `argument` the reason for the thread's next error.
pub(crate) fn refuse_gaps(argument: &CStr) {
    // SAFETY: it takes a string.
    unsafe { mortise_fortran_F_refuse_gaps(argument.as_ptr()) };
}

pub(crate) fn forget_refusal() {
    mortise_fortran_F_forget_refusal();
}

/// A datatype for the first `count` items of `datatype` in a section, if there is a simple one.
pub(crate) fn section_type(array: Array, count: i64, datatype: i32) -> Option<i32> {
    let (extents, strides): (Vec<isize>, Vec<isize>) = array.dimensions().unzip();
    let (mut made, mut flag) = (0, 0);
    // SAFETY: both lists have the length that is passed.
    unsafe {
        mortise_fortran_F_section(
            array.element() as isize,
            extents.len() as i32,
            extents.as_ptr(),
            strides.as_ptr(),
            count,
            datatype,
            &mut made,
            &mut flag,
        )
    };
    (flag != 0).then_some(made)
}

pub(crate) fn free_section_type(mut datatype: i32) {
    mortise_fortran_F_section_free(&mut datatype);
}

/// The address of a contiguous copy, or null.
///
/// # Safety
/// The elements stay readable, and writable if they are `written`, while the operation may use them.
pub(crate) unsafe fn stage(array: Array, written: bool) -> *mut u8 {
    let (extents, strides): (Vec<isize>, Vec<isize>) = array.dimensions().unzip();
    let mut copy = std::ptr::null_mut();
    // SAFETY: the caller's promise, and both lists have the length that is passed.
    unsafe {
        mortise_fortran_F_stage(
            array.address(),
            array.element() as isize,
            extents.len() as i32,
            extents.as_ptr(),
            strides.as_ptr(),
            written.into(),
            &mut copy,
        )
    };
    copy
}

pub(crate) fn unstage(copy: *mut u8) {
    mortise_fortran_F_unstage(copy as usize);
}

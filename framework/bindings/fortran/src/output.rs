//! What an entry point stores once C has returned: the error code, and indices.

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

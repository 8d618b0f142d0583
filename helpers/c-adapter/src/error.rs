//! Errors. A function that can fail returns NULL, or an error that its caller then owns.

use std::ffi::{c_char, c_int};
use std::mem::ManuallyDrop;

use mortise_sdk::{Error, Result};

use crate::text;

/// What `mortise_fail` and `mortise_decline` call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_error_new(code: c_int, message: *const c_char) -> Error {
    // SAFETY: A1.
    Error::new(code, unsafe { text(message) })
}

/// Adds what the user can do about it, and gives the error back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_error_help(error: Error, remedy: *const c_char) -> Error {
    // SAFETY: A1.
    error.help(unsafe { text(remedy) })
}

/// Its class, such as `MORTISE_ERR_NO_MEM`; or `MORTISE_DECLINED`. NULL gives 0.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_error_code(error: ManuallyDrop<Option<Error>>) -> c_int {
    error.as_ref().map_or(0, Error::code)
}

/// Frees an error that is not passed on. It may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_error_free(error: Option<Error>) {
    drop(error);
}

#[inline(always)]
pub(crate) fn to_result(error: Option<Error>) -> Result<()> {
    error.map_or(Ok(()), Err)
}

/// A breach of the header's rules. Like a panic in Rust, it ends the job.
#[cold]
pub(crate) fn misuse(message: impl std::fmt::Display) -> Error {
    Error::new(Error::PANIC, message)
}

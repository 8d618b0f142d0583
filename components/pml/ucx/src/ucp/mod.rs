//! UCX's protocol layer, behind a safe surface.
//!
//! U1. The library is never unloaded, and the host calls a component from one thread at a time.
//! U2. A process has one [`Worker`] for each opening of the component, and an [`Endpoint`] or a
//!     [`Message`] is given only to the worker that made it.

mod context;
mod datatype;
pub mod ffi;
mod slot;
mod worker;

use std::ffi::{CStr, c_char, c_int, c_uint};

use mortise_foreign::Library;
use mortise_sdk::{Error, Result};

pub use self::ffi::Api;
use self::ffi::*;
pub use self::worker::{Arrival, Endpoint, Message, SendMode, Worker};

impl Api {
    pub fn load(file: &str) -> Result<Self> {
        // SAFETY: the file is UCP.
        unsafe { Library::load(file).and_then(|library| Self::of(&library)) }.map_err(|why| {
            why.help("install UCX 1.13 or later, or name its libucp.so.0 in `pml_ucx_library`")
        })
    }

    /// A flush fails if its peer has ended, which is no fault here, but UCX would print an error.
    fn silence_flushes(&self) {
        unsafe extern "C" fn filter(_: *const c_char, _: c_uint, function: *const c_char) -> c_int {
            // SAFETY: UCX passes the name of the function, or null.
            let function = (!function.is_null()).then(|| unsafe { CStr::from_ptr(function) });
            let is_flush = function == Some(c"ucp_ep_flush_error");
            if is_flush { UCS_LOG_FUNC_RC_STOP } else { UCS_LOG_FUNC_RC_CONTINUE }
        }
        // SAFETY: plugins are never unloaded, and in C a function may ignore its last arguments.
        unsafe { (self.ucs_log_push_handler)(filter) }
    }

    #[cold]
    fn error(&self, function: &str, status: ucs_status_t) -> Error {
        // SAFETY: it gives a string for any number, which is copied at once.
        let text = unsafe { CStr::from_ptr((self.ucs_status_string)(status)) };
        Error::other(format!("UCX's {function} failed")).because(text.to_string_lossy())
    }

    fn check(&self, function: &str, status: ucs_status_t) -> Result<()> {
        if status == UCS_OK { Ok(()) } else { Err(self.error(function, status)) }
    }
}

/// `UCS_INPROGRESS` for a request.
#[inline(always)]
fn status_of(result: ucs_status_ptr_t) -> ucs_status_t {
    let number = result.addr() as isize;
    if (UCS_ERR_LAST.into()..=0).contains(&number) {
        number as ucs_status_t
    } else {
        UCS_INPROGRESS
    }
}

impl ucp_request_param_t {
    #[inline(always)]
    const fn with(op_attr_mask: u32) -> Self {
        let (request, cb) = (std::ptr::null_mut(), std::ptr::null());
        Self { op_attr_mask, flags: 0, request, cb, datatype: 0, user_data: request }
    }
}

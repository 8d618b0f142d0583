//! The names of external procedures, and their addresses in the running program.

use std::ffi::{CStr, c_char};

/// [`export!`] for external procedures, under each name that gfortran's flags may give them: with
/// one underscore, with two (`-fsecond-underscore`, `-ff2c`) and with none (`-fno-underscoring`).
#[macro_export]
macro_rules! export_external {
    ($(fn $arguments:tt = $function:path as $($name:expr),+;)*) => {
        $crate::export! {
            $(fn $arguments = $function as $(concat!($name, "_"), concat!($name, "__"), $name),+;)*
        }
    };
}

/// The address that the program has for a procedure of ours, which a profiler may have replaced.
/// Naming the function would not do: the optimiser takes one that has the same code for it.
pub fn address_of(name: &CStr) -> *mut u8 {
    unsafe extern "C" {
        fn dlsym(handle: *mut u8, name: *const c_char) -> *mut u8;
    }
    // SAFETY: it takes a string, and null is `RTLD_DEFAULT`.
    let address = unsafe { dlsym(std::ptr::null_mut(), name.as_ptr()) };
    assert!(!address.is_null(), "the Fortran library does not export {name:?}");
    address
}

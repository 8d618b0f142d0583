//! The C interface for components, on top of the SDK. A plugin in C or C++ links this library, and
//! is then to the host like one in Rust.
//!
//! `include/mortise_component.h` is generated from this source by `tests/header`, doc comments and
//! all. It has each public `repr(C)` struct, type alias and exported function.
//!
//! Invariants:
//!
//! A1. C keeps to the header: its pointers are valid, its text ends with a zero, a buffer is used
//!     only while its memory lives, and a declaration is static and never changes.
//! A2. C is entered only through `Instance::enter`, which stops a C++ exception. No panic leaves an
//!     exported function, since those are `extern "C"`.

#![allow(clippy::missing_safety_doc, reason = "A1 is the contract of every exported function")]

pub mod addon;
pub mod btl;
pub mod buffer;
pub mod coll;
pub mod component;
pub mod error;
pub mod host;
pub mod op;
pub mod param;

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

/// Null is empty text.
///
/// # Safety
/// It is null, or ends with a zero and lives for `'a`.
unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    if pointer.is_null() {
        return Cow::default();
    }
    // SAFETY: by the contract above.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy()
}

/// Null is an empty list.
///
/// # Safety
/// It is null, or that many items live there for `'a`.
unsafe fn items<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: by the contract above.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

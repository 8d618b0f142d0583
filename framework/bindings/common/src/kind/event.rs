//! A tool's callbacks for events.
//!
//! Invariant: each holds a function of the standard's type for it, which stays callable; the entry point
//! promises that. Its arguments are only numbers and the tool's own state.

use std::ffi::c_int;

use crate::{Pointer, Process, Result};

/// Hears of one event.
#[derive(Clone, Copy)]
pub struct OnEvent(unsafe extern "C" fn(isize, isize, c_int, usize));

/// # Safety
/// `pointer` is null, or an `MPI_T_event_cb_function`.
pub unsafe fn event_function(_: &Process, pointer: Pointer) -> Result<Option<OnEvent>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { pointer.function() }.ok().map(OnEvent))
}

impl OnEvent {
    pub(crate) fn call(self, instance: isize, registration: isize, safety: c_int, state: usize) {
        // SAFETY: the arguments are those that the standard lists.
        unsafe { self.0(instance, registration, safety, state) }
    }
}

/// Hears how many events were lost, all from the only source.
#[derive(Clone, Copy)]
pub struct OnDropped(unsafe extern "C" fn(i64, isize, c_int, c_int, usize));

/// # Safety
/// `pointer` is null, or an `MPI_T_event_dropped_cb_function`.
pub unsafe fn event_dropped_function(_: &Process, pointer: Pointer) -> Result<Option<OnDropped>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { pointer.function() }.ok().map(OnDropped))
}

impl OnDropped {
    pub(crate) fn call(self, count: i64, registration: isize, safety: c_int, state: usize) {
        // SAFETY: the arguments are those that the standard lists.
        unsafe { self.0(count, registration, 0, safety, state) }
    }
}

/// Hears that a registration has ended.
#[derive(Clone, Copy)]
pub struct OnFree(unsafe extern "C" fn(isize, c_int, usize));

/// # Safety
/// `pointer` is null, or an `MPI_T_event_free_cb_function`.
pub unsafe fn event_free_function(_: &Process, pointer: Pointer) -> Result<Option<OnFree>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { pointer.function() }.ok().map(OnFree))
}

impl OnFree {
    pub(crate) fn call(self, registration: isize, safety: c_int, state: usize) {
        // SAFETY: the arguments are those that the standard lists.
        unsafe { self.0(registration, safety, state) }
    }
}

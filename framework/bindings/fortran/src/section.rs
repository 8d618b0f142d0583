//! Buffers of `mpi_f08`, which may be array sections with gaps.
//!
//! Invariant: the elements of a [`Section`]'s array stay readable, and writable if it is `written`, for as
//! long as its operation may use them, as its maker promises.

use std::ffi::CStr;

use crate::{Array, services};

/// What C is given for a buffer, until the call returns.
pub struct Section {
    address: *mut u8,
    form: Form,
}

enum Form {
    /// It has no gaps.
    Contiguous,
    /// In place, as one item of this datatype, which the operation keeps alive.
    Typed(i32),
    /// As a contiguous copy, which the C library owns.
    Staged,
    /// With a count or a size of -1. The call then fails as it does for any bad argument, at its
    /// own error handler, and the C library gives the real reason.
    Refused,
}

impl Section {
    /// For any call.
    ///
    /// # Safety
    /// See the top of this file.
    #[inline(always)]
    pub unsafe fn staged(array: Array, written: bool) -> Self {
        if !array.has_gaps() {
            return Self::at(array, Form::Contiguous);
        }
        // SAFETY: the same contract.
        Self { address: unsafe { services::stage(array, written) }, form: Form::Staged }
    }

    /// For a call whose `count` and `datatype` describe all of the buffer, and may be replaced.
    ///
    /// # Safety
    /// See the top of this file.
    #[inline(always)]
    pub unsafe fn typed<Count: Copy + From<i16> + Into<i64>>(
        array: Array,
        written: bool,
        count: &mut Count,
        datatype: &mut i32,
        argument: &CStr,
    ) -> Self {
        let items = (*count).into();
        if !array.has_gaps() || items <= 0 {
            return Self::at(array, Form::Contiguous);
        }
        if !services::fits(array, items, *datatype, argument) {
            return Self::refused(array, count);
        }
        // SAFETY: the same contract.
        let staged = || unsafe { Self::staged(array, written) };
        services::section_type(array, items, *datatype).map_or_else(staged, |made| {
            (*count, *datatype) = (1.into(), made);
            Self::at(array, Form::Typed(made))
        })
    }

    /// For `partitions` blocks of `count` items.
    ///
    /// # Safety
    /// See the top of this file.
    pub unsafe fn partitioned(
        array: Array,
        written: bool,
        partitions: i32,
        count: &mut i64,
        datatype: i32,
        argument: &CStr,
    ) -> Self {
        let items = count.saturating_mul(partitions.max(0).into());
        if array.has_gaps() && items > 0 && !services::fits(array, items, datatype, argument) {
            return Self::refused(array, count);
        }
        // SAFETY: the same contract.
        unsafe { Self::staged(array, written) }
    }

    /// For memory of `size` bytes, which the standard requires to have no gaps.
    pub fn contiguous(array: Array, size: &mut impl From<i16>, argument: &CStr) -> Self {
        if !array.has_gaps() {
            return Self::at(array, Form::Contiguous);
        }
        services::refuse_gaps(argument);
        Self::refused(array, size)
    }

    #[inline(always)]
    fn at(array: Array, form: Form) -> Self {
        Self { address: array.address(), form }
    }

    fn refused(array: Array, count: &mut impl From<i16>) -> Self {
        *count = (-1).into();
        Self::at(array, Form::Refused)
    }

    #[inline(always)]
    pub fn address(&self) -> *mut u8 {
        self.address
    }

    /// The copy, which the operation that the call has started must be told to keep.
    #[inline(always)]
    pub fn copy(&self) -> Option<usize> {
        matches!(self.form, Form::Staged).then_some(self.address as usize)
    }
}

impl Drop for Section {
    #[inline(always)]
    fn drop(&mut self) {
        match self.form {
            Form::Contiguous => {}
            Form::Typed(datatype) => services::free_section_type(datatype),
            Form::Staged => services::unstage(self.address),
            Form::Refused => services::forget_refusal(),
        }
    }
}

//! Buffers of `mpi_f08`, which may be array sections with gaps.
//!
//! Invariant: the elements of a [`Staged`] array stay readable, and writable if it is `written`, as its maker
//! promises. Its copy has room for all of them, and is filled before it is read.

use std::ffi::CStr;

use crate::services::{free_section_type, section_type};
use crate::{Array, Result};

/// The buffer of a call that is done with it on return. A section with gaps is copied.
pub struct Staged<'a> {
    array: Array<'a>,
    /// Its elements are as aligned as any of Fortran's types.
    copy: Option<Vec<u128>>,
    written: bool,
}

impl<'a> Staged<'a> {
    /// # Safety
    /// The array's elements are readable, and writable if they are to be `written`.
    #[inline(always)]
    pub unsafe fn new(array: Array<'a>, written: bool) -> Self {
        let mut staged = Self { array, copy: None, written };
        if array.has_gaps() {
            staged.gather();
        }
        staged
    }

    #[inline(always)]
    pub fn address(&mut self) -> *mut u8 {
        self.copy.as_mut().map_or(self.array.address(), |copy| copy.as_mut_ptr().cast())
    }

    #[inline(never)]
    fn gather(&mut self) {
        let elements: isize = self.array.dimensions().map(|(extent, _)| extent).product();
        let bytes = elements as usize * self.array.element();
        self.copy = Some(Vec::with_capacity(bytes.div_ceil(size_of::<u128>())));
        // SAFETY: `new` was promised the run, and the copy has room for all of them.
        self.pair_runs(|run, copy, len| unsafe { copy.copy_from_nonoverlapping(run, len) });
    }

    #[inline(never)]
    fn scatter(&mut self) {
        // SAFETY: `new` was promised that the run is writable, and `gather` filled the copy.
        self.pair_runs(|run, copy, len| unsafe { run.copy_from_nonoverlapping(copy, len) });
    }

    fn pair_runs(&mut self, visit: impl Fn(*mut u8, *mut u8, usize)) {
        let mut copy = self.address();
        self.array.for_each_run(|run, len| {
            visit(run, copy, len);
            copy = copy.wrapping_add(len);
        });
    }
}

impl Drop for Staged<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.written && self.copy.is_some() {
            self.scatter();
        }
    }
}

/// The buffer, count and datatype of a call that keeps the buffer. A section with gaps becomes one
/// item of a datatype that skips them, which the operation keeps alive for as long as it needs it.
pub struct Typed<Count> {
    address: *mut u8,
    count: Count,
    datatype: i32,
    owns_datatype: bool,
}

impl<Count: Copy + From<i32> + Into<i64>> Typed<Count> {
    #[inline(always)]
    pub fn new(array: Array, count: Count, datatype: i32, argument: &CStr) -> Result<Self> {
        let address = array.address();
        if !array.has_gaps() || count.into() <= 0 {
            return Ok(Self { address, count, datatype, owns_datatype: false });
        }
        let datatype = section_type(array, count.into(), datatype, argument)?;
        Ok(Self { address, count: 1.into(), datatype, owns_datatype: true })
    }

    #[inline(always)]
    pub fn arguments(&mut self) -> (*mut u8, *mut Count, *mut i32) {
        (self.address, &raw mut self.count, &raw mut self.datatype)
    }
}

impl<Count> Drop for Typed<Count> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.owns_datatype {
            free_section_type(&mut self.datatype);
        }
    }
}

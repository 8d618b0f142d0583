//! gfortran's descriptor of an assumed-rank array, which has been the same since its version 8.
//!
//! Invariant: a descriptor is a `Header` and then `rank` `Bounds`, and outlives its [`Array`]; the caller of
//! [`Array::at`] promises that. The addresses of elements are only computed here, never followed.

use std::ffi::CStr;

use crate::Result;
use crate::services::refuse_gaps;

#[repr(C)]
struct Header {
    base: *mut u8,
    offset: isize,
    element: usize,
    version: i32,
    rank: u8,
    type_code: u8,
    attribute: u16,
    /// The bytes that a stride of 1 stands for. It is not set for a scalar.
    span: isize,
}

#[repr(C)]
struct Bounds {
    stride: isize,
    lower: isize,
    upper: isize,
}

/// A scalar, an array or a section of one, which the program has passed as a buffer.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    header: &'a Header,
    bounds: &'a [Bounds],
}

impl Array<'_> {
    /// # Safety
    /// `descriptor` is one, and it and its elements outlive the result.
    #[inline(always)]
    pub unsafe fn at(descriptor: *mut u8) -> Self {
        let header = descriptor.cast::<Header>();
        // SAFETY: the bounds of each dimension follow the header.
        unsafe {
            let bounds = std::slice::from_raw_parts(header.add(1).cast(), (*header).rank.into());
            Self { header: &*header, bounds }
        }
    }

    /// That of the first element.
    #[inline(always)]
    pub fn address(self) -> *mut u8 {
        self.header.base
    }

    /// The bytes of one element.
    pub(crate) fn element(self) -> usize {
        self.header.element
    }

    /// The extent of each dimension, and its stride in bytes. An assumed size has no positive extent.
    #[inline(always)]
    pub(crate) fn dimensions(self) -> impl Iterator<Item = (isize, isize)> {
        let unit = self.header.span.max(self.header.element as isize);
        self.bounds.iter().map(move |b| (b.upper - b.lower + 1, b.stride.wrapping_mul(unit)))
    }

    #[inline(always)]
    pub(crate) fn has_gaps(self) -> bool {
        let (mut dense, mut gaps) = (self.header.element as isize, false);
        for (extent, stride) in self.dimensions() {
            if extent <= 0 {
                return false;
            }
            gaps |= extent > 1 && stride != dense;
            dense = dense.wrapping_mul(extent);
        }
        gaps && !self.address().is_null()
    }

    /// The address, for a call that cannot skip gaps.
    #[inline(always)]
    pub fn contiguous(self, argument: &CStr) -> Result<*mut u8> {
        match self.has_gaps() {
            true => Err(refuse_gaps(argument)),
            false => Ok(self.address()),
        }
    }

    /// Visits each run of adjacent elements, with its length in bytes, in array element order.
    pub(crate) fn for_each_run(self, mut visit: impl FnMut(*mut u8, usize)) {
        let mut dimensions = self.dimensions().peekable();
        let mut run = self.element() as isize;
        while let Some((extent, _)) = dimensions.next_if(|(_, stride)| *stride == run) {
            run *= extent;
        }
        let dimensions: Vec<_> = dimensions.collect();
        walk(self.address(), &dimensions, &mut |address| visit(address, run as usize));
    }
}

fn walk(address: *mut u8, dimensions: &[(isize, isize)], visit: &mut impl FnMut(*mut u8)) {
    match dimensions.split_last() {
        None => visit(address),
        Some((&(extent, stride), inner)) => (0..extent)
            .for_each(|index| walk(address.wrapping_offset(index * stride), inner, visit)),
    }
}

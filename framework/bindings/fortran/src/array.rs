//! gfortran's descriptor of an assumed-rank array, which has been the same since its version 8.
//!
//! Invariant: a descriptor is a `Header` and then `rank` `Bounds`, and outlives its [`Array`]; the caller of
//! [`Array::at`] promises that. The addresses of elements are only computed here, never followed.

use std::mem::MaybeUninit;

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
    /// `descriptor` is a gfortran array descriptor, and it and its elements outlive the result.
    #[inline(always)]
    pub unsafe fn at(descriptor: *mut u8) -> Self {
        let header = descriptor.cast::<Header>();
        // SAFETY: the bounds of each dimension follow the header.
        unsafe {
            let bounds = std::slice::from_raw_parts(header.add(1).cast(), (*header).rank.into());
            Self { header: &*header, bounds }
        }
    }

    /// The address of the first element.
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
        gaps && !self.address().is_null() && self.element() > 0
    }
}

/// The start of the standard's `CFI_cdesc_t`, as gfortran lays it out. A `BIND(C)` interface passes one.
#[repr(C)]
struct CHeader {
    base: *mut u8,
    element: usize,
    version: i32,
    rank: u8,
    attribute: u8,
    type_code: u8,
    kind: u8,
}

#[repr(C)]
struct CDimension {
    lower: isize,
    extent: isize,
    /// In bytes.
    stride: isize,
}

/// A buffer for a descriptor of any rank.
#[repr(C)]
pub struct Descriptor {
    header: MaybeUninit<Header>,
    bounds: [MaybeUninit<Bounds>; 15],
}

impl Descriptor {
    pub const EMPTY: Self =
        Self { header: MaybeUninit::uninit(), bounds: [const { MaybeUninit::uninit() }; _] };

    /// Describes the same array as a C descriptor, and returns its own address.
    ///
    /// # Safety
    /// `in_c` is a `CFI_cdesc_t`.
    #[inline(always)]
    pub unsafe fn describe(&mut self, in_c: *mut u8) -> *mut u8 {
        let in_c = in_c.cast::<CHeader>();
        // SAFETY: the dimensions follow the header. They are not set for an unallocated array.
        let (&CHeader { base, element, type_code, .. }, dimensions) = unsafe {
            let rank = if (*in_c).base.is_null() { 0 } else { (*in_c).rank };
            (&*in_c, std::slice::from_raw_parts(in_c.add(1).cast::<CDimension>(), rank.into()))
        };
        // The strides of a component are multiples of its record, and perhaps not of itself.
        let strides = || dimensions.iter().map(|dimension| dimension.stride.unsigned_abs());
        let span = match strides().all(|stride| stride.is_multiple_of(element)) {
            true => element,
            false => strides().fold(0, greatest_common_divisor),
        } as isize;
        for (bounds, &CDimension { extent, stride, .. }) in self.bounds.iter_mut().zip(dimensions) {
            bounds.write(Bounds { stride: stride / span.max(1), lower: 1, upper: extent });
        }
        self.header.write(Header {
            base,
            offset: -dimensions.iter().map(|it| it.stride / span.max(1)).sum::<isize>(),
            element,
            version: 0,
            rank: dimensions.len() as u8,
            // Numbers and logicals have the same codes. A character is 5 in C, and a derived type here.
            type_code: match type_code {
                1..=4 => type_code,
                5 => 6,
                _ => 5,
            },
            attribute: 0,
            span,
        });
        (&raw mut *self).cast()
    }
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

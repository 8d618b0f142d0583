//! A contiguous copy of a Fortran array section, for an operation that cannot skip its gaps.
//!
//! Invariants:
//! S1. The section's elements are readable whenever they are loaded, and a byte that the operation
//!     has written to the copy is writable in the section. The caller of [`StagedSection::new`] promises that.
//! S2. Each buffer has `len` bytes, all loaded in `new`, and is reached only through raw pointers.

use std::ops::{ControlFlow, Range};

use mortise_datatype::Datatype;

/// The copy that an operation is given in place of an array section.
///
/// Only the bytes that the operation has changed are stored back, since the program and other
/// operations may use the rest of the section meanwhile. So storing twice does no harm.
pub struct StagedSection {
    base: *mut u8,
    /// The extent and the stride in bytes of each dimension, after those that have no gaps.
    dimensions: Vec<(usize, isize)>,
    len: usize,
    copy: Aligned,
    /// What the copy held when it last matched the section, if the operation writes it.
    snapshot: Option<Aligned>,
}

/// Memory that is as aligned as any of Fortran's types.
struct Aligned {
    start: *mut u8,
    _owner: Vec<u128>,
}

impl Aligned {
    fn new(len: usize) -> Self {
        let mut owner = Vec::<u128>::with_capacity(len.div_ceil(size_of::<u128>()));
        Self { start: owner.as_mut_ptr().cast(), _owner: owner }
    }

    fn at(&self, offset: usize) -> *mut u8 {
        self.start.wrapping_add(offset)
    }
}

impl StagedSection {
    /// Copies the section at `base`, whose elements have `element` bytes.
    ///
    /// # Safety
    /// The extents and strides describe memory that stays readable, and writable if it is
    /// `written`, for as long as the operation may be started or is under way.
    pub unsafe fn new(
        base: *mut u8,
        element: usize,
        dimensions: impl Iterator<Item = (usize, isize)>,
        written: bool,
    ) -> Self {
        let (mut dimensions, mut run) = (dimensions.peekable(), element);
        while let Some((extent, _)) = dimensions.next_if(|(_, stride)| *stride == run as isize) {
            run *= extent;
        }
        let dimensions: Vec<_> = dimensions.collect();
        let len = dimensions.iter().fold(run, |len, (extent, _)| len * extent);
        let (copy, snapshot) = (Aligned::new(len), written.then(|| Aligned::new(len)));
        let section = Self { base, dimensions, len, copy, snapshot };
        section.load();
        section
    }

    /// That of the copy.
    pub fn address(&self) -> *mut u8 {
        self.copy.start
    }

    /// Fills the copy from the section.
    pub(crate) fn load(&self) {
        self.load_range(0..self.len);
    }

    /// Stores what the operation has written.
    pub fn store(&self) {
        self.store_range(0..self.len);
    }

    /// Visits the ranges of the copy behind those bytes of the packed stream of `ty`.
    pub(crate) fn for_each_block(
        &self,
        ty: &Datatype,
        stream: Range<usize>,
        visit: impl Fn(&Self, Range<usize>),
    ) {
        let inside = |offset: isize| offset.clamp(0, self.len as isize) as usize;
        ty.blocks(stream.start, stream.len(), |start, len| {
            visit(self, inside(start)..inside(start.saturating_add_unsigned(len)));
            ControlFlow::Continue(())
        });
    }

    pub(crate) fn load_range(&self, range: Range<usize>) {
        // SAFETY: the run is the section's (S1), and lies within the copy (S2).
        self.for_each_run(&range, |run, offset, len| unsafe {
            self.copy.at(offset).copy_from_nonoverlapping(run, len)
        });
        if let Some(snapshot) = &self.snapshot {
            let Range { start, end } = range;
            // SAFETY: the range lies within both (S2).
            unsafe { snapshot.at(start).copy_from_nonoverlapping(self.copy.at(start), end - start) }
        }
    }

    pub(crate) fn store_range(&self, range: Range<usize>) {
        let Some(snapshot) = &self.snapshot else { return };
        // SAFETY: the run lies within both buffers (S2), and its changed bytes are writable (S1).
        self.for_each_run(&range, |run, offset, len| unsafe {
            store_changes(self.copy.at(offset), snapshot.at(offset), run, len)
        });
    }

    /// Visits each run of the section within a range of the copy: its address, offset and length.
    fn for_each_run(&self, range: &Range<usize>, visit: impl Fn(*mut u8, usize, usize)) {
        assert!(range.start <= range.end && range.end <= self.len);
        if !range.is_empty() {
            walk(self.base, &self.dimensions, 0..self.len, range, &visit);
        }
    }
}

/// The slice of the section at `address` is the bytes `slice` of the copy, which overlap `wanted`.
fn walk(
    address: *mut u8,
    dimensions: &[(usize, isize)],
    slice: Range<usize>,
    wanted: &Range<usize>,
    visit: &impl Fn(*mut u8, usize, usize),
) {
    let (from, to) = (wanted.start.max(slice.start), wanted.end.min(slice.end));
    let Some((&(extent, stride), inner)) = dimensions.split_last() else {
        return visit(address.wrapping_add(from - slice.start), from, to - from);
    };
    let step = slice.len() / extent;
    for index in (from - slice.start) / step..(to - slice.start).div_ceil(step) {
        let (address, start) =
            (address.wrapping_offset(index as isize * stride), slice.start + index * step);
        walk(address, inner, start..start + step, wanted, visit);
    }
}

/// Writes each byte of `new` that differs from `old` to both `old` and `target`.
///
/// # Safety
/// `new` and `old` have `len` bytes, and `target` is writable where they differ.
#[inline]
unsafe fn store_changes(new: *const u8, old: *mut u8, target: *mut u8, len: usize) {
    let mut unchanged = 0;
    for index in 0..len {
        // SAFETY: the caller's promise.
        unsafe {
            let byte = new.add(index).read();
            let changed = old.add(index).replace(byte) != byte;
            let target = target.wrapping_add(index);
            std::hint::select_unpredictable(changed, target, &raw mut unchanged).write(byte);
        }
    }
}

//! What the Fortran library asks for an array section with gaps.

use std::cell::Cell;
use std::mem::ManuallyDrop;

use mortise_runtime::file::File;
use mortise_runtime::window::Window;
use mortise_runtime::{Request, StagedSection, Type};

use super::constructor;
use super::request::required;
use crate::value::bad;
use crate::{Class, Error, Process, Result, Value, Width};

const SECTION: &str = "an array section with gaps";

thread_local! {
    /// Why the call that Fortran is about to make, with a count or a size of -1, must fail.
    /// It has no destructor, since errors are raised in exit handlers too.
    static REFUSAL: ManuallyDrop<Cell<Option<Error>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

fn set_refusal(error: Option<Error>) {
    REFUSAL.with(|refusal| refusal.set(error));
}

pub(crate) fn take_refusal() -> Option<Error> {
    REFUSAL.with(|refusal| refusal.take())
}

pub fn forget_refusal(_: &Process) -> Result<()> {
    set_refusal(None);
    Ok(())
}

pub fn refuse_gaps(_: &Process, argument: String) -> Result<()> {
    let error = bad(Class::BUFFER, &argument, SECTION, "the call takes one block of memory");
    set_refusal(Some(error.help("pass a contiguous array")));
    Ok(())
}

/// Whether `count` items lie within a section whose elements add up to `bytes`.
pub fn fits(
    mpi: &Process,
    argument: String,
    bytes: usize,
    count: usize,
    datatype: Value,
) -> Result<bool> {
    let Some(datatype) = mpi.types.find(datatype.number) else { return Ok(true) };
    let end = datatype.span(count).and_then(|(start, len)| len.checked_add(start.try_into().ok()?));
    let fits = end.is_some_and(|end| end <= bytes);
    if !fits {
        let reason = format_args!("{count} items of the datatype do not fit in its {bytes} bytes");
        set_refusal(Some(bad(Class::COUNT, &argument, SECTION, reason)));
    }
    Ok(fits)
}

/// A committed datatype for the first `count` items of `datatype` in a section, if each of its
/// elements of `element` bytes is a whole number of them.
pub fn datatype(
    mpi: &Process,
    element: usize,
    _rank: usize,
    extents: Vec<usize>,
    strides: Vec<i64>,
    count: usize,
    datatype: Value,
) -> Result<(Option<Type>, bool)> {
    let Some(datatype) = mpi.types.find(datatype.number).filter(Type::is_committed) else {
        return Ok((None, false));
    };
    let item = datatype.extent();
    let is_inside = datatype.true_lb() >= 0 && datatype.true_lb() + datatype.true_extent() <= item;
    if item <= 0 || !is_inside || !element.is_multiple_of(item as usize) {
        return Ok((None, false));
    }
    // The items within an element are one more dimension. Each level is a slice of the next.
    let within = (element / item as usize, item as i64);
    let mut levels = Vec::new();
    let (mut slice, mut items) = (datatype, 1);
    for (extent, stride) in [within].into_iter().chain(extents.into_iter().zip(strides)) {
        levels.push((slice.clone(), items, stride));
        slice = constructor::hvector(mpi, extent, 1, stride, slice, Width::Large)?;
        items *= extent;
    }
    if count > items {
        return Ok((None, false));
    }
    // As many of the largest slices as fit, then of the next largest.
    let (mut parts, mut places, mut left, mut place) = (Vec::new(), Vec::new(), count, 0);
    for (slice, items, stride) in levels.into_iter().rev() {
        let slices = left / items;
        if slices > 0 {
            parts.push(constructor::hvector(mpi, slices, 1, stride, slice, Width::Large)?);
            places.push(place);
            (left, place) = (left % items, place + slices as i64 * stride);
        }
    }
    let lengths = vec![1; parts.len()];
    let section = constructor::structure(mpi, parts.len(), lengths, places, parts, Width::Large)?;
    section.commit();
    Ok((Some(section), true))
}

/// Returns the address of a contiguous copy.
///
/// # Safety
/// As for [`StagedSection::new`].
pub unsafe fn stage(
    mpi: &Process,
    base: *mut u8,
    element: usize,
    _rank: usize,
    extents: Vec<usize>,
    strides: Vec<i64>,
    written: bool,
) -> Result<usize> {
    let dimensions = extents.into_iter().zip(strides.into_iter().map(|stride| stride as isize));
    // SAFETY: the same contract.
    Ok(mpi.sections.begin_call(unsafe { StagedSection::new(base, element, dimensions, written) }))
}

pub fn unstage(mpi: &Process, copy: usize) -> Result<()> {
    mpi.sections.end_call(copy);
    Ok(())
}

pub fn keep_for_request(mpi: &Process, copy: usize, request: Option<Request>) -> Result<()> {
    mpi.runtime().keep_section(required(request)?, mpi.sections.get(copy)?)
}

pub fn keep_for_window(
    mpi: &Process,
    copy: usize,
    target: i32,
    window: Window,
    has_request: bool,
) -> Result<()> {
    // No later call need complete an access to nobody.
    if target != mortise_runtime::PROC_NULL {
        mpi.sections.keep(mpi.sections.get(copy)?, &window, target, has_request);
    }
    Ok(())
}

pub fn keep_for_file(mpi: &Process, copy: usize, file: File) -> Result<()> {
    mpi.sections.keep(mpi.sections.get(copy)?, &file, 0, false);
    Ok(())
}

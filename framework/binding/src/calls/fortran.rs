//! What only Fortran calls.

use mortise_runtime::Type;

use super::constructor;
use crate::guard::phase;
use crate::value::bad;
use crate::{Class, Process, Result, Value, Width};

const SECTION: &str = "an array section with gaps";

/// The low bits, whose differences are right for the members of one object.
pub fn short_address(_: &Process, location: *mut u8) -> Result<i32> {
    Ok(location.expose_provenance() as i32)
}

pub fn is_root(mpi: &Process, root: i32, comm: Value) -> Result<bool> {
    let comm = mpi.comms.find(comm.number).filter(|_| phase().is_running());
    Ok(comm.is_some_and(|comm| u32::try_from(root) == Ok(comm.rank())))
}

/// A committed datatype for the first `count` items of `datatype` in an array section, whose
/// elements have `element` bytes.
#[expect(clippy::too_many_arguments, reason = "a body takes its row")]
pub fn section(
    mpi: &Process,
    argument: String,
    element: usize,
    _rank: usize,
    extents: Vec<usize>,
    strides: Vec<i64>,
    count: usize,
    datatype: Type,
) -> Result<Type> {
    let item = datatype.extent();
    let is_inside = datatype.true_lb() >= 0 && datatype.true_lb() + datatype.true_extent() <= item;
    if item <= 0 || !is_inside || !element.is_multiple_of(item as usize) {
        let reason =
            format_args!("its elements of {element} bytes are not whole items of the datatype");
        return Err(bad(Class::TYPE, &argument, SECTION, reason));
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
        let reason = format_args!("it holds {items} items, and the count is {count}");
        return Err(bad(Class::COUNT, &argument, SECTION, reason));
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
    Ok(section)
}

pub fn refuse_section(_: &Process, argument: String) -> Result<()> {
    let reason = "the call keeps using it after it returns, and cannot skip them";
    Err(bad(Class::BUFFER, &argument, SECTION, reason).help("pass a contiguous array"))
}

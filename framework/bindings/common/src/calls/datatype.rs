//! The life of a datatype, its measures, and addresses.

use mortise_runtime::Type;

use super::{attribute, constructor};
use crate::value::bad;
use crate::{Class, Maybe, Process, Result};

/// The handle stays as it is.
pub fn commit(_: &Process, datatype: Type) -> Result<Maybe<Type>> {
    datatype.commit();
    Ok(Maybe(None))
}

pub fn free(mpi: &Process, datatype: Type) -> Result<Option<Type>> {
    if datatype.as_predefined().is_some() || constructor::kind_of(&datatype).is_some() {
        let name = format_args!("{:?}", *datatype);
        return Err(bad(Class::TYPE, "datatype", name, "a predefined datatype cannot be freed"));
    }
    attribute::clear(mpi, &datatype)?;
    mpi.types.release(&datatype);
    Ok(None)
}

#[inline(always)]
pub fn size(_: &Process, datatype: Type) -> Result<usize> {
    Ok(datatype.size())
}

pub fn extent(_: &Process, datatype: Type) -> Result<(isize, isize)> {
    Ok((datatype.lb(), datatype.extent()))
}

pub fn true_extent(_: &Process, datatype: Type) -> Result<(isize, isize)> {
    Ok((datatype.true_lb(), datatype.true_extent()))
}

pub fn get_address(_: &Process, location: *mut u8) -> Result<usize> {
    Ok(location.expose_provenance())
}

pub fn aint_add(base: isize, displacement: isize) -> isize {
    base.wrapping_add(displacement)
}

pub fn aint_diff(first: isize, second: isize) -> isize {
    first.wrapping_sub(second)
}

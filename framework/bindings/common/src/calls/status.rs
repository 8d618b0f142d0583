//! Reading and writing a status.

use mortise_runtime::Type;

use crate::status::{Fields, Status};
use crate::value::bad;
use crate::{Class, Process, Result};

#[inline(always)]
pub fn get_count(_: &Process, status: Status, datatype: Type) -> Result<Option<usize>> {
    let (bytes, size) = (status.get().bytes, datatype.size());
    Ok(bytes.is_multiple_of(size).then(|| bytes.checked_div(size).unwrap_or(0)))
}

pub fn get_elements(_: &Process, status: Status, datatype: Type) -> Result<Option<usize>> {
    Ok(datatype.elements_in(status.get().bytes).map(|elements| elements as usize))
}

pub fn test_cancelled(_: &Process, status: Status) -> Result<bool> {
    Ok(status.get().cancelled)
}

pub fn get_source(_: &Process, status: Status) -> Result<i32> {
    Ok(status.get().source)
}

pub fn get_tag(_: &Process, status: Status) -> Result<i32> {
    Ok(status.get().tag)
}

pub fn get_error(_: &Process, status: Status) -> Result<i32> {
    Ok(status.error())
}

pub fn set_source(_: &Process, status: Status, source: i32) -> Result<()> {
    status.set(Fields { source, ..status.get() });
    Ok(())
}

pub fn set_tag(_: &Process, status: Status, tag: i32) -> Result<()> {
    status.set(Fields { tag, ..status.get() });
    Ok(())
}

pub fn set_error(_: &Process, status: Status, error: i32) -> Result<()> {
    status.set_error(error);
    Ok(())
}

pub fn set_cancelled(_: &Process, status: Status, cancelled: bool) -> Result<()> {
    status.set(Fields { cancelled, ..status.get() });
    Ok(())
}

pub fn set_elements(_: &Process, status: Status, datatype: Type, count: usize) -> Result<()> {
    let bytes =
        datatype.bytes_of_elements(count as u64).filter(|&bytes| bytes <= i64::MAX as usize);
    let reason = "no message of that datatype has so many elements";
    let bytes = bytes.ok_or_else(|| bad(Class::COUNT, "count", count, reason))?;
    status.set(Fields { bytes, ..status.get() });
    Ok(())
}

/// A status has one layout in C and in Fortran.
pub fn copy(_: &Process, from: Status, to: Status) -> Result<()> {
    to.set(from.get());
    to.set_error(from.error());
    Ok(())
}

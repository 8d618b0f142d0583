//! Packing data into the program's own buffers, natively or as `external32`.

use mortise_runtime::{Comm, Type};

use crate::kind::{Items, Packed};
use crate::value::bad;
use crate::{Class, Process, Result};

#[inline(always)]
pub fn pack(_: &Process, data: Items, into: Packed, position: usize, _: Comm) -> Result<usize> {
    into.pack(position, &data)
}

#[inline(always)]
pub fn unpack(_: &Process, from: Packed, position: usize, data: Items, _: Comm) -> Result<usize> {
    from.unpack(position, &data)
}

pub fn size(_: &Process, count: usize, datatype: Type, _: Comm) -> Result<usize> {
    total(count, datatype.size())
}

pub fn pack_external(
    _: &Process,
    datarep: String,
    data: Items,
    into: Packed,
    position: usize,
) -> Result<usize> {
    into.pack_external(position, external_len(&datarep, data.count, &data.datatype)?, &data)
}

pub fn unpack_external(
    _: &Process,
    datarep: String,
    from: Packed,
    position: usize,
    data: Items,
) -> Result<usize> {
    from.unpack_external(position, external_len(&datarep, data.count, &data.datatype)?, &data)
}

pub fn external_size(_: &Process, datarep: String, count: usize, datatype: Type) -> Result<usize> {
    external_len(&datarep, count, &datatype)
}

fn external_len(datarep: &str, count: usize, datatype: &Type) -> Result<usize> {
    if datarep != "external32" {
        let (shown, reason) = (format_args!("{datarep:?}"), "only \"external32\" can be packed");
        return Err(bad(Class::UNSUPPORTED_DATAREP, "datarep", shown, reason));
    }
    total(count, datatype.external_size())
}

fn total(count: usize, size: usize) -> Result<usize> {
    let bytes = count.checked_mul(size).filter(|&bytes| bytes <= isize::MAX as usize);
    bytes.ok_or_else(|| bad(Class::COUNT, "incount", count, "so many bytes do not fit in memory"))
}

//! Packing data into the program's own buffers, natively or as `external32`.

use mortise_runtime::{Comm, Type};

use crate::kind::Items;
use crate::value::bad;
use crate::{Class, Process, Result};

/// The program's buffer of packed bytes, with the names that this call has for it.
struct Packed {
    address: *mut u8,
    size: usize,
    position: usize,
    names: [&'static str; 2],
}

impl Packed {
    fn output(address: *mut u8, size: usize, position: usize) -> Self {
        Self { address, size, position, names: ["outbuf", "outsize"] }
    }

    fn input(address: *mut u8, size: usize, position: usize) -> Self {
        Self { address, size, position, names: ["inbuf", "insize"] }
    }

    /// Calls `transfer` with the address of the next `len` bytes, and returns the position after them.
    fn advance(self, len: usize, transfer: impl FnOnce(*mut u8)) -> Result<usize> {
        let Self { address, size, position, names } = self;
        if position > size || len > size - position {
            let reason = format_args!("the data take {len} bytes from position {position}");
            return Err(bad(Class::TRUNCATE, names[1], size, reason));
        }
        if len > 0 {
            if address.is_null() {
                let reason = "there are data to move";
                return Err(bad(Class::BUFFER, names[0], "a null pointer", reason));
            }
            transfer(address.wrapping_add(position));
        }
        Ok(position + len)
    }
}

pub fn pack(
    _: &Process,
    data: Items,
    out: *mut u8,
    size: usize,
    position: usize,
    _: Comm,
) -> Result<usize> {
    Packed::output(out, size, position).advance(data.bytes, |out| {
        // SAFETY: the program vouches for its data and for `size` bytes, within which these lie.
        unsafe { data.datatype.pack(data.address, 0, out, data.bytes) }
    })
}

pub fn unpack(
    _: &Process,
    from: *mut u8,
    size: usize,
    position: usize,
    data: Items,
    _: Comm,
) -> Result<usize> {
    Packed::input(from, size, position).advance(data.bytes, |from| {
        // SAFETY: the program vouches for its data and for `size` bytes, within which these lie.
        unsafe { data.datatype.unpack(data.address, 0, from, data.bytes) }
    })
}

pub fn size(_: &Process, count: usize, datatype: Type, _: Comm) -> Result<usize> {
    total(count, datatype.size())
}

pub fn pack_external(
    _: &Process,
    datarep: String,
    data: Items,
    out: *mut u8,
    size: usize,
    position: usize,
) -> Result<usize> {
    let len = external_len(&datarep, data.count, &data.datatype)?;
    Packed::output(out, size, position).advance(len, |out| {
        // SAFETY: the program vouches for its data and for `size` bytes, which are written first.
        unsafe {
            out.write_bytes(0, len);
            data.datatype.pack_external(
                data.address,
                data.count,
                std::slice::from_raw_parts_mut(out, len),
            );
        }
    })
}

pub fn unpack_external(
    _: &Process,
    datarep: String,
    from: *mut u8,
    size: usize,
    position: usize,
    data: Items,
) -> Result<usize> {
    let len = external_len(&datarep, data.count, &data.datatype)?;
    Packed::input(from, size, position).advance(len, |from| {
        // SAFETY: the program vouches for its data and for `size` bytes, within which these lie.
        unsafe {
            data.datatype.unpack_external(
                data.address,
                data.count,
                std::slice::from_raw_parts(from, len),
            )
        }
    })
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

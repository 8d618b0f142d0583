//! The program's buffers of packed bytes.

use std::slice;

use super::Items;
use crate::value::bad;
use crate::{Class, Process, Result, Value};

/// Each transfer starts at a position, and returns the position after it.
pub struct Packed {
    address: *mut u8,
    size: usize,
    /// Those that this call has for the buffer and for its size.
    names: [&'static str; 2],
}

/// # Safety
/// `buffer` is null or has `size` bytes, which are writable if the call packs.
#[inline]
pub unsafe fn packed(mpi: &Process, buffer: Value, size: Value) -> Result<Packed> {
    let names = [buffer.name, size.name];
    Ok(Packed { address: super::address(mpi, buffer)?, size: super::length(mpi, size)?, names })
}

impl Packed {
    pub(crate) fn pack(self, position: usize, data: &Items) -> Result<usize> {
        self.advance(position, data.bytes, |into| {
            // SAFETY: the program vouches for its data, and `advance` for the bytes.
            unsafe { data.datatype.pack(data.address, 0, into, data.bytes) }
        })
    }

    pub(crate) fn unpack(self, position: usize, data: &Items) -> Result<usize> {
        self.advance(position, data.bytes, |from| {
            // SAFETY: the program vouches for its data, and `advance` for the bytes.
            unsafe { data.datatype.unpack(data.address, 0, from, data.bytes) }
        })
    }

    /// The data take `len` bytes as `external32`.
    pub(crate) fn pack_external(self, position: usize, len: usize, data: &Items) -> Result<usize> {
        self.advance(position, len, |into| {
            // SAFETY: the program vouches for its data, and `advance` for the bytes, which are written first.
            unsafe {
                into.write_bytes(0, len);
                let into = slice::from_raw_parts_mut(into, len);
                data.datatype.pack_external(data.address, data.count, into);
            }
        })
    }

    /// The data take `len` bytes as `external32`.
    pub(crate) fn unpack_external(
        self,
        position: usize,
        len: usize,
        data: &Items,
    ) -> Result<usize> {
        self.advance(position, len, |from| {
            // SAFETY: the program vouches for its data, and `advance` for the bytes.
            unsafe {
                let from = slice::from_raw_parts(from, len);
                data.datatype.unpack_external(data.address, data.count, from)
            }
        })
    }

    /// Calls `transfer` with the address of the `len` bytes at `position`.
    fn advance(self, position: usize, len: usize, transfer: impl FnOnce(*mut u8)) -> Result<usize> {
        let Self { address, size, names } = self;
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

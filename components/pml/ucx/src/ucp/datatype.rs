//! Data with gaps, which UCX packs and unpacks through the host's datatype engine.
//!
//! Invariant: one generic datatype serves all layouts. What UCX takes for the data, and for the state of
//! its packing, is the address of a request's [`Buffer`], which stays there until the request ends.

use std::ptr;

use mortise_sdk::{Buffer, Result};

use super::ffi::*;

pub struct Generic {
    api: Api,
    handle: u64,
}

impl Generic {
    pub fn new(api: Api) -> Result<Self> {
        let (start_pack, start_unpack, mut handle) = (start, start, 0);
        let functions =
            ucp_generic_dt_ops_t { start_pack, start_unpack, packed_size, pack, unpack, finish };
        // SAFETY: it copies the table.
        let status =
            unsafe { (api.ucp_dt_create_generic)(&functions, ptr::null_mut(), &mut handle) };
        api.check("ucp_dt_create_generic", status).map(|()| Self { api, handle })
    }

    /// The address and the count that UCX takes for `buffer`, with `param`.
    #[inline(always)]
    pub fn describe(&self, buffer: &Buffer, param: &mut ucp_request_param_t) -> (Pointer, usize) {
        match buffer.as_contiguous() {
            Some(start) => (start.cast(), buffer.len()),
            None if buffer.is_empty() => (ptr::null_mut(), 0),
            None => {
                param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
                param.datatype = self.handle;
                (ptr::from_ref(buffer).cast_mut().cast(), 1)
            }
        }
    }
}

impl Drop for Generic {
    fn drop(&mut self) {
        // SAFETY: the worker that used it has been destroyed.
        unsafe { (self.api.ucp_dt_destroy)(self.handle) }
    }
}

extern "C" fn start(_: Pointer, buffer: Pointer, _: usize) -> Pointer {
    buffer
}

extern "C" fn finish(_: Pointer) {}

unsafe extern "C" fn packed_size(buffer: Pointer) -> usize {
    // SAFETY: the module's invariant.
    unsafe { &*buffer.cast::<Buffer>() }.len()
}

unsafe extern "C" fn pack(buffer: Pointer, offset: usize, out: *mut u8, room: usize) -> usize {
    // SAFETY: the module's invariant; the range is cut to the buffer, and to the room at `out`.
    unsafe {
        let buffer = &*buffer.cast::<Buffer>();
        let len = room.min(buffer.len().saturating_sub(offset));
        buffer.read(offset, out, len);
        len
    }
}

unsafe extern "C" fn unpack(
    buffer: Pointer,
    offset: usize,
    data: *const u8,
    len: usize,
) -> ucs_status_t {
    // SAFETY: the module's invariant; only a receive unpacks, and the range is cut to its buffer.
    unsafe {
        let buffer = &*buffer.cast::<Buffer>();
        buffer.write(offset, data, len.min(buffer.len().saturating_sub(offset)));
    }
    UCS_OK
}

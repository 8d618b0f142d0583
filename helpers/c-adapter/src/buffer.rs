//! Data. A `mortise_buffer` is a view of bytes of a type signature: the gaps of a datatype do not
//! show. Copy the view freely; it owns nothing.

use std::ffi::c_void;
use std::ptr;

use mortise_sdk::Buffer;

/// Bytes in a row, which are only lent.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Bytes {
    pub data: *const c_void,
    pub len: usize,
}

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self { data: bytes.as_ptr().cast(), len: bytes.len() }
    }
}

impl Bytes {
    /// # Safety
    /// They are readable.
    pub(crate) unsafe fn to_vec(self) -> Vec<u8> {
        // SAFETY: by the contract above.
        unsafe { crate::items(self.data.cast(), self.len) }.to_vec()
    }
}

/// A view of memory of your own, which must outlive every step that is given the view.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_memory(address: *mut c_void, len: usize) -> Buffer {
    Buffer::contiguous(address.cast(), len)
}

/// Bytes of data.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_len(buffer: Buffer) -> usize {
    buffer.len()
}

/// The first byte; NULL if there is none, or if a datatype scatters them.
#[unsafe(no_mangle)]
pub extern "C" fn mortise_data(buffer: Buffer) -> *mut c_void {
    buffer.as_contiguous().filter(|_| !buffer.is_empty()).unwrap_or(ptr::null_mut()).cast()
}

/// Packs `len` bytes from `start` on to `out`. False, with nothing done, if it has too few.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_read(
    buffer: Buffer,
    start: usize,
    out: *mut c_void,
    len: usize,
) -> bool {
    let is_inside = holds(&buffer, start, len);
    if is_inside && len > 0 {
        // SAFETY: A1, and the range is inside.
        unsafe { buffer.read(start, out.cast(), len) };
    }
    is_inside
}

/// Unpacks `len` bytes into the buffer at `start`. False, with nothing done, if they do not fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mortise_write(
    buffer: Buffer,
    start: usize,
    from: *const c_void,
    len: usize,
) -> bool {
    let is_inside = holds(&buffer, start, len);
    if is_inside && len > 0 {
        // SAFETY: A1, and the range is inside.
        unsafe { buffer.write(start, from.cast(), len) };
    }
    is_inside
}

#[inline]
pub(crate) fn holds(buffer: &Buffer, start: usize, len: usize) -> bool {
    start <= buffer.len() && len <= buffer.len() - start
}

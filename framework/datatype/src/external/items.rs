//! `external32` to and from items in memory, a chunk of the packed stream at a time.
//!
//! Invariant: the external bytes are first cut to those of `count` items, so no chunk reaches past
//! the items for which the caller vouches.

use crate::Datatype;

/// Bytes staged on the stack between packing and conversion.
const CHUNK: usize = 4096;

impl Datatype {
    /// Writes `count` items as `count * external_size()` bytes of `external32`.
    ///
    /// # Safety
    /// The `count` items at `base` are readable, and `out` does not overlap them.
    ///
    /// # Panics
    /// If `out` is too short.
    pub unsafe fn pack_external(&self, base: *const u8, count: usize, out: &mut [u8]) {
        let mut out = &mut out[..count * self.external_size()];
        let (mut staged, mut offset) = ([0; CHUNK], 0);
        while !out.is_empty() {
            let staged = &mut staged[..CHUNK.min(count * self.size() - offset)];
            // SAFETY: the range lies within the `count` items, and `staged` is ours.
            unsafe { self.pack(base, offset, staged.as_mut_ptr(), staged.len()) };
            let done = self.to_external(offset, staged, out);
            offset += done.native;
            out = &mut out[done.external..];
        }
    }

    /// Reads `count` items from `count * external_size()` bytes of `external32`.
    ///
    /// # Safety
    /// The `count` items at `base` are writable, and `from` does not overlap them.
    ///
    /// # Panics
    /// If `from` is too short.
    pub unsafe fn unpack_external(&self, base: *mut u8, count: usize, from: &[u8]) {
        let mut from = &from[..count * self.external_size()];
        let (mut staged, mut offset) = ([0; CHUNK], 0);
        while !from.is_empty() {
            let done = self.from_external(offset, from, &mut staged);
            // SAFETY: `from` held only `count` items, so the range lies within them.
            unsafe { self.unpack(base, offset, staged.as_ptr(), done.native) };
            offset += done.native;
            from = &from[done.external..];
        }
    }
}

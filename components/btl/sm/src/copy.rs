//! Filling a frame.

use std::mem::MaybeUninit;

use mortise_sdk::Buffer;

/// Writes `header` and then `payload` at `room`. The header goes last, since the reader may be
/// polling its line, and would take it away between two writes that are far apart.
///
/// # Safety
/// `room` holds both, and overlaps neither.
#[inline(always)]
pub unsafe fn fill(room: *mut u8, header: &[u8], payload: &[u8]) {
    // SAFETY: by the contract above.
    unsafe {
        copy(payload, room.add(header.len()));
        copy(header, room);
    }
}

/// `memcpy`, without the call for a few words. They are moved one by one, as they were probably
/// just stored: a wider load would have to wait for those stores.
#[inline(always)]
unsafe fn copy(from: &[u8], to: *mut u8) {
    let (len, from) = (from.len(), from.as_ptr());
    // SAFETY: every word lies within `len` bytes, for which the caller vouches.
    unsafe {
        let word = |at: usize| {
            let value = from.add(at).cast::<MaybeUninit<u64>>().read_unaligned();
            to.add(at).cast::<MaybeUninit<u64>>().write_unaligned(value);
        };
        match len {
            0 => {}
            8..=16 => [0, len - 8].into_iter().for_each(word),
            17..=24 => [0, 8, len - 8].into_iter().for_each(word),
            _ => Buffer::contiguous(from.cast_mut(), len).read(0, to, len),
        }
    }
}

//! Filling a frame.

use std::mem::MaybeUninit;

use mortise_ring::stores::{LONG, Stores};
use mortise_sdk::Buffer;

/// Writes `header` and then `payload` at `slot`. The header goes last, since the reader may be
/// polling its cache line, and would take it away between two writes that are far apart. Returns how many
/// bytes were streamed.
///
/// # Safety
/// `slot` holds both, and overlaps neither.
#[inline(always)]
pub unsafe fn fill(slot: *mut u8, header: &[u8], payload: &[u8], stores: &Stores) -> usize {
    // SAFETY: by the contract above.
    unsafe { copy(payload, slot.add(header.len()), stores) + copy(header, slot, stores) }
}

/// `fill`, where both are less than a cache line together. It calls nothing.
///
/// # Safety
/// As for `fill`.
#[inline(always)]
pub unsafe fn fill_line(slot: *mut u8, header: &[u8], payload: &[u8]) {
    // SAFETY: by the contract above.
    unsafe {
        copy_short(payload, slot.add(header.len()));
        copy_short(header, slot);
    }
}

/// # Safety
/// `to` has room for `from`, and does not overlap it.
#[inline(always)]
unsafe fn copy(from: &[u8], to: *mut u8, stores: &Stores) -> usize {
    // SAFETY: the caller vouches for room at `to`.
    unsafe {
        let ordinary = |from, to, len| Buffer::contiguous(to, len).write(0, from, len);
        match from.len() {
            ..=SHORT => copy_short(from, to),
            len @ LONG.. => return stores.copy(from.as_ptr(), to, len, ordinary),
            len => ordinary(from.as_ptr(), to, len),
        }
    }
    0
}

/// The most that `copy_short` takes.
const SHORT: usize = 64;

/// Words are moved one by one, as they were probably just stored: a wider load would have to wait
/// for those stores, and so for the last frame's. Volatile loads keep the compiler from joining them.
///
/// # Safety
/// As for `copy`.
#[inline(always)]
unsafe fn copy_short(from: &[u8], to: *mut u8) {
    #[repr(C, packed)]
    struct Unaligned<T>(MaybeUninit<T>);

    #[inline(always)]
    unsafe fn at<T, const N: usize>(from: *const u8, to: *mut u8, offsets: [usize; N]) {
        for offset in offsets {
            // SAFETY: the caller vouches for a `T` at each offset.
            unsafe {
                let value = from.add(offset).cast::<Unaligned<T>>().read_volatile();
                to.add(offset).cast::<Unaligned<T>>().write(value);
            }
        }
    }

    let (len, from) = (from.len(), from.as_ptr());
    debug_assert!(len <= SHORT);
    // SAFETY: every piece lies within `len` bytes, for which the caller vouches.
    unsafe {
        if len > 24 {
            at::<u64, 4>(from, to, [0, 8, len - 16, len - 8]);
            if len > 32 {
                at::<u64, 4>(from, to, [16, 24, len - 32, len - 24]);
            }
        } else if len > 16 {
            at::<u64, 3>(from, to, [0, 8, len - 8]);
        } else if len >= 8 {
            at::<u64, 2>(from, to, [0, len - 8]);
        } else if len >= 4 {
            at::<u32, 2>(from, to, [0, len - 4]);
        } else if len > 0 {
            at::<u8, 3>(from, to, [0, len / 2, len - 1]);
        }
    }
}

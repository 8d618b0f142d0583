//! Copying bytes that lie in a row.
//!
//! Invariant: no copy leaves the `len` bytes on each side for which the caller of `copy_bytes`
//! vouches. The two may overlap, so short copies load all before they store, and vectors serve only
//! ranges that are apart, on a processor that was seen to have AVX.

use std::mem::MaybeUninit;
use std::ptr;

/// From about this length on, the C library copies with `rep movsb`.
#[cfg(target_arch = "x86_64")]
const LONG: usize = 2048;

/// Reads a field with a load of just its width. The compiler would merge those of neighbouring
/// fields, and a load that spans two recent stores waits until all earlier ones have left the core.
#[inline(always)]
pub(crate) fn field<T: Copy>(place: &T) -> T {
    // SAFETY: it is a reference.
    unsafe { ptr::read_volatile(place) }
}

/// `memmove`, without the call for the sizes of one or two numbers.
#[inline(always)]
pub(crate) unsafe fn copy_bytes(from: *const u8, to: *mut u8, len: usize) {
    /// Copies the first and the last `T`, which between them cover `len` bytes.
    #[inline(always)]
    unsafe fn both_ends<T>(from: *const u8, to: *mut u8, len: usize) {
        let last = len - size_of::<T>();
        // SAFETY: both lie within `len` bytes.
        unsafe {
            let ends =
                [from, from.add(last)].map(|end| end.cast::<MaybeUninit<T>>().read_unaligned());
            let [first_value, last_value] = ends;
            to.cast::<MaybeUninit<T>>().write_unaligned(first_value);
            to.add(last).cast::<MaybeUninit<T>>().write_unaligned(last_value);
        }
    }

    // SAFETY: the caller vouches for `len` bytes on each side.
    unsafe {
        if len.wrapping_sub(8) <= 8 {
            return both_ends::<u64>(from, to, len);
        }
        match len {
            0 => {}
            4..8 => both_ends::<u32>(from, to, len),
            #[cfg(target_arch = "x86_64")]
            LONG.. => copy_long(from, to, len),
            _ => ptr::copy(from, to, len),
        }
    }
}

/// Beyond this, the C library has ways for data that no cache holds.
#[cfg(target_arch = "x86_64")]
const HUGE: usize = 8 << 20;

/// AMD's `rep movsb` is half as fast as vectors on lines that another core has just written. It is
/// ten times slower when the target lies a few bytes further into its page than the source, as a
/// large block from `malloc` does beside a slot in shared memory. Zen 5 has neither fault.
/// Only AMD has SSE4a, and AVX-VNNI from Zen 5 on.
#[cfg(target_arch = "x86_64")]
unsafe fn copy_long(from: *const u8, to: *mut u8, len: usize) {
    let apart = to.addr().abs_diff(from.addr()) >= len;
    let prefers_vectors = is_x86_feature_detected!("sse4a")
        && is_x86_feature_detected!("avx")
        && !is_x86_feature_detected!("avxvnni");
    // SAFETY: the caller vouches for `len` bytes on each side, and the rest was just checked.
    unsafe {
        if prefers_vectors && apart && len <= HUGE {
            copy_vectors(from, to, len);
        } else {
            ptr::copy(from, to, len);
        }
    }
}

/// # Safety
/// Each side has `len` bytes, at least [`LONG`], and they do not overlap.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn copy_vectors(from: *const u8, to: *mut u8, len: usize) {
    type Vector = MaybeUninit<std::arch::x86_64::__m256i>;
    const BLOCK: usize = 4 * size_of::<Vector>();
    // SAFETY: the blocks lie within `len` bytes, and those in the loop are aligned in `to`.
    unsafe {
        ptr::copy_nonoverlapping(from, to, BLOCK);
        let mut done = BLOCK - to.addr() % size_of::<Vector>();
        while done + BLOCK < len {
            let block = from.add(done).cast::<[Vector; 4]>().read_unaligned();
            for (index, vector) in block.into_iter().enumerate() {
                // Volatile, or the compiler makes a call to `memcpy` of this loop.
                to.add(done).cast::<Vector>().add(index).write_volatile(vector);
            }
            done += BLOCK;
        }
        ptr::copy_nonoverlapping(from.add(len - BLOCK), to.add(len - BLOCK), BLOCK);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn copies_like_memmove_at_any_distance() {
        let before: Vec<u8> = (0..20_000u32).map(|index| (index % 251) as u8).collect();
        for len in [0, 3, 4, 7, 8, 16, 17, 2047, 2048, 2049, 2175, 5000] {
            for (from, base) in [(0, 0), (0, 8192), (5, 8192), (8192, 0), (31, 4096)] {
                for to in base..base + 100 {
                    let (mut got, mut want) = (before.clone(), before.clone());
                    want.copy_within(from..from + len, to);
                    let start = got.as_mut_ptr();
                    // SAFETY: `copy_within` has checked both ranges.
                    unsafe { super::copy_bytes(start.add(from), start.add(to), len) };
                    assert!(got == want, "{len} bytes from {from} to {to}");
                }
            }
        }
    }
}

//! Packs every second, third or fourth number with NEON's loads that deinterleave.
//!
//! Such a load reads the gaps too, which another thread may be writing. That is harmless to the
//! processor but not allowed in Rust, so the kernels are in assembly. Unpacking must leave the gaps
//! alone, and so has no such kernel.

use std::arch::asm;

/// The bytes of a register.
const VECTOR: usize = 16;

/// Packs the first of `count` blocks, as many as fill whole registers, and says how many. It is zero
/// if there is no load for blocks of this length at this stride.
///
/// # Safety
/// The blocks are readable, and `to` is writable for all of them.
#[inline]
pub unsafe fn pack(from: *const u8, to: *mut u8, stride: isize, len: usize, count: usize) -> usize {
    macro_rules! kernel {
        ($load:literal, $last:literal, $lanes:literal) => {{
            // The last block is left out, since the gap after it need not be mapped.
            let vectors = count.saturating_sub(1) * len / VECTOR;
            let step = stride as usize / len * VECTOR;
            for index in 0..vectors {
                // SAFETY: each gap is shorter than a page and lies between two readable blocks.
                unsafe {
                    asm!(
                        concat!($load, " {{v0.", $lanes, "-", $last, ".", $lanes, "}}, [{from}]"),
                        "str q0, [{to}]",
                        from = in(reg) from.wrapping_add(index * step),
                        to = in(reg) to.wrapping_add(index * VECTOR),
                        out("v0") _, out("v1") _, out("v2") _, out("v3") _,
                        options(nostack, preserves_flags),
                    );
                }
            }
            vectors * VECTOR / len
        }};
    }
    match (len, stride) {
        (1, 2) => kernel!("ld2", "v1", "16b"),
        (1, 3) => kernel!("ld3", "v2", "16b"),
        (1, 4) => kernel!("ld4", "v3", "16b"),
        (2, 4) => kernel!("ld2", "v1", "8h"),
        (2, 6) => kernel!("ld3", "v2", "8h"),
        (2, 8) => kernel!("ld4", "v3", "8h"),
        (4, 8) => kernel!("ld2", "v1", "4s"),
        (4, 12) => kernel!("ld3", "v2", "4s"),
        (4, 16) => kernel!("ld4", "v3", "4s"),
        // At wider strides a load for each block is as few instructions.
        (8, 16) => kernel!("ld2", "v1", "2d"),
        _ => 0,
    }
}

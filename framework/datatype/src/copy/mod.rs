//! Packing and unpacking: the copy kernels behind the walk.
//!
//! Invariants:
//!
//! C1. A `Copier` is made only by `pack` and `unpack`, whose callers guarantee every block in the
//!     range and for as many packed bytes; the two do not overlap.
//! C2. The walk hands over exactly those blocks, and `packed` advances by the length of each.

#[cfg(target_arch = "aarch64")]
mod neon;

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::ops::ControlFlow::Continue;
use std::ptr;

use crate::Datatype;
use crate::layout::{Loop, Shape};
use crate::walk::{self, Flow, Sink, nth};

/// Records of up to this many blocks are copied a field at a time, by the strided kernels.
const MAX_FIELDS: usize = 16;
/// How much memory such records may span in one pass, so that the next field finds it cached.
const TILE_BYTES: usize = 8192;

/// Copies a block whose length is in a range that the type knows, with no call and no branch.
trait Width {
    const IS_ONE_MOVE: bool = false;

    /// # Safety
    /// As for [`ptr::copy_nonoverlapping`], and `len` is in the type's range.
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize);
}

/// Exactly `N` bytes.
struct Exact<const N: usize>;
/// From `N` to `N + LAST` bytes, as two moves that may overlap. `LAST` is at most `N`.
struct Ends<const N: usize, const LAST: usize = N>;
/// Any length.
struct Long;

impl<const N: usize> Width for Exact<N> {
    const IS_ONE_MOVE: bool = N <= 16;

    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, _: usize) {
        // SAFETY: both sides have `N` bytes, and the array needs no alignment or initialisation.
        unsafe { to.cast::<MaybeUninit<[u8; N]>>().write(ptr::read(from.cast())) }
    }
}

impl<const N: usize, const LAST: usize> Width for Ends<N, LAST> {
    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: `len >= N`, so both moves stay inside the block.
        unsafe {
            Exact::<N>::copy(from, to, N);
            Exact::<LAST>::copy(from.add(len - LAST), to.add(len - LAST), LAST);
        }
    }
}

impl Width for Long {
    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { ptr::copy_nonoverlapping(from, to, len) }
    }
}

/// Calls the method with the `Width` that suits `len`.
macro_rules! by_width {
    ($len:expr, $this:ident.$method:ident $arguments:tt) => {
        match $len {
            1 => $this.$method::<Exact<1>> $arguments,
            2 => $this.$method::<Exact<2>> $arguments,
            3 => $this.$method::<Ends<2>> $arguments,
            4 => $this.$method::<Exact<4>> $arguments,
            5..8 => $this.$method::<Ends<4>> $arguments,
            8 => $this.$method::<Exact<8>> $arguments,
            9..16 => $this.$method::<Ends<8>> $arguments,
            16 => $this.$method::<Exact<16>> $arguments,
            17..32 => $this.$method::<Ends<16>> $arguments,
            32 => $this.$method::<Exact<32>> $arguments,
            33..=48 => $this.$method::<Ends<32, 16>> $arguments,
            49..=64 => $this.$method::<Ends<32>> $arguments,
            65..=96 => $this.$method::<Ends<64, 32>> $arguments,
            97..=128 => $this.$method::<Ends<64>> $arguments,
            _ => $this.$method::<Long> $arguments,
        }
    };
}

/// Copies into the packed bytes if `PACK`, else out of them.
#[derive(Clone, Copy)]
struct Copier<const PACK: bool> {
    /// An address with exposed provenance, like those that a program puts in a type for `MPI_BOTTOM`.
    base: usize,
    packed: *mut u8,
}

/// Blocks at even distances, both in memory and among the packed bytes.
#[derive(Clone, Copy)]
struct Column {
    at: isize,
    stride: isize,
    start: usize,
    pitch: usize,
    count: usize,
    len: usize,
}

impl<const PACK: bool> Copier<PACK> {
    /// Copies the block at `at`, which belongs `start` bytes past `packed`.
    #[inline(always)]
    fn one<W: Width>(self, at: isize, start: usize, len: usize) {
        let memory = ptr::with_exposed_provenance_mut::<u8>(self.base.wrapping_add_signed(at));
        let packed = self.packed.wrapping_add(start);
        let (from, to) = if PACK { (memory, packed) } else { (packed, memory) };
        // SAFETY: both sides are valid and apart (C1, C2), and `by_width` chose `W` for `len`.
        unsafe { W::copy(from, to, len) }
    }

    #[inline(never)]
    fn column<W: Width>(self, column: Column) {
        let Column { mut at, stride, mut start, pitch, mut count, len } = column;
        if W::IS_ONE_MOVE {
            // If the compiler saw that these are multiples, it would make each address wait for the one before.
            let [second, third, all] = [2, 3, 4].map(|blocks: usize| {
                (
                    black_box(stride.wrapping_mul(blocks as isize)),
                    black_box(pitch.wrapping_mul(blocks)),
                )
            });
            for _ in 0..count / 4 {
                for (in_memory, packed) in [(0, 0), (stride, pitch), second, third] {
                    self.one::<W>(at.wrapping_add(in_memory), start + packed, len);
                }
                (at, start) = (at.wrapping_add(all.0), start + all.1);
            }
            count %= 4;
        }
        let mut next = || {
            self.one::<W>(at, start, len);
            (at, start) = (at.wrapping_add(stride), start + pitch);
        };
        for _ in 0..count / 4 {
            next();
            next();
            next();
            next();
        }
        (0..count % 4).for_each(|_| next());
    }

    #[inline(never)]
    fn listed<W: Width>(self, at: isize, offsets: &[isize], len: usize) {
        for (index, &offset) in offsets.iter().enumerate() {
            self.one::<W>(at.wrapping_add(offset), index * len, len);
        }
    }

    #[inline(always)]
    fn advance(&mut self, len: usize) -> Flow {
        self.packed = self.packed.wrapping_add(len);
        Continue(())
    }

    /// Copies `count` records of `size` bytes, whose `fields` are blocks: an offset and a length.
    fn records(
        &mut self,
        (at, stride, count): (isize, isize, usize),
        size: usize,
        fields: impl Iterator<Item = (isize, usize)> + Clone,
    ) -> Flow {
        let tile = (TILE_BYTES / size.max(stride.unsigned_abs())).max(8);
        for first in (0..count).step_by(tile) {
            let (at, count) = (nth(at, stride, first), tile.min(count - first));
            let mut start = 0;
            for (offset, len) in fields.clone() {
                let at = at.wrapping_add(offset);
                by_width!(len, self.column(Column { at, stride, start, pitch: size, count, len }));
                start += len;
            }
            self.advance(count * size)?;
        }
        Continue(())
    }
}

impl<const PACK: bool> Sink for Copier<PACK> {
    #[inline(always)]
    fn block(&mut self, at: isize, len: usize) -> Flow {
        match len {
            1 => self.one::<Exact<1>>(at, 0, len),
            2..4 => self.one::<Ends<2>>(at, 0, len),
            4..8 => self.one::<Ends<4>>(at, 0, len),
            8..=16 => self.one::<Ends<8>>(at, 0, len),
            17..=32 => self.one::<Ends<16>>(at, 0, len),
            _ => self.one::<Long>(at, 0, len),
        }
        self.advance(len)
    }

    fn strided(&mut self, at: isize, stride: isize, count: usize, len: usize) -> Flow {
        #[cfg(target_arch = "aarch64")]
        let (at, count) = if PACK {
            let from = ptr::with_exposed_provenance(self.base.wrapping_add_signed(at));
            // SAFETY: C1, C2.
            let done = unsafe { neon::pack(from, self.packed, stride, len, count) };
            self.advance(done * len)?;
            (nth(at, stride, done), count - done)
        } else {
            (at, count)
        };
        by_width!(len, self.column(Column { at, stride, start: 0, pitch: len, count, len }));
        self.advance(count * len)
    }

    fn gathered(&mut self, at: isize, offsets: &[isize], len: usize) -> Flow {
        by_width!(len, self.listed(at, offsets, len));
        self.advance(offsets.len() * len)
    }

    fn repeated(&mut self, at: isize, stride: isize, count: usize, shape: &Shape) -> Flow {
        // Copying one field of all records at a time is faster if there are more records than fields.
        let few = |fields: usize| fields <= MAX_FIELDS && fields < count;
        let places = (at, stride, count);
        match shape.as_loop() {
            Some(Loop::List(entries))
                if few(entries.len()) && entries.iter().all(|entry| entry.shape.is_block()) =>
            {
                let fields = entries.iter().map(|entry| (entry.offset, entry.shape.size));
                self.records(places, shape.size, fields)
            }
            Some(Loop::Gather { offsets, inner }) if few(offsets.len()) && inner.is_block() => {
                self.records(places, shape.size, offsets.iter().map(|&at| (at, inner.size)))
            }
            Some(Loop::Repeat { count, stride, inner }) if few(*count) && inner.is_block() => {
                let fields = (0..*count).map(|index| (nth(0, *stride, index), inner.size));
                self.records(places, shape.size, fields)
            }
            _ => walk::one_by_one(self, at, stride, count, shape),
        }
    }
}

impl Datatype {
    /// Copies `len` bytes of the packed stream of the items at `base`, from `offset`, to `out`.
    ///
    /// # Safety
    /// The memory behind that range is readable (`base` itself may be null), `out` is writable for
    /// `len` bytes, and the two do not overlap.
    pub unsafe fn pack(&self, base: *const u8, offset: usize, out: *mut u8, len: usize) {
        let mut copier = Copier::<true> { base: base.expose_provenance(), packed: out };
        let _ = walk::stream(&mut copier, self, offset, len);
    }

    /// Stores the `len` bytes at `from` as the packed stream of the items at `base`, from `offset`.
    /// Where the type overlaps itself, which MPI forbids here, any of the candidates may win.
    ///
    /// # Safety
    /// The memory behind that range is writable (`base` itself may be null), `from` is readable for
    /// `len` bytes, and the two do not overlap.
    pub unsafe fn unpack(&self, base: *mut u8, offset: usize, from: *const u8, len: usize) {
        let mut copier =
            Copier::<false> { base: base.expose_provenance(), packed: from.cast_mut() };
        let _ = walk::stream(&mut copier, self, offset, len);
    }
}

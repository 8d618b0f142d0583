//! The `external32` representation: big-endian, with the sizes that the standard fixes.

use std::ops::ControlFlow;

use crate::{Category, Datatype, Encoding, Predefined, long_double};

/// How many bytes a conversion took and gave, on each side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Converted {
    pub native: usize,
    pub external: usize,
}

/// The native and the external size of one number: a basic element, or half a complex one.
fn scalar_sizes(element: Predefined) -> (usize, usize) {
    let scalars = if element.category() == Category::Complex { 2 } else { 1 };
    (element.size() / scalars, element.external_size() / scalars)
}

fn map<const FROM: usize, const TO: usize>(
    from: &[u8],
    to: &mut [u8],
    convert: impl Fn([u8; FROM]) -> [u8; TO],
) {
    for (from, to) in from.as_chunks().0.iter().zip(to.as_chunks_mut().0) {
        *to = convert(*from);
    }
}

/// Converts numbers of `size` bytes between native and big-endian order, either way.
fn reorder(size: usize, from: &[u8], to: &mut [u8]) {
    match size {
        2 => map(from, to, |bytes| u16::from_ne_bytes(bytes).to_be_bytes()),
        4 => map(from, to, |bytes| u32::from_ne_bytes(bytes).to_be_bytes()),
        8 => map(from, to, |bytes| u64::from_ne_bytes(bytes).to_be_bytes()),
        16 => map(from, to, |bytes| u128::from_ne_bytes(bytes).to_be_bytes()),
        _ => to.copy_from_slice(from),
    }
}

/// An integer that is too wide keeps its low bytes, as the standard advises.
fn encode(element: Predefined, from: &[u8], to: &mut [u8]) {
    match (element.encoding(), scalar_sizes(element)) {
        (Encoding::LongDouble, _) => {
            map(from, to, |x| long_double::to_binary128(u128::from_ne_bytes(x)).to_be_bytes());
        }
        (_, (8, 4)) => map(from, to, |x| (u64::from_ne_bytes(x) as u32).to_be_bytes()),
        (_, (4, 2)) => map(from, to, |x| (u32::from_ne_bytes(x) as u16).to_be_bytes()),
        (_, (size, _)) => reorder(size, from, to),
    }
}

fn decode(element: Predefined, from: &[u8], to: &mut [u8]) {
    match (element.encoding(), scalar_sizes(element)) {
        (Encoding::LongDouble, _) => {
            map(from, to, |x| long_double::from_binary128(u128::from_be_bytes(x)).to_ne_bytes());
        }
        (Encoding::Signed, (8, 4)) => {
            map(from, to, |x| i64::from(i32::from_be_bytes(x)).to_ne_bytes());
        }
        (_, (8, 4)) => map(from, to, |x| u64::from(u32::from_be_bytes(x)).to_ne_bytes()),
        (_, (4, 2)) => map(from, to, |x| u32::from(u16::from_be_bytes(x)).to_ne_bytes()),
        (_, (size, _)) => reorder(size, from, to),
    }
}

impl Datatype {
    /// Bytes of one item in `external32`. It never exceeds [`size`](Self::size).
    pub fn external_size(&self) -> usize {
        self.inner().sequence.total.external
    }

    /// Converts as many whole elements as both slices allow. `native` is the packed stream from
    /// `offset`, where an element must start.
    pub fn to_external(&self, offset: usize, native: &[u8], external: &mut [u8]) -> Converted {
        let capacity = Converted { native: native.len(), external: external.len() };
        self.convert(offset, capacity, |element, from, to| {
            let external = &mut external[from.external..to.external];
            encode(element, &native[from.native..to.native], external);
        })
    }

    /// The reverse of [`to_external`](Self::to_external). `offset` is in the packed stream.
    pub fn from_external(&self, offset: usize, external: &[u8], native: &mut [u8]) -> Converted {
        let capacity = Converted { native: native.len(), external: external.len() };
        self.convert(offset, capacity, |element, from, to| {
            let native = &mut native[from.native..to.native];
            decode(element, &external[from.external..to.external], native);
        })
    }

    /// Calls `run` with the start and the end of each run of elements that fits in `capacity`.
    fn convert(
        &self,
        offset: usize,
        capacity: Converted,
        mut run: impl FnMut(Predefined, Converted, Converted),
    ) -> Converted {
        let mut done = Converted::default();
        self.elements(offset, capacity.native, |element, count| {
            let fit = count.min((capacity.external - done.external) / element.external_size());
            let start = done;
            done.native += fit * element.size();
            done.external += fit * element.external_size();
            run(element, start, done);
            if fit == count { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        done
    }
}

/// Bytes staged on the stack between packing and conversion.
const CHUNK: usize = 4096;

#[allow(unsafe_code)]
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

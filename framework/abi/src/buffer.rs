//! Data in memory, seen as the bytes of its type signature.
//!
//! Invariant: a buffer's `layout` is null, or `with_layout` took it from a `LayoutRef`. Safe
//! methods only compute addresses. Those that reach the memory or the layout are `unsafe`, and
//! their callers vouch that both are alive.

use std::mem::{ManuallyDrop, MaybeUninit};
use std::ptr;

use abi_stable::StableAbi;
use mortise_plugin::{Interface, Object, interface};

use crate::copy::{copy_bytes, field};

/// Where a buffer's memory lives. A component is given no kind but [`MemoryKind::HOST`] unless it
/// asks for others, which this version of the interface has no way to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[repr(transparent)]
pub struct MemoryKind(u32);

impl MemoryKind {
    /// Ordinary memory of this process.
    pub const HOST: Self = Self(0);
}

/// Neighbouring bytes of a layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Run {
    /// From the base address.
    pub displacement: isize,
    pub len: usize,
}

/// A datatype, as the host's datatype engine offers it.
///
/// Its *stream* is the data of item 0, item 1 and so on without end, with no gaps. Every
/// `offset` is a byte of that stream. A layout never changes, so any thread may use a [`Buffer`] that
/// has one. Only cloning and dropping its handle are left to the calls of the host.
#[interface(LayoutRef)]
pub trait Layout {
    /// Bytes of data in one item.
    fn size(&self) -> usize;

    /// Bytes from one item to the next.
    fn extent(&self) -> isize;

    /// Copies `len` bytes of the stream of the items at `base` to `out`.
    ///
    /// # Safety
    /// Those items are readable, and `out` has room.
    unsafe fn pack(&self, base: *const u8, offset: usize, out: *mut u8, len: usize);

    /// Copies `len` bytes from `from` into the stream of the items at `base`.
    ///
    /// # Safety
    /// Those items are writable, and `from` is readable.
    unsafe fn unpack(&self, base: *mut u8, offset: usize, from: *const u8, len: usize);

    /// Lists where `len` bytes of the stream lie, as far as `runs` has room. Returns how many
    /// runs it wrote.
    fn runs(&self, offset: usize, len: usize, runs: &mut [Run]) -> usize;

    /// A hash that is equal for equal type signatures of `count` items.
    fn signature(&self, count: usize) -> u64;

    /// Whether every byte of the stream lies past the one before it.
    fn is_monotonic(&self) -> bool;

    /// The first offset whose byte lies at or past `displacement`, if there is one.
    fn position_of(&self, displacement: isize) -> Option<usize>;

    /// A description from which another rank's host can make the same layout.
    fn serialize(&self) -> Vec<u8>;

    /// The same bytes, made once and kept as long as the layout. Empty if it does not keep them.
    fn description(&self) -> Buffer {
        Buffer::EMPTY
    }
}

/// A range of bytes of a message, wherever a datatype scatters them.
///
/// It is a bare view: whoever hands it over says how long its memory and its layout live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Buffer {
    /// The first byte, or with a layout the base of item 0.
    address: *mut u8,
    len: usize,
    /// The head of a `LayoutRef`; null for contiguous bytes.
    layout: *const u8,
    /// Where the range starts in the layout's stream.
    offset: usize,
    kind: MemoryKind,
}

mortise_plugin::plain!(Buffer, Run);

impl Buffer {
    /// No bytes.
    pub const EMPTY: Self = Self::contiguous(ptr::dangling_mut(), 0);

    /// `len` bytes in a row.
    #[inline]
    pub const fn contiguous(address: *mut u8, len: usize) -> Self {
        Self { address, len, layout: ptr::null(), offset: 0, kind: MemoryKind::HOST }
    }

    /// The first `len` bytes of the stream of the items at `base`.
    #[inline(always)]
    pub fn with_layout(base: *mut u8, len: usize, layout: &LayoutRef) -> Self {
        Self { layout: layout.object().head().cast(), ..Self::contiguous(base, len) }
    }

    /// Copies field by field, to avoid a store-forwarding stall.
    #[inline(always)]
    #[must_use]
    pub fn copied(&self) -> Self {
        let (address, layout) = (field(&self.address), field(&self.layout));
        Self {
            address,
            layout,
            len: field(&self.len),
            offset: field(&self.offset),
            kind: self.kind,
        }
    }

    /// Bytes of data.
    #[inline]
    pub const fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where the memory lives.
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// The first byte, if all lie in a row. It may be null when there are none.
    #[inline]
    pub fn as_contiguous(&self) -> Option<*mut u8> {
        self.layout.is_null().then_some(self.address)
    }

    /// The base address and stream offset that go with [`Buffer::layout`].
    pub fn origin(&self) -> (*mut u8, usize) {
        (self.address, self.offset)
    }

    /// The layout, unless the bytes are contiguous. Clone it to keep it alive.
    ///
    /// # Safety
    /// The layout is still alive.
    #[inline(always)]
    pub unsafe fn layout(&self) -> Option<ManuallyDrop<LayoutRef>> {
        if self.layout.is_null() {
            return None;
        }
        // SAFETY: `with_layout` took the head from a `LayoutRef`, and the result is never dropped.
        Some(ManuallyDrop::new(unsafe {
            LayoutRef::from_object(ManuallyDrop::into_inner(Object::uncounted(self.layout.cast())))
        }))
    }

    /// `len` bytes from `start` on.
    ///
    /// # Panics
    /// If they are not all inside the buffer.
    #[must_use]
    #[inline(always)]
    pub fn slice(&self, start: usize, len: usize) -> Self {
        assert!(start <= self.len && len <= self.len - start, "the slice lies outside the buffer");
        match self.as_contiguous() {
            Some(address) => Self { address: address.wrapping_add(start), len, ..*self },
            None => Self { offset: self.offset + start, len, ..*self },
        }
    }

    /// The same data, if its addresses counted from `base` rather than from zero.
    #[inline]
    #[must_use]
    pub fn rebased(&self, base: *mut u8) -> Self {
        Self { address: base.wrapping_add(self.address.addr()), ..*self }
    }

    /// Copies `len` bytes from `start` on to `out`.
    ///
    /// # Safety
    /// The buffer is alive and holds that range, and `out` has room elsewhere.
    #[inline(always)]
    pub unsafe fn read(&self, start: usize, out: *mut u8, len: usize) {
        // SAFETY: by the contract above.
        unsafe {
            match self.layout() {
                None => copy_bytes(self.address.wrapping_add(start), out, len),
                Some(layout) => layout.pack(self.address, self.offset + start, out, len),
            }
        }
    }

    /// Copies `len` bytes from `from` into the buffer at `start`.
    ///
    /// # Safety
    /// The buffer is alive, writable and holds that range, and `from` is readable elsewhere.
    #[inline(always)]
    pub unsafe fn write(&self, start: usize, from: *const u8, len: usize) {
        // SAFETY: by the contract above.
        unsafe {
            match self.layout() {
                None => copy_bytes(from, self.address.wrapping_add(start), len),
                Some(layout) => layout.unpack(self.address, self.offset + start, from, len),
            }
        }
    }

    /// Copies all of this buffer to the start of `target`.
    ///
    /// # Safety
    /// Both are alive, and `target` is writable and at least as long. They overlap only if both
    /// are contiguous, or have one layout and `target` starts no later.
    #[inline(always)]
    pub unsafe fn copy_to(&self, target: &Self) {
        // SAFETY: by the contract above.
        unsafe {
            match (self.as_contiguous(), target.as_contiguous()) {
                (Some(from), Some(out)) => copy_bytes(from, out, self.len),
                _ => self.copy_with_layout(*target),
            }
        }
    }

    #[inline(never)]
    unsafe fn copy_with_layout(self, target: Self) {
        // SAFETY: by the contract of `copy_to`.
        unsafe {
            match (self.as_contiguous(), target.as_contiguous()) {
                (Some(from), _) => target.write(0, from, self.len),
                (None, Some(out)) => self.read(0, out, self.len),
                (None, None) => self.copy_between_layouts(&target),
            }
        }
    }

    unsafe fn copy_between_layouts(&self, target: &Self) {
        const STEP: usize = 8192;
        let mut bounce = MaybeUninit::<[u8; STEP]>::uninit();
        for start in (0..self.len).step_by(STEP) {
            let len = STEP.min(self.len - start);
            // SAFETY: by the contract of `copy_to`; each byte of `bounce` is written, then read.
            unsafe {
                self.read(start, bounce.as_mut_ptr().cast(), len);
                target.write(start, bounce.as_ptr().cast(), len);
            }
        }
    }
}

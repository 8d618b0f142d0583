//! Shared memory as it is outside the model.

use super::{AtomicU64, LINE};

/// The start of some shared memory.
#[derive(Clone, Copy, Debug)]
pub struct Region(*mut u8);

// SAFETY: it is only an address; those who use it vouch for what is there.
unsafe impl Send for Region {}

impl Region {
    /// The memory at `start`, which is aligned to a line.
    pub fn new(start: *mut u8) -> Self {
        assert!(start.addr().is_multiple_of(LINE), "shared memory must start on a cache line");
        Self(start)
    }

    /// The memory from `offset` on.
    #[inline]
    pub(crate) fn skip(self, offset: usize) -> Self {
        Self(self.0.wrapping_add(offset))
    }

    #[inline]
    pub(crate) fn bytes(self, offset: usize) -> *mut u8 {
        self.0.wrapping_add(offset)
    }

    /// # Safety
    /// The word is aligned, and mapped while the result lives.
    #[inline]
    pub(crate) unsafe fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: by the contract above.
        unsafe { AtomicU64::from_ptr(self.bytes(offset).cast()) }
    }

    /// Tells the model of plain writes.
    #[inline]
    pub(crate) fn wrote(self, _start: *const u8, _len: usize) {}

    /// Tells the model of plain reads.
    #[inline]
    pub(crate) fn read(self, _start: *const u8, _len: usize) {}
}

/// Zeroed memory for threads of one process to share.
pub struct Memory {
    _lines: Vec<Line>,
    start: Region,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; LINE]);

impl Memory {
    /// At least `len` bytes.
    pub fn new(len: usize) -> Self {
        let mut lines = vec![Line([0; LINE]); len.div_ceil(LINE)];
        Self { start: Region::new(lines.as_mut_ptr().cast()), _lines: lines }
    }

    /// Its start.
    pub fn region(&self) -> Region {
        self.start
    }
}

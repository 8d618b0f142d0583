//! The memory that `MPI_Alloc_mem` has given out.

use std::alloc::{self, Layout};
use std::cell::RefCell;
use std::collections::BTreeMap;

/// By address.
pub(crate) struct Allocations(RefCell<BTreeMap<usize, (*mut u8, Layout)>>);

impl Allocations {
    pub const fn new() -> Self {
        Self(RefCell::new(BTreeMap::new()))
    }

    pub fn count(&self) -> usize {
        self.0.borrow().len()
    }

    /// `None` if that much is not available.
    pub fn allocate(&self, size: usize, alignment: usize) -> Option<*mut u8> {
        let layout = Layout::from_size_align(size.max(1), alignment).ok()?;
        // SAFETY: the size is not zero.
        let block = unsafe { alloc::alloc(layout) };
        if block.is_null() {
            return None;
        }
        self.0.borrow_mut().insert(block.addr(), (block, layout));
        Some(block)
    }

    /// Whether `base` was a block.
    pub fn free(&self, base: *mut u8) -> bool {
        let Some((block, layout)) = self.0.borrow_mut().remove(&base.addr()) else { return false };
        // SAFETY: it was allocated with this layout, and has just left the record.
        unsafe { alloc::dealloc(block, layout) };
        true
    }
}

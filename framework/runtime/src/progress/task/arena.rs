//! A task's scratch memory, which is kept from one run to the next.
//!
//! Invariant: a chunk is zeroed when it is allocated, and stays where it is until a reset, which
//! only a task that has ended makes (T1).

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;

use mortise_plugin::Result;

use crate::process::no_memory;

const ALIGNMENT: usize = 64;
const SMALLEST_CHUNK: usize = 4096;

/// Fresh pages cost more than the collective that fills them, so large chunks are worth keeping.
const MOST_KEPT: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Arena {
    /// The free part of the last chunk.
    next: Cell<*mut u8>,
    left: Cell<usize>,
    chunks: RefCell<Vec<Chunk>>,
    /// What is free after a reset, unless a chunk has been added since the last.
    whole: Cell<(*mut u8, usize)>,
    unsettled: Cell<bool>,
    /// What the next chunk should hold at least: all that the last run needed.
    wanted: Cell<usize>,
}

struct Chunk {
    memory: NonNull<u8>,
    layout: Layout,
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: `grow` allocated it with this layout.
        unsafe { dealloc(self.memory.as_ptr(), self.layout) };
    }
}

impl Arena {
    /// Initialised memory that stays until the next reset.
    #[inline(always)]
    pub fn take(&self, len: usize) -> Result<*mut u8> {
        // Chunks are multiples of the alignment, so rounding up stays within `left`.
        if len >= self.left.get() {
            self.grow(len)?;
        }
        let (start, len) = (self.next.get(), len.next_multiple_of(ALIGNMENT));
        self.next.set(start.wrapping_add(len));
        self.left.update(|left| left - len);
        Ok(start)
    }

    /// A copy of `items` that stays until the next reset.
    pub fn keep<T: Copy>(&self, items: impl ExactSizeIterator<Item = T>) -> Result<&[T]> {
        let count = items.len();
        let start = self.take(count * size_of::<T>())?.cast::<T>();
        // SAFETY: the memory is aligned and holds `count` items; those that are read were written.
        unsafe {
            let written = (0..count).zip(items).map(|(at, item)| start.add(at).write(item)).count();
            Ok(std::slice::from_raw_parts(start, written))
        }
    }

    #[cold]
    fn grow(&self, len: usize) -> Result<()> {
        let size =
            len.max(self.wanted.take()).saturating_add(SMALLEST_CHUNK) / ALIGNMENT * ALIGNMENT;
        let layout = Layout::from_size_align(size + ALIGNMENT, 1).map_err(|_| no_memory(len))?;
        // SAFETY: the size is not zero. With no alignment asked for, zeros cost no page faults.
        let memory = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or_else(|| no_memory(len))?;
        self.chunks.borrow_mut().push(Chunk { memory, layout });
        self.unsettled.set(true);
        self.aim_at(self.chunks.borrow().last());
        Ok(())
    }

    fn aim_at(&self, chunk: Option<&Chunk>) {
        let start = chunk.map_or(std::ptr::null_mut(), |chunk| chunk.memory.as_ptr());
        self.next.set(start.map_addr(|address| address.next_multiple_of(ALIGNMENT)));
        self.left.set(chunk.map_or(0, |chunk| chunk.layout.size() - ALIGNMENT));
    }

    /// Takes back all that was handed out.
    #[inline(always)]
    pub fn reset(&self) {
        if self.unsettled.get() {
            self.settle();
        }
        self.next.set(self.whole.get().0);
        self.left.set(self.whole.get().1);
    }

    /// Keeps the memory only if it is one chunk, and not a huge one.
    #[cold]
    fn settle(&self) {
        let mut chunks = self.chunks.borrow_mut();
        if !matches!(&chunks[..], [only] if only.layout.size() <= MOST_KEPT) {
            let total = chunks.drain(..).map(|chunk| chunk.layout.size()).sum();
            self.wanted.set(if total < MOST_KEPT / 2 { total } else { 0 });
        }
        self.aim_at(chunks.first());
        self.whole.set((self.next.get(), self.left.get()));
        self.unsettled.set(false);
    }
}

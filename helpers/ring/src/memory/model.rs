//! Every word has an atomic that loom tracks, and a cell on which it detects races. Plain writes
//! reach the atomics too, so old payload can be mistaken for a header here as in real memory.
//!
//! Invariant: a test keeps its [`Memory`] for as long as it uses a region of it, and loom runs one
//! thread at a time.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use loom::cell::UnsafeCell;

use super::AtomicU64;

const WORD: usize = size_of::<u64>();

struct Model {
    plain: Vec<std::cell::UnsafeCell<u64>>,
    atomics: Vec<AtomicU64>,
    races: Vec<UnsafeCell<()>>,
}

/// A place in a [`Memory`].
#[derive(Clone, Copy, Debug)]
pub struct Region {
    model: *const Model,
    start: usize,
}

// SAFETY: loom runs one thread at a time.
unsafe impl Send for Region {}

impl Region {
    fn model(&self) -> &Model {
        // SAFETY: users of a region keep its memory alive.
        unsafe { &*self.model }
    }

    fn words(self, start: *const u8, len: usize) -> Range<usize> {
        let offset = start.addr() - self.model().plain.as_ptr().addr();
        offset / WORD..(offset + len).div_ceil(WORD)
    }

    pub(crate) fn skip(self, offset: usize) -> Self {
        Self { start: self.start + offset, ..self }
    }

    pub(crate) fn bytes(self, offset: usize) -> *mut u8 {
        self.model().plain.as_ptr().cast::<u8>().cast_mut().wrapping_add(self.start + offset)
    }

    pub(crate) unsafe fn word(&self, offset: usize) -> &AtomicU64 {
        &self.model().atomics[(self.start + offset) / WORD]
    }

    pub(crate) fn wrote(self, start: *const u8, len: usize) {
        let model = self.model();
        for word in self.words(start, len) {
            model.races[word].with_mut(|_| ());
            if (word * WORD).is_multiple_of(super::LINE) {
                // SAFETY: loom runs one thread at a time.
                model.atomics[word].store(unsafe { *model.plain[word].get() }, Relaxed);
            }
        }
    }

    pub(crate) fn read(self, start: *const u8, len: usize) {
        for word in self.words(start, len) {
            self.model().races[word].with(|_| ());
        }
    }
}

/// Zeroed memory for loom's threads to share.
pub struct Memory(Box<Model>);

impl Memory {
    /// At least `len` bytes.
    pub fn new(len: usize) -> Self {
        let words = 0..len.div_ceil(WORD);
        Self(Box::new(Model {
            plain: words.clone().map(|_| 0.into()).collect(),
            atomics: words.clone().map(|_| AtomicU64::new(0)).collect(),
            races: words.map(|_| UnsafeCell::new(())).collect(),
        }))
    }

    /// Its start.
    pub fn region(&self) -> Region {
        Region { model: &raw const *self.0, start: 0 }
    }
}

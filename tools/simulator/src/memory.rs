//! A user's buffer: blocks of elements, with blank bytes in all their gaps and around them.
//!
//! Invariant: `new` makes room for every item of every block. Only `with_bytes` makes a reference to
//! the bytes. It runs no code of the runtime's meanwhile, and no method is given that reference.

use std::ops::Range;

use mortise_abi::Context;
use mortise_plugin::Result;
use mortise_runtime::Data;

use crate::numbers::Numbers;
use crate::pages::Pages;
pub use crate::pages::{Access, Guard, explain_fault};
pub use crate::shape::Shape;
use crate::shape::complement;

/// What surrounds a buffer's data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Surroundings {
    pub guard: Guard,
    /// Chooses the blank byte. Buffers differ in it, so that copying a gap from one to another shows.
    pub label: usize,
}

impl Surroundings {
    fn blank(self) -> u8 {
        0x85 + (self.label % 113) as u8
    }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    start: usize,
    /// Elements.
    len: usize,
    shape: &'a Shape,
}

impl Place<'_> {
    fn span(&self) -> Range<usize> {
        self.start..self.start + self.shape.span(self.len)
    }

    fn bytes(&self) -> usize {
        self.len * self.shape.element.size()
    }
}

/// Blocks of elements.
pub struct Memory<'a> {
    pages: Pages,
    places: Vec<Place<'a>>,
    around: Surroundings,
}

impl<'a> Memory<'a> {
    /// Blank blocks of the given lengths and shapes, laid out in `order` with `gap` elements between.
    /// They are aligned as their element demands, and on the heap no better.
    pub fn new(
        blocks: &[(usize, &'a Shape)],
        order: &[usize],
        gap: usize,
        around: Surroundings,
    ) -> Self {
        let unit = blocks.first().map_or(1, |(_, shape)| shape.element.alignment());
        let margin = |side| if around.guard == side { 0 } else { 32 + unit };
        let place = |&(len, shape)| Place { start: 0, len, shape };
        let mut places: Vec<_> = blocks.iter().map(place).collect();
        let mut end = margin(Guard::Start);
        for (index, &block) in order.iter().enumerate() {
            places[block].start = end + if index == 0 { 0 } else { gap * unit };
            end = places[block].span().end;
        }
        let pages = Pages::new(end + margin(Guard::End), around.guard, around.blank());
        Self { pages, places, around }
    }

    /// One blank block.
    pub fn one(len: usize, shape: &'a Shape, around: Surroundings) -> Self {
        Self::new(&[(len, shape)], &[0], 0, around)
    }

    /// Changes what may be done with it, if it has a guard. That holds for its own methods too.
    pub fn protect(&self, access: Access) {
        self.pages.protect(access);
    }

    /// All its bytes, margins included.
    pub fn raw(&self) -> *mut [u8] {
        std::ptr::slice_from_raw_parts_mut(self.pages.start(), self.pages.len())
    }

    /// Where in [`Memory::raw`] a block starts.
    pub fn offset(&self, block: usize) -> usize {
        self.places[block].start
    }

    fn with_bytes<R>(&self, visit: impl FnOnce(&mut [u8]) -> R) -> R {
        // SAFETY: the invariant of this module.
        visit(unsafe { &mut *self.raw() })
    }

    /// All of the first block.
    ///
    /// # Safety
    /// The memory outlives its use by the runtime.
    pub unsafe fn whole(&self) -> Result<Data<'a>> {
        // SAFETY: by the contract above, and a block's own items are inside the memory.
        unsafe { self.data(0, self.items(0)) }
    }

    /// Fills a block with the packed elements of `pattern`, which is repeated as often as it takes.
    pub fn write(&self, block: usize, pattern: &[u8]) {
        let (place, mut rest) = (self.places[block], pattern);
        assert!(!pattern.is_empty() || place.len == 0, "there is nothing to fill it with");
        self.with_bytes(|bytes| {
            place.shape.each_run(place.len, |run| {
                let mut room = &mut bytes[place.start..][run];
                while !room.is_empty() {
                    rest = if rest.is_empty() { pattern } else { rest };
                    let len = room.len().min(rest.len());
                    room[..len].copy_from_slice(&rest[..len]);
                    (room, rest) = (&mut room[len..], &rest[len..]);
                }
            })
        });
    }

    /// The packed elements of a block.
    pub fn read(&self, block: usize) -> Vec<u8> {
        self.with_packed(self.places[block], <[u8]>::to_vec)
    }

    fn with_packed<R>(&self, place: Place<'_>, visit: impl FnOnce(&[u8]) -> R) -> R {
        self.with_bytes(|bytes| {
            let bytes = &bytes[place.span()];
            if place.shape.is_dense() {
                return visit(bytes);
            }
            let mut packed = Vec::with_capacity(place.bytes());
            place.shape.each_run(place.len, |run| packed.extend_from_slice(&bytes[run]));
            visit(&packed)
        })
    }

    /// Compares a block with what [`Memory::write`] would put there. Gives a hash of its elements,
    /// or says which one is wrong.
    pub fn compare(&self, block: usize, pattern: &[u8], numbers: &Numbers) -> Result<u64, String> {
        self.compare_from(block, self.places[block].len, pattern, numbers)
    }

    /// The same for `len` elements from the start of a block on, which may reach into those that follow.
    pub(crate) fn compare_from(
        &self,
        block: usize,
        len: usize,
        pattern: &[u8],
        numbers: &Numbers,
    ) -> Result<u64, String> {
        let size = self.places[block].shape.element.size();
        self.with_packed(Place { len, ..self.places[block] }, |found| {
            if found.chunks(pattern.len().max(1)).all(|part| pattern.starts_with(part)) {
                return Ok(hash(&found[..pattern.len().min(found.len())]));
            }
            let mut pairs = found.chunks(size).zip(pattern.chunks(size).cycle()).enumerate();
            match pairs.find(|(_, (found, expected))| !numbers.agrees(found, expected)) {
                None => Ok(hash(found)),
                Some((at, (found, expected))) => {
                    let [found, expected] = [found, expected].map(|it| numbers.show(it));
                    Err(format!("element {at} of block {block} is {found}, not {expected}"))
                }
            }
        })
    }

    /// The first element of a block that is no longer blank.
    pub fn first_written(&self, block: usize) -> Option<usize> {
        let (blank, size) = (self.around.blank(), self.places[block].shape.element.size());
        self.with_packed(self.places[block], |bytes| {
            Some(bytes.iter().position(|it| *it != blank)? / size)
        })
    }

    /// An error if a byte outside all blocks' data was written.
    pub fn require_blank_gaps(&self) -> Result<(), String> {
        let around = complement(self.places.iter().map(Place::span).collect(), self.pages.len());
        let holed = self.places.iter().filter(|place| !place.shape.holes.is_empty());
        let holes = holed.flat_map(|place| {
            let items = place.span().step_by(place.shape.extent);
            items.flat_map(|at| place.shape.holes.iter().map(move |it| at + it.start..at + it.end))
        });
        let (mut gaps, blank) = (around.into_iter().chain(holes).flatten(), self.around.blank());
        let Some(at) = self.with_bytes(|bytes| gaps.find(|&at| bytes[at] != blank)) else {
            return Ok(());
        };
        let first = self.places.iter().map(|place| place.start).min().unwrap_or(0);
        Err(format!(
            "byte {}, which is no part of the data, was written",
            at as isize - first as isize
        ))
    }

    /// Takes the content of other memory with the same layout and surroundings.
    pub(crate) fn copy_from(&self, other: &Self) {
        assert!(self.pages.len() == other.pages.len());
        // SAFETY: both are that long.
        unsafe { self.pages.start().copy_from(other.pages.start(), self.pages.len()) };
    }

    pub(crate) fn blocks(&self) -> usize {
        self.places.len()
    }

    /// How many items a block has.
    pub fn items(&self, block: usize) -> usize {
        self.places[block].len / self.places[block].shape.elements
    }

    /// `items` items from the start of a block on.
    ///
    /// # Safety
    /// They are inside the memory, which outlives their use by the runtime.
    pub(crate) unsafe fn data(&self, block: usize, items: usize) -> Result<Data<'a>> {
        let Place { start, shape, .. } = self.places[block];
        // SAFETY: by the contract above.
        unsafe { Data::new(self.pages.start().add(start), items, &shape.ty) }
    }
}

impl Clone for Memory<'_> {
    fn clone(&self) -> Self {
        let pages = Pages::new(self.pages.len(), self.around.guard, 0);
        let copy = Self { pages, places: self.places.clone(), around: self.around };
        copy.copy_from(self);
        copy
    }
}

fn hash(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().map(|word| u64::from_ne_bytes(*word));
    words.chain(rest.iter().map(|byte| u64::from(*byte))).fold(Context(0), Context::derive).0
}

//! A user's buffer, with datatypes whose every word we can place without the datatype engine.
//!
//! Invariant: the words are cells in a box that is never resized, so the runtime may write them
//! while we hold references. `new` makes room for every item of every block, each by its shape's
//! extent.

use std::cell::Cell;

use mortise_datatype::{Constructor, Datatype, Predefined};
use mortise_plugin::{Error, Result};
use mortise_runtime::file::{Direction, File, Position, Together};
use mortise_runtime::{Data, Type};

use crate::ELEMENT;

/// What lies in gaps, around the data, and where a result is still to come.
const BLANK: u32 = 0xdead_beef;

/// Words before and after the data.
const MARGIN: usize = 2;

/// Where the elements of an item lie, and its extent, in words.
const SHAPES: [(&[usize], usize); 6] =
    [(&[0], 1), (&[1], 2), (&[0, 1], 2), (&[2, 0], 3), (&[3, 0, 1], 5), (&[0, 1, 2, 4, 5, 6], 8)];

/// A datatype, and the same in plain terms.
pub struct Shape {
    pub offsets: &'static [usize],
    pub extent: usize,
    pub ty: Type,
}

impl Shape {
    /// A word for each of [`Shape::all`].
    pub const NAMES: &str = "plain strided pairs swapped shuffled gapped";

    /// The one of `all` that has this name, or else the plain one.
    pub fn named<'a>(all: &'a [Self], name: &str) -> &'a Self {
        &all[Self::NAMES.split(' ').position(|known| known == name).unwrap_or(0)]
    }

    /// All of them, the plain `element` first.
    pub fn all(element: Predefined) -> Result<Vec<Self>> {
        let derive = |constructor| Datatype::new(constructor).map_err(Error::other);
        let shape = |(offsets, extent): (&'static [usize], usize)| {
            let mut datatype = Datatype::predefined(element);
            if extent > 1 {
                let displacements = offsets.iter().map(|&offset| offset as i64).collect();
                let old = datatype;
                let old = derive(Constructor::IndexedBlock { blocklength: 1, displacements, old })?;
                let extent = (extent * ELEMENT) as i64;
                datatype = derive(Constructor::Resized { lb: 0, extent, old })?;
            }
            Ok(Self { offsets, extent, ty: Type::new(datatype).committed() })
        };
        SHAPES.into_iter().map(shape).collect()
    }

    /// The word of each element, item after item.
    pub fn words(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let (offsets, extent) = (self.offsets, self.extent);
        (0..).flat_map(move |item| offsets.iter().map(move |offset| item * extent + offset))
    }
}

#[derive(Clone, Copy)]
struct Place<'a> {
    start: usize,
    /// Elements.
    len: usize,
    shape: &'a Shape,
}

/// Blocks of elements. Its words are cells, because the runtime writes them through pointers.
#[derive(Clone)]
pub struct Memory<'a> {
    words: Box<[Cell<u32>]>,
    places: Vec<Place<'a>>,
}

impl<'a> Memory<'a> {
    /// Blank blocks of the given lengths and shapes, laid out in `order` with `gap` words between.
    pub(crate) fn new(blocks: &[(usize, &'a Shape)], order: &[usize], gap: usize) -> Self {
        let place = |&(len, shape)| Place { start: 0, len, shape };
        let (mut places, mut end): (Vec<_>, _) = (blocks.iter().map(place).collect(), MARGIN);
        for &block in order {
            let Place { start, len, shape } = &mut places[block];
            *start = end;
            end += *len / shape.offsets.len() * shape.extent + gap;
        }
        Self { words: vec![Cell::new(BLANK); end + MARGIN].into(), places }
    }

    /// One blank block.
    pub fn one(len: usize, shape: &'a Shape) -> Self {
        Self::new(&[(len, shape)], &[0], 0)
    }

    /// All of the first block.
    ///
    /// # Safety
    /// The memory outlives its use by the runtime.
    pub unsafe fn whole(&self) -> Result<Data<'a>> {
        // SAFETY: by the contract above, and a block's own items are inside the memory.
        unsafe { self.data(0, self.items(0)) }
    }

    /// Moves all of the first block to or from a file. Returns how many elements it moved.
    pub fn access(
        &self,
        file: &File,
        direction: Direction,
        position: Position,
        together: Together,
    ) -> Result<usize> {
        // SAFETY: the access ends in this call.
        Ok(file.access(direction, position, together, unsafe { self.whole() }?)?.len / ELEMENT)
    }

    /// What is wrong, unless the first block starts with `expected` and all gaps are still blank.
    pub fn difference(&self, expected: &[u32]) -> Option<String> {
        let mut pairs = self.read(0, expected.len()).zip(expected).enumerate();
        match pairs.find(|(_, (found, expected))| found != *expected) {
            Some((at, (found, word))) => Some(format!("element {at} is {found:#x}, not {word:#x}")),
            None => Some(format!(
                "word {}, which is no part of the data, was written",
                self.first_stray()?
            )),
        }
    }

    pub(crate) fn blocks(&self) -> usize {
        self.places.len()
    }

    /// Writes the first elements of a block, or of several that follow each other.
    pub fn write(&self, block: usize, elements: &[u32]) {
        let Place { start, shape, .. } = self.places[block];
        shape.words().zip(elements).for_each(|(at, word)| self.words[start + at].set(*word));
    }

    /// The first `len` elements from the start of a block on.
    pub fn read(&self, block: usize, len: usize) -> impl Iterator<Item = u32> {
        let Place { start, shape, .. } = self.places[block];
        shape.words().take(len).map(move |at| self.words[start + at].get())
    }

    /// Takes the content of memory with the same layout.
    pub(crate) fn copy_from(&self, other: &Self) {
        self.words.iter().zip(&other.words).for_each(|(word, theirs)| word.set(theirs.get()));
    }

    /// The first element of a block that was to be left alone and was not.
    pub(crate) fn first_written(&self, block: usize) -> Option<usize> {
        self.read(block, self.places[block].len).position(|word| word != BLANK)
    }

    /// The first word outside all blocks that was written, counted from the first block's place.
    pub(crate) fn first_stray(&self) -> Option<isize> {
        let mut strays: Vec<_> = self.words.iter().map(|word| word.get() != BLANK).collect();
        for Place { start, len, shape } in &self.places {
            shape.words().take(*len).for_each(|at| strays[start + at] = false);
        }
        strays.iter().position(|stray| *stray).map(|at| at as isize - MARGIN as isize)
    }

    /// How many items a block has.
    pub(crate) fn items(&self, block: usize) -> usize {
        self.places[block].len / self.places[block].shape.offsets.len()
    }

    /// `items` items from the start of a block on.
    ///
    /// # Safety
    /// They are inside the memory, which outlives their use by the runtime.
    pub(crate) unsafe fn data(&self, block: usize, items: usize) -> Result<Data<'a>> {
        let Place { start, shape, .. } = self.places[block];
        // SAFETY: by the contract above, and cells may be written through a shared pointer.
        unsafe { Data::new(self.words[start..].as_ptr().cast_mut().cast(), items, &shape.ty) }
    }
}

//! A rank's view of a file, in plain terms.

use std::ops::Range;

use mortise_datatype::{Datatype, Predefined};
use mortise_plugin::{Error, Result};
use mortise_runtime::Type;
use mortise_runtime::file::{File, Representation};

pub(super) struct View {
    pub element: Predefined,
    /// In bytes.
    pub start: usize,
    /// The elements of each tile that belong to it, and how many a tile has.
    pub offsets: Vec<usize>,
    pub tile: usize,
}

impl View {
    /// Every element from the byte `start` on.
    pub fn plain(element: Predefined, start: usize) -> Self {
        Self { element, start, offsets: vec![0], tile: 1 }
    }

    pub fn set(&self, file: &File) -> Result<()> {
        let offsets: Vec<_> = self.offsets.iter().map(|&offset| offset as i64).collect();
        let tile = Datatype::indexed_block(1, &offsets, &Datatype::predefined(self.element))
            .and_then(|tile| Datatype::resized(&tile, 0, (self.tile * self.element.size()) as i64));
        let (tile, etype) =
            (Type::new(tile.map_err(Error::other)?), Type::predefined(self.element));
        file.set_view(
            Some(self.start as i64),
            &etype,
            &tile.committed(),
            Ok(Representation::Native),
        )
    }

    /// The bytes of the file that hold these of its elements.
    pub fn runs(&self, elements: Range<usize>) -> Vec<Range<usize>> {
        let (size, per_tile) = (self.element.size(), self.offsets.len());
        let place = |at: usize| {
            self.start + (at / per_tile * self.tile + self.offsets[at % per_tile]) * size
        };
        let mut runs = Vec::<Range<usize>>::new();
        if per_tile == self.tile && !elements.is_empty() {
            runs.push(place(elements.start)..place(elements.end));
            return runs;
        }
        for start in elements.map(place) {
            match runs.last_mut() {
                Some(last) if last.end == start => last.end += size,
                _ => runs.push(start..start + size),
            }
        }
        runs
    }
}

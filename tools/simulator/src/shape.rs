//! Datatypes whose every byte we can place without the datatype engine.

use std::ops::Range;

use mortise_datatype::{Datatype, Encoding, Predefined};
use mortise_plugin::{Error, Result};
use mortise_runtime::Type;

/// Where the elements of an item lie, and its extent, in elements.
const SHAPES: [(&[usize], usize); 6] =
    [(&[0], 1), (&[1], 2), (&[0, 1], 2), (&[2, 0], 3), (&[3, 0, 1], 5), (&[0, 1, 2, 4, 5, 6], 8)];

/// A datatype, and the same in plain terms.
pub struct Shape {
    pub element: Predefined,
    /// Elements in an item.
    pub elements: usize,
    /// Bytes from one item to the next.
    pub extent: usize,
    pub ty: Type,
    /// The bytes of an item's data, in the order of its type map.
    pub(crate) runs: Vec<Range<usize>>,
    /// The rest of its extent.
    pub(crate) holes: Vec<Range<usize>>,
}

impl Shape {
    /// A word for each of [`Shape::all`]. Each fits a multiple of six elements.
    pub const NAMES: &str = "plain strided pairs swapped shuffled gapped";

    /// The one that has this name, or else the plain one.
    pub fn named(name: &str, element: Predefined) -> Result<Self> {
        let index = Self::NAMES.split(' ').position(|known| known == name);
        let (offsets, extent) = SHAPES[index.unwrap_or(0)];
        Self::new(element, offsets, extent)
    }

    /// All of them, the plain `element` first.
    pub fn all(element: Predefined) -> Result<Vec<Self>> {
        SHAPES.into_iter().map(|(offsets, extent)| Self::new(element, offsets, extent)).collect()
    }

    /// So many elements in a row.
    pub fn contiguous(element: Predefined, elements: usize) -> Result<Self> {
        Self::new(element, &Vec::from_iter(0..elements), elements)
    }

    fn new(element: Predefined, offsets: &[usize], extent: usize) -> Result<Self> {
        // A pair is a C struct, which may have padding after each part.
        let stride = element.size().next_multiple_of(element.alignment());
        let parts = match element.encoding() {
            Encoding::Pair(value, index) => {
                [(0, value.size()), (value.size().next_multiple_of(index.size()), index.size())]
            }
            _ => [(0, element.size()), (element.size(), 0)],
        };
        let mut runs = Vec::<Range<usize>>::new();
        for (start, len) in offsets.iter().flat_map(|at| parts.map(|(a, n)| (at * stride + a, n))) {
            match runs.last_mut() {
                Some(last) if last.end == start => last.end += len,
                _ => runs.push(start..start + len),
            }
        }
        let mut datatype = Datatype::predefined(element);
        if extent > 1 {
            let offsets = Vec::from_iter(offsets.iter().map(|&offset| offset as i64));
            datatype = Datatype::indexed_block(1, &offsets, &datatype)
                .and_then(|item| Datatype::resized(&item, 0, (extent * stride) as i64))
                .map_err(Error::other)?;
        }
        let (extent, ty) = (extent * stride, Type::new(datatype).committed());
        let holes = complement(runs.clone(), extent);
        Ok(Self { element, elements: offsets.len(), extent, ty, runs, holes })
    }

    /// The bytes from the first item of `len` elements to the end of the last.
    pub fn span(&self, len: usize) -> usize {
        len / self.elements * self.extent
    }

    /// Shows `visit` each run of data in `len` elements, in the order of the type map.
    pub(crate) fn each_run(&self, len: usize, mut visit: impl FnMut(Range<usize>)) {
        if self.is_dense() {
            return visit(0..self.span(len));
        }
        for item in (0..self.span(len)).step_by(self.extent) {
            self.runs.iter().for_each(|run| visit(item + run.start..item + run.end));
        }
    }

    /// Whether its items are just their elements, in order.
    pub(crate) fn is_dense(&self) -> bool {
        self.holes.is_empty() && self.runs.len() == 1
    }
}

/// What `ranges`, which do not overlap, leave of `0..len`.
pub(crate) fn complement(mut ranges: Vec<Range<usize>>, len: usize) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| (range.start, range.end));
    let starts = [0].into_iter().chain(ranges.iter().map(|range| range.end));
    let ends = ranges.iter().map(|range| range.start).chain([len]);
    starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect()
}

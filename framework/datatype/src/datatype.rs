//! The datatype value and its queries.

use std::fmt;
use std::sync::{Arc, OnceLock};

use crate::build::TypeMap;
use crate::geometry::{Bounds, Geometry};
use crate::sequence::Sequence;
use crate::{Constructor, Encoding, Predefined, TypeError};

/// An immutable MPI datatype. A clone costs a reference count, or nothing if it is predefined.
#[derive(Clone)]
pub struct Datatype(Storage);

#[derive(Clone)]
enum Storage {
    Predefined(&'static Inner),
    Derived(Arc<Inner>),
}

pub(crate) struct Inner {
    pub geometry: Geometry,
    pub sequence: Sequence,
    bounds: Bounds,
    uniform: Option<Predefined>,
    has_struct: bool,
    constructor: Constructor,
}

impl Inner {
    #[inline(always)]
    fn new(constructor: Constructor) -> Result<Self, TypeError> {
        let TypeMap { geometry, sequence, uniform } = TypeMap::new(&constructor)?;
        // Without a struct, a type spans an odd length only if elements of one basic type lie at odd
        // distances from each other. It then requires no alignment, and no padding could give it one.
        let has_struct = match &constructor {
            Constructor::Struct { .. } => true,
            Constructor::Named(element) => matches!(element.encoding(), Encoding::Pair(..)),
            other => other.types().iter().any(|old| old.inner().has_struct),
        };
        let alignment = if has_struct { geometry.alignment() } else { 1 };
        let bounds = (geometry.bounds(alignment))
            .ok_or_else(|| TypeError::overflow("alignment", alignment as i64))?;
        Ok(Self { geometry, sequence, bounds, uniform, has_struct, constructor })
    }

    fn release_arguments(&mut self, released: &mut Vec<Arc<Self>>) {
        let placeholder = Constructor::Named(Predefined::Byte);
        for old in std::mem::replace(&mut self.constructor, placeholder).types() {
            if let Storage::Derived(inner) = &old.0 {
                released.push(Arc::clone(inner));
            }
        }
    }
}

/// Iterative, since recursion over a long chain of derived types would overflow the stack.
impl Drop for Inner {
    fn drop(&mut self) {
        if self.constructor.types().iter().all(|old| old.as_predefined().is_some()) {
            return;
        }
        let mut released = Vec::new();
        self.release_arguments(&mut released);
        while let Some(next) = released.pop() {
            if let Some(mut last_owner) = Arc::into_inner(next) {
                last_owner.release_arguments(&mut released);
            }
        }
    }
}

impl Datatype {
    #[inline]
    pub fn predefined(element: Predefined) -> Self {
        /// Constants, worked out on first use.
        static TABLE: [OnceLock<Inner>; Predefined::ALL.len()] = [const { OnceLock::new() }; _];
        #[cold]
        fn make(element: Predefined) -> Inner {
            Inner::new(Constructor::Named(element)).expect("predefined types are valid")
        }
        Self(Storage::Predefined(TABLE[element as usize].get_or_init(|| make(element))))
    }

    /// The type that `constructor` describes.
    pub fn new(constructor: Constructor) -> Result<Self, TypeError> {
        match constructor {
            Constructor::Named(element) => Ok(Self::predefined(element)),
            derived => Ok(Self(Storage::Derived(Arc::new(Inner::new(derived)?)))),
        }
    }

    #[inline]
    pub(crate) fn inner(&self) -> &Inner {
        match &self.0 {
            Storage::Predefined(inner) => inner,
            Storage::Derived(inner) => inner,
        }
    }

    /// Whether both are clones of one type. Types made separately are never the same.
    #[inline]
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        std::ptr::eq(self.inner(), other.inner())
    }

    pub fn constructor(&self) -> &Constructor {
        &self.inner().constructor
    }

    /// The constructor that the program called, which padding hides.
    pub fn mpi_constructor(&self) -> &Constructor {
        match self.constructor() {
            Constructor::Padded { old } => old.mpi_constructor(),
            constructor => constructor,
        }
    }

    /// Bytes of data in one item.
    #[inline]
    pub fn size(&self) -> usize {
        self.inner().geometry.layout.shape.size
    }

    /// The distance from one item to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        self.inner().bounds.extent
    }

    #[inline]
    pub fn lb(&self) -> isize {
        self.inner().bounds.lb
    }

    /// The displacement of the lowest byte of data.
    #[inline]
    pub fn true_lb(&self) -> isize {
        self.inner().bounds.true_lb
    }

    /// The distance from the lowest byte of data to the end of the highest.
    #[inline]
    pub fn true_extent(&self) -> isize {
        self.inner().bounds.true_extent
    }

    /// The strictest alignment of its elements.
    #[inline]
    pub fn alignment(&self) -> usize {
        self.inner().geometry.alignment()
    }

    /// This type as a [`Constructor::Padded`], unless that would change nothing.
    pub fn padded(self) -> Result<Self, TypeError> {
        match self.inner().geometry.lacks_padding() {
            false => Ok(self),
            true => Self::new(Constructor::Padded { old: self }),
        }
    }

    /// The displacement and length of the smallest range that holds the data of `count` items;
    /// `None` on overflow.
    pub fn span(&self, count: usize) -> Option<(isize, usize)> {
        if count == 0 || self.size() == 0 {
            return Some((0, 0));
        }
        let travel = self.extent().checked_mul(isize::try_from(count - 1).ok()?)?;
        let len = self.true_extent().checked_add(travel.checked_abs()?)?;
        Some((self.true_lb().checked_add(travel.min(0))?, len as usize))
    }

    /// Where the data of `count` items start, if they are one ascending run of bytes without gaps.
    /// An empty buffer counts as contiguous.
    #[inline]
    pub fn contiguous_offset(&self, count: usize) -> Option<isize> {
        let Inner { geometry: Geometry { layout, .. }, bounds, .. } = self.inner();
        let size = layout.shape.size;
        if layout.shape.is_block() && (bounds.extent == size as isize || count == 1 || size == 0) {
            return Some(layout.offset);
        }
        (count == 0).then_some(0)
    }

    /// The named type that this is. A duplicate of one is derived.
    #[inline]
    pub fn as_predefined(&self) -> Option<Predefined> {
        match &self.0 {
            Storage::Predefined(inner) => inner.uniform,
            Storage::Derived(_) => None,
        }
    }

    /// The one predefined type that all its data are built of. Pair types stay whole.
    #[inline]
    pub fn uniform(&self) -> Option<Predefined> {
        self.inner().uniform
    }

    /// Whether every byte of the packed stream lies past the one before it, also from one item to
    /// the next.
    pub fn is_monotonic(&self) -> bool {
        self.size() == 0 || (self.is_item_monotonic() && self.extent() >= self.true_extent())
    }

    /// Whether, within one item, every byte lies past the one before it.
    pub fn is_item_monotonic(&self) -> bool {
        self.inner().geometry.layout.shape.is_ascending()
    }

    /// Whether the displacements in its type map never decrease, which is all that the standard
    /// asks of a file view for reading: elements may overlap.
    pub fn is_nondecreasing(&self) -> bool {
        self.inner().geometry.is_sorted()
    }

    /// The first offset in the packed stream whose byte lies at or past `displacement`; `None` if
    /// there is none. Lists are searched by bisection where they are monotonic.
    pub fn position_of(&self, displacement: isize) -> Option<usize> {
        let layout = &self.inner().geometry.layout;
        if layout.shape.size == 0 {
            return None;
        }
        let target = displacement as i128 - layout.offset as i128;
        layout.shape.position_in_repeats(self.extent(), target)
    }
}

impl From<Predefined> for Datatype {
    fn from(element: Predefined) -> Self {
        Self::predefined(element)
    }
}

impl fmt::Debug for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_predefined() {
            Some(element) => f.write_str(element.name()),
            None => self.constructor().fmt(f),
        }
    }
}

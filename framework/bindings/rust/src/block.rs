//! Borrowed memory as the runtime takes it, and selections of a slice's items.
//!
//! Invariant: the `count` items of a `Memory` lie within the slice that it was made from: `select`
//! checks a selection's reach, and `part` its range. The borrow is erased, so whoever calls `data`
//! or `part` vouches for that.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;

use mortise_datatype::{self as engine, Constructor, Order};
use mortise_runtime::{Data, Type};

use crate::library::Library;
use crate::{Class, Datatype, Result};

/// Memory whose type and borrow have been erased. Whoever makes one keeps track of the borrow.
#[derive(Clone)]
pub struct Memory {
    base: *mut u8,
    pub count: usize,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Items(fn(&Library) -> &'static Type),
    Selected(engine::Datatype),
}

impl Memory {
    #[inline(always)]
    pub fn shared<T: Datatype>(items: &[T]) -> Self {
        Self::new(items.as_ptr().cast_mut(), items.len())
    }

    #[inline(always)]
    pub fn exclusive<T: Datatype>(items: &mut [T]) -> Self {
        Self::new(items.as_mut_ptr(), items.len())
    }

    #[inline(always)]
    pub fn new<T: Datatype>(base: *mut T, count: usize) -> Self {
        Self { base: base.cast(), count, kind: Kind::Items(Library::type_of::<T>) }
    }

    /// Call it, and drop the result, under the lock.
    #[inline(always)]
    pub fn typed(&self, library: &Library) -> Typed {
        let ty = match &self.kind {
            Kind::Items(look_up) => Cow::Borrowed(look_up(library)),
            Kind::Selected(datatype) => Cow::Owned(Type::new(datatype.clone()).committed()),
        };
        Typed { base: self.base, count: self.count, ty }
    }
}

/// A [`Memory`] with the runtime's type for it.
pub struct Typed {
    base: *mut u8,
    pub count: usize,
    ty: Cow<'static, Type>,
}

impl Typed {
    /// # Safety
    /// The borrow behind the memory lasts until every operation on the result has ended, and is
    /// exclusive if one of them writes.
    #[inline(always)]
    pub unsafe fn data(&self) -> Result<Data<'_>> {
        // SAFETY: the same contract.
        unsafe { self.part(0..self.count) }
    }

    /// # Safety
    /// As for [`Typed::data`].
    #[inline(always)]
    pub unsafe fn part(&self, items: Range<usize>) -> Result<Data<'_>> {
        assert!(items.end <= self.count, "a part lies within the whole");
        // An empty slice may have another's address, which would stand for "in place".
        if items.is_empty() {
            return Ok(Data::empty(&self.ty));
        }
        let base = self.base.wrapping_offset(items.start as isize * self.ty.extent());
        // SAFETY: the items lie within the memory, for which the caller vouches.
        unsafe { Data::new(base, items.len(), &self.ty) }
    }
}

/// Data to send, of any type: a whole slice, or a [`Selection`] of one.
#[derive(Clone)]
pub struct Block<'b>(pub(crate) Memory, PhantomData<&'b [u8]>);

/// A buffer to receive into, of any type: a whole slice, or a [`Selection`] of one.
pub struct BlockMut<'b>(pub(crate) Memory, PhantomData<&'b mut [u8]>);

impl<'b, T: Datatype> From<&'b [T]> for Block<'b> {
    #[inline(always)]
    fn from(items: &'b [T]) -> Self {
        Self(Memory::shared(items), PhantomData)
    }
}

impl<'b, T: Datatype> From<&'b mut [T]> for BlockMut<'b> {
    #[inline(always)]
    fn from(items: &'b mut [T]) -> Self {
        Self(Memory::exclusive(items), PhantomData)
    }
}

/// Some of the items of a slice or of a [file](crate::File::set_view): MPI's derived datatypes.
///
/// ```
/// # use mortise_mpi::{prelude::*, Selection};
/// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let comm = mpi.alone();
/// let matrix = [1, 2, 3, 4, 5, 6];
/// let last_column = Selection::subarray(&[2, 3], &[0..2, 2..3])?;
/// let mut column = [0; 2];
/// comm.scope(|scope| {
///     scope.receive(&mut column, 0, 7)?;
///     comm.send_block(last_column.of(&matrix)?, 0, 7)
/// })?;
/// assert_eq!(column, [3, 6]);
/// # Ok(()) }).unwrap();
/// ```
#[derive(Clone, Debug)]
pub struct Selection<T>(pub(crate) engine::Datatype, PhantomData<T>);

impl<T: Datatype> Selection<T> {
    /// The first item. A file's view repeats, so there it selects them all.
    pub fn one() -> Self {
        Self(T::layout().0, PhantomData)
    }

    /// `count` runs of `len` items, whose starts are `stride` items apart.
    pub fn strided(count: usize, len: usize, stride: usize) -> Result<Self> {
        let [count, blocklength, stride] = [count, len, stride].map(number);
        Self::new(Constructor::Vector { count, blocklength, stride, old: T::layout().0 })
    }

    /// The items in `ranges`, in that order.
    pub fn ranges(ranges: impl IntoIterator<Item = Range<usize>>) -> Result<Self> {
        let (displacements, blocklengths) = starts_and_lengths(ranges);
        Self::new(Constructor::Indexed { blocklengths, displacements, old: T::layout().0 })
    }

    /// A box within an array of the given `shape`, whose last index varies fastest.
    pub fn subarray(shape: &[usize], ranges: &[Range<usize>]) -> Result<Self> {
        let (starts, subsizes) = starts_and_lengths(ranges.iter().cloned());
        let (sizes, old) = (shape.iter().copied().map(number).collect(), T::layout().0);
        Self::new(Constructor::Subarray { sizes, subsizes, starts, order: Order::C, old })
    }

    /// In a file, the selection repeats every `period` items.
    pub fn repeating_every(self, period: usize) -> Result<Self> {
        let extent = number(period.saturating_mul(size_of::<T>()));
        Self::new(Constructor::Resized { lb: 0, extent, old: self.0 })
    }

    /// The selected ones of `items`, to send.
    pub fn of<'b>(&self, items: &'b [T]) -> Result<Block<'b>> {
        Ok(Block(self.select(Memory::shared(items))?, PhantomData))
    }

    /// The selected ones of `items`, to receive into.
    pub fn of_mut<'b>(&self, items: &'b mut [T]) -> Result<BlockMut<'b>> {
        Ok(BlockMut(self.select(Memory::exclusive(items))?, PhantomData))
    }

    fn select(&self, whole: Memory) -> Result<Memory> {
        // No constructor takes a negative number, so no item lies before the first.
        let end = self.0.span(1).map_or(usize::MAX, |(start, len)| start as usize + len);
        let (reach, len) = (end.div_ceil(size_of::<T>().max(1)), whole.count);
        if reach > len {
            let what = format!("the selection reaches over {reach} items, but the slice has {len}");
            return Err(Class::BUFFER.error(what));
        }
        Ok(Memory { count: 1, kind: Kind::Selected(self.0.clone()), ..whole })
    }

    fn new(constructor: Constructor) -> Result<Self> {
        let invalid = |cause| Class::ARG.error("the selection is not valid").because(cause);
        Ok(Self(engine::Datatype::new(constructor).map_err(invalid)?, PhantomData))
    }
}

/// Too large a number overflows in the constructor, which says so.
fn number(value: usize) -> i64 {
    i64::try_from(value).unwrap_or(i64::MAX)
}

fn starts_and_lengths(ranges: impl IntoIterator<Item = Range<usize>>) -> (Vec<i64>, Vec<i64>) {
    ranges.into_iter().map(|range| (number(range.start), number(range.len()))).unzip()
}

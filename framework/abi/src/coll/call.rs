//! The one descriptor of every collective call. The SDK gives it a typed view per operation.
//!
//! Invariant: the lists of blocks, signatures and neighbours are as long as the private counts
//! beside them say, and are borrowed for `'a`.

use std::marker::PhantomData;
use std::ptr;

use abi_stable::StableAbi;
use abi_stable::std_types::RStr;

use super::Operation;
use crate::descriptor::size_of_copy;
use crate::{Buffer, Context, Reduction};

/// The type signature of a block.
#[derive(Clone, Copy, Debug, StableAbi)]
#[repr(C)]
pub struct Signature {
    /// Equal for equal signatures, in every process.
    pub hash: u64,
    element: RStr<'static>,
}

impl Signature {
    /// `element` is empty unless all its elements have one type.
    pub fn new(hash: u64, element: &'static str) -> Self {
        Self { hash, element: element.into() }
    }

    /// The one type of all its elements, such as `MPI_INT`.
    pub fn element(&self) -> Option<&'static str> {
        Some(self.element.as_str()).filter(|name| !name.is_empty())
    }
}

/// What a rank sends, or what it receives: some number of blocks.
#[derive(Clone, Copy, Debug, StableAbi)]
#[repr(C)]
pub struct Side<'a> {
    /// Equal blocks, one after another, unless there is a list.
    whole: Buffer,
    list: *const Buffer,
    /// One for each block of a list, else one for all; or null.
    signatures: *const Signature,
    /// Bytes of each of the equal blocks.
    block: usize,
    count: u32,
    /// The standard ignores an absent side on this rank.
    present: bool,
    lists: PhantomData<&'a u8>,
}

impl<'a> Side<'a> {
    /// A side that has no meaning on this rank.
    pub const ABSENT: Self = Self { count: 0, present: false, ..Self::single(Buffer::EMPTY) };

    /// One block.
    #[inline(always)]
    pub const fn single(buffer: Buffer) -> Self {
        let (list, signatures) = (ptr::null(), ptr::null());
        Self {
            whole: buffer,
            list,
            signatures,
            block: buffer.len(),
            count: 1,
            present: true,
            lists: PhantomData,
        }
    }

    /// `whole`, cut into `count` blocks of `block` bytes.
    #[inline]
    pub fn equal(whole: Buffer, count: usize, block: usize) -> Self {
        Self { block, count: count as u32, ..Self::single(whole) }
    }

    /// Blocks that each have a length and a place of their own.
    #[inline]
    pub fn listed(list: &'a [Buffer]) -> Self {
        Self { list: list.as_ptr(), count: list.len() as u32, ..Self::single(Buffer::EMPTY) }
    }

    /// Listed blocks that follow each other in `whole`.
    #[inline]
    pub fn cut(whole: Buffer, list: &'a [Buffer]) -> Self {
        Self { whole, ..Self::listed(list) }
    }

    /// Adds the signatures of its blocks.
    ///
    /// # Panics
    /// Unless there is one for each block of a list, else one for all.
    pub fn sign(&mut self, signatures: &'a [Signature]) {
        assert!(signatures.len() == if self.list.is_null() { 1 } else { self.count() });
        self.signatures = signatures.as_ptr();
    }

    /// The signature of one block. The host gives them only to the collectives of add-ons, and not
    /// for a block that `MPI_IN_PLACE` stands for.
    pub fn signature(&self, index: usize) -> Option<Signature> {
        let at = if self.list.is_null() { 0 } else { index };
        // SAFETY: `sign` has checked their number.
        (!self.signatures.is_null() && index < self.count())
            .then(|| unsafe { *self.signatures.add(at) })
    }

    /// Whether it has a meaning on this rank.
    #[inline]
    pub fn is_present(&self) -> bool {
        self.present
    }

    /// How many blocks there are.
    #[inline]
    pub fn count(&self) -> usize {
        self.count as usize
    }

    /// The block of one rank or neighbour.
    ///
    /// # Panics
    /// If there is no such block.
    #[inline(always)]
    pub fn block(&self, index: usize) -> Buffer {
        assert!(index < self.count(), "there is no such block");
        if self.list.is_null() {
            return self.whole.slice(index * self.block, self.block);
        }
        // SAFETY: the list has `count` entries and outlives the side.
        unsafe { *self.list.add(index) }
    }

    /// All blocks as one buffer, if they follow each other.
    #[inline(always)]
    pub fn whole(&self) -> Option<Buffer> {
        let is_whole = self.list.is_null() || !self.whole.is_empty() || self.listed_bytes() == 0;
        is_whole.then(|| self.whole.copied())
    }

    /// The bytes of all blocks together.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        if self.list.is_null() {
            return self.whole.len();
        }
        self.listed_bytes()
    }

    fn listed_bytes(&self) -> usize {
        (0..self.count()).map(|index| self.block(index).len()).sum()
    }
}

/// The root of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[repr(C, u32)]
pub enum Root {
    /// The operation has none.
    None,
    /// This rank of the team; of an intercommunicator, of its remote group.
    Rank(u32),
    /// On an intercommunicator, this process.
    Here,
    /// On an intercommunicator, another process of the local group.
    Beside,
}

/// One edge of a topology. Messages along it carry its tag, which keeps two edges between the
/// same ranks apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Neighbor {
    /// Negative past the edge of a grid: its block is left alone.
    pub rank: i32,
    pub tag: u32,
}

/// The knobs that a rule or a parameter sets beside an algorithm. Zero leaves it the choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Tuning {
    /// Bytes of a pipeline's segment; zero for no segments.
    pub segment: usize,
    /// Children of a node in a tree, or the number of chains.
    pub fanout: u32,
    /// The radix of a k-nomial tree.
    pub radix: u32,
    /// Transfers in flight at once; zero for no limit.
    pub max_requests: u32,
}

/// One collective call on one rank. Fields are only ever added at the end.
///
/// `MPI_IN_PLACE` is already resolved: the side that it stood for points into the other one.
#[derive(Debug, StableAbi)]
#[repr(C)]
pub struct Call<'a> {
    /// The size of this struct where it was made.
    size_of: u32,
    pub operation: Operation,
    pub in_place: bool,
    pub root: Root,
    /// The host fills in the next four when it starts the call.
    pub rank: u32,
    pub size: u32,
    pub remote_size: u32,
    pub tuning: Tuning,
    pub send: Side<'a>,
    pub receive: Side<'a>,
    pub reduction: Reduction,
    /// The sources and then the destinations of a neighbourhood collective.
    neighbors: *const Neighbor,
    sources: u32,
    destinations: u32,
    /// A name for the call that is equal on all its ranks, and that no other has. The host fills it in.
    pub context: Context,
}

impl Clone for Call<'_> {
    #[inline]
    fn clone(&self) -> Self {
        let mut copy = Self::new(self.operation, Side::ABSENT, Side::ABSENT);
        copy.clone_from(self);
        copy
    }

    #[inline(always)]
    fn clone_from(&mut self, source: &Self) {
        let size_of = size_of_copy::<Self>(source.size_of);
        let from = ptr::from_ref(source).cast::<u8>();
        // SAFETY: both have that many bytes, which end between fields. One from an older side has fewer.
        unsafe {
            if size_of as usize == std::mem::size_of::<Self>() {
                from.copy_to_nonoverlapping(
                    ptr::from_mut(self).cast(),
                    std::mem::size_of::<Self>(),
                );
            } else {
                *self = Self::new(source.operation, Side::ABSENT, Side::ABSENT);
                from.copy_to_nonoverlapping(ptr::from_mut(self).cast(), size_of as usize);
            }
        }
        self.size_of = size_of;
    }
}

impl<'a> Call<'a> {
    /// A call with no root and no reduction.
    #[inline]
    pub fn new(operation: Operation, send: Side<'a>, receive: Side<'a>) -> Self {
        Self {
            size_of: size_of::<Self>() as u32,
            operation,
            in_place: false,
            root: Root::None,
            rank: 0,
            size: 0,
            remote_size: 0,
            tuning: Tuning::default(),
            send,
            receive,
            reduction: Reduction::NONE,
            neighbors: ptr::dangling(),
            sources: 0,
            destinations: 0,
            context: Context(0),
        }
    }

    /// Makes it a call with no reduction and no neighbours. Its sides stay as they are.
    #[inline(always)]
    pub fn reset(&mut self, operation: Operation, root: Root) {
        (self.operation, self.root, self.in_place) = (operation, root, false);
        (self.reduction, self.sources, self.destinations) = (Reduction::NONE, 0, 0);
    }

    /// The call with a root.
    #[inline]
    #[must_use]
    pub fn rooted(self, root: Root) -> Self {
        Self { root, ..self }
    }

    /// The call with a reduction.
    #[inline]
    #[must_use]
    pub fn reducing(self, reduction: Reduction) -> Self {
        Self { reduction, ..self }
    }

    /// The call, marked as having sides that overlap or not.
    #[inline]
    #[must_use]
    pub fn overlapping(self, in_place: bool) -> Self {
        Self { in_place, ..self }
    }

    /// Makes it a call on a topology: the first `sources` of `neighbors`, and then the destinations.
    #[inline]
    pub fn set_neighbors(&mut self, neighbors: &'a [Neighbor], sources: usize) {
        self.destinations = neighbors[sources..].len() as u32;
        (self.neighbors, self.sources) = (neighbors.as_ptr(), sources as u32);
    }

    /// The sources and the destinations of a neighbourhood collective.
    #[inline]
    pub fn neighbors(&self) -> (&'a [Neighbor], &'a [Neighbor]) {
        let len = (self.sources + self.destinations) as usize;
        // SAFETY: `set_neighbors` took these from a slice that outlives the call.
        unsafe { std::slice::from_raw_parts(self.neighbors, len) }.split_at(self.sources as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_claims_no_field_that_it_lacks() {
        let ours = Call::new(Operation::BARRIER, Side::ABSENT, Side::ABSENT);
        let copied = |size_of| Call { size_of, ..ours.clone() }.clone().size_of;
        assert_eq!(copied(ours.size_of + 8), ours.size_of);
        assert_eq!(copied(ours.size_of - 8), ours.size_of - 8);
    }
}

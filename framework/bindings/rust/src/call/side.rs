//! The two sides of a collective, and cutting them into the blocks that the runtime takes.
//!
//! Invariant: `arg` checks that the blocks fill a side's memory exactly, so none reaches past the
//! slice. `Sent` and `Received` carry that slice's borrow, for which its caller vouches.

use std::marker::PhantomData;

use mortise_runtime::coll::{Arg, Role};

use crate::block::{Memory, Typed};
use crate::library::Library;
use crate::{Block, BlockMut, Class, Datatype, Result};

/// What a rank sends, or what it receives.
pub(super) enum Side<'a, M = Memory> {
    InPlace,
    /// One block, or equal blocks.
    Whole(M),
    /// Blocks of these lengths, one after another.
    Counted(M, &'a [usize]),
    Blocks(Vec<M>),
}

/// A side that is borrowed for `'b`.
pub struct Sent<'b, 'a>(pub(super) Side<'a>, PhantomData<&'b ()>);

/// A side that is borrowed exclusively for `'b`.
pub struct Received<'b, 'a>(pub(super) Side<'a>, PhantomData<&'b mut ()>);

macro_rules! constructors {
    ($side:ident, $slice:ty, $memory:ident, $block:ident) => {
        impl<'b, 'a> $side<'b, 'a> {
            /// It also stands for a side that the operation does not have.
            pub const IN_PLACE: Self = Self(Side::InPlace, PhantomData);

            #[inline(always)]
            pub fn whole<T: Datatype>(items: $slice) -> Self {
                Self(Side::Whole(Memory::$memory(items)), PhantomData)
            }

            pub fn counted<T: Datatype>(items: $slice, counts: &'a [usize]) -> Self {
                Self(Side::Counted(Memory::$memory(items), counts), PhantomData)
            }

            pub fn blocks(all: impl IntoIterator<Item = $block<'b>>) -> Self {
                Self(Side::Blocks(all.into_iter().map(|block| block.0).collect()), PhantomData)
            }
        }
    };
}

constructors!(Sent, &'b [T], shared, Block);
constructors!(Received, &'b mut [T], exclusive, BlockMut);

impl<'a> Side<'a> {
    #[inline(always)]
    pub fn typed(&self, library: &Library) -> Side<'a, Typed> {
        match self {
            Self::InPlace => Side::InPlace,
            Self::Whole(memory) => Side::Whole(memory.typed(library)),
            Self::Counted(memory, counts) => Side::Counted(memory.typed(library), counts),
            Self::Blocks(all) => Side::Blocks(all.iter().map(|one| one.typed(library)).collect()),
        }
    }
}

impl Side<'_, Typed> {
    /// # Safety
    /// As for [`Typed::data`].
    #[inline(always)]
    pub unsafe fn arg(&self, role: Role, name: &str) -> Result<Arg<'_>> {
        let wrong = |what: String| Err(Class::COUNT.error(format!("`{name}` has {what}")));
        let blocks = match role {
            Role::Ignored => return Ok(Arg::Absent),
            Role::Single => 1,
            Role::Each(blocks) => blocks,
        };
        // SAFETY: the same contract. Equal blocks fill the memory exactly.
        unsafe {
            match self {
                Self::InPlace => Ok(Arg::InPlace),
                Self::Whole(all) if role == Role::Single => all.data().map(Arg::One),
                Self::Whole(_) if blocks == 0 => Ok(Arg::Listed(Vec::new())),
                Self::Whole(all) if all.count.is_multiple_of(blocks) => {
                    all.part(0..all.count / blocks).map(Arg::Equal)
                }
                Self::Whole(all) => {
                    wrong(format!("{} items, which are not {blocks} equal blocks", all.count))
                }
                Self::Counted(_, counts) if counts.len() != blocks => {
                    wrong(format!("{} counts for {blocks} blocks", counts.len()))
                }
                Self::Counted(all, counts) => {
                    let total = counts.iter().fold(0, |sum: usize, n| sum.saturating_add(*n));
                    if total != all.count {
                        return wrong(format!(
                            "{} items, but its counts sum to {total}",
                            all.count
                        ));
                    }
                    let mut end = 0;
                    let next = |count: &usize| {
                        end += count;
                        all.part(end - count..end)
                    };
                    counts.iter().map(next).collect::<Result<_>>().map(Arg::Listed)
                }
                Self::Blocks(all) if all.len() != blocks => {
                    wrong(format!("{} blocks, but needs {blocks}", all.len()))
                }
                Self::Blocks(all) => {
                    all.iter().map(|one| one.data()).collect::<Result<_>>().map(Arg::Listed)
                }
            }
        }
    }

    /// The items in the block of `rank`, once [`Side::arg`] has passed it.
    #[inline(always)]
    pub fn block_len(&self, role: Role, rank: usize) -> Option<usize> {
        match (self, role) {
            (Self::Whole(all), Role::Single) => Some(all.count),
            (Self::Whole(all), Role::Each(blocks)) => all.count.checked_div(blocks),
            (Self::Counted(_, counts), Role::Each(_)) => counts.get(rank).copied(),
            _ => None,
        }
    }
}

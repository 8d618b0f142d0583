//! Blocking calls on the runtime's own slices.
//!
//! Invariant: each function borrows its slices until its call has ended, and receives only into
//! those that it borrows mutably. No [`Data`] leaves this module.

use mortise_abi::coll::{Operation, Root};
use mortise_datatype::Predefined;
use mortise_plugin::Result;

use super::Comm;
use crate::coll::{Arg, Collective};
use crate::{Data, Type};

/// A number that has no padding, and for which any bits are valid.
///
/// # Safety
/// That is so.
pub unsafe trait Word: Copy + Default {}

// SAFETY: an integer.
unsafe impl Word for u8 {}
// SAFETY: an integer.
unsafe impl Word for i32 {}
// SAFETY: an integer.
unsafe impl Word for u64 {}
// SAFETY: an array adds no padding.
unsafe impl<const N: usize> Word for [i32; N] where Self: Default {}

/// Data to send, for a call that ends while `words` is borrowed.
fn source<'a, W: Word>(words: &[W], byte: &'a Type) -> Result<Data<'a>> {
    // SAFETY: by the module's invariant; a call only reads what it sends.
    unsafe { Data::new(words.as_ptr().cast_mut().cast(), size_of_val(words), byte) }
}

/// Room to receive into, for a call that ends while `words` is borrowed.
fn room<'a, W: Word>(words: &mut [W], byte: &'a Type) -> Result<Data<'a>> {
    // SAFETY: by the module's invariant; any bits are a `Word`.
    unsafe { Data::new(words.as_mut_ptr().cast(), size_of_val(words), byte) }
}

fn rooms<'a, W: Word>(lists: &mut [Vec<W>], byte: &'a Type) -> Result<Arg<'a>> {
    lists.iter_mut().map(|list| room(list, byte)).collect::<Result<_>>().map(Arg::Listed)
}

impl Comm {
    /// Sends `ours` to `other`, and fills `theirs` from there.
    pub(super) fn swap_slices(
        &self,
        ours: &[u8],
        theirs: &mut [u8],
        other: i32,
        tag: i32,
    ) -> Result<()> {
        let byte = Type::predefined(Predefined::Byte);
        let (ours, theirs) = (source(ours, &byte)?, room(theirs, &byte)?);
        self.sendrecv((ours, other, tag), (Some(theirs), other, tag))?.result().map(drop)
    }

    pub(super) fn broadcast_slice<W: Word>(&self, root: Root, words: &mut [W]) -> Result<()> {
        let byte = Type::predefined(Predefined::Byte);
        let call = Collective::new(Operation::BCAST, Arg::Absent, Arg::One(room(words, &byte)?));
        self.on_errand(Self::MAKING, || self.collective(&call.rooted(root)))
    }

    /// Fills `all`, which only rank 0 has, with each rank's `own`.
    pub(super) fn gather_slices(&self, own: &[u8], all: Option<&mut [Vec<u8>]>) -> Result<()> {
        let byte = Type::predefined(Predefined::Byte);
        let send = Arg::One(source(own, &byte)?);
        let receive = all.map_or(Ok(Arg::Absent), |all| rooms(all, &byte))?;
        self.collective(&Collective::new(Operation::GATHERV, send, receive).rooted(Root::Rank(0)))
    }

    /// Every rank's `words`, which are equally many on all.
    pub(super) fn allgather_slice<W: Word>(&self, words: &[W]) -> Result<Vec<W>> {
        let byte = Type::predefined(Predefined::Byte);
        let mut all = vec![W::default(); words.len() * self.targets().len()];
        // SAFETY: by the module's invariant; `all` has a block for each rank.
        let first = unsafe { Data::new(all.as_mut_ptr().cast(), size_of_val(words), &byte) }?;
        let call = Collective::new(
            Operation::ALLGATHER,
            Arg::One(source(words, &byte)?),
            Arg::Equal(first),
        );
        self.on_errand(Self::MAKING, || self.collective(&call))?;
        Ok(all)
    }

    /// Sends each rank its list, and fills the list from each.
    pub(crate) fn exchange_lists<W: Word>(
        &self,
        outgoing: &[Vec<W>],
        incoming: &mut [Vec<W>],
    ) -> Result<()> {
        let byte = Type::predefined(Predefined::Byte);
        let send = outgoing.iter().map(|list| source(list, &byte)).collect::<Result<_>>()?;
        let call =
            Collective::new(Operation::ALLTOALLV, Arg::Listed(send), rooms(incoming, &byte)?);
        self.on_errand(Self::MAKING, || self.collective(&call))
    }
}

//! Collectives. Each is written once, for its blocking and its nonblocking form.

#![forbid(unsafe_code)]

use std::slice;

use mortise_runtime::coll::Operation as O;

use crate::call::{Call, Launch, Received, Sent};
use crate::datatype::zeroed;
use crate::op::Op;
use crate::{Block, BlockMut, Comm, Datatype, Result, Scope};

/// The root of a collective. A rank converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Root {
    /// This rank; on an intercommunicator, of the remote group.
    Rank(usize),
    /// On an intercommunicator, the caller.
    Here,
    /// On an intercommunicator, another rank of the caller's group.
    Beside,
}

impl From<usize> for Root {
    fn from(rank: usize) -> Self {
        Self::Rank(rank)
    }
}

/// The calls that all ranks make, in the same order. On a [`Comm`] they block, and give `()`. On a
/// [`Scope`] they start, and give a [`Request`](crate::Request). All ranks use the same form.
/// `Self::Launched` is the one or the other, and no other type can implement this trait.
///
/// A slice that holds a block for each rank holds them in rank order, and nothing else. What only
/// the root sends or receives is ignored elsewhere: pass an empty slice.
///
/// ```
/// # use mortise_mpi::prelude::*;
/// # mortise_mpi::run(|mpi| -> mortise_mpi::Result<()> { let world = mpi.world();
/// let own = vec![world.rank(); world.rank() + 1];
/// let counts = world.allgather_one(own.len())?;
/// let mut all = vec![0; counts.iter().sum()];
/// world.allgatherv(&own, (&mut all, &counts))?;
/// assert_eq!(all.last(), Some(&(world.size() - 1)));
/// # Ok(()) }).unwrap();
/// ```
pub trait Collectives<'b>: Launch<'b> {
    /// Ends on no rank before all have called it.
    #[inline]
    fn barrier(&self) -> Result<Self::Launched> {
        Call::new(O::BARRIER, Sent::IN_PLACE, Received::IN_PLACE).transfer(self)
    }

    /// Gives every rank the root's `items`.
    #[inline]
    fn bcast<T: Datatype>(
        &self,
        items: &'b mut [T],
        root: impl Into<Root>,
    ) -> Result<Self::Launched> {
        Call::new(O::BCAST, Sent::IN_PLACE, Received::whole(items)).rooted(root).transfer(self)
    }

    /// Gives the root each rank's `send`.
    fn gather<T: Datatype>(
        &self,
        send: &'b [T],
        receive: &'b mut [T],
        root: impl Into<Root>,
    ) -> Result<Self::Launched> {
        Call::new(O::GATHER, Sent::whole(send), Received::whole(receive))
            .rooted(root)
            .transfer(self)
    }

    /// A gather of blocks that differ in length.
    fn gatherv<T: Datatype>(
        &self,
        send: &'b [T],
        (receive, receive_counts): (&'b mut [T], &[usize]),
        root: impl Into<Root>,
    ) -> Result<Self::Launched> {
        Call::new(O::GATHERV, Sent::whole(send), Received::counted(receive, receive_counts))
            .rooted(root)
            .transfer(self)
    }

    /// Gives each rank its block of the root's `send`.
    fn scatter<T: Datatype>(
        &self,
        send: &'b [T],
        receive: &'b mut [T],
        root: impl Into<Root>,
    ) -> Result<Self::Launched> {
        Call::new(O::SCATTER, Sent::whole(send), Received::whole(receive))
            .rooted(root)
            .transfer(self)
    }

    /// A scatter of blocks that differ in length.
    fn scatterv<T: Datatype>(
        &self,
        (send, send_counts): (&'b [T], &[usize]),
        receive: &'b mut [T],
        root: impl Into<Root>,
    ) -> Result<Self::Launched> {
        Call::new(O::SCATTERV, Sent::counted(send, send_counts), Received::whole(receive))
            .rooted(root)
            .transfer(self)
    }

    /// Gives every rank each rank's `send`.
    fn allgather<T: Datatype>(
        &self,
        send: &'b [T],
        receive: &'b mut [T],
    ) -> Result<Self::Launched> {
        Call::new(O::ALLGATHER, Sent::whole(send), Received::whole(receive)).transfer(self)
    }

    /// An allgather in which each rank has filled its own block of `items`.
    fn allgather_in_place<T: Datatype>(&self, items: &'b mut [T]) -> Result<Self::Launched> {
        Call::new(O::ALLGATHER, Sent::IN_PLACE, Received::whole(items)).transfer(self)
    }

    /// An allgather of blocks that differ in length.
    fn allgatherv<T: Datatype>(
        &self,
        send: &'b [T],
        (receive, receive_counts): (&'b mut [T], &[usize]),
    ) -> Result<Self::Launched> {
        Call::new(O::ALLGATHERV, Sent::whole(send), Received::counted(receive, receive_counts))
            .transfer(self)
    }

    /// Gives each rank its block of every rank's `send`.
    fn alltoall<T: Datatype>(&self, send: &'b [T], receive: &'b mut [T]) -> Result<Self::Launched> {
        Call::new(O::ALLTOALL, Sent::whole(send), Received::whole(receive)).transfer(self)
    }

    /// An alltoall in which the blocks received replace those sent.
    fn alltoall_in_place<T: Datatype>(&self, items: &'b mut [T]) -> Result<Self::Launched> {
        Call::new(O::ALLTOALL, Sent::IN_PLACE, Received::whole(items)).transfer(self)
    }

    /// An alltoall of blocks that differ in length.
    fn alltoallv<T: Datatype>(
        &self,
        (send, send_counts): (&'b [T], &[usize]),
        (receive, receive_counts): (&'b mut [T], &[usize]),
    ) -> Result<Self::Launched> {
        Call::new(
            O::ALLTOALLV,
            Sent::counted(send, send_counts),
            Received::counted(receive, receive_counts),
        )
        .transfer(self)
    }

    /// An alltoall of blocks that lie anywhere, and may differ in type.
    fn alltoallw(
        &self,
        send: impl IntoIterator<Item = Block<'b>>,
        receive: impl IntoIterator<Item = BlockMut<'b>>,
    ) -> Result<Self::Launched> {
        Call::new(O::ALLTOALLW, Sent::blocks(send), Received::blocks(receive)).transfer(self)
    }

    /// Gives the root all ranks' `send`, combined item by item.
    fn reduce<T: Datatype>(
        &self,
        send: &'b [T],
        receive: &'b mut [T],
        op: impl Op<T>,
        root: impl Into<Root>,
    ) -> Result<Self::Launched> {
        Call::new(O::REDUCE, Sent::whole(send), Received::whole(receive))
            .rooted(root)
            .reduce(self, op)
    }

    /// Gives every rank all ranks' `send`, combined item by item.
    #[inline]
    fn allreduce<T: Datatype>(
        &self,
        send: &'b [T],
        receive: &'b mut [T],
        op: impl Op<T>,
    ) -> Result<Self::Launched> {
        Call::new(O::ALLREDUCE, Sent::whole(send), Received::whole(receive)).reduce(self, op)
    }

    /// An allreduce whose result replaces `items`.
    #[inline]
    fn allreduce_in_place<T: Datatype>(
        &self,
        items: &'b mut [T],
        op: impl Op<T>,
    ) -> Result<Self::Launched> {
        Call::new(O::ALLREDUCE, Sent::IN_PLACE, Received::whole(items)).reduce(self, op)
    }

    /// Reduces, and gives each rank one of equal blocks of the result.
    fn reduce_scatter_block<T: Datatype>(
        &self,
        send: &'b [T],
        receive: &'b mut [T],
        op: impl Op<T>,
    ) -> Result<Self::Launched> {
        Call::new(O::REDUCE_SCATTER_BLOCK, Sent::whole(send), Received::whole(receive))
            .reduce(self, op)
    }

    /// Reduces, and gives each rank as many items of the result as its count says.
    fn reduce_scatter<T: Datatype>(
        &self,
        (send, send_counts): (&'b [T], &[usize]),
        receive: &'b mut [T],
        op: impl Op<T>,
    ) -> Result<Self::Launched> {
        Call::new(O::REDUCE_SCATTER, Sent::counted(send, send_counts), Received::whole(receive))
            .reduce(self, op)
    }

    /// Gives each rank the reduction over the ranks up to and with itself.
    fn scan<T: Datatype>(
        &self,
        send: &'b [T],
        receive: &'b mut [T],
        op: impl Op<T>,
    ) -> Result<Self::Launched> {
        Call::new(O::SCAN, Sent::whole(send), Received::whole(receive)).reduce(self, op)
    }

    /// Gives each rank the reduction over the ranks before it. Rank 0's `receive` stays as it is.
    fn exscan<T: Datatype>(
        &self,
        send: &'b [T],
        receive: &'b mut [T],
        op: impl Op<T>,
    ) -> Result<Self::Launched> {
        Call::new(O::EXSCAN, Sent::whole(send), Received::whole(receive)).reduce(self, op)
    }

    /// Sends `send` to each destination of the topology, and receives a block from each source. In a
    /// [`Grid`](crate::Grid) both are, axis by axis, the rank below and the one above.
    fn neighbor_allgather<T: Datatype>(
        &self,
        send: &'b [T],
        receive: &'b mut [T],
    ) -> Result<Self::Launched> {
        Call::new(O::NEIGHBOR_ALLGATHER, Sent::whole(send), Received::whole(receive)).transfer(self)
    }

    /// A neighbourhood allgather of blocks that differ in length.
    fn neighbor_allgatherv<T: Datatype>(
        &self,
        send: &'b [T],
        (receive, receive_counts): (&'b mut [T], &[usize]),
    ) -> Result<Self::Launched> {
        Call::new(
            O::NEIGHBOR_ALLGATHERV,
            Sent::whole(send),
            Received::counted(receive, receive_counts),
        )
        .transfer(self)
    }

    /// Sends a block to each destination of the topology, and receives one from each source.
    fn neighbor_alltoall<T: Datatype>(
        &self,
        send: &'b [T],
        receive: &'b mut [T],
    ) -> Result<Self::Launched> {
        Call::new(O::NEIGHBOR_ALLTOALL, Sent::whole(send), Received::whole(receive)).transfer(self)
    }

    /// A neighbourhood alltoall of blocks that differ in length.
    fn neighbor_alltoallv<T: Datatype>(
        &self,
        (send, send_counts): (&'b [T], &[usize]),
        (receive, receive_counts): (&'b mut [T], &[usize]),
    ) -> Result<Self::Launched> {
        Call::new(
            O::NEIGHBOR_ALLTOALLV,
            Sent::counted(send, send_counts),
            Received::counted(receive, receive_counts),
        )
        .transfer(self)
    }

    /// A neighbourhood alltoall of blocks that lie anywhere, and may differ in type.
    fn neighbor_alltoallw(
        &self,
        send: impl IntoIterator<Item = Block<'b>>,
        receive: impl IntoIterator<Item = BlockMut<'b>>,
    ) -> Result<Self::Launched> {
        Call::new(O::NEIGHBOR_ALLTOALLW, Sent::blocks(send), Received::blocks(receive))
            .transfer(self)
    }
}

impl Collectives<'_> for Comm<'_> {}

impl<'s> Collectives<'s> for Scope<'s, '_> {}

/// Blocking collectives of one item, which return their result.
impl Comm<'_> {
    /// The root's `item`.
    pub fn bcast_one<T: Datatype>(&self, mut item: T, root: impl Into<Root>) -> Result<T> {
        self.bcast(slice::from_mut(&mut item), root).map(|()| item)
    }

    /// Every rank's `item`.
    pub fn allgather_one<T: Datatype>(&self, item: T) -> Result<Vec<T>> {
        let mut all = vec![zeroed(); self.raw.with(|comm| comm.targets().len())];
        self.allgather(&[item], &mut all).map(|()| all)
    }

    /// All ranks' `item`, combined.
    #[inline]
    pub fn allreduce_one<T: Datatype>(&self, item: T, op: impl Op<T>) -> Result<T> {
        let mut result = item;
        self.allreduce(&[item], slice::from_mut(&mut result), op).map(|()| result)
    }
}

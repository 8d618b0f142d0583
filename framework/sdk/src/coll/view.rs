//! The arguments of each collective as an algorithm sees them: safe views of a call's buffers.
//!
//! What the standard ignores on a rank does not exist there. `MPI_IN_PLACE` is resolved: the
//! buffer that it stood for views the data inside the other one, and copying that does nothing.
//!
//! Invariant: `Parts<'a>` holds a call whose buffers and operation live for `'a`, and whose
//! receiving side is writable. It is made only in `View::from_call`, whose caller promises that.

use std::marker::PhantomData;

use mortise_abi::coll::{Call, Neighbor, Operation, Root, Side};
use mortise_abi::{Host, Reduction};
use mortise_plugin::Result;

use super::{Blocks, BlocksMut, Buf, BufMut};

/// Keeps [`View`] to the SDK's own types, since the host trusts the call that a view makes.
pub trait Sealed {}

/// The arguments of one or more operations. No other crate can implement it:
///
/// ```compile_fail,E0277
/// # use mortise_sdk::coll::{Call, Operation, View};
/// struct Forged;
/// impl<'a> View<'a> for Forged {
///     const OPERATIONS: &'static [Operation] = &[];
///     unsafe fn from_call(_: &'a Call<'a>) -> Option<Self> { None }
///     fn into_call(self, _: Operation) -> Call<'a> { loop {} }
/// }
/// ```
pub trait View<'a>: Sized + Sealed {
    /// Those operations.
    const OPERATIONS: &'static [Operation];

    /// # Safety
    /// All that `call` points to lives for `'a`, and its receiving side is writable.
    #[doc(hidden)]
    unsafe fn from_call(call: &'a Call<'a>) -> Option<Self>;

    #[doc(hidden)]
    fn into_call(self, operation: Operation) -> Call<'a>;
}

/// The operation of a reduction, with the type that it works on.
///
/// ```
/// use mortise_sdk::Result;
/// use mortise_sdk::coll::{Allreduce, Coll};
///
/// async fn scan<'a>(cx: Coll<'a>, Allreduce { send, receive, op }: Allreduce<'a>) -> Result<()> {
///     cx.copy(send, receive)?;
///     if cx.rank() > 0 {
///         let lower = cx.scratch(send.len())?;
///         cx.receive(lower, cx.rank() - 1).await?;
///         cx.reduce(op, lower, receive, receive).await?;
///     }
///     if cx.rank() + 1 < cx.size() {
///         cx.send(receive, cx.rank() + 1).await?;
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Op<'a> {
    reduction: Reduction,
    lives: PhantomData<&'a ()>,
}

impl Op<'static> {
    /// A predefined operation on a predefined type, such as `("MPI_MAX", "MPI_INT64_T")`.
    pub fn predefined(host: &Host, operation: &str, datatype: &str) -> Result<Self> {
        Ok(Self { reduction: host.reduction(operation, datatype)?, lives: PhantomData })
    }
}

impl<'a> Op<'a> {
    /// # Safety
    /// The operation of `call` lives for `'a`.
    #[inline(always)]
    pub(super) unsafe fn of(call: &Call<'a>) -> Self {
        Self { reduction: call.reduction, lives: PhantomData }
    }
}

impl std::ops::Deref for Op<'_> {
    type Target = Reduction;

    #[inline]
    fn deref(&self) -> &Reduction {
        &self.reduction
    }
}

/// The parts of a call, under the contract of [`View::from_call`].
struct Parts<'a>(&'a Call<'a>);

impl<'a> Parts<'a> {
    #[inline(always)]
    fn sent_blocks(&self) -> Option<Blocks<'a>> {
        // SAFETY: the contract of `from_call`.
        self.0.send.is_present().then(|| unsafe { Blocks::from_raw(self.0.send) })
    }

    #[inline(always)]
    fn received_blocks(&self) -> Option<BlocksMut<'a>> {
        // SAFETY: the contract of `from_call`.
        self.0.receive.is_present().then(|| unsafe { Blocks::from_raw(self.0.receive) })
    }

    #[inline(always)]
    fn sent(&self) -> Option<Buf<'a>> {
        let whole = self.0.send.is_present().then(|| self.0.send.whole())??;
        // SAFETY: the contract of `from_call`.
        Some(unsafe { Buf::from_raw(whole) })
    }

    #[inline(always)]
    fn received(&self) -> Option<BufMut<'a>> {
        let whole = self.0.receive.is_present().then(|| self.0.receive.whole())??;
        // SAFETY: the contract of `from_call`.
        Some(unsafe { Buf::from_raw(whole) })
    }

    #[inline]
    fn root(&self) -> Option<usize> {
        match self.0.root {
            Root::Rank(root) => Some(root as usize),
            _ => None,
        }
    }

    #[inline(always)]
    fn op(&self) -> Op<'a> {
        // SAFETY: the contract of `from_call`.
        unsafe { Op::of(self.0) }
    }
}

fn blocks_or_absent<A>(blocks: Option<Blocks<'_, A>>) -> Side<'_> {
    blocks.map_or(Side::ABSENT, |blocks| blocks.raw())
}

/// Implements [`View`] from two safe conversions: out of [`Parts`], and back into a call.
macro_rules! view {
    (
        $view:ty, [$($operation:ident),*],
        |$parts:ident| $from_call:expr,
        |$this:ident, $which:ident| $into_call:expr $(,)?
    ) => {
        #[allow(clippy::extra_unused_lifetimes)]
        impl<'a> Sealed for $view {}

        impl<'a> View<'a> for $view {
            const OPERATIONS: &'static [Operation] = &[$(Operation::$operation),*];

            #[inline(always)]
            unsafe fn from_call(call: &'a Call<'a>) -> Option<Self> {
                let $parts = Parts(call);
                if !matches!(call.operation, $(Operation::$operation)|*) {
                    return None;
                }
                Some($from_call)
            }

            #[inline]
            fn into_call(self, $which: Operation) -> Call<'a> {
                let $this = self;
                $into_call
            }
        }
    };
}

/// Fits every call, for a function that takes the real view later, or never.
#[derive(Clone, Copy, Debug)]
pub struct AnyCall<'a>(&'a Call<'a>);

impl<'a> AnyCall<'a> {
    /// The call's operation, if it is a reduction. To reduce with that of any other call is an error.
    #[inline(always)]
    pub fn op(&self) -> Op<'a> {
        Parts(self.0).op()
    }
}

impl Sealed for AnyCall<'_> {}

impl<'a> View<'a> for AnyCall<'a> {
    const OPERATIONS: &'static [Operation] = Operation::ALL;

    #[inline(always)]
    unsafe fn from_call(call: &'a Call<'a>) -> Option<Self> {
        Some(Self(call))
    }

    fn into_call(self, operation: Operation) -> Call<'a> {
        assert!(operation == self.0.operation, "these are not the arguments of {operation}");
        self.0.clone()
    }
}

/// The buffers of any call, to look at or to replace for a nested one. A bcast's data is `receive`.
#[derive(Clone, Copy, Debug)]
pub struct Sides<'a> {
    pub send: Option<Blocks<'a>>,
    pub receive: Option<BlocksMut<'a>>,
    /// Whether the two overlap as `MPI_IN_PLACE` makes them.
    pub in_place: bool,
    call: &'a Call<'a>,
}

impl Sealed for Sides<'_> {}

impl<'a> View<'a> for Sides<'a> {
    const OPERATIONS: &'static [Operation] = Operation::ALL;

    unsafe fn from_call(call: &'a Call<'a>) -> Option<Self> {
        let (send, receive) = (Parts(call).sent_blocks(), Parts(call).received_blocks());
        Some(Self { send, receive, in_place: call.in_place, call })
    }

    fn into_call(self, operation: Operation) -> Call<'a> {
        let mut call = AnyCall(self.call).into_call(operation);
        (call.send, call.receive) = (blocks_or_absent(self.send), blocks_or_absent(self.receive));
        call.overlapping(self.in_place)
    }
}

fn single<A>(data: Buf<'_, A>) -> Side<'_> {
    Side::single(*data.raw())
}

fn single_or_absent<A>(data: Option<Buf<'_, A>>) -> Side<'_> {
    data.map_or(Side::ABSENT, single)
}

fn root_rank(root: usize) -> Root {
    Root::Rank(root as u32)
}

/// A barrier has no arguments.
#[derive(Clone, Copy, Debug)]
pub struct Barrier;

view!(Barrier, [BARRIER], |_call| Barrier, |_view, operation| {
    Call::new(operation, Side::ABSENT, Side::ABSENT)
});

/// The arguments of a broadcast.
#[derive(Clone, Copy, Debug)]
pub struct Bcast<'a> {
    /// The root's may lie in read-only memory: never write it there.
    pub data: BufMut<'a>,
    pub root: usize,
}

view!(
    Bcast<'a>,
    [BCAST],
    |call| Bcast { data: call.received()?, root: call.root()? },
    |view, operation| Call::new(operation, Side::ABSENT, single(view.data))
        .rooted(root_rank(view.root)),
);

/// The arguments of gather and gatherv.
#[derive(Clone, Copy, Debug)]
pub struct Gather<'a> {
    pub send: Buf<'a>,
    /// Only the root has it.
    pub receive: Option<BlocksMut<'a>>,
    pub root: usize,
}

view!(
    Gather<'a>,
    [GATHER, GATHERV],
    |call| Gather { send: call.sent()?, receive: call.received_blocks(), root: call.root()? },
    |view, operation| {
        Call::new(operation, single(view.send), blocks_or_absent(view.receive))
            .rooted(root_rank(view.root))
    },
);

/// The arguments of scatter and scatterv.
#[derive(Clone, Copy, Debug)]
pub struct Scatter<'a> {
    /// Only the root has it.
    pub send: Option<Blocks<'a>>,
    /// In place it is the root's own block of `send`: write it only through `Coll::copy` there.
    pub receive: BufMut<'a>,
    pub root: usize,
}

view!(
    Scatter<'a>,
    [SCATTER, SCATTERV],
    |call| Scatter { send: call.sent_blocks(), receive: call.received()?, root: call.root()? },
    |view, operation| {
        Call::new(operation, blocks_or_absent(view.send), single(view.receive))
            .rooted(root_rank(view.root))
    },
);

/// The arguments of allgather and allgatherv.
#[derive(Clone, Copy, Debug)]
pub struct Allgather<'a> {
    pub send: Buf<'a>,
    pub receive: BlocksMut<'a>,
}

view!(
    Allgather<'a>,
    [ALLGATHER, ALLGATHERV],
    |call| Allgather { send: call.sent()?, receive: call.received_blocks()? },
    |view, operation| Call::new(operation, single(view.send), view.receive.raw()),
);

/// The arguments of alltoall, alltoallv and alltoallw.
#[derive(Clone, Copy, Debug)]
pub struct Alltoall<'a> {
    pub send: Blocks<'a>,
    pub receive: BlocksMut<'a>,
    /// The two are the same blocks, on every rank.
    pub in_place: bool,
}

view!(
    Alltoall<'a>,
    [ALLTOALL, ALLTOALLV, ALLTOALLW],
    |call| Alltoall {
        send: call.sent_blocks()?,
        receive: call.received_blocks()?,
        in_place: call.0.in_place
    },
    |view, operation| {
        Call::new(operation, view.send.raw(), view.receive.raw()).overlapping(view.in_place)
    },
);

/// The arguments of a reduction to one rank.
#[derive(Clone, Copy, Debug)]
pub struct Reduce<'a> {
    pub send: Buf<'a>,
    /// Only the root has it. It may be the same data as `send`.
    pub receive: Option<BufMut<'a>>,
    pub op: Op<'a>,
    pub root: usize,
}

view!(
    Reduce<'a>,
    [REDUCE],
    |call| {
        Reduce { send: call.sent()?, receive: call.received(), op: call.op(), root: call.root()? }
    },
    |view, operation| {
        let call = Call::new(operation, single(view.send), single_or_absent(view.receive));
        call.reducing(*view.op).rooted(root_rank(view.root))
    },
);

/// The arguments of allreduce and of the inclusive scan.
#[derive(Clone, Copy, Debug)]
pub struct Allreduce<'a> {
    pub send: Buf<'a>,
    /// It may be the same data as `send`.
    pub receive: BufMut<'a>,
    pub op: Op<'a>,
}

view!(
    Allreduce<'a>,
    [ALLREDUCE, SCAN],
    |call| Allreduce { send: call.sent()?, receive: call.received()?, op: call.op() },
    |view, operation| Call::new(operation, single(view.send), single(view.receive))
        .reducing(*view.op),
);

/// The arguments of the exclusive scan.
#[derive(Clone, Copy, Debug)]
pub struct Exscan<'a> {
    pub send: Buf<'a>,
    /// Rank 0 has none. It may be the same data as `send`.
    pub receive: Option<BufMut<'a>>,
    pub op: Op<'a>,
}

view!(
    Exscan<'a>,
    [EXSCAN],
    |call| Exscan { send: call.sent()?, receive: call.received(), op: call.op() },
    |view, operation| Call::new(operation, single(view.send), single_or_absent(view.receive))
        .reducing(*view.op),
);

/// The arguments of reduce_scatter and reduce_scatter_block.
#[derive(Clone, Copy, Debug)]
pub struct ReduceScatter<'a> {
    /// The blocks follow each other, so [`Blocks::whole`] has them all.
    pub send: Blocks<'a>,
    pub receive: BufMut<'a>,
    pub op: Op<'a>,
    /// `receive` is the start of `send`: write it only when that has been read.
    pub in_place: bool,
}

view!(
    ReduceScatter<'a>,
    [REDUCE_SCATTER, REDUCE_SCATTER_BLOCK],
    |call| ReduceScatter {
        send: call.sent_blocks()?,
        receive: call.received()?,
        op: call.op(),
        in_place: call.0.in_place
    },
    |view, operation| {
        let call = Call::new(operation, view.send.raw(), single(view.receive));
        call.reducing(*view.op).overlapping(view.in_place)
    },
);

/// The arguments of the neighbourhood collectives.
#[derive(Clone, Copy, Debug)]
pub struct Neighborhood<'a> {
    /// One block for all destinations in an allgather; else one for each.
    pub send: Blocks<'a>,
    /// One block for each source.
    pub receive: BlocksMut<'a>,
    call: &'a Call<'a>,
}

impl<'a> Neighborhood<'a> {
    /// Whom this rank receives from.
    pub fn sources(&self) -> &'a [Neighbor] {
        self.call.neighbors().0
    }

    /// Whom this rank sends to.
    pub fn destinations(&self) -> &'a [Neighbor] {
        self.call.neighbors().1
    }
}

view!(
    Neighborhood<'a>,
    [
        NEIGHBOR_ALLGATHER,
        NEIGHBOR_ALLGATHERV,
        NEIGHBOR_ALLTOALL,
        NEIGHBOR_ALLTOALLV,
        NEIGHBOR_ALLTOALLW
    ],
    |call| {
        Neighborhood { send: call.sent_blocks()?, receive: call.received_blocks()?, call: call.0 }
    },
    |view, operation| {
        let mut call = view.call.clone();
        (call.operation, call.send, call.receive) =
            (operation, view.send.raw(), view.receive.raw());
        call
    },
);

/// The arguments of any collective on an intercommunicator.
///
/// A side is there where the standard gives it a meaning, and has a block for each remote rank or
/// a single one. A bcast's data is `receive`, at the root too. The `send` of a reduce-scatter has
/// a block for each *local* rank.
#[derive(Clone, Copy, Debug)]
pub struct Inter<'a> {
    pub send: Option<Blocks<'a>>,
    pub receive: Option<BlocksMut<'a>>,
    pub op: Op<'a>,
    pub root: Root,
}

view!(
    Inter<'a>,
    [
        ALLGATHER,
        ALLGATHERV,
        ALLREDUCE,
        ALLTOALL,
        ALLTOALLV,
        ALLTOALLW,
        BARRIER,
        BCAST,
        GATHER,
        GATHERV,
        REDUCE,
        REDUCE_SCATTER,
        REDUCE_SCATTER_BLOCK,
        SCATTER,
        SCATTERV
    ],
    |call| Inter {
        send: call.sent_blocks(),
        receive: call.received_blocks(),
        op: call.op(),
        root: call.0.root
    },
    |view, operation| {
        let call =
            Call::new(operation, blocks_or_absent(view.send), blocks_or_absent(view.receive));
        call.reducing(*view.op).rooted(view.root)
    },
);

//! From a call's bare descriptor to safe views of its buffers.
//!
//! Invariant: `Parts<'a>` holds a call whose buffers and operation live for `'a`, and whose
//! receiving side is writable. It is made only in `View::from_call`, whose caller promises that.

use std::marker::PhantomData;

use mortise_abi::coll::{Call, Operation, Root, Side};

use super::{Blocks, BlocksMut, Buf, BufMut, Op};

/// The arguments of one or more operations.
pub trait View<'a>: Sized {
    /// Those operations.
    const OPERATIONS: &'static [Operation];

    /// # Safety
    /// All that `call` points to lives for `'a`, and its receiving side is writable.
    #[doc(hidden)]
    unsafe fn from_call(call: &'a Call) -> Option<Self>;

    #[doc(hidden)]
    fn into_call(self, operation: Operation) -> Call;
}

/// The parts of a call, under the contract of [`View::from_call`].
pub(super) struct Parts<'a>(&'a Call);

impl<'a> Parts<'a> {
    /// # Safety
    /// As for [`View::from_call`].
    #[inline(always)]
    pub unsafe fn new(call: &'a Call) -> Self {
        Self(call)
    }

    #[inline(always)]
    pub fn raw(&self) -> &'a Call {
        self.0
    }

    #[inline(always)]
    pub fn sent_blocks(&self) -> Option<Blocks<'a>> {
        // SAFETY: the contract of `from_call`.
        self.0.send.is_present().then(|| unsafe { Blocks::from_raw(self.0.send) })
    }

    #[inline(always)]
    pub fn received_blocks(&self) -> Option<BlocksMut<'a>> {
        // SAFETY: the contract of `from_call`.
        self.0.receive.is_present().then(|| unsafe { Blocks::from_raw(self.0.receive) })
    }

    #[inline(always)]
    pub fn sent(&self) -> Option<Buf<'a>> {
        self.sent_blocks()?.whole()
    }

    #[inline(always)]
    pub fn received(&self) -> Option<BufMut<'a>> {
        self.received_blocks()?.whole()
    }

    #[inline]
    pub fn root(&self) -> Option<usize> {
        match self.0.root {
            Root::Rank(root) => Some(root as usize),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn op(&self) -> Op<'a> {
        Op { reduction: self.0.reduction, lives: PhantomData }
    }
}

pub(super) fn many_if<A>(blocks: Option<Blocks<'_, A>>) -> Side {
    blocks.map_or(Side::ABSENT, |blocks| blocks.raw())
}

/// Implements [`View`] from two safe conversions: out of [`Parts`], and back into a call.
macro_rules! view {
    (
        $view:ty, [$($operation:ident),*],
        |$parts:ident| $from_call:expr,
        |$this:ident, $which:ident| $into_call:expr $(,)?
    ) => {
        impl<'a> View<'a> for $view {
            const OPERATIONS: &'static [Operation] = &[$(Operation::$operation),*];

            #[inline(always)]
            unsafe fn from_call(call: &'a Call) -> Option<Self> {
                // SAFETY: the same contract.
                let $parts = unsafe { Parts::new(call) };
                if !matches!(call.operation, $(Operation::$operation)|*) {
                    return None;
                }
                Some($from_call)
            }

            #[inline]
            fn into_call(self, $which: Operation) -> Call {
                let $this = self;
                $into_call
            }
        }
    };
}
pub(super) use view;

/// Fits every call, for a function that takes the real view later, or never.
#[derive(Clone, Copy, Debug)]
pub struct AnyCall<'a>(&'a Call);

impl<'a> View<'a> for AnyCall<'a> {
    const OPERATIONS: &'static [Operation] = Operation::ALL;

    #[inline(always)]
    unsafe fn from_call(call: &'a Call) -> Option<Self> {
        Some(Self(call))
    }

    fn into_call(self, operation: Operation) -> Call {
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
    call: &'a Call,
}

impl<'a> View<'a> for Sides<'a> {
    const OPERATIONS: &'static [Operation] = Operation::ALL;

    unsafe fn from_call(call: &'a Call) -> Option<Self> {
        let (send, receive) = (Parts(call).sent_blocks(), Parts(call).received_blocks());
        Some(Self { send, receive, in_place: call.in_place, call })
    }

    fn into_call(self, operation: Operation) -> Call {
        let mut call = AnyCall(self.call).into_call(operation);
        (call.send, call.receive) = (many_if(self.send), many_if(self.receive));
        call.overlapping(self.in_place)
    }
}

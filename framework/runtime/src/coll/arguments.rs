//! A collective's arguments as a program gives them.

use mortise_abi::Class;
use mortise_abi::coll::{Neighbor, Operation, Root};
use mortise_plugin::Result;

use crate::{Comm, Data, Op, PROC_NULL, ROOT};

/// What a rank sends, or what it receives.
#[derive(Clone, Default)]
pub enum Arg<'a> {
    /// The standard ignores it on this rank.
    #[default]
    Absent,
    InPlace,
    One(Data<'a>),
    /// The first of equal blocks: one for each rank that this one talks to, or for each neighbour.
    /// In a reduce-scatter, one for each local rank.
    Equal(Data<'a>),
    /// A block for each, as in the `v` and `w` forms.
    Listed(Vec<Data<'a>>),
    /// All the data of a reduce-scatter, and how many items of it go to each rank.
    Cut(Data<'a>, Vec<usize>),
}

/// One collective call.
///
/// A bcast's data is `receive`, at the root too. A reduce-scatter in place is given the receive
/// buffer on both sides. The `send` of a neighbourhood allgather is `One`.
pub struct Collective<'a> {
    pub operation: Operation,
    pub send: Arg<'a>,
    pub receive: Arg<'a>,
    pub root: Root,
    pub op: Option<&'a Op>,
    /// The sources and the destinations of a neighbourhood collective.
    pub neighbors: Option<(&'a [Neighbor], &'a [Neighbor])>,
}

impl<'a> Collective<'a> {
    /// A call with no root and no reduction.
    #[inline(always)]
    pub fn new(operation: Operation, send: Arg<'a>, receive: Arg<'a>) -> Self {
        Self { operation, send, receive, root: Root::None, op: None, neighbors: None }
    }

    /// A barrier.
    #[inline(always)]
    pub fn barrier() -> Self {
        Self::new(Operation::BARRIER, Arg::Absent, Arg::Absent)
    }

    /// The call with a root, from [`Comm::root`].
    #[must_use]
    #[inline(always)]
    pub fn rooted(self, root: Root) -> Self {
        Self { root, ..self }
    }

    /// The call with a reduction.
    #[must_use]
    #[inline(always)]
    pub fn reducing(self, op: &'a Op) -> Self {
        Self { op: Some(op), ..self }
    }
}

impl Comm {
    /// Checks the `root` argument of a collective.
    #[inline]
    pub fn root(&self, root: i32) -> Result<Root> {
        match root {
            _ if (root as usize) < self.targets().len() => Ok(Root::Rank(root as u32)),
            ROOT if self.is_inter() => Ok(Root::Here),
            PROC_NULL if self.is_inter() => Ok(Root::Beside),
            _ => Err(self.bad_rank(Class::ROOT, "root", root)),
        }
    }

    /// Whether the arguments that only the root needs mean anything here.
    #[inline]
    pub fn is_root(&self, root: Root) -> bool {
        root == Root::Here || (!self.is_inter() && root == Root::Rank(self.rank()))
    }

    /// Whether the arguments for what goes to the root, or comes from it, mean anything here.
    #[inline]
    pub fn talks_to_root(&self, root: Root) -> bool {
        matches!(root, Root::Rank(_))
    }
}

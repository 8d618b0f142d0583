//! A collective's arguments as a program gives them.

use mortise_abi::Class;
use mortise_abi::coll::{Neighbor, Operation, Root};
use mortise_plugin::Result;

use crate::objects::{Comm, Data, Op};
use crate::{PROC_NULL, ROOT};

/// What a rank sends, or what it receives.
#[derive(Clone, Copy, Default)]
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
    Listed(&'a [Data<'a>]),
    /// All the data of a reduce-scatter, and how many items of it go to each rank.
    Cut(Data<'a>, &'a [usize]),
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

    /// The roles of the sending and of the receiving side of a call. A reduce-scatter sends a
    /// block for each local rank.
    #[inline(always)]
    pub fn roles(&self, operation: Operation, root: Root) -> Result<[Role; 2]> {
        use Operation as O;
        use Role::{Each, Ignored, Single};
        let each = Each(self.targets().len());
        let at_root = |role| if self.is_root(root) { role } else { Ignored };
        let own = if self.talks_to_root(root) { Single } else { Ignored };
        Ok(match operation {
            O::BARRIER => [Ignored, Ignored],
            O::BCAST => [Ignored, if root == Root::Beside { Ignored } else { Single }],
            O::GATHER | O::GATHERV => [own, at_root(each)],
            O::SCATTER | O::SCATTERV => [at_root(each), own],
            O::ALLGATHER | O::ALLGATHERV => [Single, each],
            O::ALLTOALL | O::ALLTOALLV | O::ALLTOALLW => [each, each],
            O::REDUCE => [own, at_root(Single)],
            O::ALLREDUCE => [Single, Single],
            O::SCAN | O::EXSCAN => self.require_intra().map(|()| [Single, Single])?,
            O::REDUCE_SCATTER | O::REDUCE_SCATTER_BLOCK => [Each(self.size() as usize), Single],
            O::NEIGHBOR_ALLGATHER | O::NEIGHBOR_ALLGATHERV => {
                [Single, Each(self.neighbors()?.0.len())]
            }
            _ => {
                let (sources, destinations) = self.neighbors()?;
                [Each(destinations.len()), Each(sources.len())]
            }
        })
    }

    /// The sources and the destinations of its neighbourhood collectives.
    pub fn neighbors(&self) -> Result<(&[Neighbor], &[Neighbor])> {
        let topology = self.topology().ok_or_else(|| Class::TOPOLOGY.error("comm has no topology"));
        Ok(topology?.neighbors())
    }
}

/// What a side holds on this rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The standard ignores it.
    Ignored,
    /// One block.
    Single,
    /// A block for each of that many ranks.
    Each(usize),
}

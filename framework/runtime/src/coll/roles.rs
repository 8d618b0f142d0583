//! Which of a collective's arguments mean anything on this rank.

#![forbid(unsafe_code)]

use mortise_abi::Class;
use mortise_abi::coll::{Neighbor, Operation, Root};
use mortise_plugin::Result;

use crate::Comm;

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

impl Comm {
    /// The roles of the sending and of the receiving side of a call. A reduce-scatter sends a
    /// block for each local rank.
    #[inline]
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

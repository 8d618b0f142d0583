//! How one rank names the root and its neighbours in a call.

use mortise_abi::coll::{Neighbor, Operation, Root};

use crate::Among;
use crate::reference::Reference;

pub(crate) fn root(reference: &Reference<'_>, rank: usize) -> Root {
    use Operation as O;
    let (case, (_, peers)) = (reference.case, reference.groups(rank));
    match case.operation {
        O::BCAST | O::GATHER | O::GATHERV | O::REDUCE | O::SCATTER | O::SCATTERV => {}
        _ => return Root::None,
    }
    match case.root {
        root if peers.contains(&root) => Root::Rank((root - peers.start) as u32),
        root if root == rank => Root::Here,
        _ => Root::Beside,
    }
}

/// A grid's edges are told apart by their direction, and a graph's by their order.
pub(crate) fn neighbors(reference: &Reference<'_>, rank: usize) -> (Vec<Neighbor>, Vec<Neighbor>) {
    let is_grid = matches!(reference.case.among, Among::Grid(_));
    let neighbor = |edge: Option<(usize, usize)>| match edge {
        Some((rank, place)) => {
            Neighbor { rank: rank as i32, tag: if is_grid { place as u32 } else { 0 } }
        }
        None => Neighbor { rank: mortise_runtime::PROC_NULL, tag: 0 },
    };
    let destinations = (0..).zip(&reference.destinations[rank]);
    (
        reference.sources[rank].iter().copied().map(neighbor).collect(),
        destinations.map(|(place, rank)| neighbor(rank.map(|rank| (rank, place)))).collect(),
    )
}

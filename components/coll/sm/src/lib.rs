//! coll/sm: collectives that work directly in shared memory.
//!
//! All teams of a node share one pool (`pools`). A call (`algorithms`) posts pieces of its data there
//! and takes those of others (`link`), flat or along the node's `levels`.

#![deny(unsafe_code)]

mod algorithms;
mod levels;
#[allow(unsafe_code)]
mod link;
mod params;
mod parking;
#[allow(unsafe_code)]
mod pools;
#[allow(unsafe_code)]
mod single_copy;
mod team;

use std::cell::OnceCell;
use std::rc::Rc;

use mortise_sdk::coll::{
    self, Algorithm, Attached, CallShape, Coll, Collectives, Operation, TeamShape,
};
use mortise_sdk::{Error, Host, Result, algorithm, component};

use algorithms::round::{Served, later};
use algorithms::{barrier, bcast, blocks, neighbors, reduction, scan};
use levels::LevelCache;
use params::SmParams;
use pools::Pools;
use team::Team;

component! {
    /// Runs collectives directly in the shared memory of one node.
    coll, "sm", priority = 50, open = open
}

struct Sm {
    host: Host,
    params: SmParams,
    pools: Rc<Pools>,
    levels: LevelCache,
}

fn open(host: &Host, params: SmParams) -> Result<Sm> {
    let levels = LevelCache::new(params.distances()?, params.tree_radix);
    Ok(Sm { host: host.clone(), params, pools: host.common(), levels })
}

/// `None` if the node has no memory for a pool.
#[inline(always)]
fn team_of<'a>(sm: &'a Attached<Sm>, cx: Coll<'a>) -> Option<&'a Team> {
    sm.state.get_or_init(|| Team::new(&sm.component, cx)).as_ref()
}

/// An algorithm that begins with a first round or, after `async`, is an `async fn` from the start.
macro_rules! served {
    ($operation:ident, $name:literal, $view:ident, async $run:path) => {
        served!($operation, $name, |round| later::<coll::$view>(round.link, $run))
    };
    ($operation:ident, $name:literal, $view:ident, $run:path) => {
        served!($operation, $name, |round| {
            let call: coll::$view = round.link.cx.view()?;
            $run(round, &call)
        })
    };
    ($operation:ident, $name:literal, $first_round:expr) => {
        algorithm!($operation, $name, with |sm, cx, _: coll::AnyCall| {
            Served::new(cx, team_of(sm, cx), #[inline(always)] $first_round)
        })
    };
}

/// The same code for another operation, or under another name.
const fn also(
    mut algorithm: Algorithm<Sm>,
    operation: Operation,
    name: &'static str,
) -> Algorithm<Sm> {
    (algorithm.operation, algorithm.name) = (operation, name);
    algorithm
}

const ALLGATHER: Algorithm<Sm> = served!(ALLGATHER, "auto", Allgather, blocks::allgather);
const ALLTOALL: Algorithm<Sm> = served!(ALLTOALL, "auto", Alltoall, blocks::alltoall);
const GATHER: Algorithm<Sm> = served!(GATHER, "flat", Gather, blocks::gather);
const SCATTER: Algorithm<Sm> = served!(SCATTER, "flat", Scatter, blocks::scatter);
const REDUCE_SCATTER: Algorithm<Sm> =
    served!(REDUCE_SCATTER, "flat", ReduceScatter, reduction::scatter);
const NEIGHBOR_ALLGATHER: Algorithm<Sm> =
    served!(NEIGHBOR_ALLGATHER, "flat", Neighborhood, neighbors::allgather);
const NEIGHBOR_ALLTOALL: Algorithm<Sm> =
    served!(NEIGHBOR_ALLTOALL, "flat", Neighborhood, neighbors::alltoall);

impl Collectives for Sm {
    type State = OnceCell<Option<Team>>;

    /// Each operation's first algorithm is the only one that runs unless the user names another.
    const ALGORITHMS: &[Algorithm<Self>] = &[
        served!(BARRIER, "auto", Barrier, barrier::auto),
        served!(BARRIER, "flat", Barrier, barrier::flat),
        served!(BARRIER, "tree", Barrier, async barrier::tree),
        served!(BCAST, "auto", Bcast, bcast::auto),
        served!(BCAST, "flat", Bcast, bcast::flat),
        served!(BCAST, "tree", Bcast, async bcast::tree),
        served!(REDUCE, "auto", Reduce, reduction::auto),
        served!(REDUCE, "flat", Reduce, async reduction::flat),
        served!(REDUCE, "tree", Reduce, async reduction::tree),
        served!(REDUCE, "sliced", Reduce, async reduction::sliced),
        served!(ALLREDUCE, "auto", Allreduce, reduction::auto),
        served!(ALLREDUCE, "flat", Allreduce, async reduction::flat),
        served!(ALLREDUCE, "tree", Allreduce, async reduction::tree),
        served!(ALLREDUCE, "sliced", Allreduce, async reduction::sliced),
        served!(SCAN, "auto", Allreduce, scan::auto),
        served!(SCAN, "chain", Allreduce, async scan::chain),
        served!(SCAN, "doubling", Allreduce, async scan::doubling),
        served!(EXSCAN, "auto", Exscan, scan::auto),
        served!(EXSCAN, "chain", Exscan, async scan::chain),
        served!(EXSCAN, "doubling", Exscan, async scan::doubling),
        REDUCE_SCATTER,
        also(REDUCE_SCATTER, Operation::REDUCE_SCATTER_BLOCK, "flat"),
        ALLGATHER,
        also(ALLGATHER, Operation::ALLGATHER, "flat"),
        also(ALLGATHER, Operation::ALLGATHERV, "flat"),
        ALLTOALL,
        also(ALLTOALL, Operation::ALLTOALL, "flat"),
        also(ALLTOALL, Operation::ALLTOALLV, "flat"),
        also(ALLTOALL, Operation::ALLTOALLW, "flat"),
        GATHER,
        also(GATHER, Operation::GATHERV, "flat"),
        SCATTER,
        also(SCATTER, Operation::SCATTERV, "flat"),
        NEIGHBOR_ALLGATHER,
        also(NEIGHBOR_ALLGATHER, Operation::NEIGHBOR_ALLGATHERV, "flat"),
        NEIGHBOR_ALLTOALL,
        also(NEIGHBOR_ALLTOALL, Operation::NEIGHBOR_ALLTOALLV, "flat"),
        also(NEIGHBOR_ALLTOALL, Operation::NEIGHBOR_ALLTOALLW, "flat"),
    ];

    fn serves(&self, team: &TeamShape) -> Result<()> {
        let reason = match team {
            TeamShape { remote_size: 1.., .. } => "this is an intercommunicator",
            TeamShape { size: ..2, .. } => "there is only one rank",
            TeamShape { shares_memory: false, .. } => "the ranks do not all share memory",
            _ => return Ok(()),
        };
        Err(Error::declined(reason))
    }

    fn accepts(&self, _: &Algorithm<Self>, _: &TeamShape, call: &CallShape) -> Result<()> {
        match call.item > self.params.slot() {
            true => Err(Error::declined("one item is larger than a slot")),
            false => Ok(()),
        }
    }
}

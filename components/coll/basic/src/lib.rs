//! coll/basic: the fallback, which can run every collective on every communicator.

#![forbid(unsafe_code)]

use mortise_algorithms::inter::LocalGroup;
use mortise_algorithms::{
    allgather, allreduce, alltoall, barrier, bcast, exscan, gather, neighbor, reduce,
    reduce_scatter, scan, scatter, with_leaders,
};
use mortise_sdk::coll::{Algorithm, CallShape, Collectives, Knobs, TeamShape};
use mortise_sdk::{Error, Host, Result, algorithm, component};

component! {
    /// Every collective, for any communicator and any operation.
    coll, "basic", priority = 10, open = |_: &Host, ()| Ok(Basic)
}

struct Basic;

impl Collectives for Basic {
    type State = LocalGroup;

    const DEFAULT_RULES: &str = include_str!("../../../../etc/coll-basic.toml");

    const ALGORITHMS: &[Algorithm<Self>] = &with_leaders![
        algorithm!(ALLGATHER, "bruck", allgather::bruck).takes(Knobs::RADIX.and(Knobs::FANOUT)),
        algorithm!(ALLGATHER, "ring", allgather::ring),
        algorithm!(ALLGATHERV, "bruck", allgather::bruck).takes(Knobs::RADIX.and(Knobs::FANOUT)),
        algorithm!(ALLGATHERV, "ring", allgather::ring),
        algorithm!(ALLREDUCE, "recursive_doubling", allreduce::recursive_doubling),
        algorithm!(ALLREDUCE, "rabenseifner", allreduce::rabenseifner),
        algorithm!(ALLTOALL, "linear_sync", alltoall::linear_sync).takes(Knobs::MAX_REQUESTS),
        algorithm!(ALLTOALLV, "linear_sync", alltoall::linear_sync).takes(Knobs::MAX_REQUESTS),
        algorithm!(ALLTOALLW, "linear_sync", alltoall::linear_sync).takes(Knobs::MAX_REQUESTS),
        algorithm!(BARRIER, "bruck", barrier::bruck),
        algorithm!(BCAST, "binomial", bcast::binomial).takes(Knobs::SEGMENT),
        algorithm!(EXSCAN, "recursive_doubling", exscan::recursive_doubling),
        algorithm!(GATHER, "binomial", gather::binomial),
        algorithm!(GATHER, "linear", gather::linear),
        algorithm!(GATHERV, "linear", gather::linear),
        algorithm!(REDUCE, "binomial", reduce::binomial)
            .takes(Knobs::SEGMENT.and(Knobs::MAX_REQUESTS)),
        algorithm!(REDUCE_SCATTER, "butterfly", reduce_scatter::butterfly),
        algorithm!(REDUCE_SCATTER_BLOCK, "butterfly", reduce_scatter::butterfly),
        algorithm!(SCAN, "recursive_doubling", scan::recursive_doubling),
        algorithm!(SCATTER, "binomial", scatter::binomial),
        algorithm!(SCATTER, "linear", scatter::linear_nb).takes(Knobs::MAX_REQUESTS),
        algorithm!(SCATTERV, "linear", scatter::linear_nb).takes(Knobs::MAX_REQUESTS),
        algorithm!(NEIGHBOR_ALLGATHER, "linear", neighbor::linear),
        algorithm!(NEIGHBOR_ALLGATHERV, "linear", neighbor::linear),
        algorithm!(NEIGHBOR_ALLTOALL, "linear", neighbor::linear),
        algorithm!(NEIGHBOR_ALLTOALLV, "linear", neighbor::linear),
        algorithm!(NEIGHBOR_ALLTOALLW, "linear", neighbor::linear),
    ];

    fn serves(&self, _: &TeamShape) -> Result<()> {
        Ok(())
    }

    fn accepts(&self, algorithm: &Algorithm<Self>, team: &TeamShape, _: &CallShape) -> Result<()> {
        match (algorithm.name == "leaders", team.remote_size > 0) {
            (true, false) => Err(Error::declined("this is not an intercommunicator")),
            (false, true) => Err(Error::declined("this is an intercommunicator")),
            _ => Ok(()),
        }
    }
}

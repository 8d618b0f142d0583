//! coll/tuned: Open MPI's algorithms under its names and numbers, newer ones, and rules to choose
//! among them.

#![forbid(unsafe_code)]

use std::path::PathBuf;

use mortise_algorithms::{
    allgather, allreduce, alltoall, barrier, bcast, exscan, gather, reduce, reduce_scatter, scan,
    scatter,
};
use mortise_sdk::coll::{Algorithm, CallShape, Collectives, Knobs, Needs, TeamShape};
use mortise_sdk::{ByteSize, Error, Host, Params, Result, algorithm, component};

component! {
    /// A choice of point-to-point algorithms for each collective.
    coll, "tuned", priority = 30, open = |_: &Host, params: Tuned| Ok(params)
}

#[derive(Params)]
struct Tuned {
    /// Has no effect: a forced algorithm or a rule file needs no second switch.
    #[param(default = false, level = 6)]
    #[expect(dead_code, reason = "Open MPI's users set it")]
    use_dynamic_rules: bool,
    /// A file of rules that choose algorithms, in Mortise's format or one of Open MPI's.
    #[param(agreed, level = 6)]
    #[expect(dead_code, reason = "the host reads the file")]
    dynamic_rules_filename: Option<PathBuf>,
    /// The most memory that allgather_reduce may take for the vectors of all ranks.
    #[param(default = "256MiB", agreed, level = 6)]
    allgather_reduce_limit: ByteSize,
}

const SEGMENT: Knobs = Knobs::SEGMENT;
const REQUESTS: Knobs = Knobs::MAX_REQUESTS;
const PIPELINE: Knobs = SEGMENT.and(REQUESTS);
/// The fanout stands in for a radix that is not set.
const RADIX: Knobs = Knobs::RADIX.and(Knobs::FANOUT);

impl Collectives for Tuned {
    type State = ();

    const DEFAULT_RULES: &str = include_str!("../../../../etc/coll-tuned.toml");

    const TUNABLE: bool = true;

    // An algorithm's place among those of its operation is its number in Open MPI.
    const ALGORITHMS: &[Algorithm<Self>] = &[
        algorithm!(ALLGATHER, "linear", allgather::linear),
        algorithm!(ALLGATHER, "bruck", allgather::bruck).takes(RADIX),
        algorithm!(ALLGATHER, "recursive_doubling", allgather::recursive_doubling)
            .needs(Needs::POWER_OF_TWO),
        algorithm!(ALLGATHER, "ring", allgather::ring),
        algorithm!(ALLGATHER, "neighbor", allgather::neighbor).needs(Needs::EVEN_RANKS),
        algorithm!(ALLGATHER, "two_proc", allgather::two_proc).needs(Needs::TWO_RANKS),
        algorithm!(ALLGATHER, "sparbit", allgather::sparbit),
        algorithm!(ALLGATHER, "direct-messaging", allgather::direct),
        algorithm!(ALLGATHERV, "default", allgather::linear),
        algorithm!(ALLGATHERV, "bruck", allgather::bruck).takes(RADIX),
        algorithm!(ALLGATHERV, "ring", allgather::ring),
        algorithm!(ALLGATHERV, "neighbor", allgather::neighbor).needs(Needs::EVEN_RANKS),
        algorithm!(ALLGATHERV, "two_proc", allgather::two_proc).needs(Needs::TWO_RANKS),
        algorithm!(ALLGATHERV, "sparbit", allgather::sparbit),
        algorithm!(ALLREDUCE, "basic_linear", allreduce::linear),
        algorithm!(ALLREDUCE, "nonoverlapping", allreduce::nonoverlapping),
        algorithm!(ALLREDUCE, "recursive_doubling", allreduce::recursive_doubling),
        algorithm!(ALLREDUCE, "ring", allreduce::ring).needs(Needs::COMMUTATIVE),
        algorithm!(ALLREDUCE, "segmented_ring", allreduce::segmented_ring)
            .takes(SEGMENT)
            .needs(Needs::COMMUTATIVE),
        algorithm!(ALLREDUCE, "rabenseifner", allreduce::rabenseifner),
        algorithm!(ALLREDUCE, "allgather_reduce", allreduce::allgather_reduce),
        algorithm!(ALLTOALL, "linear", alltoall::linear),
        algorithm!(ALLTOALL, "pairwise", alltoall::pairwise),
        algorithm!(ALLTOALL, "modified_bruck", alltoall::bruck),
        algorithm!(ALLTOALL, "linear_sync", alltoall::linear_sync).takes(REQUESTS),
        algorithm!(ALLTOALL, "two_proc", alltoall::two_proc).needs(Needs::TWO_RANKS),
        algorithm!(ALLTOALLV, "basic_linear", alltoall::linear),
        algorithm!(ALLTOALLV, "pairwise", alltoall::pairwise),
        algorithm!(BARRIER, "linear", barrier::linear),
        algorithm!(BARRIER, "double_ring", barrier::double_ring),
        algorithm!(BARRIER, "recursive_doubling", barrier::recursive_doubling),
        algorithm!(BARRIER, "bruck", barrier::bruck),
        algorithm!(BARRIER, "two_proc", barrier::two_proc).needs(Needs::TWO_RANKS),
        algorithm!(BARRIER, "tree", barrier::tree),
        algorithm!(BCAST, "basic_linear", bcast::linear),
        algorithm!(BCAST, "chain", bcast::chain).takes(SEGMENT.and(Knobs::FANOUT)),
        algorithm!(BCAST, "pipeline", bcast::pipeline).takes(SEGMENT),
        algorithm!(BCAST, "split_binary_tree", bcast::split_binary_tree).takes(SEGMENT),
        algorithm!(BCAST, "binary_tree", bcast::binary_tree).takes(SEGMENT),
        algorithm!(BCAST, "binomial", bcast::binomial).takes(SEGMENT),
        algorithm!(BCAST, "knomial", bcast::knomial).takes(SEGMENT.and(RADIX)),
        algorithm!(BCAST, "scatter_allgather", bcast::scatter_allgather),
        algorithm!(BCAST, "scatter_allgather_ring", bcast::scatter_allgather_ring),
        algorithm!(EXSCAN, "linear", exscan::linear),
        algorithm!(EXSCAN, "recursive_doubling", exscan::recursive_doubling),
        algorithm!(GATHER, "basic_linear", gather::linear),
        algorithm!(GATHER, "binomial", gather::binomial),
        algorithm!(GATHER, "linear_sync", gather::linear_sync).takes(SEGMENT),
        algorithm!(REDUCE, "linear", reduce::linear),
        algorithm!(REDUCE, "chain", reduce::chain).takes(PIPELINE.and(Knobs::FANOUT)),
        algorithm!(REDUCE, "pipeline", reduce::pipeline).takes(PIPELINE),
        algorithm!(REDUCE, "binary", reduce::binary).takes(PIPELINE).needs(Needs::COMMUTATIVE),
        algorithm!(REDUCE, "binomial", reduce::binomial).takes(PIPELINE),
        algorithm!(REDUCE, "in-order_binary", reduce::in_order_binary).takes(PIPELINE),
        algorithm!(REDUCE, "rabenseifner", reduce::rabenseifner),
        algorithm!(REDUCE, "knomial", reduce::knomial).takes(PIPELINE.and(RADIX)),
        algorithm!(REDUCE_SCATTER, "non-overlapping", reduce_scatter::nonoverlapping),
        algorithm!(REDUCE_SCATTER, "recursive_halving", reduce_scatter::recursive_halving)
            .needs(Needs::COMMUTATIVE),
        algorithm!(REDUCE_SCATTER, "ring", reduce_scatter::ring).needs(Needs::COMMUTATIVE),
        algorithm!(REDUCE_SCATTER, "butterfly", reduce_scatter::butterfly),
        algorithm!(REDUCE_SCATTER_BLOCK, "basic_linear", reduce_scatter::linear),
        algorithm!(REDUCE_SCATTER_BLOCK, "recursive_doubling", reduce_scatter::recursive_doubling),
        algorithm!(REDUCE_SCATTER_BLOCK, "recursive_halving", reduce_scatter::recursive_halving)
            .needs(Needs::COMMUTATIVE),
        algorithm!(REDUCE_SCATTER_BLOCK, "butterfly", reduce_scatter::butterfly),
        algorithm!(SCAN, "linear", scan::linear),
        algorithm!(SCAN, "recursive_doubling", scan::recursive_doubling),
        algorithm!(SCATTER, "basic_linear", scatter::linear),
        algorithm!(SCATTER, "binomial", scatter::binomial),
        algorithm!(SCATTER, "linear_nb", scatter::linear_nb).takes(REQUESTS),
        // Open MPI has none of the rest.
        algorithm!(ALLGATHER, "bine", allgather::bine),
        algorithm!(ALLGATHER, "circulant", allgather::circulant).takes(SEGMENT),
        algorithm!(ALLGATHERV, "bine", allgather::bine),
        algorithm!(ALLGATHERV, "circulant", allgather::circulant).takes(SEGMENT),
        algorithm!(ALLREDUCE, "recursive_multiplying", allreduce::recursive_multiplying)
            .takes(RADIX),
        algorithm!(ALLREDUCE, "swing", allreduce::swing).needs(Needs::COMMUTATIVE),
        algorithm!(ALLREDUCE, "bine", allreduce::bine).needs(Needs::COMMUTATIVE),
        algorithm!(ALLREDUCE, "circulant", allreduce::circulant).needs(Needs::COMMUTATIVE),
        algorithm!(ALLTOALL, "k_bruck", alltoall::k_bruck).takes(RADIX),
        algorithm!(ALLTOALLV, "sparse", alltoall::sparse).takes(REQUESTS),
        algorithm!(ALLTOALLV, "forwarding", alltoall::forwarding).takes(PIPELINE.and(RADIX)),
        algorithm!(ALLTOALLW, "basic_linear", alltoall::linear),
        algorithm!(ALLTOALLW, "pairwise", alltoall::pairwise),
        algorithm!(ALLTOALLW, "sparse", alltoall::sparse).takes(REQUESTS),
        algorithm!(ALLTOALLW, "forwarding", alltoall::forwarding).takes(PIPELINE.and(RADIX)),
        algorithm!(BARRIER, "k_dissemination", barrier::k_dissemination).takes(RADIX),
        algorithm!(BCAST, "bine", bcast::bine).takes(SEGMENT),
        algorithm!(BCAST, "circulant", bcast::circulant).takes(SEGMENT),
        algorithm!(GATHER, "bine", gather::bine),
        algorithm!(GATHERV, "basic_linear", gather::linear),
        algorithm!(GATHERV, "linear_sync", gather::linear_sync).takes(SEGMENT),
        algorithm!(REDUCE, "bine", reduce::bine).takes(PIPELINE),
        algorithm!(REDUCE, "circulant", reduce::circulant).takes(SEGMENT).needs(Needs::COMMUTATIVE),
        algorithm!(REDUCE_SCATTER, "bine", reduce_scatter::bine).needs(Needs::COMMUTATIVE),
        algorithm!(REDUCE_SCATTER, "circulant", reduce_scatter::circulant)
            .takes(SEGMENT)
            .needs(Needs::COMMUTATIVE),
        algorithm!(REDUCE_SCATTER_BLOCK, "bine", reduce_scatter::bine).needs(Needs::COMMUTATIVE),
        algorithm!(REDUCE_SCATTER_BLOCK, "circulant", reduce_scatter::circulant)
            .takes(SEGMENT)
            .needs(Needs::COMMUTATIVE),
        algorithm!(SCATTER, "bine", scatter::bine),
        algorithm!(SCATTERV, "basic_linear", scatter::linear),
        algorithm!(SCATTERV, "linear_nb", scatter::linear_nb).takes(REQUESTS),
    ];

    fn serves(&self, team: &TeamShape) -> Result<()> {
        match (team.size, team.remote_size) {
            (1, 0) => Err(Error::declined("there is only one rank")),
            (_, 0) => Ok(()),
            _ => Err(Error::declined("this is an intercommunicator")),
        }
    }

    fn accepts(
        &self,
        algorithm: &Algorithm<Self>,
        team: &TeamShape,
        call: &CallShape,
    ) -> Result<()> {
        let limit = self.allgather_reduce_limit;
        if algorithm.name == "allgather_reduce"
            && call.bytes.saturating_mul(team.size as usize) > limit.0
        {
            return Err(Error::declined(format!(
                "all ranks' vectors exceed coll_tuned_allgather_reduce_limit, which is {limit}"
            )));
        }
        Ok(())
    }
}

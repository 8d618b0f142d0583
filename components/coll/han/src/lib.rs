//! Collectives in two levels: the *low* one inside each node, and the *up* one between nodes.
//!
//! han sends nothing itself. Each level is a nested collective that another component runs, and
//! large data flows through the levels in pieces, so that the network and the nodes work at once.

#![forbid(unsafe_code)]

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod bcast;
mod gather;
mod levels;
mod params;
mod pipeline;
mod reduce;
mod scatter;
mod staging;

use mortise_sdk::coll::{Algorithm, CallShape, Collectives, Knobs, Level, TeamShape};
use mortise_sdk::{Error, Host, Result, algorithm, component};

use self::params::HanParams;

component! {
    /// Splits a collective into a level inside each node and one between nodes.
    coll, "han", priority = 35, open = |host: &Host, params| Ok(Han { host: host.clone(), params })
}

struct Han {
    host: Host,
    params: HanParams,
}

/// An algorithm whose data flows through the levels whole or in pieces.
macro_rules! two_level {
    ($operation:ident, $name:literal, $run:path, $flow:ident) => {
        algorithm!($operation, $name, with async |this, cx, arguments| {
            $run(levels::Levels::of(this, cx, pipeline::Flow::$flow)?, arguments).await
        })
    };
}

impl Collectives for Han {
    type State = levels::Teams;

    const DEFAULT_RULES: &str = include_str!("../../../../etc/coll-han.toml");

    const ALGORITHMS: &[Algorithm<Self>] = &[
        two_level!(ALLGATHER, "pipelined", allgather::run, Pipelined).takes(Knobs::SEGMENT),
        two_level!(ALLGATHER, "simple", allgather::run, Whole),
        two_level!(ALLGATHERV, "pipelined", allgather::run, Pipelined).takes(Knobs::SEGMENT),
        two_level!(ALLGATHERV, "simple", allgather::run, Whole),
        two_level!(ALLREDUCE, "pipelined", allreduce::through_leaders, Pipelined)
            .takes(Knobs::SEGMENT),
        two_level!(ALLREDUCE, "simple", allreduce::through_leaders, Whole),
        two_level!(ALLREDUCE, "striped", allreduce::striped, Pipelined).takes(Knobs::SEGMENT),
        two_level!(ALLTOALL, "pipelined", alltoall::run, Pipelined).takes(Knobs::SEGMENT),
        two_level!(ALLTOALL, "simple", alltoall::run, Whole),
        two_level!(BARRIER, "simple", barrier::run, Whole),
        two_level!(BCAST, "pipelined", bcast::run, Pipelined).takes(Knobs::SEGMENT),
        two_level!(BCAST, "simple", bcast::run, Whole),
        two_level!(GATHER, "pipelined", gather::run, Pipelined).takes(Knobs::SEGMENT),
        two_level!(GATHER, "simple", gather::run, Whole),
        // Only the root of a `v` form knows how many pieces there would be.
        two_level!(GATHERV, "simple", gather::run, Whole),
        two_level!(REDUCE, "pipelined", reduce::run, Pipelined).takes(Knobs::SEGMENT),
        two_level!(REDUCE, "simple", reduce::run, Whole),
        two_level!(SCATTER, "pipelined", scatter::run, Pipelined).takes(Knobs::SEGMENT),
        two_level!(SCATTER, "simple", scatter::run, Whole),
        two_level!(SCATTERV, "simple", scatter::run, Whole),
    ];

    fn serves(&self, team: &TeamShape) -> Result<()> {
        let reason = match team {
            TeamShape { remote_size: 1.., .. } => "this is an intercommunicator",
            _ if team.level != Level::GLOBAL => "this is already one level of a collective",
            _ if team.nodes <= 1 => "all ranks are on one node",
            _ if team.nodes == team.size => "each rank has a node to itself",
            _ => return Ok(()),
        };
        Err(Error::declined(reason))
    }

    fn accepts(&self, algorithm: &Algorithm<Self>, _: &TeamShape, call: &CallShape) -> Result<()> {
        self.params.of(call.operation).allows(algorithm)
    }
}

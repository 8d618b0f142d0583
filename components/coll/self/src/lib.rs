//! coll/self: with one rank, a collective is a copy or nothing.

#![forbid(unsafe_code)]

use mortise_sdk::coll::{
    Algorithm, Allgather, Allreduce, Alltoall, Barrier, Bcast, Coll, Collectives, Exscan, Gather,
    Reduce, ReduceScatter, Scatter, TeamShape,
};
use mortise_sdk::{Error, Host, Result, algorithm, component};

component! {
    /// Collectives on a communicator of one rank.
    coll, "self", priority = 75, open = |_: &Host, ()| Ok(Alone)
}

struct Alone;

impl Collectives for Alone {
    type State = ();

    const ALGORITHMS: &[Algorithm<Self>] = &[
        algorithm!(ALLGATHER, "local", allgather),
        algorithm!(ALLGATHERV, "local", allgather),
        algorithm!(ALLREDUCE, "local", allreduce),
        algorithm!(ALLTOALL, "local", alltoall),
        algorithm!(ALLTOALLV, "local", alltoall),
        algorithm!(ALLTOALLW, "local", alltoall),
        algorithm!(BARRIER, "local", nothing::<Barrier>),
        algorithm!(BCAST, "local", nothing::<Bcast>),
        algorithm!(EXSCAN, "local", nothing::<Exscan>),
        algorithm!(GATHER, "local", gather),
        algorithm!(GATHERV, "local", gather),
        algorithm!(REDUCE, "local", reduce),
        algorithm!(REDUCE_SCATTER, "local", reduce_scatter),
        algorithm!(REDUCE_SCATTER_BLOCK, "local", reduce_scatter),
        algorithm!(SCAN, "local", allreduce),
        algorithm!(SCATTER, "local", scatter),
        algorithm!(SCATTERV, "local", scatter),
    ];

    fn serves(&self, team: &TeamShape) -> Result<()> {
        match (team.size, team.remote_size) {
            (1, 0) => Ok(()),
            (_, 0) => Err(Error::declined("there is more than one rank")),
            _ => Err(Error::declined("this is an intercommunicator")),
        }
    }
}

async fn nothing<V>(_: Coll<'_>, _: V) -> Result<()> {
    Ok(())
}

async fn allgather(cx: Coll<'_>, call: Allgather<'_>) -> Result<()> {
    cx.copy(call.send, call.receive.block(0))
}

async fn allreduce(cx: Coll<'_>, call: Allreduce<'_>) -> Result<()> {
    cx.copy(call.send, call.receive)
}

async fn alltoall(cx: Coll<'_>, call: Alltoall<'_>) -> Result<()> {
    cx.copy(call.send.block(0), call.receive.block(0))
}

async fn gather(cx: Coll<'_>, call: Gather<'_>) -> Result<()> {
    call.receive.map_or(Ok(()), |receive| cx.copy(call.send, receive.block(0)))
}

async fn reduce(cx: Coll<'_>, call: Reduce<'_>) -> Result<()> {
    call.receive.map_or(Ok(()), |receive| cx.copy(call.send, receive))
}

async fn reduce_scatter(cx: Coll<'_>, call: ReduceScatter<'_>) -> Result<()> {
    cx.copy(call.send.block(0), call.receive)
}

async fn scatter(cx: Coll<'_>, call: Scatter<'_>) -> Result<()> {
    call.send.map_or(Ok(()), |send| cx.copy(send.block(0), call.receive))
}

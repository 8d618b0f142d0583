//! coll/inter: collectives between two groups.

#![forbid(unsafe_code)]

use mortise_algorithms::inter::{self, LocalGroup};
use mortise_sdk::coll::{Algorithm, Attached, Coll, Collectives, Inter, TeamShape};
use mortise_sdk::{Error, Host, Result, algorithm, component};

component! {
    /// Collectives on intercommunicators, through a leader in each group.
    coll, "inter", priority = 40, open = |_: &Host, ()| Ok(TwoGroups)
}

struct TwoGroups;

impl Collectives for TwoGroups {
    type State = LocalGroup;

    const ALGORITHMS: &[Algorithm<Self>] = &[
        algorithm!(ALLGATHER, "leaders", with leaders),
        algorithm!(ALLGATHERV, "leaders", with leaders),
        algorithm!(ALLREDUCE, "leaders", with leaders),
        algorithm!(ALLTOALL, "leaders", with leaders),
        algorithm!(ALLTOALLV, "leaders", with leaders),
        algorithm!(ALLTOALLW, "leaders", with leaders),
        algorithm!(BARRIER, "leaders", with leaders),
        algorithm!(BCAST, "leaders", with leaders),
        algorithm!(GATHER, "leaders", with leaders),
        algorithm!(GATHERV, "leaders", with leaders),
        algorithm!(REDUCE, "leaders", with leaders),
        algorithm!(REDUCE_SCATTER, "leaders", with leaders),
        algorithm!(REDUCE_SCATTER_BLOCK, "leaders", with leaders),
        algorithm!(SCATTER, "leaders", with leaders),
        algorithm!(SCATTERV, "leaders", with leaders),
    ];

    fn serves(&self, team: &TeamShape) -> Result<()> {
        match team.remote_size {
            0 => Err(Error::declined("this is not an intercommunicator")),
            _ => Ok(()),
        }
    }
}

async fn leaders<'a>(this: &'a Attached<TwoGroups>, cx: Coll<'a>, call: Inter<'a>) -> Result<()> {
    inter::leaders(cx, &this.state, call).await
}

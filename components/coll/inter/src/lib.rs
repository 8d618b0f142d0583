//! coll/inter: collectives between two groups.

#![forbid(unsafe_code)]

use mortise_algorithms::inter::LocalGroup;
use mortise_algorithms::with_leaders;
use mortise_sdk::coll::{Algorithm, Collectives, TeamShape};
use mortise_sdk::{Error, Host, Result, component};

component! {
    /// Collectives on intercommunicators, through a leader in each group.
    coll, "inter", priority = 40, open = |_: &Host, ()| Ok(TwoGroups)
}

struct TwoGroups;

impl Collectives for TwoGroups {
    type State = LocalGroup;

    const ALGORITHMS: &[Algorithm<Self>] = &with_leaders![];

    fn serves(&self, team: &TeamShape) -> Result<()> {
        match team.remote_size {
            0 => Err(Error::declined("this is not an intercommunicator")),
            _ => Ok(()),
        }
    }
}

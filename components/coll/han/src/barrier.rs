//! Barrier: inside each node, between the leaders, and inside each node again.

use mortise_sdk::Result;
use mortise_sdk::coll::{Barrier, Operation};

use crate::levels::Levels;

pub async fn run(levels: Levels<'_>, _: Barrier) -> Result<()> {
    levels.low().start(Operation::BARRIER, Barrier).await?;
    if let Some(up) = levels.up_team(0)?.up {
        up.start(Operation::BARRIER, Barrier).await?;
    }
    levels.low().start(Operation::BARRIER, Barrier).await
}

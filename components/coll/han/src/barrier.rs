//! Barrier: each node gathers, the leaders meet, and each node is let go.

use mortise_sdk::Result;
use mortise_sdk::coll::{Barrier, Operation};

use crate::levels::Levels;

pub async fn run(levels: Levels<'_>, _: Barrier) -> Result<()> {
    levels.low().start(Operation::BARRIER, Barrier).await?;
    if let Some(up) = levels.crew(0)?.up {
        up.start(Operation::BARRIER, Barrier).await?;
    }
    levels.low().start(Operation::BARRIER, Barrier).await
}

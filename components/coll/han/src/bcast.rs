//! Broadcast: to the root's crew, and then inside each node.

use mortise_sdk::Result;
use mortise_sdk::coll::{Bcast, Operation};

use crate::levels::Levels;

pub async fn run<'a>(levels: Levels<'a>, Bcast { data, root }: Bcast<'a>) -> Result<()> {
    let root = levels.nodes.place(root);
    let crew = levels.crew(root.seat)?;
    let floors = [(crew.up, root.node), (Some(levels.low()), crew.leader)];
    let pieces = levels.pieces(data.len(), 1, 1);
    let stages = pieces.run::<2>(|stage, piece| {
        let (floor, root) = floors[stage];
        Ok(floor.map(|floor| floor.start(Operation::BCAST, Bcast { data: piece.of(data), root })))
    });
    stages.await
}

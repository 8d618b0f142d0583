//! Broadcast: to the root's crew, and then inside each node.

use mortise_sdk::Result;
use mortise_sdk::coll::{Bcast, Operation};

use crate::levels::Levels;

pub async fn run<'a>(levels: Levels<'a>, Bcast { data, root }: Bcast<'a>) -> Result<()> {
    let root = levels.nodes.place(root);
    let crew = levels.crew(root.seat)?;
    let floors = [(crew.up, root.node), (Some(levels.low()), crew.leader)];
    let pieces = levels.pieces(leaders_len(&levels, crew.leader, data.len()).await?, 1, 1);
    let stages = pieces.run::<2>(|stage, piece| {
        let (floor, root) = floors[stage];
        Ok(floor.map(|floor| floor.start(Operation::BCAST, Bcast { data: piece.of(data), root })))
    });
    stages.await
}

/// The length by which the whole node cuts the data. Its ranks then make equally many calls in
/// shared memory, even if their own lengths differ. They hear it before the data can have come.
async fn leaders_len(levels: &Levels<'_>, leader: usize, own: usize) -> Result<usize> {
    let mut len = own.to_ne_bytes();
    if levels.may_cut() && levels.neighbors().len() > 1 {
        let data = levels.cx.scratch(len.len())?;
        data.write(&len);
        levels.low().start(Operation::BCAST, Bcast { data, root: leader }).await?;
        data.read(&mut len);
    }
    Ok(usize::from_ne_bytes(len))
}

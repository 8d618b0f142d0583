//! Broadcast: to the root's up team, and then inside each node.

use mortise_sdk::Result;
use mortise_sdk::coll::{Bcast, Operation};

use crate::levels::Levels;

pub async fn run<'a>(levels: Levels<'a>, Bcast { data, root }: Bcast<'a>) -> Result<()> {
    let root = levels.nodes.place(root);
    let up_team = levels.up_team(root.local_rank)?;
    let teams = [(up_team.up, root.node), (Some(levels.low()), up_team.leader)];
    let pieces = levels.pieces(leaders_len(&levels, up_team.leader, data.len()).await?, 1, 1);
    let stages = pieces.run::<2>(|stage, piece| {
        let (team, root) = teams[stage];
        Ok(team.map(|team| team.start(Operation::BCAST, Bcast { data: piece.of(data), root })))
    });
    stages.await
}

/// The leader's length, by which the whole node cuts the data. Its ranks then make equally many calls
/// in shared memory, even if their own lengths differ. It is sent while the node waits for the data.
async fn leaders_len(levels: &Levels<'_>, leader: usize, own: usize) -> Result<usize> {
    let mut len = own.to_ne_bytes();
    if levels.may_cut() && levels.node_ranks().len() > 1 {
        let data = levels.cx.scratch(len.len())?;
        data.write(&len);
        levels.low().start(Operation::BCAST, Bcast { data, root: leader }).await?;
        data.read(&mut len);
    }
    Ok(usize::from_ne_bytes(len))
}

//! Allgather and allgatherv: gather inside each node, exchange between leaders, and broadcast.

use mortise_sdk::Result;
use mortise_sdk::coll::{Allgather, Bcast, Gather, Operation};

use crate::levels::Levels;
use crate::staging::{Staged, cut};

pub async fn run<'a>(levels: Levels<'a>, Allgather { send, receive }: Allgather<'a>) -> Result<()> {
    let (cx, low, up) = (levels.cx, levels.low(), levels.up_team(0)?.up);
    let equal = cx.call().operation == Operation::ALLGATHER;
    let equal_nodes = equal && levels.nodes.are_equal();
    let inside_nodes = if equal { Operation::GATHER } else { Operation::GATHERV };
    let between_nodes = if equal_nodes { Operation::ALLGATHER } else { Operation::ALLGATHERV };
    let longest = receive.iter().map(|block| block.len()).max().unwrap_or(0);
    let pieces = levels.pieces(longest, 1, levels.nodes.max_size);
    let staged = Staged::new(&levels, receive, pieces, 4)?;

    let stages = pieces.run::<4>(|stage, piece| {
        let by_node = || staged.by_node(&levels, staged.buffer(piece), piece, equal_nodes);
        Ok(match (stage, up) {
            (0, _) => {
                let by_local_rank = |_| {
                    let lengths = staged.lengths(levels.node_ranks(), piece);
                    cut(cx, by_node()?.block(levels.me.node), lengths, equal)
                };
                let receive = up.map(by_local_rank).transpose()?;
                Some(low.start(inside_nodes, Gather { send: piece.of(send), receive, root: 0 }))
            }
            (1, None) => None,
            (1, Some(up)) => {
                let receive = by_node()?;
                let send = receive.block(levels.me.node).read_only();
                Some(up.start(between_nodes, Allgather { send, receive }))
            }
            (2, _) => {
                Some(low.start(Operation::BCAST, Bcast { data: staged.buffer(piece), root: 0 }))
            }
            _ => staged.deliver(&levels, piece).map(|()| None)?,
        })
    });
    stages.await
}

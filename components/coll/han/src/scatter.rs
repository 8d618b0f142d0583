//! Scatter and scatterv: along the root's up team, and then inside each node.

use mortise_sdk::Result;
use mortise_sdk::coll::{Operation, Scatter};

use crate::levels::Levels;
use crate::staging::{NodeBlocks, Staged};

pub async fn run<'a>(levels: Levels<'a>, call: Scatter<'a>) -> Result<()> {
    let (Scatter { send, receive, root }, cx) = (call, levels.cx);
    let operation = cx.call().operation;
    let equal = operation == Operation::SCATTER;
    let equal_nodes = equal && levels.nodes.are_equal();
    let between_nodes = if equal_nodes { Operation::SCATTER } else { Operation::SCATTERV };
    let in_place = send.is_some_and(|blocks| blocks.block(root).is(receive));
    let root = levels.nodes.place(root);
    let up_team = levels.up_team(root.local_rank)?;
    let pieces = levels.pieces(receive.len(), 1, levels.nodes.max_size);
    let node_blocks = NodeBlocks::new(&levels, &up_team, pieces, receive.len(), equal).await?;
    let staged = send.map(|blocks| Staged::new(&levels, blocks, pieces, 1)).transpose()?;

    let stages =
        pieces.run::<2>(|stage, piece| match (stage, up_team.up.zip(node_blocks.as_ref())) {
            (0, None) => Ok(None),
            (0, Some((up, node_blocks))) => {
                let by_node = |all: &Staged<'a, _>| {
                    all.by_node(&levels, all.load(&levels, piece)?, piece, equal_nodes)
                };
                let (send, receive) =
                    (staged.as_ref().map(by_node).transpose()?, node_blocks.whole(piece));
                Ok(Some(up.start(between_nodes, Scatter { send, receive, root: root.node })))
            }
            (_, leading) => {
                let blocks_by_rank = leading
                    .map(|(_, node_blocks)| node_blocks.by_local_rank(&levels, piece))
                    .transpose()?;
                // In place the root's block is in its send buffer, which must not be written.
                let receive = match blocks_by_rank {
                    Some(blocks_by_rank) if in_place => blocks_by_rank.block(up_team.leader),
                    _ => piece.of(receive),
                };
                let send = blocks_by_rank.map(|blocks_by_rank| blocks_by_rank.read_only());
                Ok(Some(
                    levels.low().start(operation, Scatter { send, receive, root: up_team.leader }),
                ))
            }
        });
    stages.await
}

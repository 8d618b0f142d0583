//! Gather and gatherv: to each node's member of the root's up team, and then along that up team.

use mortise_sdk::Result;
use mortise_sdk::coll::{Gather, Operation};

use crate::levels::Levels;
use crate::staging::{NodeBlocks, Staged};

pub async fn run<'a>(levels: Levels<'a>, Gather { send, receive, root }: Gather<'a>) -> Result<()> {
    let operation = levels.cx.call().operation;
    let equal = operation == Operation::GATHER;
    let equal_nodes = equal && levels.nodes.are_equal();
    let between_nodes = if equal_nodes { Operation::GATHER } else { Operation::GATHERV };
    let root = levels.nodes.place(root);
    let up_team = levels.up_team(root.local_rank)?;
    let pieces = levels.pieces(send.len(), 1, levels.nodes.max_size);
    let node_blocks = NodeBlocks::new(&levels, &up_team, pieces, send.len(), equal).await?;
    let staged = receive.map(|blocks| Staged::new(&levels, blocks, pieces, 2)).transpose()?;

    let stages =
        pieces.run::<3>(|stage, piece| match (stage, up_team.up.zip(node_blocks.as_ref())) {
            (0, leading) => {
                let receive = leading
                    .map(|(_, node_blocks)| node_blocks.by_local_rank(&levels, piece))
                    .transpose()?;
                let call = Gather { send: piece.of(send), receive, root: up_team.leader };
                Ok(Some(levels.low().start(operation, call)))
            }
            (1, Some((up, node_blocks))) => {
                let all = staged.as_ref();
                let receive =
                    all.map(|all| all.by_node(&levels, all.buffer(piece), piece, equal_nodes));
                let (send, receive) = (node_blocks.whole(piece).read_only(), receive.transpose()?);
                Ok(Some(up.start(between_nodes, Gather { send, receive, root: root.node })))
            }
            _ => staged.iter().try_for_each(|all| all.deliver(&levels, piece)).map(|()| None),
        });
    stages.await
}

//! Gather and gatherv: to each node's member of the root's crew, and then along that crew.

use mortise_sdk::Result;
use mortise_sdk::coll::{Gather, Operation};

use crate::bundle::Bundle;
use crate::levels::Levels;
use crate::staging::Staged;

pub async fn run<'a>(levels: Levels<'a>, Gather { send, receive, root }: Gather<'a>) -> Result<()> {
    let operation = levels.cx.call().operation;
    let equal = operation == Operation::GATHER;
    let equal_nodes = equal && levels.nodes.are_equal();
    let between_nodes = if equal_nodes { Operation::GATHER } else { Operation::GATHERV };
    let root = levels.nodes.place(root);
    let crew = levels.crew(root.seat)?;
    let pieces = levels.pieces(send.len(), 1, levels.nodes.most);
    let bundle = Bundle::new(&levels, &crew, pieces, send.len(), equal).await?;
    let staged = receive.map(|blocks| Staged::new(&levels, blocks, pieces, 2)).transpose()?;

    let stages = pieces.run::<3>(|stage, piece| match (stage, crew.up.zip(bundle.as_ref())) {
        (0, leading) => {
            let receive = leading.map(|(_, bundle)| bundle.by_seat(&levels, piece)).transpose()?;
            let call = Gather { send: piece.of(send), receive, root: crew.leader };
            Ok(Some(levels.low().start(operation, call)))
        }
        (1, Some((up, bundle))) => {
            let all = staged.as_ref();
            let receive = all.map(|all| all.by_node(&levels, all.room(piece), piece, equal_nodes));
            let (send, receive) = (bundle.whole(piece).read_only(), receive.transpose()?);
            Ok(Some(up.start(between_nodes, Gather { send, receive, root: root.node })))
        }
        _ => staged.iter().try_for_each(|all| all.deliver(&levels, piece)).map(|()| None),
    });
    stages.await
}

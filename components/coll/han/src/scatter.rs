//! Scatter and scatterv: along the root's crew, and then inside each node.

use mortise_sdk::Result;
use mortise_sdk::coll::{Operation, Scatter};

use crate::bundle::Bundle;
use crate::levels::Levels;
use crate::staging::Staged;

pub async fn run<'a>(levels: Levels<'a>, call: Scatter<'a>) -> Result<()> {
    let (Scatter { send, receive, root }, cx) = (call, levels.cx);
    let operation = cx.call().operation;
    let equal = operation == Operation::SCATTER;
    let equal_nodes = equal && levels.nodes.are_equal();
    let between_nodes = if equal_nodes { Operation::SCATTER } else { Operation::SCATTERV };
    let in_place = send.is_some_and(|blocks| blocks.block(root).is(receive));
    let root = levels.nodes.place(root);
    let crew = levels.crew(root.seat)?;
    let pieces = levels.pieces(receive.len(), 1, levels.nodes.most);
    let bundle = Bundle::new(&levels, &crew, pieces, receive.len(), equal).await?;
    let staged = send.map(|blocks| Staged::new(&levels, blocks, pieces, 1)).transpose()?;

    let stages = pieces.run::<2>(|stage, piece| match (stage, crew.up.zip(bundle.as_ref())) {
        (0, None) => Ok(None),
        (0, Some((up, bundle))) => {
            let by_node = |all: &Staged<'a, _>| {
                all.by_node(&levels, all.load(&levels, piece)?, piece, equal_nodes)
            };
            let (send, receive) = (staged.as_ref().map(by_node).transpose()?, bundle.whole(piece));
            Ok(Some(up.start(between_nodes, Scatter { send, receive, root: root.node })))
        }
        (_, leading) => {
            let seats = leading.map(|(_, bundle)| bundle.by_seat(&levels, piece)).transpose()?;
            // In place the root's block is in its send buffer, which must not be written.
            let receive = match seats {
                Some(seats) if in_place => seats.block(crew.leader),
                _ => piece.of(receive),
            };
            let send = seats.map(|seats| seats.read_only());
            Ok(Some(levels.low().start(operation, Scatter { send, receive, root: crew.leader })))
        }
    });
    stages.await
}

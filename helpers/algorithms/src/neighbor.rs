//! The neighbourhood collectives.

use mortise_sdk::Result;
use mortise_sdk::coll::{Coll, Neighbor, Neighborhood};

use crate::parts::InFlight;

/// A message along every edge at once: 1 round. It serves all five operations.
pub async fn linear<'a>(cx: Coll<'a>, call: Neighborhood<'a>) -> Result<()> {
    let mut steps = InFlight::new(0);
    for (index, from, tag) in edges(call.sources()) {
        steps.start(|| cx.tagged(tag).receive(call.receive.block(index), from)).await?;
    }
    for (index, to, tag) in edges(call.destinations()) {
        let block = call.send.block(if call.send.count() == 1 { 0 } else { index });
        steps.start(|| cx.tagged(tag).send(block, to)).await?;
    }
    steps.finish().await
}

/// The index, rank and tag of each neighbour that exists.
fn edges(neighbors: &[Neighbor]) -> impl Iterator<Item = (usize, usize, u32)> {
    let numbered = neighbors.iter().enumerate();
    numbered.filter_map(|(index, edge)| Some((index, usize::try_from(edge.rank).ok()?, edge.tag)))
}

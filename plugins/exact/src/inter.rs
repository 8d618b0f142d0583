//! Sums on an intercommunicator: whoever needs one gets all the other group's vectors, in pieces.

use mortise_sdk::Result;
use mortise_sdk::coll::{Coll, Inter, Operation, Root, Step};

use crate::sums::Sums;

/// Bounds the memory for each remote rank; a multiple of every number's size.
const PIECE: usize = 64 << 10;

pub async fn run<'a>(cx: Coll<'a>, sums: Sums, call: Inter<'a>) -> Result<()> {
    let ours = call.send.and_then(|blocks| blocks.whole());
    let out = call.receive.and_then(|blocks| blocks.whole());
    let len = cx.call().send.bytes().max(cx.call().receive.bytes());
    let receivers = match call.root {
        Root::Rank(root) => root as usize..root as usize + 1,
        _ => 0..cx.remote_size(),
    };
    // Where in the vector this rank's result starts.
    let skipped = match (cx.call().operation, call.send) {
        (Operation::REDUCE_SCATTER | Operation::REDUCE_SCATTER_BLOCK, Some(blocks)) => {
            blocks.iter().take(cx.rank()).map(|block| block.len()).sum()
        }
        _ => 0,
    };
    let senders = out.map_or(0, |_| cx.remote_size());
    let (incoming, total) = (cx.scratch(senders * PIECE.min(len))?, cx.scratch(PIECE.min(len))?);
    for start in (0..len).step_by(PIECE) {
        let end = len.min(start + PIECE);
        let theirs = incoming.slice(..senders * (end - start));
        let pieces = theirs.blocks(senders);
        let receives = (0..senders).map(|sender| cx.receive(pieces.block(sender), sender));
        let sends = receivers
            .clone()
            .filter_map(|receiver| Some(cx.send(ours?.slice(start..end), receiver)));
        Step::all(receives.chain(sends)).await?;

        let Some(out) = out else { continue };
        let (first, last) = (start.max(skipped), end.min(skipped + out.len()));
        if first < last {
            sums.total(theirs.read_only(), total.slice(..end - start));
            cx.copy(total.slice(first - start..last - start), out.slice(first - skipped..))?;
        }
    }
    Ok(())
}

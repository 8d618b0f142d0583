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
    let takers = match call.root {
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
    let givers = out.map_or(0, |_| cx.remote_size());
    let (room, total) = (cx.scratch(givers * PIECE.min(len))?, cx.scratch(PIECE.min(len))?);
    for start in (0..len).step_by(PIECE) {
        let end = len.min(start + PIECE);
        let theirs = room.slice(..givers * (end - start));
        let pieces = theirs.blocks(givers);
        let receives = (0..givers).map(|giver| cx.receive(pieces.block(giver), giver));
        let sends =
            takers.clone().filter_map(|taker| Some(cx.send(ours?.slice(start..end), taker)));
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

//! Allreduce: reduce inside each node, combine between nodes, and spread inside each node.

use mortise_sdk::Result;
use mortise_sdk::coll::{Allgather, Allreduce, Bcast, Operation, Reduce, ReduceScatter};

use crate::levels::Levels;
use crate::reduce::may_regroup;

/// One rank of each node does all its work between nodes.
pub async fn through_leaders<'a>(levels: Levels<'a>, call: Allreduce<'a>) -> Result<()> {
    let Allreduce { send, receive, op } = call;
    if !may_regroup(&levels, op) {
        return levels.cx.pass_down().await;
    }
    let (low, up) = (levels.low(), levels.up_team(0)?.up);
    let stages = levels.pieces(send.len(), op.item(), 1).run::<3>(|stage, piece| {
        let (send, data) = (piece.of(send), piece.of(receive));
        Ok(match stage {
            0 => {
                let call = Reduce { send, receive: up.map(|_| data), op, root: 0 };
                Some(low.start(Operation::REDUCE, call))
            }
            1 => up.map(|up| {
                let call = Allreduce { send: data.read_only(), receive: data, op };
                up.start(Operation::ALLREDUCE, call)
            }),
            _ => Some(low.start(Operation::BCAST, Bcast { data, root: 0 })),
        })
    });
    stages.await
}

/// Each local rank that all nodes have takes a stripe of the vector, so that a node's ranks share
/// the arithmetic and the copying.
pub async fn striped<'a>(levels: Levels<'a>, call: Allreduce<'a>) -> Result<()> {
    let (Allreduce { send, receive, op }, cx) = (call, levels.cx);
    if !may_regroup(&levels, op) {
        return cx.pass_down().await;
    }
    let (stripes, local_rank) = (levels.nodes.min_size, levels.me.local_rank);
    let up = if local_rank < stripes { levels.up_team(local_rank)?.up } else { None };
    let stripe = |len: usize, local_rank: usize| {
        let items = len / op.item();
        if local_rank < stripes {
            (items + stripes - 1 - local_rank) / stripes * op.item()
        } else {
            0
        }
    };
    let pieces = levels.pieces(send.len(), op.item(), 1);
    let slots = pieces.slots(cx, 3, stripe(pieces.first().len_in(send.len()), local_rank))?;

    let stages = pieces.run::<3>(|stage, piece| {
        let len = piece.len_in(send.len());
        let mine = slots.get(piece, stripe(len, local_rank));
        let lengths = || Vec::from_iter((0..levels.node_ranks().len()).map(|s| stripe(len, s)));
        Ok(match stage {
            0 => {
                let send = cx.cut(piece.of(send), &lengths())?;
                let call = ReduceScatter { send, receive: mine, op, in_place: false };
                Some(levels.low().start(Operation::REDUCE_SCATTER, call))
            }
            1 => up.map(|up| {
                let call = Allreduce { send: mine.read_only(), receive: mine, op };
                up.start(Operation::ALLREDUCE, call)
            }),
            _ => {
                let receive = cx.cut(piece.of(receive), &lengths())?;
                let call = Allgather { send: mine.read_only(), receive };
                Some(levels.low().start(Operation::ALLGATHERV, call))
            }
        })
    });
    stages.await
}

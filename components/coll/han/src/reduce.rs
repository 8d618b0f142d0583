//! Reduce: inside each node, and then along the root's up team.

use mortise_sdk::Result;
use mortise_sdk::coll::{Op, Operation, Reduce};

use crate::levels::Levels;

/// Whether reducing node by node gives the right result. If not, the next component must run it.
pub fn may_regroup(levels: &Levels<'_>, op: Op<'_>) -> bool {
    op.is_commutative() || levels.nodes.in_rank_order
}

pub async fn run<'a>(levels: Levels<'a>, call: Reduce<'a>) -> Result<()> {
    let Reduce { send, receive, op, root } = call;
    if !may_regroup(&levels, op) {
        return levels.cx.pass_down().await;
    }
    let root = levels.nodes.place(root);
    let up_team = levels.up_team(root.local_rank)?;
    let pieces = levels.pieces(send.len(), op.item(), 1);
    let capacity = if up_team.up.is_some() { pieces.first().len_in(send.len()) } else { 0 };
    let partial = pieces.slots(levels.cx, 2, capacity)?;

    let stages = pieces.run::<2>(|stage, piece| {
        let send = piece.of(send);
        let partial = up_team.up.map(|_| partial.get(piece, send.len()));
        Ok(match stage {
            0 => {
                let call = Reduce { send, receive: partial, op, root: up_team.leader };
                Some(levels.low().start(Operation::REDUCE, call))
            }
            _ => up_team.up.zip(partial).map(|(up, partial)| {
                let (send, receive) = (partial.read_only(), receive.map(|all| piece.of(all)));
                up.start(Operation::REDUCE, Reduce { send, receive, op, root: root.node })
            }),
        })
    });
    stages.await
}

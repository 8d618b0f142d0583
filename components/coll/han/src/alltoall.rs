//! Alltoall, in which a rank sends one message to each node and not one to each rank.
//!
//! Each local rank that all nodes have is a *lane*, which carries the blocks for the local ranks
//! that equal it modulo the number of lanes. Blocks go to their lane's rank on the sender's node,
//! and cross to the receiver's node in that lane's up team. On a node with more ranks than lanes
//! they take a last hop to their receiver.

use mortise_sdk::Result;
use mortise_sdk::coll::{Alltoall, BufMut, Operation, Step};

use crate::levels::{LevelTeam, Levels};
use crate::staging::{cut, pack, unpack};

pub async fn run<'a>(levels: Levels<'a>, call: Alltoall<'a>) -> Result<()> {
    let (Alltoall { send, receive, .. }, cx, nodes) = (call, levels.cx, levels.nodes);
    let (lanes, local_rank, local_size) =
        (nodes.min_size, levels.me.local_rank, levels.node_ranks().len());
    let up = if local_rank < lanes { levels.up_team(local_rank)?.up } else { None };
    // How many of a node's ranks a lane serves, and how many of all ranks.
    let served = |ranks: &[u32], lane| in_lane(ranks, lane, lanes).count();
    let served_in_all = |lane| nodes.iter().map(|ranks| served(ranks, lane)).sum::<usize>();
    let (served_total, served_here) =
        (served_in_all(local_rank), served(levels.node_ranks(), local_rank));

    let block = send.block(0).len();
    let pieces = levels.pieces(block, 1, cx.size());
    let capacity = cx.size().max(served_total * local_size).max(served_here * cx.size())
        * pieces.first().len_in(block);
    let (outgoing, incoming) = (pieces.slots(cx, 4, capacity)?, pieces.slots(cx, 4, capacity)?);

    let stages = pieces.run::<4>(|stage, piece| {
        let width = piece.len_in(block);
        let (out, arrived) = (outgoing.get(piece, capacity), incoming.get(piece, capacity));
        let hop = Hop { levels: &levels, out, arrived, width };
        let blocks_at =
            |first: usize, count: usize| arrived.slice(first * width..(first + count) * width);
        match (stage, up) {
            (0, _) => {
                let ranks_of = |lane| nodes.iter().flat_map(move |all| in_lane(all, lane, lanes));
                let ranks = (0..lanes).flat_map(ranks_of);
                pack(cx, ranks.map(|rank| piece.of(send.block(rank))), out)?;
                hop.start(levels.low(), local_size, served_in_all, |_| served_total).map(Some)
            }
            (1, Some(up)) => {
                // From sender by receiver to receiver by sender.
                let order = (0..served_total)
                    .flat_map(|to| (0..local_size).map(move |from| from * served_total + to));
                pack(cx, order.map(|index| blocks_at(index, 1)), out)?;
                let sent = |node| served(nodes.members(node), local_rank) * local_size;
                hop.start(up, nodes.count(), sent, |node| served_here * nodes.members(node).len())
                    .map(Some)
            }
            (2, _) if local_size > lanes => {
                // From node by receiver to receiver by node.
                let runs_for = |to: usize| {
                    nodes.iter().scan(0, move |before, ranks| {
                        let first = *before * served_here + to * ranks.len();
                        *before += ranks.len();
                        Some(blocks_at(first, ranks.len()))
                    })
                };
                pack(cx, (0..served_here).flat_map(runs_for), out)?;
                let sent = |to| if to % lanes == local_rank { cx.size() } else { 0 };
                let received = |from| if local_rank % lanes == from { cx.size() } else { 0 };
                hop.start(levels.low(), local_size, sent, received).map(Some)
            }
            (3, _) => {
                let parts = nodes.ranks().map(|rank| piece.of(receive.block(rank)));
                unpack(cx, arrived, parts).map(|()| None)
            }
            _ => Ok(None),
        }
    });
    stages.await
}

/// Those of a node's `ranks` that `lane` serves.
fn in_lane(ranks: &[u32], lane: usize, lanes: usize) -> impl Iterator<Item = usize> {
    let ranks = if lane < lanes { &ranks[lane..] } else { &[] };
    ranks.iter().step_by(lanes).map(|&rank| rank as usize)
}

/// One exchange of blocks that are `width` bytes long.
struct Hop<'a, 'l> {
    levels: &'l Levels<'a>,
    out: BufMut<'a>,
    arrived: BufMut<'a>,
    width: usize,
}

impl<'a> Hop<'a, '_> {
    /// Starts it among `members` ranks, given how many blocks go to each and come from each.
    fn start(
        &self,
        team: LevelTeam<'a>,
        members: usize,
        sent: impl Fn(usize) -> usize,
        received: impl Fn(usize) -> usize,
    ) -> Result<Step<'a>> {
        let equal = self.levels.nodes.are_equal();
        let side = |data: BufMut<'a>, blocks: &dyn Fn(usize) -> usize| {
            let lengths = (0..members).map(|member| blocks(member) * self.width);
            cut(self.levels.cx, data.slice(..lengths.clone().sum::<usize>()), lengths, equal)
        };
        let (send, receive) = (side(self.out, &sent)?.read_only(), side(self.arrived, &received)?);
        let operation = if equal { Operation::ALLTOALL } else { Operation::ALLTOALLV };
        Ok(team.start(operation, Alltoall { send, receive, in_place: false }))
    }
}

//! Alltoall, in which a rank sends one message to each node and not one to each rank.
//!
//! Each seat that all nodes have is a *lane*, and carries all that is bound for the seats that
//! equal it modulo the number of lanes. Blocks go to their lane's rank on the sender's node, cross
//! to the receiver's node in that lane's crew, and, on a node with more seats than lanes, take a
//! last hop to their seat.

use mortise_sdk::Result;
use mortise_sdk::coll::{Alltoall, BufMut, Operation, Step};

use crate::levels::{Floor, Levels};
use crate::staging::{cut, pack, unpack};

pub async fn run<'a>(levels: Levels<'a>, call: Alltoall<'a>) -> Result<()> {
    let (Alltoall { send, receive, .. }, cx, nodes) = (call, levels.cx, levels.nodes);
    let (lanes, seat, seats) = (nodes.fewest, levels.me.seat, levels.neighbors().len());
    let up = if seat < lanes { levels.crew(seat)?.up } else { None };
    // How many of a node's ranks a lane serves, and how many of all ranks.
    let served = |ranks: &[u32], lane| in_lane(ranks, lane, lanes).count();
    let served_in_all = |lane| nodes.iter().map(|ranks| served(ranks, lane)).sum::<usize>();
    let (far, near) = (served_in_all(seat), served(levels.neighbors(), seat));

    let block = send.block(0).len();
    let pieces = levels.pieces(block, 1, cx.size());
    let room = cx.size().max(far * seats).max(near * cx.size()) * pieces.first().len_in(block);
    let (outgoing, incoming) = (pieces.slots(cx, 4, room)?, pieces.slots(cx, 4, room)?);

    let stages = pieces.run::<4>(|stage, piece| {
        let width = piece.len_in(block);
        let (out, arrived) = (outgoing.get(piece, room), incoming.get(piece, room));
        let hop = Hop { levels: &levels, out, arrived, width };
        let blocks_at =
            |first: usize, count: usize| arrived.slice(first * width..(first + count) * width);
        match (stage, up) {
            (0, _) => {
                let ranks_of = |lane| nodes.iter().flat_map(move |all| in_lane(all, lane, lanes));
                let ranks = (0..lanes).flat_map(ranks_of);
                pack(cx, ranks.map(|rank| piece.of(send.block(rank))), out)?;
                hop.start(levels.low(), seats, served_in_all, |_| far).map(Some)
            }
            (1, Some(up)) => {
                // From sender by receiver to receiver by sender.
                let order = (0..far).flat_map(|to| (0..seats).map(move |from| from * far + to));
                pack(cx, order.map(|index| blocks_at(index, 1)), out)?;
                let sent = |node| served(nodes.members(node), seat) * seats;
                hop.start(up, nodes.count(), sent, |node| near * nodes.members(node).len())
                    .map(Some)
            }
            (2, _) if seats > lanes => {
                // From node by receiver to receiver by node.
                let runs_for = |to: usize| {
                    nodes.iter().scan(0, move |before, ranks| {
                        let first = *before * near + to * ranks.len();
                        *before += ranks.len();
                        Some(blocks_at(first, ranks.len()))
                    })
                };
                pack(cx, (0..near).flat_map(runs_for), out)?;
                let sent = |to| if to % lanes == seat { cx.size() } else { 0 };
                let received = |from| if seat % lanes == from { cx.size() } else { 0 };
                hop.start(levels.low(), seats, sent, received).map(Some)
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
        floor: Floor<'a>,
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
        Ok(floor.start(operation, Alltoall { send, receive, in_place: false }))
    }
}

//! Between nodes, blocks travel node after node. This puts them in that order and back.

use mortise_sdk::Result;
use mortise_sdk::coll::{Blocks, Buf, BufMut, Coll, Read, Write};

use crate::levels::Levels;
use crate::pipeline::{Piece, Pieces, Slots};

/// Copies `parts` one after another to the start of `into`.
pub fn pack<'a, A: 'a>(
    cx: Coll<'a>,
    parts: impl Iterator<Item = Buf<'a, A>>,
    mut into: BufMut<'a>,
) -> Result<()> {
    for part in parts {
        let len = part.len();
        cx.copy(part, into)?;
        into = into.slice(len..);
    }
    Ok(())
}

/// Fills `parts` one after another from the start of `from`.
pub fn unpack<'a>(
    cx: Coll<'a>,
    mut from: BufMut<'a>,
    parts: impl Iterator<Item = BufMut<'a>>,
) -> Result<()> {
    for part in parts {
        cx.copy(from.slice(..part.len()), part)?;
        from = from.slice(part.len()..);
    }
    Ok(())
}

/// `data` as blocks of `lengths`, for a `v` form or, if they are `equal`, a plain one.
pub fn cut<'a, A>(
    cx: Coll<'a>,
    data: Buf<'a, A>,
    lengths: impl ExactSizeIterator<Item = usize>,
    equal: bool,
) -> Result<Blocks<'a, A>> {
    if equal { Ok(data.blocks(lengths.len())) } else { cx.cut(data, &lengths.collect::<Vec<_>>()) }
}

/// The user's block for each rank, and a place where a piece of each lies in node order.
pub struct Staged<'a, A: 'a> {
    blocks: Blocks<'a, A>,
    room: Room<'a, A>,
}

enum Room<'a, A: 'a> {
    /// The user's buffer is already in that order.
    Direct(Buf<'a, A>),
    Copied(Slots<'a>),
}

impl<'a, A: Copy> Staged<'a, A> {
    pub fn new(
        levels: &Levels<'a>,
        blocks: Blocks<'a, A>,
        pieces: Pieces,
        stages: usize,
    ) -> Result<Self> {
        let room = match blocks.whole() {
            Some(whole) if levels.nodes.in_rank_order && pieces.is_whole() => Room::Direct(whole),
            _ => Room::Copied(pieces.slots(levels.cx, stages, total(blocks, pieces.first()))?),
        };
        Ok(Self { blocks, room })
    }

    /// The bytes that each of `ranks` has in `piece`.
    pub fn lengths(&self, ranks: &[u32], piece: Piece) -> impl ExactSizeIterator<Item = usize> {
        ranks.iter().map(move |&rank| piece.len_in(self.blocks.block(rank as usize).len()))
    }

    /// `data`, which holds `piece` in node order, as a block for each node.
    pub fn by_node<B>(
        &self,
        levels: &Levels<'a>,
        data: Buf<'a, B>,
        piece: Piece,
        equal: bool,
    ) -> Result<Blocks<'a, B>> {
        let nodes = levels.nodes;
        let lengths = (0..nodes.count()).map(|node| self.lengths(nodes.members(node), piece).sum());
        cut(levels.cx, data, lengths, equal)
    }

    fn parts(&self, levels: &Levels<'a>, piece: Piece) -> impl Iterator<Item = Buf<'a, A>> {
        levels.nodes.ranks().map(move |rank| piece.of(self.blocks.block(rank)))
    }
}

impl<'a> Staged<'a, Read> {
    /// `piece` in node order.
    pub fn load(&self, levels: &Levels<'a>, piece: Piece) -> Result<Buf<'a>> {
        match &self.room {
            Room::Direct(whole) => Ok(*whole),
            Room::Copied(slots) => {
                let slot = slots.get(piece, total(self.blocks, piece));
                pack(levels.cx, self.parts(levels, piece), slot)?;
                Ok(slot.read_only())
            }
        }
    }
}

impl<'a> Staged<'a, Write> {
    /// Where `piece` is to arrive, in node order.
    pub fn room(&self, piece: Piece) -> BufMut<'a> {
        match &self.room {
            Room::Direct(whole) => *whole,
            Room::Copied(slots) => slots.get(piece, total(self.blocks, piece)),
        }
    }

    /// Hands `piece`, which has arrived, to the user.
    pub fn deliver(&self, levels: &Levels<'a>, piece: Piece) -> Result<()> {
        match self.room {
            Room::Direct(_) => Ok(()),
            Room::Copied(_) => unpack(levels.cx, self.room(piece), self.parts(levels, piece)),
        }
    }
}

fn total<A>(blocks: Blocks<'_, A>, piece: Piece) -> usize {
    blocks.iter().map(|block| piece.len_in(block.len())).sum()
}
